"""An environment of one's own. In this folder, run: train-agent --env own_env:Corridor-v0"""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces


class Corridor(gymnasium.Env):
    """A slippery corridor: 0.1 for leaving by the near end, and 1 for the far end."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 5}  # noqa: RUF012

    def __init__(self, length: int = 8, render_mode: str | None = None) -> None:
        self.length, self.render_mode = length, render_mode
        self.observation_space = spaces.Discrete(length + 1)
        self.action_space = spaces.Discrete(2)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[int, dict]:
        super().reset(seed=seed)
        self.position = 2
        return self.position, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict]:
        slips = self.np_random.random() < 0.1  # Only self.np_random, so that runs resume exactly.
        self.position += 1 if bool(action) != slips else -1
        reward = {0: 0.1, self.length: 1.0}.get(self.position, 0.0)
        return self.position, reward, reward > 0, False, {}

    def render(self) -> np.ndarray:
        """Needed only for watch-agent. A pixel for each cell is enough."""
        picture = np.full((1, self.length + 1, 3), 220, np.uint8)
        picture[0, -1], picture[0, self.position] = (230, 159, 0), (0, 114, 178)
        return picture


gymnasium.register("Corridor-v0", Corridor, max_episode_steps=100)
