"""Compiled building blocks: the numba decorator, array access, random bits and a matrix product."""
