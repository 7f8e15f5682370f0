"""The live window and its keys."""

import math
import time
from collections.abc import Callable

from rl_dropout.display import open_window, pygame
from rl_dropout.viewer.canvas import BACKGROUND
from rl_dropout.viewer.frame import Frame
from rl_dropout.viewer.layouts import SIZE
from rl_dropout.viewer.overlays import obstacle
from rl_dropout.viewer.scene import Scene

SPEEDS = (2, 10, 30, 60, 240, 1000, 4000, math.inf)  # Steps a second.
NO_DISPLAY = "Pass --record out.gif to watch-agent to make a recording instead."
FRAMES_PER_SECOND = 60
LONGEST_FRAME = 0.04  # Seconds of stepping after which the window is drawn and heard again.
BUDGET = 0.002  # Seconds for each of the two parts of a frame that can wait for the next.

_FASTER = (pygame.K_UP, pygame.K_PLUS, pygame.K_EQUALS, pygame.K_KP_PLUS)
_SLOWER = (pygame.K_DOWN, pygame.K_MINUS, pygame.K_KP_MINUS)
_OVERLAYS = {pygame.K_t: "trail", pygame.K_v: "visits", pygame.K_u: "uncertainty"}


def keys_of(scene: Scene) -> str:
    """The help, without the overlays that this world cannot show."""
    overlays = [name for name in _OVERLAYS.values() if not obstacle(name, scene.task)]
    playing = "Space  pause", "→  one step", "↑  faster", "↓  slower"
    return "        ".join([*playing, *(f"{n[0].upper()}  {n}" for n in overlays), "Esc  quit"])


class Playback:
    """The state that the keys change, and the steps that follow from it."""

    def __init__(self, scene: Scene, speed: float) -> None:
        self.scene, self.speed = scene, speed
        self.is_paused = self.is_closed = False
        self.is_finished = not scene.advance()
        self._owed = 0.0

    def handle(self, event: pygame.Event) -> None:
        key = event.key if event.type == pygame.KEYDOWN else None
        if event.type == pygame.QUIT or key in (pygame.K_ESCAPE, pygame.K_q):
            self.is_closed = True
        elif key == pygame.K_SPACE:
            self.is_paused = not self.is_paused
        elif key in (pygame.K_RIGHT, pygame.K_PERIOD):
            self.is_paused, self.is_finished = True, not self.scene.advance()
        elif key in _FASTER:
            self.speed = min((s for s in SPEEDS if s > self.speed), default=self.speed)
        elif key in _SLOWER:
            self.speed = max((s for s in SPEEDS if s < self.speed), default=self.speed)
        elif key in _OVERLAYS:
            self.scene.overlays ^= {_OVERLAYS[key]}

    def run_for(self, seconds: float) -> None:
        """Take the steps that `seconds` are worth, or as many as fit in a frame."""
        if self.is_paused or seconds <= 0:
            return
        self._owed += self.speed * seconds
        deadline = time.perf_counter() + LONGEST_FRAME
        while self._owed >= 1 and not self.is_finished:
            self.is_finished = not self.scene.advance()
            self._owed = self._owed - 1 if time.perf_counter() < deadline else 0

    @property
    def status(self) -> str:
        if self.is_finished or self.is_paused:
            return "finished" if self.is_finished else "paused"
        return "full speed" if self.speed == math.inf else f"{self.speed:,} steps/s"


def show(
    scene: Scene, speed: float, lingers: bool = False, should_stop: Callable[[], object] = bool
) -> None:
    """Play until the window is closed, or unless it `lingers`, until the steps run out."""
    playback = Playback(scene, speed)
    if playback.is_finished:
        return
    screen = open_window(SIZE, "rl-dropout", NO_DISPLAY, pygame.RESIZABLE)
    frame, clock, keys = Frame(scene, BUDGET), pygame.Clock(), keys_of(scene)
    try:
        while not (playback.is_closed or should_stop() or (playback.is_finished and not lingers)):
            picture = frame.draw(playback.status, keys)
            if screen.size != SIZE:
                screen.fill(BACKGROUND)
                fitted = picture.get_rect().fit(screen.get_rect())
                picture = pygame.transform.smoothscale(picture, fitted.size)
            screen.blit(picture, picture.get_rect(center=screen.get_rect().center))
            pygame.display.flip()
            seconds = clock.tick(FRAMES_PER_SECOND) / 1000
            for event in pygame.event.get():
                playback.handle(event)
            playback.run_for(seconds)
    finally:
        pygame.display.quit()
