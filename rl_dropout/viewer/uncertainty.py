"""How unsure an agent is: of one observation, and at each place on its task's chart."""

import math
from collections.abc import Callable

import numpy as np

from rl_dropout.agent.agent import Agent
from rl_dropout.envs.chart import gives_observations
from rl_dropout.envs.task import Task
from rl_dropout.errors import UserError
from rl_dropout.learning.q_function import QFunction
from rl_dropout.learning.types import Array

SAMPLES = 32
_DRAW = 0  # Never one of the agent's own, and always the same, so that the map does not flicker.


def deviations(q: QFunction, inputs: Array) -> Array:
    """For each action, over sampled Q-values."""
    if not q.is_stochastic:
        return np.zeros(q.n_actions, np.float32)
    spread: Array = q.values(inputs, _DRAW, SAMPLES).std(axis=0)
    return spread


def can_map_uncertainty(task: Task) -> bool:
    return task.chart is not None and gives_observations(task.chart, task.env)


class UncertaintyMap:
    """The mean deviation in each cell, in typical rewards. It is measured a few cells at a time."""

    def __init__(self, agent: Agent, task: Task) -> None:
        self._q, self._encoder, self._chart = agent.q, agent.encoder, task.chart
        self._xs: list[float] = []
        self._ys: list[float] = []
        if task.chart and can_map_uncertainty(task) and agent.q.is_stochastic:
            self._xs, self._ys = task.chart.x.centres(), task.chart.y.centres()
        self.values = np.zeros((len(self._ys), len(self._xs)))
        self.first_highest = 0.0  # Of the first whole map. The colour scale is fixed by it.
        self._measured = self._due = 0  # Counts of cells, over all the passes.
        self._updates = -1  # The learner's, when they were last seen.

    def refresh(self, has_time: Callable[[], bool]) -> None:
        """Go on round the cells until all are up to date, or the time is over."""
        if self._updates != self._q.learner.updates:
            self._updates, self._due = self._q.learner.updates, self._measured + self.values.size
        while self._measured < self._due:
            row, column = divmod(self._measured % self.values.size, len(self._xs))
            value = self.values[row, column] = self._at(self._xs[column], self._ys[row])
            if self._measured < self.values.size:
                self.first_highest = max(self.first_highest, value)
            self._measured += 1
            if not has_time():
                return

    def _at(self, x: float, y: float) -> float:
        assert self._chart and self._chart.observation_at
        if (raw := self._chart.observation_at(x, y)) is None:
            return 0.0
        try:
            inputs = self._encoder.encode(raw)
        except (KeyError, IndexError, TypeError, ValueError, UserError) as error:
            raise UserError(
                f"map_observation({x:g}, {y:g}) must return an observation or None: {error}"
            ) from error
        value = float(deviations(self._q, inputs).mean()) / self._q.scales.reward
        return value if math.isfinite(value) else 0.0
