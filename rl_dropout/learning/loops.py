"""A network acts alike on one observation, so it would go round a loop until the episode ends."""

import copy

import numpy as np

from rl_dropout.learning.graph import keys_of
from rl_dropout.learning.types import Array, Mask, Transition


class Loops:
    def __init__(self, n_actions: int, is_wanted: bool) -> None:
        self._every_action, self._is_wanted = np.ones(n_actions, bool), is_wanted
        self._tries: dict[int, list[int]] = {}  # By an observation's key, and action.

    def count(self, step: Transition) -> None:
        if self._is_wanted:
            key, none = keys_of(step.observation[None]).item(), [0] * len(self._every_action)
            self._tries.setdefault(key, none)[step.action] += 1

    def forget(self) -> None:
        self._tries.clear()

    def ways_out(self, observation: Array, legal: Mask | None) -> Mask:
        """The legal actions that were counted least often at this observation."""
        legal = self._every_action if legal is None else legal
        if not (tries := self._tries and self._tries.get(keys_of(observation[None]).item())):
            return legal
        counts = np.where(legal, tries, np.inf)
        least: Mask = counts == counts.min()
        return least

    def state_dict(self) -> dict[int, list[int]]:
        return copy.deepcopy(self._tries)

    def load_state_dict(self, state: dict[int, list[int]]) -> None:
        self._tries = copy.deepcopy(state)
