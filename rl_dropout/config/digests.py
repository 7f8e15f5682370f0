"""Telling apart Python objects of one name, such as two lambdas, from one process to the next."""

import functools
import hashlib
import inspect
from collections.abc import Iterator
from types import CodeType
from typing import Any

import numpy as np

_DEPTH = 5


def fingerprint(value: Any) -> str:
    """A digest of code and plain values. A pickle's bytes would differ between processes."""
    return hashlib.sha256(repr(list(_traits(value, _DEPTH))).encode()).hexdigest()[:8]


def _traits(value: Any, depth: int) -> Iterator[Any]:
    if value is None or isinstance(value, str | bytes | int | float | np.generic):
        yield value
    elif isinstance(value, np.ndarray) and value.dtype != object:
        yield value.shape, hashlib.sha256(value.tobytes()).digest()
    else:
        yield getattr(value, "__name__", type(value).__name__)
        for part in _parts(value) if depth else ():
            yield from _traits(part, depth - 1)


def _parts(value: Any) -> list[Any]:
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, dict):
        return [part for pair in value.items() for part in pair]
    if isinstance(value, CodeType):
        return [value.co_code, *value.co_names, *value.co_consts]
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if inspect.isfunction(value):
        seen = inspect.getclosurevars(value)
        # Lists and the like are left out: they are often tallies that the function itself changes.
        used = [*seen.nonlocals.values(), *seen.globals.values()]
        constants = [item for item in used if isinstance(item, str | int | float | tuple)]
        return [value.__code__, value.__defaults__, *constants]
    if inspect.isclass(value):
        members = sorted(vars(value).items())
        return [member for name, member in members if name[0] != "_" or name == "__init__"]
    if inspect.ismodule(value):
        return []
    return [type(value), getattr(value, "__dict__", None)]
