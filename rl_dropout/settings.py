"""Frozen dataclasses whose fields carry their own help and limits, and check themselves."""

import dataclasses
import math
import typing
from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any, Literal, TypeVar

import numpy as np

from rl_dropout.errors import unknown, wrong_value

T = TypeVar("T")

_LARGEST_INTEGER = 2**63 - 1  # What TOML and the compiled code can hold.


def setting(default: T, help: str, flag_type: type | None = None, **limits: float) -> T:
    """A field with its help, and any of the limits `at_least`, `above`, `at_most` and `below`."""
    metadata = {"help": help, "limits": limits, "flag_type": flag_type}
    if isinstance(default, dict):
        return typing.cast(T, dataclasses.field(default_factory=dict, metadata=metadata))
    return dataclasses.field(default=default, metadata=metadata)


@dataclasses.dataclass(frozen=True)
class Settings:
    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = _checked(field.name, getattr(self, field.name), field.type, field)
            object.__setattr__(self, field.name, value)


def _checked(name: str, value: Any, kind: Any, field: dataclasses.Field[Any]) -> Any:
    """`value` as a plain Python value of the type `kind`. NumPy's scalars are welcome."""
    if isinstance(value, np.generic):
        # Through its digits, so that float32(0.1) is 0.1 and not 0.10000000149.
        value = float(str(value)) if isinstance(value, np.floating) else value.item()
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)

    def require(holds: bool, expected: str) -> None:
        if not holds:
            raise wrong_value(name, expected, value)

    if origin is Literal and value not in arguments:
        raise unknown(name, value, arguments)
    if origin is tuple:
        require(isinstance(value, Iterable) and not isinstance(value, str | dict), "a list")
        return tuple(_checked(f"Each of {name}", item, arguments[0], field) for item in value)
    if origin is dict:
        require(isinstance(value, dict), 'a table, such as {"size": 14}')
        return dict(value)
    if kind is bool:
        require(isinstance(value, bool), "true or false")
    if kind is str:
        require(isinstance(value, str), "text")
    if kind in (int, float):
        require(isinstance(value, Real) and not isinstance(value, bool), "a number")
        require(isinstance(value, Integral) or math.isfinite(value), "a finite number")
        require(abs(value) <= _LARGEST_INTEGER, "below 2^63")
        require(kind is float or value == int(value), "a whole number")
        value = kind(value)
        for limit, bound in field.metadata["limits"].items():
            holds = {
                "at_least": value >= bound,
                "above": value > bound,
                "at_most": value <= bound,
                "below": value < bound,
            }
            require(holds[limit], f"{limit.replace('_', ' ')} {bound:,}")
    return value
