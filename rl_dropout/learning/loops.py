"""A network acts alike on one observation, so it would go round a loop until the episode ends."""

import copy

import numpy as np

from rl_dropout.learning.cells import Cells
from rl_dropout.learning.types import Array, Mask, Transition


class Loops:
    def __init__(self, cells: Cells, n_actions: int, is_wanted: bool) -> None:
        self._every_action, self._is_wanted = np.ones(n_actions, bool), is_wanted
        self._cells = cells
        self._tries: dict[int, list[int]] = {}  # By cell, and action.

    def count(self, step: Transition) -> None:
        if self._is_wanted and self._cells.are_fine:
            cell, none = self._cells.latest[0], [0] * len(self._every_action)
            self._tries.setdefault(cell, none)[step.action] += 1

    def forget(self) -> None:
        self._tries.clear()

    def ways_out(self, observation: Array, legal: Mask | None) -> Mask:
        """The legal actions that were counted least often in this observation's cell."""
        legal = self._every_action if legal is None else legal
        tries = self._tries and self._tries.get(self._cells.of_one(observation))
        if not tries:
            return legal
        counts = np.where(legal, tries, np.inf)
        least: Mask = counts == counts.min()
        return least

    def state_dict(self) -> dict[int, list[int]]:
        return copy.deepcopy(self._tries)

    def load_state_dict(self, state: dict[int, list[int]]) -> None:
        self._tries = copy.deepcopy(state)
