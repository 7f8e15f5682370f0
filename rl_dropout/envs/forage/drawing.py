"""The picture of a Forage arena."""

import math

from rl_dropout.display import pygame
from rl_dropout.envs.drawing import FLOOR, Point, draw_disc
from rl_dropout.envs.forage.arena import Arena
from rl_dropout.envs.forage.physics import EMPTY, EYE_ANGLES, EYE_RANGE, RADIUS, RED, WALL, YELLOW
from rl_dropout.palette import COLOURS, ITEM_COLOURS

UNSEEING = "#d5d5d5"
KIND_COLOURS = {
    WALL: "#3a3f47",
    RED: ITEM_COLOURS["red_eaten"],
    YELLOW: ITEM_COLOURS["yellow_eaten"],
}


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
        x, y = x + distance * math.sin(heading), y + distance * math.cos(heading)
        return x * scale, y * scale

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
