"""What the viewer's tests share."""

import contextlib

import numpy as np
import pygame
from support import QUICK

from rl_dropout.envs import drawing
from rl_dropout.viewer.race import race

DEEP_SEA = {"env": "rl_dropout/DeepSea-v0", "env_kwargs": {"size": 6}}


def where(picture, colour, tolerance=0):
    """A mask, [y, x], of the pixels of one colour."""
    picture = drawing.pixels(picture) if isinstance(picture, pygame.Surface) else picture
    return (np.abs(picture.astype(int) - pygame.Color(colour)[:3]) <= tolerance).all(axis=-1)


@contextlib.contextmanager
def raced(steps, policies=("epsilon-greedy", "thompson"), config=None, **settings):
    """The scene of a race, after its first steps."""
    with race(policies, config, QUICK | settings, None) as running:
        for _ in range(steps):
            running.scene.advance()
        yield running.scene
