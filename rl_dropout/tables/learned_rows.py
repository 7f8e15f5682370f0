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
    rewards: NDArray[np.float32] = np.empty(0, np.float32)  # Likewise.
    are_all: bool = False
    sources: tuple[int, ...] = (0,)  # Checksums of the tables that dealt them. 0 is anywhere else.

    @classmethod
    def of(cls, saved: dict[str, Any]) -> Self:
        return cls(*saved.get("learned_rows", ()))


def codes_of(actions: Iterable[str]) -> NDArray[np.uint32]:
    """Unlike an index, a code means the same action in every table."""
    return np.array([zlib.crc32(name.encode()) for name in actions], np.uint32)


class RowLedger:
    """Weights outlast a replay, so this goes with the weights and forgets nothing."""

    def __init__(self) -> None:
        self._columns: tuple[array[Any], ...] = array("q"), array("I"), array("f")
        self._are_all, self._sources = True, set[int]()

    def add(self, rows: LearnedRows) -> None:
        for column, values in zip(self._columns, rows[:3], strict=True):
            column.frombytes(np.asarray(values, column.typecode).tobytes())
        self._are_all &= rows.are_all
        self._sources.update(rows.sources)

    @property
    def rows(self) -> LearnedRows:
        keys, actions, rewards = map(np.array, self._columns)
        return LearnedRows(keys, actions, rewards, self._are_all, tuple(sorted(self._sources)))
