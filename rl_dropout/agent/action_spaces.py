"""An action space in plain types, and its actions as rows: one number for each dimension."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from rl_dropout.errors import UserError
from rl_dropout.learning.types import Array

Description = dict[str, Any]

MAX_COMBINATIONS, MAX_ACTIONS = 4096, 1_000_000  # Of several choices, and of one.
FEW_COMBINATIONS = 256  # Up to here, a Box of whole numbers offers them all.
_NO_REAL_BOUND = 1e12  # Environments often write the largest float where they mean infinity.


def describe_discrete(space: spaces.Discrete | spaces.MultiDiscrete) -> Description:
    """Of actions or of observations."""
    sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
    return {"kind": "discrete", "sizes": sizes.tolist(), "starts": np.ravel(space.start).tolist()}


def describe_actions(space: spaces.Space[Any]) -> Description:
    match space:
        case spaces.Discrete():
            return describe_discrete(space)
        case spaces.MultiDiscrete():
            own = describe_discrete(space) | {"is_binary": False}
        case spaces.MultiBinary():
            sizes, starts = [2] * math.prod(space.shape), [0] * math.prod(space.shape)
            own = {"kind": "discrete", "sizes": sizes, "starts": starts, "is_binary": True}
        case spaces.Box():
            low, high = (bounds.astype(float).ravel() for bounds in (space.low, space.high))
            if not space.is_bounded() or np.abs([low, high]).max(initial=0) > _NO_REAL_BOUND:
                raise UserError(
                    f"The actions {space} are unbounded, so no grid covers them. Give the Box the "
                    "lowest and highest values that are worth trying."
                )
            own = {"kind": "box", "low": low.tolist(), "high": high.tolist()}
        case spaces.Tuple() if len(space):
            parts = dict(enumerate(map(describe_actions, space.spaces)))
            return {"kind": "parts", "parts": parts, "is_tuple": True}
        case spaces.Dict() if len(space):
            named = {key: describe_actions(space[key]) for key in space}
            return {"kind": "parts", "parts": named, "is_tuple": False}
        case _:
            raise UserError(
                f"The actions {space} are not supported. Use Discrete, MultiDiscrete, MultiBinary, "
                "a bounded Box, or a Tuple or Dict of those."
            )
    return own | {"shape": list(space.shape), "dtype": str(space.dtype)}


def leaves(space: Description, value: Any = None) -> Iterator[tuple[Description, Any]]:
    """Each space that has no parts, with its part of any `value`."""
    if space["kind"] != "parts":
        yield space, value
        return
    if value is not None and len(value) != len(space["parts"]):
        raise ValueError(f"it must have the parts {list(space['parts'])}")
    for key, part in space["parts"].items():
        yield from leaves(part, None if value is None else value[key])


def assembled(space: Description, make_leaf: Callable[[Description], Any]) -> Any:
    """A value with the structure of the space. Its leaves are made in the order of `leaves`."""
    if space["kind"] != "parts":
        return make_leaf(space)
    parts = {key: assembled(part, make_leaf) for key, part in space["parts"].items()}
    return tuple(parts.values()) if space["is_tuple"] else parts


def is_one_choice(space: Description) -> bool:
    return space["kind"] == "discrete" and "shape" not in space


def width(leaf: Description) -> int:
    return math.prod(leaf.get("shape", ()))


def default_bins(dimensions: int) -> int:
    """Each combination has a value to learn, so more dimensions leave fewer levels for each."""
    return 5 if dimensions == 1 else 3


def _usual_bins(space: Description) -> list[int]:
    """For each dimension of each Box."""
    parts = [leaf for leaf, _ in leaves(space)]
    spans = [
        (high - low, np.dtype(leaf["dtype"]).kind != "f")
        for leaf in parts
        for low, high in zip(leaf.get("low", ()), leaf.get("high", ()), strict=True)
    ]
    coarse = [default_bins(len(spans))] * len(spans)
    whole = [int(span) + 1 if is_whole else coarse[0] for span, is_whole in spans]
    choices = [size for leaf in parts for size in leaf.get("sizes", ())]
    combinations = math.prod(map(float, [*whole, *choices]))  # A huge integer would be slow.
    return whole if combinations <= FEW_COMBINATIONS else coarse


def levels_of(space: Description, bins: Sequence[int]) -> list[Array]:
    """The values that each dimension may take."""
    boxes = [leaf for leaf, _ in leaves(space) if leaf["kind"] == "box"]
    dimensions, given = sum(map(width, boxes)), list(bins)
    given = given * dimensions if len(given) == 1 else given or _usual_bins(space)
    if dimensions and len(given) != dimensions:
        raise UserError(
            f"action_bins has {len(given)} numbers, but the actions have {dimensions} continuous "
            "dimensions. Give one number for all of them, or one for each."
        )
    levels, combinations = [], 1
    for values in _dimensions(space, iter(given)):
        combinations *= len(values)
        if is_one_choice(space) and combinations > MAX_ACTIONS:
            raise UserError(
                f"There are {combinations:,} actions, and the limit is {MAX_ACTIONS:,}."
            )
        if combinations > MAX_COMBINATIONS and not is_one_choice(space):
            fewer = "Lower action_bins, or offer" if max(given, default=0) > 3 else "Offer"
            raise UserError(
                f"These actions have more than {MAX_COMBINATIONS:,} combinations, and Q-learning "
                f"must learn a value for each. {fewer} fewer dimensions, or one choice at a time. "
                "An actor-critic suits many continuous ones."
            )
        levels.append(np.array(values, float))
    return levels


def _dimensions(space: Description, bins: Iterator[int]) -> Iterator[Array | range]:
    for leaf, _ in leaves(space):
        if leaf["kind"] == "box":
            for low, high in zip(leaf["low"], leaf["high"], strict=True):
                yield _grid(low, high, next(bins), leaf["dtype"])
        else:
            for start, size in zip(leaf["starts"], leaf["sizes"], strict=True):
                yield range(start, start + size)


def _grid(low: float, high: float, bins: int, dtype: str) -> Array:
    """Even, with both ends. Zero is added if it lies between them, as it often means "nothing"."""
    levels = np.linspace(low, high, bins)
    if low < 0 < high:
        is_zero = np.abs(levels) < 1e-6 * min(-low, high)  # But for rounding.
        levels = np.append(levels[~is_zero], 0)
    return np.unique((levels if np.dtype(dtype).kind == "f" else levels.round()).astype(dtype))
