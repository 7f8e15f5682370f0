"""What is written about each agent: its name, its figures and its Q-values."""

from collections.abc import Sequence

import numpy as np

from rl_dropout.display import pygame
from rl_dropout.envs.drawing import draw_disc
from rl_dropout.viewer.canvas import FAINT_INK, INK, RULE, Canvas, tint
from rl_dropout.viewer.scene import Seat, Stage


def draw_heading(canvas: Canvas, area: pygame.Rect, seat: Seat, colour: str) -> int:
    """The agent's colour, name and any caption. Returns the middle of the next line."""
    x, y = area.left, area.top + 12
    draw_disc(canvas.surface, colour, (x + 9, y), 9)
    room = (area.width - 26) // 11
    name = seat.name if len(seat.name) <= room else f"…{seat.name[1 - room :]}"
    canvas.text(name, 18, midleft=(x + 26, y))
    if not seat.caption:
        return y + 26
    canvas.line(seat.caption, 14, INK, area.width, midleft=(x, y + 24))
    return y + 46


def draw_progress(canvas: Canvas, area: pygame.Rect, stage: Stage, colour: str) -> None:
    """One line on an agent that has a world to itself."""
    tracker = stage.seats[0].tracker
    if tracker.episodes_to_solve:
        text = f"Solved in {tracker.episodes_to_solve:,} episodes"
        canvas.line(text, 16, colour, area.width, midleft=area.midleft)
        return
    parts = []
    if tracker.curve == "episode_return":
        parts.append(f"{tracker.episodes:,} episode{'' if tracker.episodes == 1 else 's'}")
    if tracker.success is not None:
        parts.append(f"{tracker.success:.0%} recent success")
    else:
        parts.append(_score(stage.seats[0], tracker.curve))
    text = ("Ended: " if stage.is_finished else "") + ", ".join(parts)
    canvas.line(text, 14, FAINT_INK, area.width, midleft=area.midleft)


def _score(seat: Seat, curve: str) -> str:
    value = getattr(seat.tracker, curve)
    score = f"so far {seat.tracker.return_so_far:z.2f}" if value is None else f"{value:z.2f}"
    return f"{curve.replace('_', ' ')} {score}"


def draw_card(
    canvas: Canvas, area: pygame.Rect, seat: Seat, colour: str, curve: str, actions: Sequence[str]
) -> None:
    """The heading, the score, the task's counters, the reward's sources, and the Q-values."""
    tracker, x, y = seat.tracker, area.left, draw_heading(canvas, area, seat, colour)
    canvas.text(_score(seat, curve), midleft=(x, y))
    if tracker.counters:
        for index, (counter, count) in enumerate(tracker.counters.items()):
            left = x + 200 + 80 * index
            draw_disc(canvas.surface, tracker.task.counters[counter], (left, y), 6)
            canvas.text(f"{count:,}", midleft=(left + 11, y))
    else:
        canvas.text(f"episode {tracker.episodes + 1:,}", midright=(area.right, y))
    if sources := tracker.reward_by_source:
        y += 19
        parts = "   ".join(f"{name} {mean:+z.2f}" for name, mean in sources.items())
        canvas.line(parts, 13, FAINT_INK, area.width, midleft=(x, y))
    rows = pygame.Rect(x, y + 16, area.width, area.bottom - y - 30)
    _draw_q_values(canvas, rows, seat, colour, actions)


def _draw_q_values(
    canvas: Canvas, area: pygame.Rect, seat: Seat, colour: str, actions: Sequence[str]
) -> None:
    assert seat.latest
    if not (values := seat.q_values()):
        exact, chosen = seat.agent.position.exact, seat.latest.action
        name = actions[chosen] if exact is None else seat.agent.encoder.actions.name_of(exact)
        text = f"▶ {name}  (a fixed rule, with no Q-values)"
        canvas.line(text, 14, INK, area.width, topleft=area.move(5, 6).topleft)
        return
    mean, deviation = np.nan_to_num([values.mean, values.std], posinf=0, neginf=0)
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
