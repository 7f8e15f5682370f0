"""Strehl and Littman's (2008) two tests of exploration. Neither has episodes."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from rl_dropout.envs.task import Info
from rl_dropout.errors import UserError

MAX_LENGTH = 1000


class EndlessEnv(gymnasium.Env[Any, Any]):
    """Numbered states, from a start at 0."""

    def __init__(self, states: int, actions: int) -> None:
        self.observation_space = spaces.Discrete(states)
        self.action_space = spaces.Discrete(actions)
        self.state, self.last_state = 0, states - 1

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[int, Info]:
        super().reset(seed=seed)
        self.state = 0
        return self.state, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, Info]:
        self.state, reward = self.outcome(int(action), self.np_random.random())
        return self.state, reward, False, False, {}

    def outcome(self, action: int, luck: float) -> tuple[int, float]:
        """The next state and the reward. `luck` is uniform from 0 to 1."""
        raise NotImplementedError


class RiverSwimEnv(EndlessEnv):
    """Swim up a river, against the current.

    Action 0 drifts down, and pays 5 at the bank. Action 1 moves up with chance 0.3, and slips
    back with 0.1. At the far end it pays 10,000 with chance 0.3, and otherwise slips back.
    Always swimming up earns about 667 a step.
    """

    def __init__(self, length: int = 6) -> None:
        if not isinstance(length, int | np.integer) or not 2 <= length <= MAX_LENGTH:
            raise UserError(
                f"length must be a whole number from 2 to {MAX_LENGTH}, not {length!r}."
            )
        super().__init__(int(length), actions=2)

    def outcome(self, action: int, luck: float) -> tuple[int, float]:
        state, below = self.state, max(self.state - 1, 0)
        if action == 0:
            return below, 5.0 if state == 0 else 0.0
        if state == self.last_state:
            return (state, 10_000.0) if luck < 0.3 else (below, 0.0)
        return state + 1 if luck < 0.3 else below if luck < 0.4 else state, 0.0


class SixArmsEnv(EndlessEnv):
    """From a hub, each action may open one of six rooms. The rarer a room, the more it pays.

    In the first room every action but the fifth stays. In any other, only the action that opened
    it does, and the rest return to the hub. Staying in the last earns 6,000 a step.
    """

    CHANCES = (1, 0.15, 0.1, 0.05, 0.03, 0.01)
    REWARDS = (50.0, 133.0, 300.0, 800.0, 1660.0, 6000.0)

    def __init__(self) -> None:
        super().__init__(states=7, actions=6)

    def outcome(self, action: int, luck: float) -> tuple[int, float]:
        if self.state == 0:
            return action + 1 if luck < self.CHANCES[action] else 0, 0.0
        room = self.state - 1
        stays = action != 4 if room == 0 else action == room
        return (self.state, self.REWARDS[room]) if stays else (0, 0.0)
