"""The loop's two worlds: any Gymnasium environment, and an arena that agents share.

Both speak in the environment's own terms. Encoding is the agent's business.
"""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from rl_dropout.agent.encoding import single_value
from rl_dropout.agent.masks import KEY
from rl_dropout.envs.chart import Place
from rl_dropout.envs.task import Info, Task
from rl_dropout.errors import OLD_API, UserError

Sight = tuple[Any, Any]  # An observation, and any mask.
Outcome = tuple[Any, Any, Any, Any, Any, Info]  # The arguments of `Agent.observe`.

_MASK_METHOD = "action_masks"


class GymWorld:
    """One agent in a Gymnasium environment."""

    def __init__(self, task: Task, seed: int, reads_masks: bool) -> None:
        self.task, self.env, self._step = task, task.env, task.step
        self.starts: list[Place | None] = [None]  # On the task's chart, of the present episode.
        # For the first reset only. Some environments hand it on to 32-bit generators.
        self._seed: int | None = seed % 2**31
        space = self.env.observation_space
        is_observed = isinstance(space, spaces.Dict) and KEY in space.spaces
        self._reads_masks = reads_masks
        self._asks = reads_masks and not is_observed and self.env.has_wrapper_attr(_MASK_METHOD)

    def reset(self) -> list[Sight]:
        try:
            outcome = self.env.reset(seed=self._seed)
        except TypeError as error:
            if not re.search("unexpected keyword argument '(seed|options)'", str(error)):
                raise
            raise UserError(f"{error}. {OLD_API}") from error
        if not (isinstance(outcome, tuple) and len(outcome) == 2 and isinstance(outcome[1], dict)):
            raise UserError(f"The environment's reset gave no (observation, info). {OLD_API}")
        self._seed = None
        if chart := self.task.chart:
            self.starts = [chart.place(0)]
        return [(outcome[0], self._mask(outcome[1], terminated=False))]

    def step(self, actions: Sequence[Any]) -> list[Outcome]:
        outcome = self._step(actions[0])
        if len(outcome) != 5:
            raise UserError(f"The environment's step gave {len(outcome)} values. {OLD_API}")
        observation, reward, terminated, truncated, info = outcome
        mask = self._mask(info, terminated) if self._asks or KEY in info else None
        return [(reward, observation, terminated, truncated, mask, info)]

    def _mask(self, info: Info, terminated: Any) -> Any:
        """From `info` or a method. The agent itself reads one that is in the observation."""
        mask = info.get(KEY) if self._reads_masks else None
        if mask is None and self._asks and not single_value("terminated", terminated):
            mask = self.env.get_wrapper_attr(_MASK_METHOD)
        return mask() if callable(mask) else mask


class SharedWorld:
    """Several agents in the arena that a task offers."""

    def __init__(self, task: Task, seed: int, agents: int) -> None:
        self.task, self.env, self.arena = task, task.env, task.shared_arena()
        self.starts: list[Place | None] = []
        self._rng, self._agents = np.random.default_rng(seed), agents

    def reset(self) -> list[Sight]:
        self.arena.start(self._rng, self._agents)
        if chart := self.task.chart:
            self.starts = [chart.place(agent) for agent in range(self._agents)]
        return [(sight, None) for sight in self.arena.sights]

    def step(self, actions: Sequence[Any]) -> list[Outcome]:
        paid = self.arena.step(self._rng, actions)
        return [
            (reward, sight, False, False, None, info)
            for (reward, info), sight in zip(paid, self.arena.sights, strict=True)
        ]


World = GymWorld | SharedWorld


def make_world(task: Task, agents: int, seed: int, reads_masks: bool) -> World:
    return SharedWorld(task, seed, agents) if agents > 1 else GymWorld(task, seed, reads_masks)
