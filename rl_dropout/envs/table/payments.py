"""What the actions pay on a table's rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rl_dropout.tables.sheet import Column

Array = NDArray[Any]


class Payments:
    actions: list[str]
    is_known: Array  # By row.
    span: float  # From the least reward to the most.

    def at(self, row: int) -> Array:
        """[actions]"""
        raise NotImplementedError

    def totals(self, rows: Array) -> Array:
        """[actions]: what each would earn, if it were always taken."""
        raise NotImplementedError


class Labels(Payments):
    """The right action pays 1, and the others 0."""

    def __init__(self, label: Column) -> None:
        self.actions, self.span = label.categories or [], 1.0
        self._right, self.is_known = label.values, np.isfinite(label.values)
        self._one_hots = np.eye(len(self.actions))

    def at(self, row: int) -> Array:
        return np.asarray(self._one_hots[int(self._right[row])])

    def totals(self, rows: Array) -> Array:
        return np.bincount(self._right[rows].astype(int), minlength=len(self.actions))


class Rewards(Payments):
    def __init__(self, columns: list[Column]) -> None:
        self.actions = [column.name for column in columns]
        self._rewards = np.column_stack([column.values for column in columns])
        self.is_known = np.isfinite(self._rewards).all(axis=1)
        self.span = float(np.ptp(self._rewards[self.is_known])) if self.is_known.any() else 0.0

    def at(self, row: int) -> Array:
        return np.asarray(self._rewards[row])

    def totals(self, rows: Array) -> Array:
        return np.asarray(self._rewards[rows].sum(axis=0))
