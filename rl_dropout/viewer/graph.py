"""A graph of one metric against steps, with a line for each agent."""

import math

from rl_dropout.display import pygame
from rl_dropout.envs.drawing import Point, draw_disc
from rl_dropout.figures import CURVE_LABELS
from rl_dropout.palette import COLOURS
from rl_dropout.viewer.canvas import FAINT_INK, RULE, SHADE, Canvas
from rl_dropout.viewer.scene import Scene


def _last_step(scene: Scene) -> float:
    """An axis grows with the run. From the start, most of it lies beyond any burn-in."""
    reach = _round_above(max(100, scene.step, 3 * scene.burn_in))
    return max(10, min(scene.total_steps or math.inf, reach))


def _round_above(value: float) -> float:
    """The next of 0.5, 1, 2, 5, 10, 20 and so on."""
    decade = math.pow(10, math.floor(math.log10(value)))
    return next(n * decade for n in (1, 2, 5, 10, 20) if n * decade >= value)


def draw_graph(canvas: Canvas, area: pygame.Rect, scene: Scene, metric: str) -> None:
    last = _last_step(scene)
    is_partial = metric == "episode_return" and not any(s.tracker.episodes for s in scene.seats)
    label = CURVE_LABELS[metric]
    canvas.text(f"{label.partition(' (')[0]} so far" if is_partial else label, topleft=area.topleft)
    plot = pygame.Rect(area.left + 52, area.top + 26, area.width - 78, area.height - 46)
    # The first points are means of a few steps, and their swings would squash the rest.
    curves = [[p for p in seat.curves[metric] if p[0] >= last / 100] for seat in scene.seats]
    values = [value for curve in curves for _, value in curve] or [0.0, 1.0]
    least_span = 4 if metric == "coverage" else max(0.01, abs(values[0]) / 100)  # For the labels.
    tick = _round_above(max(max(values) - min(values), least_span) / 4)
    lowest, highest = math.floor(min(values) / tick), math.ceil(max(values) / tick)
    if lowest == highest:  # A flat line goes in the middle.
        lowest, highest = lowest - 1, highest + 1

    def x_of(step: float) -> float:
        return plot.left + plot.width * step / last

    def y_of(value: float) -> float:
        return plot.bottom - plot.height * (value / tick - lowest) / (highest - lowest)

    if scene.burn_in > last / 100:
        width = min(x_of(scene.burn_in) - plot.left, plot.width)
        canvas.surface.fill(SHADE, (*plot.topleft, width, plot.height))
        key = canvas.text("random burn-in", 12, FAINT_INK, topright=(plot.right, area.top + 2))
        canvas.surface.fill(SHADE, (key.left - 24, key.top, 18, key.height))
    for level in range(lowest, highest + 1):
        y = y_of(level * tick)
        pygame.draw.line(canvas.surface, RULE, (plot.left, y), (plot.right, y))
        canvas.text(f"{level * tick:,.5g}", 12, FAINT_INK, midright=(plot.left - 6, y))
    for step in range(0, int(last) + 1, round(_round_above(last / 5))):
        x = x_of(step)
        pygame.draw.line(canvas.surface, RULE, (x, plot.top), (x, plot.bottom))
        canvas.text(f"{step:,}", 12, FAINT_INK, midtop=(x, plot.bottom + 5))
    canvas.text("step", 12, FAINT_INK, topleft=(area.left, plot.bottom + 5))
    for index, curve in enumerate(curves):
        # On one seed the agents start alike, and the last line would hide the others.
        nudge = 2 * index - (len(curves) - 1)
        _draw_line(canvas, [(x_of(s), y_of(value) + nudge) for s, value in curve], COLOURS[index])


def _draw_line(canvas: Canvas, points: list[Point], colour: str) -> None:
    if len(points) > 1:
        pygame.draw.lines(canvas.surface, colour, False, points, 2)
        # Thick lines have no anti-aliasing of their own.
        pygame.draw.aalines(canvas.surface, colour, False, [(x, y + 1) for x, y in points])
    if points:
        draw_disc(canvas.surface, colour, points[-1], 3)
