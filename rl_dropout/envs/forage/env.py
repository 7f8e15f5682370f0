"""`rl_dropout/Forage-v0`: the world of Gal's 2015 experiment, as a Gymnasium environment."""

from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import spaces

from rl_dropout.envs.base import DrawnEnv, Observation
from rl_dropout.envs.forage.arena import Arena
from rl_dropout.envs.forage.physics import EYES, WHEELS
from rl_dropout.errors import unknown
from rl_dropout.files import PathLike

if TYPE_CHECKING:
    import pygame


class ForageEnv(DrawnEnv):
    """Steer clear of walls, eat red items and avoid yellow ones. The task never ends.

    Observation: for each of 9 eyes, the distance to a wall, a red item and a yellow item, as a
        fraction of the eye's range. Only the nearest thing is seen; the other values are 1.
    Actions: forward, veer left, veer right, turn right, turn left.
    Reward: the mean wall reading, a tenth more for going forward in the clear, +5 for a red
        item and −6 for a yellow one.
    Info: `red_eaten` and `yellow_eaten` in this step. `reward_sources` splits the reward into
        food, poison, walls and going straight.
    Reset options: `pose` (x, y, heading) and `items` [(x, y, "red" or "yellow"), ...].

    Args:
        map: the name of a map in `envs/`, or the path of a TOML file.
        respawn: every 100 steps, an item older than 5,000 vanishes with probability 0.1. Every
            10, a missing one returns with probability 0.25.
        proximity: "doubled" restores the original's bug, which pays for facing into a wall.
    """

    def __init__(
        self,
        render_mode: str | None = None,
        map: PathLike = "paper",
        respawn: bool = True,
        proximity: str = "corrected",
    ) -> None:
        super().__init__(render_mode)
        self.arena = Arena(map, respawn, proximity)
        # An item's reading can pass 1, because its hit point may lie off the ray.
        self.observation_space = spaces.Box(0, 1.27, (3 * EYES,), np.float32)
        self.action_space = spaces.Discrete(len(WHEELS))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        options = options or {}
        for name in options.keys() - {"pose", "items"}:
            raise unknown("reset option", name, ("pose", "items"))
        pose = options.get("pose", self.arena.map.start)
        self.arena.reset(self.np_random, [pose], options.get("items"))
        if self.render_mode == "human":
            self.render()
        return self.arena.sights[0].copy(), {}

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        [(reward, info)] = self.arena.step(self.np_random, (int(action),))
        if self.render_mode == "human":
            self.render()
        return self.arena.sights[0].copy(), reward, False, False, info

    def draw(self) -> "pygame.Surface":
        from rl_dropout.envs.forage.drawing import draw_arena

        return draw_arena(self.arena)
