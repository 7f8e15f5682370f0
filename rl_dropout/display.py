"""Opening a pygame window, or saying why there cannot be one."""

import os
import sys

from rl_dropout.errors import UserError

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")

import pygame as pygame  # Re-exported, so that importers get it without its banner.

_INVISIBLE_DRIVERS = ("offscreen", "dummy")


def require_display(advice: str) -> None:
    """Start pygame's display module alone (never audio). `advice` says what to do without one."""
    no_display = UserError(f"There is no display to open a window on. {advice}")
    outlets = ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER")
    if sys.platform == "linux" and not any(map(os.environ.get, outlets)):
        raise no_display  # Before SDL prints errors of its own.
    try:
        pygame.display.init()
    except pygame.error as error:
        raise UserError(f"There is no display to open a window on ({error}). {advice}") from error
    # With no screen SDL falls back to a driver that draws nowhere, which looks like a hang.
    driver = pygame.display.get_driver()
    if driver in _INVISIBLE_DRIVERS and os.environ.get("SDL_VIDEODRIVER") != driver:
        pygame.display.quit()
        raise no_display


def open_window(size: tuple[int, int], title: str, advice: str, flags: int = 0) -> pygame.Surface:
    require_display(advice)
    pygame.display.set_caption(title)
    return pygame.display.set_mode(size, flags)
