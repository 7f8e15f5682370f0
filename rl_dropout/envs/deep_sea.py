"""`rl_dropout/DeepSea-v0`: Osband et al.'s test of deep exploration, with bsuite's rules."""

from typing import TYPE_CHECKING, Any, cast

import numpy as np
from gymnasium import spaces

from rl_dropout.envs.base import DrawnEnv, Observation
from rl_dropout.envs.task import Env, Info, Task
from rl_dropout.errors import UserError

if TYPE_CHECKING:
    import pygame

MAX_SIZE = 200


class DeepSeaEnv(DrawnEnv):
    """Sink one row a step through a square grid. Only going right every time finds the prize.

    Observation: the grid, one-hot at the agent, and all zeros when the episode is over.
    Actions: 0 and 1. Which of them means right is fixed at random for each cell.
    Reward: −0.01 / size for going right, and 1 for going right in the last column.
    Info: `missed_prize`, on an episode's last step.

    Args:
        size: the side of the grid and the length of an episode. Dithering needs about 2^size
            episodes to find the prize.
        mapping_seed: fixes the meaning of the actions.
    """

    metadata = DrawnEnv.metadata | {"render_fps": 10}

    def __init__(
        self, render_mode: str | None = None, size: int = 10, mapping_seed: int = 42
    ) -> None:
        super().__init__(render_mode)
        if not isinstance(size, int | np.integer) or not 2 <= size <= MAX_SIZE:
            raise UserError(f"size must be a whole number from 2 to {MAX_SIZE}, not {size!r}.")
        if not isinstance(mapping_seed, int | np.integer) or mapping_seed < 0:
            raise UserError(f"mapping_seed must be a whole number from 0, not {mapping_seed!r}.")
        self.size = int(size)
        self.action_for_right = np.random.default_rng(mapping_seed).integers(2, size=(size, size))
        self.observation_space = spaces.Box(0, 1, (self.size, self.size), np.float32)
        self.action_space = spaces.Discrete(2)
        self._columns = [0]  # The agent's column in each row so far.

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        self._columns = [0]
        return self._observe(), {}

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        if action not in (0, 1):
            raise UserError(f"An action must be 0 or 1, not {action!r}.")
        row, column = len(self._columns) - 1, self._columns[-1]
        goes_right = bool(action == self.action_for_right[row, column])
        found_prize = goes_right and column == self.size - 1
        self._columns.append(min(column + 1, self.size - 1) if goes_right else max(column - 1, 0))
        is_over = row == self.size - 1
        info = {"missed_prize": not found_prize} if is_over else {}
        cost = 0.01 / self.size if goes_right else 0.0
        return self._observe(), float(found_prize) - cost, is_over, False, info

    def _observe(self) -> Observation:
        if self.render_mode == "human":
            self.render()
        grid = np.zeros((self.size, self.size), np.float32)
        if len(self._columns) <= self.size:
            grid[len(self._columns) - 1, self._columns[-1]] = 1
        return grid

    def draw(self) -> "pygame.Surface":
        from rl_dropout.envs.drawing import draw_deep_sea

        return draw_deep_sea(self.size, self._columns[: self.size])


class DeepSeaTask(Task):
    id_prefixes = ("rl_dropout/DeepSea",)
    modules = (__name__,)
    puzzle = "Deep Sea"

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        self.episode_budget = 5000 if cast(DeepSeaEnv, env.unwrapped).size > 20 else 2000

    def is_success(self, reward: float, terminated: bool, info: Info) -> bool:
        return not info.get("missed_prize", True)

    def is_bad_episode(self, last_info: Info) -> bool:
        return bool(last_info.get("missed_prize", True))

    def is_solved(self, bad_episodes: int, episodes: int) -> bool:
        return bad_episodes / episodes < 0.9  # bsuite's rule.
