"""Scoring the greedy policy, in an environment of its own."""

import contextlib
import functools
import random
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rl_dropout.agents.agent import Actor, Agent
from rl_dropout.agents.learners.protocol import Learner
from rl_dropout.agents.policies import Greedy
from rl_dropout.config.tree import Config
from rl_dropout.envs.task import Task
from rl_dropout.envs.tasks import task_of
from rl_dropout.errors import UserError
from rl_dropout.training.environments import make_env
from rl_dropout.training.loop import play
from rl_dropout.training.tracker import Tracker
from rl_dropout.training.worlds import GymWorld


class Score(NamedTuple):
    average_reward: float
    episode_return: float  # An episode as long as the whole evaluation is cut off there.

    def rank(self, curve: str) -> float:
        return float(getattr(self, curve))


@contextlib.contextmanager
def _global_generators_kept() -> Iterator[None]:
    """Some environments draw from the global generators, which training then shares."""
    python, numpy = random.getstate(), np.random.get_state()
    try:
        yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)


class Examination:
    def __init__(
        self, config: Config, agent: Agent, tracker: Tracker, closing: contextlib.ExitStack
    ) -> None:
        self._config, self._agent, self._tracker, self._closing = config, agent, tracker, closing

    @functools.cached_property
    def _task(self) -> Task:
        env = make_env(self._config)
        if env.unwrapped is self._tracker.task.env.unwrapped:
            raise UserError("The env function must make a new environment on every call.")
        return task_of(self._closing.enter_context(env))

    def score(self, seed: int) -> Score:
        return _evaluate(self._task, self._config, self._agent.learner, seed)


def _evaluate(task: Task, config: Config, learner: Learner, seed: int) -> Score:
    """Play whole episodes until `evaluation_steps` steps have passed."""
    world = GymWorld(task, config.model, seed)
    actor = Actor(Greedy(), learner, world.encoder.problem.n_actions, seed)
    budget = config.monitoring.evaluation_steps
    total, episodes, episode_start = 0.0, 0, 0
    with _global_generators_kept():
        for [transition] in play(world, [actor]):
            total += transition.reward
            if world.needs_reset or actor.step - episode_start == budget:
                episodes, episode_start = episodes + 1, actor.step
                if actor.step >= budget:
                    break
    return Score(total / actor.step, total / episodes)
