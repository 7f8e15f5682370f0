"""NovelD (Zhang et al. 2021): the rise in RND's novelty, on an episode's first visit alone."""

import numpy as np

from rl_dropout.learning.bonuses.rnd import RndBonus
from rl_dropout.learning.models.base import Spec
from rl_dropout.learning.types import Array, Transition


class NoveldBonus(RndBonus):
    def __init__(self, spec: Spec, alpha: float = 0.5, memory: int = 0) -> None:
        """A step pays the novelty where it ends, less `alpha` times that where it began."""
        super().__init__(spec, memory)
        self.alpha = alpha
        self.visited: set[int] = set()

    def start_episode(self) -> None:
        self.visited.clear()

    def observe(self, transition: Transition) -> bool:
        before, after = self._runs_cells.latest
        self.visited.add(before)
        return after not in self.visited

    def rewards(self, observations: Array, actions: Array, next_observations: Array) -> Array:
        squared_errors = self.novelty(np.concatenate([next_observations, observations]))
        after, before = np.split(np.sqrt(squared_errors), 2)  # Its authors take the norm.
        return np.maximum(after - self.alpha * before, 0)  # type: ignore[no-any-return]
