"""Between an environment's actions and a network's outputs. Each combination is one output."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from rl_dropout.agent.masks import checked_mask, unfit_mask
from rl_dropout.errors import UserError
from rl_dropout.learning.types import Array, Mask

MAX_COMBINATIONS = 4096


def describe_actions(space: spaces.Space[Any]) -> dict[str, Any]:
    match space:
        case spaces.Discrete():
            return {"kind": "discrete", "sizes": [int(space.n)], "starts": [int(space.start)]}
        case spaces.MultiDiscrete():
            sizes, starts = space.nvec.ravel().tolist(), space.start.ravel().tolist()
        case spaces.MultiBinary():
            sizes, starts = [2] * math.prod(space.shape), [0] * math.prod(space.shape)
        case _:
            kind = "continuous" if isinstance(space, spaces.Box) else "not Discrete"
            raise UserError(
                f"This environment's actions are {kind}: {space}. Q-learning needs a Discrete, "
                "MultiDiscrete or MultiBinary action space; Gymnasium's DiscretizeAction wrapper "
                "makes one from a Box."
            )
    if math.prod(sizes) > MAX_COMBINATIONS:
        raise UserError(
            f"The actions {space} have more than {MAX_COMBINATIONS:,} combinations, and "
            "Q-learning must learn a value for each. Offer fewer, or one choice at a time."
        )
    form = {"shape": list(space.shape), "dtype": str(space.dtype)}
    is_binary = isinstance(space, spaces.MultiBinary)
    return {"kind": "discrete", "sizes": sizes, "starts": starts, "is_binary": is_binary} | form


class Actions:
    """One choice at a step."""

    is_binary = False

    def __init__(self, description: dict[str, Any], names: Sequence[str] = ()) -> None:
        sizes, self._names = description["sizes"], list(names)
        self.count: int = math.prod(sizes)
        self.mask_width: int = sum(sizes)
        choices = np.indices(sizes).reshape(len(sizes), -1).T
        # By output: the action, and the places in a flat mask that must all allow it.
        self.table: Array = (choices + description["starts"]).reshape(
            self.count, *description.get("shape", ())
        )
        self.no_action: Array = np.asarray(self.table[0] - 1)
        self.places: Array = choices + np.cumsum([0, *sizes[:-1]])
        self.every: Mask = np.ones(self.count, bool)
        self._first: int = description["starts"][0]

    def action(self, index: int) -> Any:
        return index + self._first

    def names(self) -> list[str]:
        return self._names or [f"action {number}" for number in self.table]

    def required_index(self, action: Any, subject: str) -> int:
        if (index := self.index(action)) is None:
            first, last = self.table[[0, -1]].tolist()
            named = f": {', '.join(self._names)}" if self._names else ""
            raise UserError(f"{subject} {action!r}, but the actions are {first} to {last}{named}.")
        return index

    def index(self, action: Any) -> int | None:
        """None if it is none of the actions."""
        if isinstance(action, str):
            return self._names.index(action) if action in self._names else None
        given, rows = np.ravel(action), self.table.reshape(self.count, -1)
        if given.shape != rows[0].shape:
            return None
        return next(iter(np.flatnonzero((rows == given).all(axis=1)).tolist()), None)

    def legal(self, mask: Any, may_be_empty: bool) -> Mask | None:
        return checked_mask(mask, self.count, may_be_empty)

    def allowed_by(self, flat: Array) -> Mask:
        """As in Gymnasium, a choice with no legal option takes its first.

        And a switch may have one number: 0 or 1 fixes it, and 2 leaves it free.
        """
        if self.is_binary and 2 * len(flat) == self.mask_width:
            flat = np.column_stack([flat != 1, flat != 0]).ravel()
        allowed = (flat != 0)[self.places]
        is_fallback = ~allowed.any(axis=0) & (self.places == self.places[0])
        return np.asarray((allowed | is_fallback).all(axis=1) & flat.any())


class Combinations(Actions):
    """Several choices at once, numbered with the last changing fastest."""

    def __init__(self, description: dict[str, Any]) -> None:
        super().__init__(description)
        self.is_binary, self._dtype = description["is_binary"], description["dtype"]
        self._sizes: list[int] = description["sizes"]

    def action(self, index: int) -> Any:
        return self.table[index].astype(self._dtype)

    def names(self) -> list[str]:
        gap = "" if self.is_binary else " "
        return [gap.join(map(str, choices.flat)) for choices in self.table]

    def legal(self, mask: Any, may_be_empty: bool) -> Mask | None:
        parts = _parts(mask)
        flat, lengths = np.concatenate(parts), [len(part) for part in parts]
        by_switch = self.is_binary and 2 * len(flat) == self.mask_width
        is_joined = len(parts) in (1, len(flat)) and (by_switch or len(flat) == self.mask_width)
        if by_switch and flat.dtype == bool:
            raise UserError(
                "A mask with one boolean for each switch is ambiguous. Give numbers, as Gymnasium "
                "does: 0 keeps a switch off, 1 keeps it on, and 2 leaves it free."
            )
        codes = {0, 1, 2} if by_switch else {0, 1}
        if not (is_joined or lengths == self._sizes) or not codes >= set(flat.tolist()):
            raise unfit_mask(mask, f"the choices' options, which number {self._sizes}")
        return checked_mask(self.allowed_by(flat), self.count, may_be_empty)


def _parts(mask: Any) -> list[Array]:
    if isinstance(mask, tuple | list) and len(mask):
        return [part for each in mask for part in _parts(each)]
    return [np.ravel(mask)]


def actions_of(description: dict[str, Any], names: Sequence[str] = ()) -> Actions:
    return Combinations(description) if "shape" in description else Actions(description, names)
