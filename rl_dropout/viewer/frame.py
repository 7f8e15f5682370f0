"""The whole picture: the world, the graph under it, and the agents' cards beside it."""

import numpy as np

from rl_dropout.display import pygame
from rl_dropout.envs.drawing import draw_arena
from rl_dropout.envs.forage.env import ForageEnv
from rl_dropout.envs.forage.physics import ACTION_NAMES
from rl_dropout.errors import UserError
from rl_dropout.palette import COLOURS
from rl_dropout.training.worlds import GymWorld
from rl_dropout.viewer.canvas import BACKGROUND, FAINT_INK, Canvas
from rl_dropout.viewer.panels import draw_card, draw_graph
from rl_dropout.viewer.scene import Scene

SIZE = (1104, 720)
WORLD = pygame.Rect(12, 8, 700, 500)
GRAPH = pygame.Rect(22, 516, 700, 172)
CARDS = pygame.Rect(736, 58, 350, 612)
MAX_AGENTS = 4


class Frame:
    def __init__(self, scene: Scene) -> None:
        self.scene, self._canvas = scene, Canvas(SIZE)
        world = scene.world
        self._forage = env if isinstance(env := world.env.unwrapped, ForageEnv) else None
        self._actions = list(ACTION_NAMES)
        if not self._forage and isinstance(world, GymWorld):
            first, count = world.senses.first_action, world.senses.problem.n_actions
            self._actions = [f"action {first + index}" for index in range(count)]

    def draw(self, status: str = "", keys: str = "") -> pygame.Surface:
        canvas, scene = self._canvas, self.scene
        canvas.surface.fill(BACKGROUND)
        picture = self._world()
        canvas.surface.blit(picture, picture.get_rect(center=WORLD.center))
        draw_graph(canvas, GRAPH, scene)
        canvas.text(f"Step {scene.step:,}", 24, bottomleft=(CARDS.left, 44))
        canvas.text(status, 14, FAINT_INK, bottomright=(CARDS.right, 41))
        for index, seat in enumerate(scene.seats):
            draw_card(canvas, self.card(index), seat, COLOURS[index], scene.curve, self._actions)
        caption = "Q-values: mean ± 1 deviation.  ▶ the action taken"
        canvas.text(caption, 12, FAINT_INK, topleft=CARDS.bottomleft)
        canvas.text(keys, 13, FAINT_INK, midbottom=(SIZE[0] / 2, SIZE[1] - 7))
        return canvas.surface

    def card(self, index: int) -> pygame.Rect:
        count = len(self.scene.seats)
        height = CARDS.height if count == 1 else min(240, CARDS.height // count)
        return pygame.Rect(CARDS.left, CARDS.top + index * height, CARDS.width, height)

    def _world(self) -> pygame.Surface:
        if self._forage:
            width, height = self._forage.arena.map.size
            scale = min(WORLD.width / width, WORLD.height / height)
            return draw_arena(self._forage.arena, scale)
        image = np.asarray(self.scene.world.env.render())
        if image.ndim not in (2, 3):
            raise UserError("The environment's render() gave no picture in its rgb_array mode.")
        image = np.atleast_3d(image)[..., :3]
        rgb = np.broadcast_to(image, (*image.shape[:2], 3)).astype(np.uint8).tobytes()
        picture = pygame.image.frombytes(rgb, (image.shape[1], image.shape[0]), "RGB")
        size = picture.get_rect().fit(WORLD).size
        is_tiny = size[0] > 3 * picture.width  # Its pixels are cells, and should stay sharp.
        return (pygame.transform.scale if is_tiny else pygame.transform.smoothscale)(picture, size)
