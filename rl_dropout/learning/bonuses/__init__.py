"""Intrinsic rewards. `base.py` is the interface, and the others use nothing else."""
