"""A surface to draw on, with text."""

import functools
import importlib.util
from pathlib import Path

from rl_dropout.display import pygame

BACKGROUND, INK, FAINT_INK, RULE, SHADE = "#ffffff", "#22262b", "#6b7280", "#dfe2e6", "#eceef0"


class Canvas:
    def __init__(self, size: tuple[int, int]) -> None:
        pygame.font.init()
        self.surface = pygame.Surface(size)
        # Not cached for the module: an environment's close() may call pygame.quit().
        self._font = functools.cache(lambda size: pygame.Font(_font_file(), size))
        self._rendered = functools.lru_cache(512)(self._render)

    def _render(self, text: str, size: int, colour: str) -> pygame.Surface:
        return self._font(size).render(text, True, colour)

    def text(
        self, text: str, size: int = 14, colour: str = INK, **anchor: tuple[float, float]
    ) -> pygame.Rect:
        """`anchor` is one attribute of a Rect, such as `midleft=(x, y)`."""
        picture = self._rendered(text, size, colour)
        return self.surface.blit(picture, picture.get_rect(**anchor))


def _font_file() -> Path | None:
    """matplotlib's font, found without the cost of importing it; else pygame's own."""
    spec = importlib.util.find_spec("matplotlib")
    path = (
        Path(spec.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf"
        if spec and spec.origin
        else None
    )
    return path if path and path.exists() else None
