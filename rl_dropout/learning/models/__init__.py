"""Q-models: distributions over Q-functions. `base.py` is the interface that all of them share."""
