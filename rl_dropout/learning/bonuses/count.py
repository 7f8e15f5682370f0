"""1 / √tries (Strehl and Littman 2008), of each action in each cell."""

import numpy as np

from rl_dropout.learning.bonuses.base import Bonus
from rl_dropout.learning.models.base import Spec
from rl_dropout.learning.types import Array, Mask, Steps, Transition


class CountBonus(Bonus):
    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self.tries: dict[int, int] = {}  # By a cell plus an action.
        self.actions_tried: dict[int, int] = {}  # By cell.

    def observe(self, transition: Transition) -> None:
        # Where little recurs, it forgets what the replay has, so that its memory is bounded.
        if self._runs_cells.are_new or not 0 < len(self.tries) <= 2 * self._runs_cells.steps_kept:
            self.tries, self.actions_tried = {}, {}
            for steps, cells, _ in self._runs_cells.of_replay():
                for cell, action in zip(cells.tolist(), steps.actions.tolist(), strict=True):
                    self._count(cell, action)
        self._count(self._runs_cells.latest[0], transition.action)

    def _count(self, cell: int, action: int) -> None:
        tries = self.tries[cell + action] = self.tries.get(cell + action, 0) + 1
        if tries == 1:
            self.actions_tried[cell] = self.actions_tried.get(cell, 0) + 1

    def rewards_of(self, steps: Steps) -> Array:
        pairs = (self.cells_of(steps.observations) + steps.actions).tolist()
        tries = np.array([self.tries.get(pair, 1) for pair in pairs])
        return np.asarray(tries**-0.5 * steps.bonus_weights)

    def untried(self, observation: Array) -> Mask:
        """[actions]: those that were never taken in its cell."""
        cell = self._runs_cells.of_one(observation)
        return np.array([cell + action not in self.tries for action in range(self.spec.n_actions)])

    def reach_untried(self, steps: Steps) -> Mask:
        """[steps]: those that end where a legal action was never taken."""
        cells = self.cells_of(steps.next_observations).tolist()
        legal = steps.next_legal.sum(axis=1) if len(steps.next_legal) else self.spec.n_actions
        return np.array([self.actions_tried.get(cell, 0) for cell in cells]) < legal
