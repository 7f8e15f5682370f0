"""The one-step memory: this observation, the previous one, and the action taken between them."""

from typing import Any, SupportsFloat

import gymnasium
import numpy as np
from gymnasium import spaces

from rl_dropout.envs.base import Observation


class Memory:
    """Joins a flat observation with the one before. Before the first step it holds zeros."""

    def __init__(self, size: int, n_actions: int, action_scale: float) -> None:
        self._one_hot = list(np.eye(n_actions, dtype=np.float32) * np.float32(action_scale))
        self._size, self._blank = size, np.zeros(size + n_actions, np.float32)

    def joined(self, observation: Observation, before: Observation | None, action: int) -> Any:
        """`before` is what this gave for the last step, and `action` was taken on it."""
        if before is None:
            return np.concatenate((observation, self._blank))
        return np.concatenate((observation, before[: self._size], self._one_hot[action]))


class OneStepMemory(
    gymnasium.Wrapper[Observation, Any, Any, Any], gymnasium.utils.RecordConstructorArgs
):
    """Wraps an environment with discrete actions. On Forage it gives the 59 inputs of 2015."""

    def __init__(self, env: gymnasium.Env[Any, Any], action_scale: float = 27.0) -> None:
        gymnasium.utils.RecordConstructorArgs.__init__(self, action_scale=action_scale)
        super().__init__(env)
        flat, actions = spaces.flatten_space(env.observation_space), env.action_space
        if not isinstance(flat, spaces.Box) or not isinstance(actions, spaces.Discrete):
            raise TypeError("OneStepMemory needs discrete actions and fixed-size observations.")
        self._first_action = int(actions.start)
        self._memory = Memory(flat.shape[0], int(actions.n), action_scale)
        one_hot = np.full(actions.n, action_scale)
        low = np.concatenate((flat.low, np.minimum(flat.low, 0), np.minimum(one_hot, 0)))
        high = np.concatenate((flat.high, np.maximum(flat.high, 0), np.maximum(one_hot, 0)))
        self.observation_space = spaces.Box(low.astype(np.float32), high.astype(np.float32))

    def _flatten(self, observation: Any) -> Observation:
        return np.array(spaces.flatten(self.env.observation_space, observation), np.float32)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._latest = self._memory.joined(self._flatten(observation), None, 0)
        return self._latest.copy(), info

    def step(self, action: Any) -> tuple[Observation, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        index = int(action) - self._first_action
        self._latest = self._memory.joined(self._flatten(observation), self._latest, index)
        return self._latest.copy(), reward, terminated, truncated, info
