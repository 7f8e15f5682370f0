"""Gymnasium's two render modes, for an environment that can draw itself on a pygame surface."""

from typing import TYPE_CHECKING, Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

from rl_dropout.errors import unknown

if TYPE_CHECKING:
    import pygame

Observation = NDArray[np.float32]


class DrawnEnv(gymnasium.Env[Observation, Any]):
    metadata = {"render_modes": ["human", "rgb_array"], "render_fps": 60}  # noqa: RUF012

    def __init__(self, render_mode: str | None) -> None:
        if render_mode not in (None, *self.metadata["render_modes"]):
            raise unknown("render_mode", render_mode, self.metadata["render_modes"])
        self.render_mode = render_mode
        self._window: Any = None

    def draw(self) -> "pygame.Surface":
        raise NotImplementedError

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        from rl_dropout.envs import drawing  # pygame loads only when something is drawn.

        picture = self.draw()
        if self.render_mode == "rgb_array":
            return drawing.pixels(picture)
        self._window = self._window or drawing.Window(picture.size, self.metadata["render_fps"])
        self._window.show(picture)
        return None

    def close(self) -> None:
        if self._window:
            self._window.close()
            self._window = None
