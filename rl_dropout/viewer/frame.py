"""The whole picture, drawn in full for a recording, or within a time for the window."""

import math
import time
from collections import deque
from collections.abc import Callable

from rl_dropout.display import pygame
from rl_dropout.training.generators import Generators
from rl_dropout.viewer.canvas import BACKGROUND, FAINT_INK, Canvas
from rl_dropout.viewer.layouts import SIZE, OneWorld, SideBySide
from rl_dropout.viewer.scene import Scene
from rl_dropout.viewer.world_view import draw_world


class Frame:
    def __init__(
        self,
        scene: Scene,
        budget: float = math.inf,
        clock: Callable[[], float] = time.perf_counter,
    ) -> None:
        """Measuring uncertainty and redrawing worlds each stop after `budget` seconds.

        The next frame goes on from there.
        """
        self.scene, self._budget, self._clock = scene, budget, clock
        self.layout = OneWorld(scene) if len(scene.stages) == 1 else SideBySide(scene)
        self._canvas = Canvas(SIZE)
        self._worlds = [Canvas(area.size) for area in self.layout.worlds]
        for world in self._worlds:
            world.surface.fill(BACKGROUND)
        self._turns = deque(range(len(self._worlds)))
        self._generators = Generators(scene.task.env)

    def draw(self, status: str = "", keys: str = "") -> pygame.Surface:
        canvas = self._canvas
        canvas.surface.fill(BACKGROUND)
        # The user's code may take random numbers to draw, and training must not notice.
        with self._generators.seeded(0):
            self._measure_uncertainty()
            self._redraw_worlds()
            self.layout.draw(canvas, status)
        for world, area in zip(self._worlds, self.layout.worlds, strict=True):
            canvas.surface.blit(world.surface, area)
        canvas.text(keys, 13, FAINT_INK, midbottom=(SIZE[0] / 2, SIZE[1] - 4))
        return canvas.surface

    def _measure_uncertainty(self) -> None:
        """Before any world is drawn, as all the maps decide the colour scale."""
        seats = self.scene.seats
        for seat in seats if "uncertainty" in self.scene.overlays else []:
            seat.uncertainty.refresh(self._timer(self._budget / len(seats)))

    def _redraw_worlds(self) -> None:
        has_time = self._timer(self._budget)
        for _ in self._worlds:
            index = self._turns[0]
            self._turns.rotate(-1)
            if self.scene.stages[index].seats[0].latest:  # Else it has yet to be reset.
                draw_world(self._worlds[index], self.scene, index)
            if not has_time():
                return

    def _timer(self, seconds: float) -> Callable[[], bool]:
        deadline = self._clock() + seconds
        return lambda: self._clock() < deadline
