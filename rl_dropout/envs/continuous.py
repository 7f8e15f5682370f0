"""Three continuous worlds of the config `sensors`, on which no setting was chosen.

Each pays 1 at a goal that is some 70 right steps away, and ends there or after 300 steps.
"""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from rl_dropout.envs.task import Info

TIME_LIMIT = 300
_MOVES = np.array([(1, 0), (0, 1), (-1, 0), (0, -1)])


class _World(gymnasium.Env[Any, Any]):
    start: tuple[float, ...]
    reading_noise = 0.002

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, Info]:
        super().reset(seed=seed)
        self.state = self.start + self.np_random.uniform(0, 0.05, len(self.start))
        self._steps = 0
        return self._observe(), {}

    def step(self, action: int) -> tuple[Any, float, bool, bool, Info]:
        reward, self._steps = self.move(action), self._steps + 1
        arrived, is_late = bool(self.has_arrived()), self._steps >= TIME_LIMIT
        return self._observe(), reward + arrived, arrived, is_late, {"is_success": arrived}

    def _observe(self) -> Any:
        return self.np_random.normal(self.readings(), self.reading_noise).astype(np.float32)

    def readings(self) -> Any:
        return self.state

    def move(self, action: int) -> float:
        """Returns what it pays, but for the goal."""
        raise NotImplementedError

    def has_arrived(self) -> Any:
        raise NotImplementedError


class Caves(_World):
    """Walk, unsteadily, along three galleries that are joined at opposite ends."""

    observation_space, action_space = spaces.Box(-1, 2, (2,)), spaces.Discrete(4)
    start, map_axes = (0.05, 0.05), {"x": (0.0, 1.0), "y": (0.0, 1.0)}

    def map_position(self) -> Any:
        return self.state

    def move(self, action: int) -> float:
        x, y = ahead = self.state + self.np_random.normal(0.04 * _MOVES[action], 0.008)
        is_rock = (0.28 < y < 0.38 and x < 0.8) or (0.62 < y < 0.72 and x > 0.2)
        if not is_rock and ahead.min() > 0 and ahead.max() < 1:
            self.state = ahead
        return 0.0

    def has_arrived(self) -> Any:
        return self.state.min() > 0.85


class Crane(_World):
    """Fold the elbow to swing past a pillar, and stretch it again. It sees cosines and sines."""

    observation_space, action_space = spaces.Box(-2, 2, (4,)), spaces.Discrete(4)
    start = (0.0, 0.0)

    def readings(self) -> Any:
        return np.concatenate([np.cos(self.state), np.sin(self.state)])

    def move(self, action: int) -> float:
        shoulder, elbow = ahead = self.state + self.np_random.normal(0.1 * _MOVES[action], 0.01)
        hits_pillar = 1.2 < shoulder < 1.7 and elbow < 2.2
        if not hits_pillar and np.abs(ahead).max() < 2.8:
            self.state = ahead
        return 0.0

    def has_arrived(self) -> Any:
        return self.state[0] > 2.4 and abs(self.state[1]) < 0.3


class Tanks(_World):
    """Fill the last of three leaking tanks by half. A tank can pass water on once it is half full.

    The actions pump into the first at a cost, pass water on from the first or the second, or sell
    all that the first holds, for a little more than it cost.
    """

    observation_space, action_space = spaces.Box(-1, 2, (3,)), spaces.Discrete(4)
    start = (0.0, 0.0, 0.0)

    def move(self, action: int) -> float:
        levels, reward = 0.998 * self.state, 0.0
        flow = self.np_random.normal(0.05, 0.005)
        if action == 0:
            levels[0], reward = levels[0] + flow, -0.002
        elif action == 3:
            levels[0], reward = 0, 0.05 * levels[0]
        elif levels[action - 1] > 0.5:
            levels[action - 1 : action + 1] += -flow, flow
        self.state = levels.clip(0, 1)
        return float(reward)

    def has_arrived(self) -> Any:
        return self.state[2] > 0.5
