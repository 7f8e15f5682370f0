"""Where things go: around one world, or around several side by side."""

from rl_dropout.display import pygame
from rl_dropout.palette import COLOURS
from rl_dropout.training.evaluation import action_names
from rl_dropout.viewer.canvas import FAINT_INK, INK, Canvas
from rl_dropout.viewer.graph import draw_graph
from rl_dropout.viewer.overlays import draw_legends
from rl_dropout.viewer.panels import draw_card, draw_heading, draw_progress
from rl_dropout.viewer.scene import Scene

SIZE = (1104, 720)
MAX_AGENTS = 4
MARGIN = 22


class OneWorld:
    """The world, the graph under it, and the agents' cards beside it."""

    WORLD = pygame.Rect(12, 8, 700, 500)
    GRAPH = pygame.Rect(MARGIN, 514, 700, 156)
    CARDS = pygame.Rect(736, 58, 350, 596)

    def __init__(self, scene: Scene) -> None:
        self._scene, self.worlds = scene, [self.WORLD]
        self._actions = action_names(scene.task, scene.seats[0].agent)

    def draw(self, canvas: Canvas, status: str) -> None:
        """All but the worlds."""
        scene, cards = self._scene, self.CARDS
        draw_graph(canvas, self.GRAPH, scene, scene.curve)
        canvas.text(f"Step {scene.step:,}", 24, bottomleft=(cards.left, 44))
        canvas.text(status, 14, FAINT_INK, bottomright=(cards.right, 41))
        for index, seat in enumerate(scene.seats):
            draw_card(canvas, self.card(index), seat, COLOURS[index], scene.curve, self._actions)
        caption = "Q-values: mean ± 1 deviation.  ▶ the action taken"
        canvas.text(caption, 12, FAINT_INK, topleft=cards.bottomleft)
        draw_legends(canvas, MARGIN, 684, scene)

    def card(self, index: int) -> pygame.Rect:
        count, cards = len(self._scene.seats), self.CARDS
        height = cards.height if count == 1 else min(240, cards.height // count)
        return pygame.Rect(cards.left, cards.top + index * height, cards.width, height)


class SideBySide:
    """A column for each agent and its world, over graphs that they share."""

    GRAPHS = (pygame.Rect(MARGIN, 540, 530, 156), pygame.Rect(572, 540, 530, 156))
    TOP, BOTTOM = 58, 498  # Of the columns.

    def __init__(self, scene: Scene) -> None:
        self._scene, count = scene, len(scene.stages)
        pitch = (SIZE[0] - MARGIN) // count
        heading = 74 if any(seat.caption for seat in scene.seats) else 54
        self._headings = [
            pygame.Rect(MARGIN + index * pitch, self.TOP, pitch - MARGIN, heading)
            for index in range(count)
        ]
        self.worlds = [
            pygame.Rect(area.bottomleft, (area.width, self.BOTTOM - area.bottom))
            for area in self._headings
        ]

    def draw(self, canvas: Canvas, status: str) -> None:
        """All but the worlds."""
        scene, chart = self._scene, self._scene.task.chart
        canvas.text(f"Step {scene.step:,}", 20, topright=(SIZE[0] - MARGIN, 6))
        canvas.text(status, 14, FAINT_INK, topright=(SIZE[0] - MARGIN, 30))
        for number, line in enumerate(chart.story.splitlines() if chart else []):
            canvas.line(line, 16, INK, 880, topleft=(MARGIN, 6 + 20 * number))
        for stage, area, colour in zip(scene.stages, self._headings, COLOURS, strict=False):
            draw_heading(canvas, area, stage.seats[0], colour)
            last_line = pygame.Rect(area.left, area.bottom - 26, area.width, 20)
            draw_progress(canvas, last_line, stage, colour)
        draw_legends(canvas, MARGIN, self.BOTTOM + 18, scene)
        for area, metric in zip(self.GRAPHS, (scene.curve, "coverage"), strict=True):
            draw_graph(canvas, area, scene, metric)
