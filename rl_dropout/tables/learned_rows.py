"""The rows of tables that an agent has learned from, in a small form that can be matched."""

import zlib
from array import array
from collections.abc import Iterable
from enum import IntEnum
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray


class Overlap(IntEnum):
    """Of the rows that score an agent with those that it learned from."""

    NONE = 0
    POSSIBLE = 1  # Nothing can show it.
    FOUND = 2  # So they cannot judge it.


class LearnedRows(NamedTuple):
    """By default, nothing is known of them."""

    keys: NDArray[np.int64] = np.empty(0, np.int64)  # `keys_of` their observations.
    actions: NDArray[np.uint32] = np.empty(0, np.uint32)  # `codes_of` their names, if known.
    are_all: bool = False

    @classmethod
    def of(cls, saved: dict[str, Any]) -> Self:
        return cls(*saved.get("learned_rows", ()))


def codes_of(actions: Iterable[str]) -> NDArray[np.uint32]:
    """Unlike an index, a code means the same action in every table."""
    return np.array([zlib.crc32(name.encode()) for name in actions], np.uint32)


class RowLedger:
    """Weights outlast a replay, so this goes with the weights and forgets nothing."""

    def __init__(self) -> None:
        self._keys, self._actions, self._are_all = array("q"), array("I"), True

    def add(self, rows: LearnedRows) -> None:
        self._keys.frombytes(rows.keys.tobytes())
        self._actions.frombytes(rows.actions.tobytes())
        self._are_all &= rows.are_all

    @property
    def rows(self) -> LearnedRows:
        return LearnedRows(np.array(self._keys), np.array(self._actions), self._are_all)
