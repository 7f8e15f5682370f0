"""The reward graph, and each agent's card with its Q-values."""

import math
from collections.abc import Sequence

import numpy as np

from rl_dropout.display import pygame
from rl_dropout.envs.drawing import draw_disc
from rl_dropout.figures import CURVE_LABELS
from rl_dropout.palette import COLOURS
from rl_dropout.viewer.canvas import BACKGROUND, FAINT_INK, INK, RULE, SHADE, Canvas
from rl_dropout.viewer.scene import FIRST_PLOTTED_STEP, Scene, Seat


def tint(colour: str, strength: float) -> pygame.Color:
    return pygame.Color(BACKGROUND).lerp(colour, strength)


def draw_graph(canvas: Canvas, area: pygame.Rect, scene: Scene) -> None:
    canvas.text(CURVE_LABELS[scene.curve], topleft=area.topleft)
    plot = pygame.Rect(area.left + 44, area.top + 26, area.width - 70, area.height - 46)
    last = max(scene.total_steps or 10 ** math.ceil(math.log10(scene.step + 1)), 1000)
    values = [value for seat in scene.seats for _, value in seat.history] or [0.0, 1.0]
    span = max(max(values) - min(values), 0.01, abs(values[0]) / 100)  # Labels have 4 digits.
    decade = math.pow(10, math.floor(math.log10(span / 4)))
    tick = next(n * decade for n in (1, 2, 5, 10, 20) if 4 * n * decade >= span)
    lowest, highest = math.floor(min(values) / tick), math.ceil(max(values) / tick)
    if lowest == highest:  # A flat line goes in the middle.
        lowest, highest = lowest - 1, highest + 1

    def x_of(step: float) -> float:
        share = math.log(step / FIRST_PLOTTED_STEP) / math.log(last / FIRST_PLOTTED_STEP)
        return plot.left + plot.width * min(share, 1)

    def y_of(value: float) -> float:
        return plot.bottom - plot.height * (value / tick - lowest) / (highest - lowest)

    if scene.burn_in > FIRST_PLOTTED_STEP:
        canvas.surface.fill(SHADE, (*plot.topleft, x_of(scene.burn_in) - plot.left, plot.height))
    for level in range(lowest, highest + 1):
        y = y_of(level * tick)
        pygame.draw.line(canvas.surface, RULE, (plot.left, y), (plot.right, y))
        canvas.text(f"{level * tick:.4g}", 12, FAINT_INK, midright=(plot.left - 6, y))
    for power in range(2, int(math.log10(last)) + 1):
        x = x_of(10**power)
        pygame.draw.line(canvas.surface, RULE, (x, plot.top), (x, plot.bottom))
        canvas.text(f"{10**power:,}", 12, FAINT_INK, midtop=(x, plot.bottom + 5))
    if scene.burn_in > FIRST_PLOTTED_STEP:
        canvas.text("random burn-in", 12, FAINT_INK, topleft=(plot.left + 6, plot.top + 3))
    for seat, colour in zip(scene.seats, COLOURS, strict=False):
        if len(seat.history) > 1:
            points = [(x_of(step), y_of(value)) for step, value in seat.history]
            pygame.draw.lines(canvas.surface, colour, False, points, 2)
            for edge in (-0.5, 1.0):  # Thick lines have no anti-aliasing of their own.
                pygame.draw.aalines(
                    canvas.surface, colour, False, [(x, y + edge) for x, y in points]
                )


def draw_card(
    canvas: Canvas, area: pygame.Rect, seat: Seat, colour: str, curve: str, actions: Sequence[str]
) -> None:
    """The legend entry, the score, the items eaten, and the Q-values."""
    tracker, x, y = seat.tracker, area.left, area.top + 12
    draw_disc(canvas.surface, colour, (x + 9, y), 9)
    name = seat.name if len(seat.name) <= 28 else f"…{seat.name[-27:]}"
    canvas.text(name, 18, midleft=(x + 26, y))
    y += 26
    value = getattr(tracker, curve)
    score = f"so far {tracker.return_so_far:.2f}" if value is None else f"{value:.2f}"
    canvas.text(f"{curve.replace('_', ' ')} {score}", midleft=(x, y))
    if tracker.counters:
        for index, (counter, count) in enumerate(tracker.counters.items()):
            left = x + 200 + 80 * index
            draw_disc(canvas.surface, tracker.task.counters[counter], (left, y), 6)
            canvas.text(f"{count:,}", midleft=(left + 11, y))
    else:
        canvas.text(f"episode {tracker.episodes + 1:,}", midright=(area.right, y))
    rows = pygame.Rect(x, y + 16, area.width, area.bottom - y - 30)
    _draw_q_values(canvas, rows, seat, colour, actions)


def _draw_q_values(
    canvas: Canvas, area: pygame.Rect, seat: Seat, colour: str, actions: Sequence[str]
) -> None:
    assert seat.latest
    mean, deviation = (np.nan_to_num(values, posinf=0, neginf=0) for values in seat.q_values())
    chosen, room = seat.latest.action, area.height // 17
    shown = sorted(sorted(range(len(mean)), key=lambda a: (a != chosen, -mean[a]))[:room])
    low, high = (mean - deviation)[shown].min(), (mean + deviation)[shown].max()
    left, right, height = area.left + 116, area.right - 66, min(28, area.height // len(shown))

    def x_of(value: float) -> float:
        return left + (right - left) * (float((value - low) / (high - low)) if high > low else 0.5)

    for position, action in enumerate(shown):
        row = pygame.Rect(area.left, area.top + position * height, area.width, height)
        ink, y = INK if action == chosen else FAINT_INK, row.centery
        if action == chosen:
            pygame.draw.rect(canvas.surface, tint(colour, 0.14), row, border_radius=5)
            canvas.text("▶", 11, colour, midleft=(row.left + 5, y))
        canvas.text(actions[action], 14, ink, midleft=(row.left + 20, y))
        pygame.draw.line(canvas.surface, RULE, (left, y), (right, y))
        start, end = (x_of(mean[action] + sign * deviation[action]) for sign in (-1, 1))
        spread = (start, y - 4, end - start, 9)
        pygame.draw.rect(canvas.surface, tint(colour, 0.45), spread, border_radius=4)
        draw_disc(canvas.surface, colour, (x_of(mean[action]), y), 5)
        canvas.text(f"{mean[action]:.2f}", 14, ink, midright=(row.right - 5, y))
