"""What the actions pay on a table's rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rl_dropout.tables.sheet import Column

Array = NDArray[Any]


class Payments:
    actions: list[str]
    is_known: Array  # By row.
    span: float  # How far a rare outcome may lie from the rest.

    def at(self, row: int) -> Array:
        """[actions]"""
        raise NotImplementedError

    def means(self, rows: Array, allowed: Array | None) -> Array:
        """[actions]: what each would earn on a row that allows it."""
        raise NotImplementedError


class Labels(Payments):
    """The right action pays 1, and the others 0."""

    def __init__(self, label: Column) -> None:
        self.actions, self.span = label.categories or [], 1.0
        self._right, self.is_known = label.values, np.isfinite(label.values)
        self._one_hots = np.eye(len(self.actions))

    def at(self, row: int) -> Array:
        return np.asarray(self._one_hots[int(self._right[row])])

    def means(self, rows: Array, allowed: Array | None) -> Array:
        right = self._right[rows].astype(int)
        if allowed is None:
            return np.bincount(right, minlength=len(self.actions)) / len(rows)
        return _means_where(self._one_hots[right], allowed[rows])


class Rewards(Payments):
    def __init__(self, columns: list[Column]) -> None:
        self.actions = [column.name for column in columns]
        self._rewards = np.column_stack([column.values for column in columns])
        self.is_known = np.isfinite(self._rewards).all(axis=1)
        self.span = float(np.ptp(self._rewards[self.is_known])) if self.is_known.any() else 0.0

    def at(self, row: int) -> Array:
        return np.asarray(self._rewards[row])

    def means(self, rows: Array, allowed: Array | None) -> Array:
        rewards = self._rewards[rows]
        return rewards.mean(axis=0) if allowed is None else _means_where(rewards, allowed[rows])


def _means_where(rewards: Array, allowed: Array) -> Array:
    return np.asarray(rewards.sum(axis=0, where=allowed) / np.maximum(allowed.sum(axis=0), 1))
