"""The environment that another library's learner trains in. It records, counts and stops it."""

from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np

from rl_dropout.agent.agent import Agent
from rl_dropout.agent.contender import Contender
from rl_dropout.agent.controller import ENDED, STARTING
from rl_dropout.envs.task import Info
from rl_dropout.errors import UserError
from rl_dropout.learning.types import Mask, Transition
from rl_dropout.training.loop import start_episode
from rl_dropout.training.worlds import World


class TrainingIsOver(BaseException):
    """No `except Exception` in a learner can keep it going."""


class LentEnv(gymnasium.Wrapper[Any, Any, Any, Any]):
    def __init__(
        self,
        world: World,
        agent: Agent,
        contender: Contender,
        is_over: Callable[[], bool],
        record: Callable[[Transition], None],
        cut_episode: Callable[[Transition], None],
    ) -> None:
        super().__init__(world.env)
        self._world, self._agent, self._contender = world, agent, contender
        self._is_over, self._record, self._cut_episode = is_over, record, cut_episode
        self._latest: Transition | None = None  # Of this episode.

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, Info]:
        """The seed is the run's, so a learner meets the same luck as any arm, and cannot pick."""
        agent = self._agent
        if self._latest and agent.position.phase != ENDED:  # It must not hide a bad episode.
            self._cut_episode(self._latest)
        if self._latest or agent.position.phase == STARTING:
            start_episode(self._world, [agent])
        self._latest = None
        return agent.position.observation, {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Info]:
        agent = self._agent
        if self._is_over():
            raise TrainingIsOver
        if agent.position.phase == ENDED:
            raise UserError("The learner took a step after its episode had ended, with no reset.")
        chosen = agent.commit_to(self._contender.take(agent.position, action))
        [outcome] = self._world.step([chosen])
        step = self._latest = agent.observe(*outcome)
        self._record(step)
        return outcome[1], step.reward, step.terminated, step.truncated, step.info

    def action_masks(self) -> Mask:
        """As MaskablePPO asks for them."""
        legal = self._agent.position.legal
        return np.array(self._agent.encoder.actions.every if legal is None else legal)

    def close(self) -> None:
        """The run does that."""
