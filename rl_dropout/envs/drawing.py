"""What the worlds draw with, and the pictures of Deep Sea and the swing-up."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rl_dropout.display import open_window, pygame
from rl_dropout.errors import UserError

FLOOR = "#fbfaf7"
SEA, PRIZE, DIVER = "#0f3557", "#f2c200", "#22262b"
SHALLOWS, DEPTHS = "#e0f0fa", "#cbe3f4"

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


def fitted(image: NDArray[Any], size: tuple[int, int]) -> pygame.Surface:
    """What an environment's `render` gave, scaled to fit."""
    if image.ndim not in (2, 3):
        raise UserError("The environment's render() gave no picture in its rgb_array mode.")
    if image.dtype.kind == "f" and image.max() <= 1:
        image = image * 255
    image = np.atleast_3d(image)[..., :3]
    rgb = np.ascontiguousarray(np.broadcast_to(image, (*image.shape[:2], 3)), np.uint8)
    # Copied to 32 bits a pixel, which pygame scales several times as fast as 24.
    picture = pygame.Surface((image.shape[1], image.shape[0]), depth=32)
    picture.blit(pygame.image.frombuffer(rgb.data, picture.size, "RGB"))
    size = picture.get_rect().fit((0, 0, *size)).size
    is_tiny = size[0] > 3 * picture.width  # Its pixels are cells, and should stay sharp.
    return (pygame.transform.scale if is_tiny else pygame.transform.smoothscale)(picture, size)


def draw_deep_sea(size: int, columns: Sequence[int], side: int) -> pygame.Surface:
    """The cells that can be reached, the prize, and the path so far: a column for each row."""
    cell = max(1, side // size)
    picture = pygame.Surface((cell * size, cell * size))
    picture.fill(FLOOR)
    for row in range(size):  # Pale water, so that the viewer's overlays show on it.
        water = pygame.Color(SHALLOWS).lerp(DEPTHS, row / (size - 1))
        picture.fill(water, (0, row * cell, (row + 1) * cell, cell))
    if cell > 5:
        for edge in range(cell - 1, picture.width, cell):
            picture.fill(FLOOR, (edge, 0, 1, picture.height))
            picture.fill(FLOOR, (0, edge, picture.width, 1))
    prize = ((size - 0.5) * cell,) * 2
    draw_disc(picture, SEA, prize, 0.48 * cell)
    draw_disc(picture, PRIZE, prize, 0.48 * cell - 1.5)
    path = [((column + 0.5) * cell, (row + 0.5) * cell) for row, column in enumerate(columns)]
    for start, end in itertools.pairwise(path):
        pygame.draw.aaline(picture, DIVER, start, end, 2)
    draw_disc(picture, DIVER, path[-1], 0.25 * cell)
    return picture


def draw_swingup(x: float, angle: float, paid_zone: float, is_paid: bool) -> pygame.Surface:
    """The track from −3 to 3 with the zone that pays, and the pole, whose tip is gold when paid."""
    picture, metre, middle, track = pygame.Surface((700, 300)), 100, 350, 150
    picture.fill(FLOOR)
    picture.fill("#dcecf6", (middle - paid_zone * metre, 0, 2 * paid_zone * metre, picture.height))
    picture.fill("#8c8c8c", (middle - 3 * metre, track - 1, 6 * metre, 3))
    pivot = (middle + x * metre, track)
    tip = (pivot[0] + metre * math.sin(angle), track - metre * math.cos(angle))
    pygame.draw.rect(picture, SEA, (pivot[0] - 25, track - 13, 50, 27), border_radius=5)
    pygame.draw.aaline(picture, "#d55e00", pivot, tip, 6)
    draw_disc(picture, PRIZE if is_paid else "#d55e00", tip, 9)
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
