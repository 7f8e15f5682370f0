"""The whole picture: the world, the graph under it, and the agents' cards beside it."""

from rl_dropout.display import pygame
from rl_dropout.palette import COLOURS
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
        encoder = scene.world.encoders[0]
        numbers = range(encoder.first_action, encoder.first_action + encoder.problem.n_actions)
        self._actions = scene.world.task.action_names or [f"action {n}" for n in numbers]

    def draw(self, status: str = "", keys: str = "") -> pygame.Surface:
        canvas, scene = self._canvas, self.scene
        canvas.surface.fill(BACKGROUND)
        picture = scene.world.task.picture(WORLD.size)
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
