"""Two tasks of the config `breadth`. They have no ids, so no default can follow them."""

import functools
import runpy
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from rl_dropout.envs.task import Env, Info
from rl_dropout.files import bundled


class Bandit(gymnasium.Env[Any, Any]):
    """One step. Each of six actions pays 1 with a chance that is logistic in eight features."""

    observation_space = spaces.Box(-np.inf, np.inf, (8,))
    action_space = spaces.Discrete(6)

    def __init__(self) -> None:
        rng = np.random.default_rng(0)
        self._weights, self._biases = rng.normal(0, 0.7, (6, 8)), rng.normal(0, 0.6, 6)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, Info]:
        super().reset(seed=seed)
        self._context = self.np_random.standard_normal(8, np.float32)
        return self._context, {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Info]:
        chances = 1 / (1 + np.exp(-self._weights @ self._context - self._biases))
        reward = float(self.np_random.random() < chances[action])
        return self._context, reward, True, False, {"regret": chances.max() - chances[action]}


@functools.cache
def _warehouse_module() -> dict[str, Any]:
    return runpy.run_path(str(bundled("envs", ".py")["warehouse"]))


def warehouse() -> Env:
    """The tutorial's, wherever the package is installed."""
    env: Env = _warehouse_module()["Warehouse"]()
    return env
