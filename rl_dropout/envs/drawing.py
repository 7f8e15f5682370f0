"""Pictures of the two worlds."""

import functools
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from rl_dropout.display import open_window, pygame
from rl_dropout.envs.forage.arena import Arena
from rl_dropout.envs.forage.physics import EMPTY, EYE_ANGLES, EYE_RANGE, RADIUS, RED, WALL, YELLOW
from rl_dropout.palette import COLOURS

FLOOR = "#fbfaf7"
UNSEEING = "#d5d5d5"
KIND_COLOURS = {WALL: "#3a3f47", RED: "#e0362c", YELLOW: "#f2c200"}
SEA, PRIZE, DIVER = "#0f3557", "#f2c200", "#ffffff"

Point = tuple[float, float]


def pixels(picture: pygame.Surface) -> NDArray[np.uint8]:
    """[height, width, 3]"""
    content = bytearray(pygame.image.tobytes(picture, "RGB"))
    return np.frombuffer(content, np.uint8).reshape(picture.height, picture.width, 3)


@functools.cache
def _disc(colour: str, radius: int) -> pygame.Surface:
    large = pygame.Surface((8 * radius + 8,) * 2, pygame.SRCALPHA)
    large.fill((*pygame.Color(colour)[:3], 0))
    pygame.draw.circle(large, colour, large.get_rect().center, 4 * radius)
    return pygame.transform.smoothscale_by(large, 0.25)


def draw_disc(picture: pygame.Surface, colour: str, centre: Point, radius: float) -> None:
    disc = _disc(colour, max(1, round(radius)))
    picture.blit(disc, disc.get_rect(center=(round(centre[0]), round(centre[1]))))


def draw_arena(arena: Arena, scale: float = 1.0) -> pygame.Surface:
    picture = pygame.Surface([round(side * scale) for side in arena.map.size])
    picture.fill(FLOOR)
    for x0, y0, x1, y1 in (arena.map.walls * scale).tolist():
        pygame.draw.aaline(picture, KIND_COLOURS[WALL], (x0, y0), (x1, y1), 3)
    for x, y, kind, _ in arena.items.tolist():
        if kind != EMPTY:
            draw_disc(picture, KIND_COLOURS[kind], (x * scale, y * scale), RADIUS * scale)

    def ahead(pose: list[float], angle: float, distance: float) -> Point:
        x, y, heading = pose[0], pose[1], pose[2] + angle
        return (x + distance * math.sin(heading)) * scale, (
            y + distance * math.cos(heading)
        ) * scale

    poses = arena.poses.tolist()
    for pose, sight in zip(poses, arena.sights, strict=True):
        for angle, eye in zip(EYE_ANGLES, sight.reshape(-1, 3).tolist(), strict=True):
            kind = next((kind for kind, reading in enumerate(eye) if reading != 1), None)
            end = ahead(pose, angle, EYE_RANGE * eye[kind or 0])
            colour, width = (UNSEEING, 1) if kind is None else (KIND_COLOURS[kind], 2)
            pygame.draw.aaline(picture, colour, ahead(pose, 0, 0), end, width)
    for pose, colour in zip(poses, COLOURS, strict=False):
        draw_disc(picture, colour, ahead(pose, 0, 0), RADIUS * scale)
        draw_disc(picture, FLOOR, ahead(pose, 0, 0.6 * RADIUS), 0.25 * RADIUS * scale)
    return picture


def draw_deep_sea(size: int, columns: Sequence[int]) -> pygame.Surface:
    """The cells that can be reached, the prize, and the path so far: a column for each row."""
    cell = 480 // size
    picture = pygame.Surface((cell * size, cell * size))
    picture.fill(FLOOR)
    gap = 1 if cell > 5 else 0
    for row in range(size):
        water = pygame.Color("#6db3e0").lerp(SEA, row / (size - 1))
        for column in range(row + 1):
            picture.fill(water, (column * cell, row * cell, cell - gap, cell - gap))
    draw_disc(picture, PRIZE, ((size - 0.5) * cell, (size - 0.5) * cell), 0.4 * cell)
    path = [((column + 0.5) * cell, (row + 0.5) * cell) for row, column in enumerate(columns)]
    if len(path) > 1:
        pygame.draw.aalines(picture, DIVER, False, path)
    draw_disc(picture, DIVER, path[-1], 0.3 * cell)
    return picture


class Window:
    """The window of the `human` render mode."""

    def __init__(self, size: tuple[int, int], frames_per_second: int) -> None:
        self._screen = open_window(size, "rl-dropout", 'Use render_mode="rgb_array".')
        self._clock = pygame.Clock()
        self._frames_per_second = frames_per_second

    def show(self, picture: pygame.Surface) -> None:
        pygame.event.pump()
        self._screen.blit(picture)
        pygame.display.flip()
        self._clock.tick(self._frames_per_second)

    def close(self) -> None:
        pygame.display.quit()
