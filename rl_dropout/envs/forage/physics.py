"""Seeing, moving and eating in the Forage world, compiled, for any number of agents.

x points right and y down; a heading θ points along (sin θ, cos θ). Rows of the arrays:
walls (x0, y0, x1, y1), items (x, y, kind, step of birth), poses (x, y, heading).
"""

import math

import numpy as np
from numpy.typing import NDArray

from rl_dropout.kernels.jit import allocating_kernel, kernel

Doubles = NDArray[np.float64]

EYES = 9
EYE_ANGLES = tuple(0.25 * (eye - 3) for eye in range(EYES))  # Lopsided, as in 2015.
EYE_RANGE = 85.0
RADIUS = 10.0  # Of agents and of items.
WHEELS = ((1.0, 1.0), (0.8, 1.0), (1.0, 0.8), (0.5, 0.0), (0.0, 0.5))
ACTION_NAMES = ("forward", "veer left", "veer right", "turn right", "turn left")

WALL, RED, YELLOW = 0, 1, 2  # What an eye sees, and its channel in the observation.
EMPTY = -1  # The kind of a free row in the items.

_EYE_SINES, _EYE_COSINES = np.sin(EYE_ANGLES), np.cos(EYE_ANGLES)
_FARTHEST_HIT = 1.27 * EYE_RANGE + RADIUS  # A reading stays below 1.27.


@kernel
def _first_wall(walls: Doubles, x: float, y: float, dx: float, dy: float) -> float:
    """The fraction of the path (dx, dy) at which it first crosses a wall, or 1 if it does not."""
    first = 1.0
    for wall in range(len(walls)):
        to_x, to_y = walls[wall, 0] - x, walls[wall, 1] - y
        along_x, along_y = walls[wall, 2] - walls[wall, 0], walls[wall, 3] - walls[wall, 1]
        cross = dx * along_y - dy * along_x
        if cross != 0:
            on_path = (to_x * along_y - to_y * along_x) / cross
            if 0 < on_path < first and 0 < (to_x * dy - to_y * dx) / cross < 1:
                first = on_path
    return first


@allocating_kernel
def look(walls: Doubles, items: Doubles, poses: Doubles, sights: NDArray[np.float32]) -> None:
    """Fill `sights` [agents, 27] with what each agent sees."""
    sights[:] = 1
    nearby = np.empty(len(items), np.int64)
    for agent in range(len(poses)):
        x, y, heading = poses[agent, 0], poses[agent, 1], poses[agent, 2]
        count = 0
        for item in range(len(items)):
            nearby[count] = item
            is_near = (items[item, 0] - x) ** 2 + (items[item, 1] - y) ** 2 < _FARTHEST_HIT**2
            count += is_near and items[item, 2] != EMPTY
        ahead_x, ahead_y = math.sin(heading), math.cos(heading)
        for eye in range(EYES):
            sin = ahead_x * _EYE_COSINES[eye] + ahead_y * _EYE_SINES[eye]
            cos = ahead_y * _EYE_COSINES[eye] - ahead_x * _EYE_SINES[eye]
            nearest = _first_wall(walls, x, y, EYE_RANGE * sin, EYE_RANGE * cos)
            seen, reading = WALL, nearest
            for position in range(count):
                item = nearby[position]
                to_x, to_y = items[item, 0] - x, items[item, 1] - y
                miss = abs(sin * to_y - cos * to_x)
                if miss > RADIUS:
                    continue
                # On one side of the ray this point is off it: a quirk of the original, kept.
                hit_x, hit_y = to_x + miss * cos, to_y - miss * sin
                fraction = (hit_x / sin if abs(sin) > abs(cos) else hit_y / cos) / EYE_RANGE
                if 0 < fraction < nearest:
                    nearest, seen = fraction, int(items[item, 2])
                    reading = math.hypot(hit_x, hit_y) / EYE_RANGE
            sights[agent, 3 * eye + seen] = reading


@kernel
def advance(
    walls: Doubles,
    items: Doubles,
    poses: Doubles,
    sights: NDArray[np.float32],
    rewards: Doubles,
    proximity_gain: float,
    agent: int,
    action: int,
) -> tuple[int, int, float, float, float, float]:
    """Move one agent and let it eat.

    Returns the red and yellow items eaten, and the pay for food, poison, walls and going straight.
    """
    x, y, heading = poses[agent, 0], poses[agent, 1], poses[agent, 2]
    a, b = WHEELS[action]
    forward, sideways = 2.5 * (math.sin(a) + math.sin(b)), 2.5 * (math.cos(a) - math.cos(b))
    dx = forward * math.sin(heading) + sideways * math.cos(heading)
    dy = forward * math.cos(heading) - sideways * math.sin(heading)
    if _first_wall(walls, x, y, dx, dy) == 1:
        x, y = x + dx, y + dy
    poses[agent, 0], poses[agent, 1], poses[agent, 2] = x, y, (heading - a + b) % math.tau

    red = yellow = 0
    for item in range(len(items)):
        to_x, to_y, kind = items[item, 0] - x, items[item, 1] - y, items[item, 2]
        is_near = to_x**2 + to_y**2 < (2 * RADIUS) ** 2
        if is_near and kind != EMPTY and _first_wall(walls, x, y, to_x, to_y) == 1:
            red, yellow = red + (kind == RED), yellow + (kind == YELLOW)
            items[item, 2] = EMPTY

    clearance = 0.0
    for eye in range(EYES):
        clearance += sights[agent, 3 * eye + WALL]
    proximity = min(1.0, proximity_gain * clearance / EYES)
    straight = proximity * rewards[3] if action == 0 and proximity > 0.75 else 0.0
    return red, yellow, red * rewards[0], yellow * rewards[1], proximity * rewards[2], straight
