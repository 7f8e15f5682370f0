import itertools
from pathlib import Path

import gymnasium
import numpy as np
import pygame
import pytest
from gymnasium import spaces
from pictures import DEEP_SEA, raced, where

from rl_dropout import UserError
from rl_dropout.envs.drawing import pixels
from rl_dropout.viewer import window
from rl_dropout.viewer.canvas import Canvas
from rl_dropout.viewer.frame import Frame
from rl_dropout.viewer.layouts import SideBySide


class Corridor(gymnasium.Env):
    """A user's environment with a map. Whatever the action, it walks along the lowest row."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012
    map_axes = {"along": range(4), "floor": range(2)}  # noqa: RUF012

    def __init__(self, render_mode=None, is_broken=False):
        self.observation_space, self.action_space = spaces.Discrete(8), spaces.Discrete(2)
        self.render_mode, self.is_broken, self.along = render_mode, is_broken, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.along = 0
        return 0, {}

    def step(self, action):
        self.along += 1
        return self.along, 0.0, self.along == 3, False, {}

    def render(self):
        return np.zeros((4, 4, 3), np.uint8)

    def map_position(self):
        return self.along, 0

    def map_observation(self, along, floor):
        return "nonsense" if self.is_broken else [[0, 1, 2, 3], [4, 5, 6, None]][floor][along]


gymnasium.register("MappedCorridor-v0", Corridor)


def changed_by(overlay, scene):
    """The pixels that an overlay changes: in each world, and in the row of legends."""
    frame = Frame(scene)
    before = pixels(frame.draw())
    scene.overlays = {overlay}
    changed = (pixels(frame.draw()) != before).any(axis=-1)
    worlds = [
        changed[area.top : area.bottom, area.left : area.right] for area in frame.layout.worlds
    ]
    return worlds, changed[SideBySide.BOTTOM : SideBySide.GRAPHS[0].top]


@pytest.mark.parametrize("overlay", ["trail", "visits", "uncertainty"])
def test_an_overlay_shows_in_each_world_and_has_a_legend(overlay):
    with raced(20, **DEEP_SEA) as scene:
        worlds, legends = changed_by(overlay, scene)
    assert min(world.sum() for world in worlds) > 300
    assert legends.sum() > 300


def test_the_legend_gives_what_each_colour_pays_on_this_map(monkeypatch):
    lines = "size = [200, 200]", "start = [50, 50, 0]", "items.count = 1", "rewards.red = -2.5"
    Path("mine.toml").write_text("\n".join([*lines, "rewards.yellow = 3"]))
    written, text = {}, Canvas.text
    monkeypatch.setattr(Canvas, "text", lambda *a, **k: written.setdefault(a[1], text(*a, **k)))
    with raced(2, env_kwargs={"map": "mine.toml"}) as scene:
        picture = Frame(scene).draw()
    for reward, colour in zip(("-2.5", "+3"), scene.task.counters.values(), strict=True):
        x, y = written[reward].midleft
        assert where(picture, colour)[y, x - 10]


def test_the_visits_are_drawn_in_the_visited_cells():
    with raced(10, **DEEP_SEA) as scene:
        [world, _], _ = changed_by("visits", scene)
        counts = scene.seats[0].coverage.visits().counts[-1]
    height, width = world.shape
    cell = min(height, width) // 6
    top, left = (height - 6 * cell) // 2, (width - 6 * cell) // 2
    drawn = world[top : top + 6 * cell, left : left + 6 * cell].reshape(6, cell, 6, cell)
    assert (drawn.any(axis=(1, 3)) == (counts > 0)).all()


def test_the_trail_does_not_join_episodes():
    with raced(4, env="MappedCorridor-v0") as scene:
        assert [(start[0], end[0]) for start, end in scene.seats[0].trail] == [
            (0, 1),
            (1, 2),
            (2, 3),
            (0, 1),
        ]


def test_uncertainty_shrinks_as_the_agent_learns():
    settings = DEEP_SEA | {"until_solved": False, "hidden": [64, 64], "batch_size": 32}
    with raced(1, ["greedy", "deep-thompson"], "deep-sea", **settings) as scene:
        greedy, deep = (seat.uncertainty for seat in scene.seats)
        deep.refresh(lambda: True)
        before = deep.values.copy()
        for _ in range(600):
            scene.advance()
        deep.refresh(lambda: True)
    assert greedy.values.size == 0
    assert ((before > 0) == np.tri(6)).all()  # Only the cells that can be reached.
    assert deep.values[:, 0].mean() < before[:, 0].mean() / 2


def test_a_users_environment_gives_its_own_observations():
    with raced(1, env="MappedCorridor-v0") as scene:
        changed_by("uncertainty", scene)
    assert (scene.seats[1].uncertainty.values > 0).tolist() == [[1, 1, 1, 1], [1, 1, 1, 0]]
    with (
        raced(1, env="MappedCorridor-v0", env_kwargs={"is_broken": True}) as scene,
        pytest.raises(UserError, match=r"map_observation\(0, 0\) must return an observation"),
    ):
        changed_by("uncertainty", scene)


def test_frames_that_run_out_of_time_catch_up():
    with raced(20, **DEEP_SEA) as scene:
        scene.overlays = {"uncertainty"}
        hurried = Frame(scene, budget=10, clock=itertools.count().__next__)
        first, *_, last = (pixels(hurried.draw()) for _ in range(10))
        whole = pixels(Frame(scene).draw())
    assert (first != whole).any()
    assert (last == whole).all()


def test_keys_switch_overlays_and_one_that_cannot_be_shown_gets_a_note():
    with raced(1, env="CartPole-v1") as scene:
        playback = window.Playback(scene, 10)
        for key in (pygame.K_t, pygame.K_v, pygame.K_u, pygame.K_v):
            playback.handle(pygame.Event(pygame.KEYDOWN, key=key))
        assert scene.overlays == {"trail", "uncertainty"}
        scene.overlays = set()
        worlds, legends = changed_by("trail", scene)
    assert not any(world.any() for world in worlds)
    assert legends.any()
