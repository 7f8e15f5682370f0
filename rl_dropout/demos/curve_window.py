"""The live window of the `curve` demo."""

import collections
import math

import numpy as np
import torch

from rl_dropout.demos.bands import SHADE_OPACITY, SHADES, Band, Doubles
from rl_dropout.demos.curve_model import CurveModel
from rl_dropout.demos.output import BLUE, GREY
from rl_dropout.display import open_window, pygame
from rl_dropout.uncertainty import Prediction

WIDTH, HEIGHT = 960, 540
FRAMES_PER_SECOND = 30
STEPS_PER_FRAME = 30
PASSES_KEPT = 100


def show(model: CurveModel, steps: int | None) -> None:
    """Train and draw until the window is closed, or for `steps` updates."""
    screen = open_window((WIDTH, HEIGHT), "dropout-demo curve", "Pass --headless.")
    pygame.font.init()
    font, clock = pygame.font.Font(None, 22), pygame.time.Clock()
    passes: collections.deque[torch.Tensor] = collections.deque(maxlen=PASSES_KEPT)
    last_step, tau = steps or math.inf, model.tau()
    try:
        while model.steps < last_step and _handle_events(model):
            model.train(int(min(STEPS_PER_FRAME, last_step - model.steps)))
            passes.append(model.draw_function())
            if model.steps % (STEPS_PER_FRAME * FRAMES_PER_SECOND) == 0:
                tau = model.tau()
            band = model.y_scale.band(Prediction(torch.stack(list(passes)), tau))
            _draw(screen, model, band, model.y_scale.to_data(passes[-1]))
            status = f"{len(model.points.x):,} points, {model.steps:,} updates"
            screen.blit(font.render(status, True, "black"), (12, 10))
            hint = "Click to add a point. Esc saves and closes."
            screen.blit(font.render(hint, True, GREY), (12, HEIGHT - 26))
            pygame.display.flip()
            clock.tick(FRAMES_PER_SECOND)
    except KeyboardInterrupt:
        pass  # As good as closing the window: the points that were added still get saved.
    finally:
        pygame.display.quit()


def _handle_events(model: CurveModel) -> bool:
    for event in pygame.event.get():
        if event.type == pygame.QUIT or (
            event.type == pygame.KEYDOWN and event.key in (pygame.K_ESCAPE, pygame.K_q)
        ):
            return False
        if event.type == pygame.MOUSEBUTTONDOWN and event.button == pygame.BUTTON_LEFT:
            x = np.interp(event.pos[0], (0, WIDTH), model.grid[[0, -1]])
            model.add(x, np.interp(HEIGHT - event.pos[1], (0, HEIGHT), model.y_limits))
    return True


def _draw(screen: pygame.Surface, model: CurveModel, band: Band, latest: Doubles) -> None:
    def pixels(x: Doubles, y: Doubles) -> list[list[float]]:
        low, high = model.y_limits
        across = np.interp(x, model.grid[[0, -1]], (0, WIDTH))
        down = np.clip(HEIGHT * (high - y) / (high - low), -HEIGHT, 2 * HEIGHT)
        points: list[list[float]] = np.column_stack([across, down]).tolist()
        return points

    colour = pygame.Color("white")
    screen.fill(colour)
    for shade in reversed(SHADES):
        colour = colour.lerp(BLUE, SHADE_OPACITY)
        upper, lower = (pixels(model.grid, band.mean + k * band.deviation) for k in (shade, -shade))
        pygame.draw.polygon(screen, colour, upper + lower[::-1])
    pygame.draw.lines(screen, BLUE, False, pixels(model.grid, band.mean), 3)
    pygame.draw.aalines(screen, "black", False, pixels(model.grid, latest))
    some = slice(None, None, -1 - len(model.points.x) // 2000)  # Backwards, to keep the newest.
    for point in pixels(model.points.x[some], model.points.y[some]):
        pygame.draw.aacircle(screen, "black", point, 4 if len(model.points.x) < 200 else 2)
