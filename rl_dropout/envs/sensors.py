"""Worlds of the config `sensors`, whose observations never recur."""

import math
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from scipy.stats import ortho_group

from rl_dropout.envs import hard
from rl_dropout.envs.tabular import RiverSwimEnv, SixArmsEnv
from rl_dropout.envs.task import Env, Info
from rl_dropout.errors import unknown

PERSISTENCE = 0.99  # Of an input that wanders, from step to step.
WORLDS: dict[str, Callable[..., Env]] = {
    "RiverSwim": RiverSwimEnv,
    "SixArms": SixArmsEnv,
    "decoy_maze": hard.decoy_maze,
    "SlipperyChain": hard.SlipperyChain,
    "locked_rooms": hard.locked_rooms,
    "CombinationLock": hard.CombinationLock,
}


class Sensors(gymnasium.ObservationWrapper[Any, Any, Any]):
    """Reads a world's coordinates, or its state's number, as instruments would.

    Args:
        reading_noise: the deviation of the normal noise on each coordinate.
        noises: further inputs of pure noise, each with a deviation of 1.
        wanderers: further inputs that drift by themselves, each with a deviation of 1.
        mixed: a fixed rotation mixes all the inputs.
    """

    def __init__(
        self,
        env: Env,
        reading_noise: float = 0.02,
        noises: int = 0,
        wanderers: int = 0,
        mixed: bool = False,
    ) -> None:
        super().__init__(env)
        coordinates = math.prod(env.observation_space.shape or ())
        self._deviations = np.repeat([reading_noise, 1.0], [coordinates, noises])
        self._wandering = np.zeros(wanderers)
        size = coordinates + noises + wanderers
        self._rotation = ortho_group.rvs(size, random_state=0) if mixed else np.eye(size)
        self.observation_space = spaces.Box(-np.inf, np.inf, (size,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, Info]:
        state, info = self.env.reset(seed=seed, options=options)
        self._wandering = self.np_random.standard_normal(len(self._wandering))
        return self.observation(state), info

    def observation(self, observation: Any) -> Any:
        normal, coordinates = self.np_random.standard_normal, np.ravel(observation)
        shocks = math.sqrt(1 - PERSISTENCE**2) * normal(len(self._wandering))
        self._wandering = PERSISTENCE * self._wandering + shocks
        readings = self._deviations * normal(len(self._deviations))
        readings[: len(coordinates)] += coordinates
        return (self._rotation @ np.concatenate([readings, self._wandering])).astype(np.float32)


def sensed(world: str, world_kwargs: dict[str, Any] | None = None, **sensors: Any) -> Env:
    """A discrete task of `hard`, through `Sensors`."""
    if world not in WORLDS:
        raise unknown("world", world, WORLDS)
    return Sensors(WORLDS[world](**world_kwargs or {}), **sensors)
