"""Compiled building blocks: the numba decorator, random bits and a small matrix product."""
