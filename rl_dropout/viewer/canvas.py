"""A surface to draw on, with text."""

import functools
import importlib.util
from pathlib import Path

from rl_dropout.display import pygame

BACKGROUND, INK, FAINT_INK, RULE, SHADE = "#ffffff", "#22262b", "#6b7280", "#dfe2e6", "#eceef0"


def tint(colour: str, strength: float) -> pygame.Color:
    return pygame.Color(BACKGROUND).lerp(colour, strength)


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

    def line(
        self, text: str, size: int, colour: str, width: int, **anchor: tuple[float, float]
    ) -> None:
        """As `text`, but smaller and at last shorter if it would not fit in `width`."""
        while size > 10 and self._font(size).size(text)[0] > width:
            size -= 1
        while len(text) > 1 and self._font(size).size(text)[0] > width:
            text = f"{text[:-2]}…"
        self.text(text, size, colour, **anchor)

    def tag(
        self,
        text: str,
        inside: pygame.Rect,
        colour: str = BACKGROUND,
        **anchor: tuple[float, float],
    ) -> None:
        """Text on a plate, to be read over a picture."""
        plate = self._rendered(text, 13, INK).get_rect().inflate(10, 4)
        plate = plate.move_to(**anchor).clamp(inside)
        pygame.draw.rect(self.surface, colour, plate, border_radius=4)
        self.text(text, 13, center=plate.center)


def _font_file() -> Path | None:
    """matplotlib's font, found without the cost of importing it; else pygame's own."""
    spec = importlib.util.find_spec("matplotlib")
    path = (
        Path(spec.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf"
        if spec and spec.origin
        else None
    )
    return path if path and path.exists() else None
