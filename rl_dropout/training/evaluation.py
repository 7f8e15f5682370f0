"""Scoring the greedy policy, in an environment of its own."""

import contextlib
import random
from collections.abc import Iterator
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from rl_dropout.agents.agent import Actor
from rl_dropout.agents.learners.protocol import Learner
from rl_dropout.agents.policies import Greedy
from rl_dropout.config.tree import Config
from rl_dropout.training.loop import play
from rl_dropout.training.worlds import GymWorld


class Score(NamedTuple):
    average_reward: float
    episode_return: float  # An episode as long as the whole evaluation is cut off there.


@contextlib.contextmanager
def _global_generators_kept() -> Iterator[None]:
    """Some environments draw from the global generators, which training then shares."""
    python, numpy = random.getstate(), np.random.get_state()
    try:
        yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)


def evaluate(env: gymnasium.Env[Any, Any], config: Config, learner: Learner, seed: int) -> Score:
    """Play whole episodes until `evaluation_steps` steps have passed."""
    world = GymWorld(env, config.model, seed)
    actor = Actor(Greedy(), learner, world.senses.problem.n_actions, seed)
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
