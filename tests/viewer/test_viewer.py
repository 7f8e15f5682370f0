import math
import sys
import tracemalloc
from pathlib import Path

import gymnasium
import imageio_ffmpeg
import numpy as np
import pygame
import pytest
from pictures import where
from PIL import Image
from support import QUICK, assert_same_run, saved, summary, train

import rl_dropout
from rl_dropout.cli.train import main as train_agent
from rl_dropout.cli.watch import main
from rl_dropout.envs import drawing
from rl_dropout.envs.forage.drawing import KIND_COLOURS
from rl_dropout.envs.forage.physics import RED, WALL, YELLOW
from rl_dropout.files import bundled
from rl_dropout.palette import COLOURS
from rl_dropout.storage.upgrades import read_config
from rl_dropout.viewer import canvas, frame, recording, window
from rl_dropout.viewer.layouts import SIZE, OneWorld
from rl_dropout.viewer.race import race
from rl_dropout.viewer.trained import trained_scene

BLUE, GREEN = COLOURS[:2]


def test_the_world_is_drawn_where_it_is():
    env = gymnasium.make("rl_dropout/Forage-v0", render_mode="rgb_array")
    env.reset(options={"pose": (200, 350, 0), "items": [(500, 50, "red"), (650, 250, "yellow")]})
    picture = env.render()
    wall, red, yellow = (where(picture, KIND_COLOURS[kind], 40) for kind in (WALL, RED, YELLOW))
    assert picture.shape == (500, 700, 3)
    for mask, centre in (
        (red, (50, 500)),
        (yellow, (250, 650)),
        (where(picture, BLUE), (350, 200)),
    ):
        assert np.argwhere(mask).mean(axis=0) == pytest.approx(centre, abs=1.5)
    assert red.sum() == pytest.approx(math.pi * 100, rel=0.12)
    assert wall[100:400, 300].all()
    assert not wall[110:390, 100].any()  # The box is open on the left.
    assert wall[362:400, 199:202].any(axis=1).all()  # The ray straight ahead ends at the wall.
    assert where(picture, drawing.FLOOR)[404:440, 150:280].all()
    assert len(np.unique(picture[38:62, 488:512].reshape(-1, 3), axis=0)) > 5  # Anti-aliased.

    env.reset(options={"pose": (200, 200, 0), "items": [(200, 270, "red")]})
    assert where(env.render(), KIND_COLOURS[RED], 40)[215:258, 199:202].any(axis=1).all()


def test_deep_sea_shows_the_diver_and_the_prize():
    env = gymnasium.make("rl_dropout/DeepSea-v0", size=4, render_mode="rgb_array")
    env.reset()
    env.step(env.unwrapped.action_for_right[0, 0])
    assert where(env.render(), drawing.DIVER)[170:190, 170:190].all()
    assert where(env.render(), drawing.PRIZE)[420, 420]


def test_the_human_mode_draws_in_a_window():
    with gymnasium.make("rl_dropout/Forage-v0", render_mode="human") as env:
        env.reset(seed=0)
        assert where(pygame.display.get_surface(), BLUE)[48, 50]


def test_gymnasiums_record_video():
    env = gymnasium.make("rl_dropout/Forage-v0", render_mode="rgb_array")
    with gymnasium.wrappers.RecordVideo(env, "video", video_length=5) as recorded:
        recorded.reset(seed=0)
        for _ in range(6):
            recorded.step(0)
    assert imageio_ffmpeg.count_frames_and_secs(next(Path("video").glob("*.mp4")))[0] >= 5


@pytest.fixture
def scene():
    settings = QUICK | {"burn_in": 300, "steps": 1000}
    with race(["thompson", "epsilon-greedy"], None, settings, None) as running:
        yield running.scene


def test_the_frame_shows_the_curves_the_burn_in_and_each_choice(scene):
    for _ in range(600):
        scene.advance()
    view = frame.Frame(scene)
    picture = view.draw()
    graph = picture.subsurface(OneWorld.GRAPH)
    shaded = np.flatnonzero(where(graph, canvas.SHADE)[26:].any(axis=0))
    left, width = 52, 622  # The axis runs from step 0 to step 1,000.
    assert shaded.max() == pytest.approx(left + width * 0.3, abs=3)
    for index, seat in enumerate(scene.seats):
        colour = COLOURS[index]
        reach = np.flatnonzero(where(graph, colour).any(axis=0)).max()
        assert reach == pytest.approx(left + width * 0.6, abs=8)
        x, y, _ = scene.stages[0].world.arena.poses[index]
        assert where(picture, colour)[OneWorld.WORLD.top + round(y), OneWorld.WORLD.left + round(x)]

        card = picture.subsurface(view.layout.card(index))
        marked = np.argwhere(where(card, canvas.tint(colour, 0.14))[73:])[:, 0].mean()
        assert marked // 28 == seat.latest.action
        dots = [np.flatnonzero(where(card, colour)[87 + 28 * row, 100:]).mean() for row in range(5)]
        assert np.corrcoef(dots, seat.q_values().mean)[0, 1] > 0.99
        has_spread = where(card, canvas.tint(colour, 0.45)).sum() > 100
        assert has_spread == (seat.name == "thompson")


def test_the_burn_in_never_fills_the_graph(scene):
    scene.advance()
    graph = frame.Frame(scene).draw().subsurface(OneWorld.GRAPH)
    assert 100 < where(graph, canvas.SHADE)[26:].any(axis=0).sum() < 622 / 3


def test_the_keys(scene):
    assert "V  visits" in window.keys_of(scene) and "uncertainty" not in window.keys_of(scene)
    playback = window.Playback(scene, 10)

    def after(key):
        before = scene.step
        playback.handle(pygame.Event(pygame.KEYDOWN, key=key))
        playback.run_for(0.1)
        return scene.step - before, playback.status

    assert after(pygame.K_a) == (1, "10 steps/s")
    assert after(pygame.K_SPACE) == (0, "paused")
    assert after(pygame.K_RIGHT) == (1, "paused")
    assert [after(pygame.K_UP) for _ in range(9)][-1] == (0, "paused")
    assert playback.speed == math.inf
    assert [after(pygame.K_DOWN) for _ in range(9)][-1] == (0, "paused")
    assert after(pygame.K_SPACE)[1] == "2 steps/s"
    assert not playback.is_closed
    after(pygame.K_ESCAPE)
    assert playback.is_closed


def test_rendering_does_not_change_training_and_closing_saves(monkeypatch):
    train("plain")
    arguments = ["--config", "plain/config.toml", "--render"]
    assert train_agent([*arguments, "--out", "shown"]) == 0
    assert_same_run("plain", "shown")
    monkeypatch.setattr(pygame.event, "get", lambda: [pygame.Event(pygame.QUIT)])
    assert train_agent([*arguments, "--out", "closed", "--steps", "100000"]) == 0
    assert 0 < saved("closed")["step"] == summary("closed")["steps"] < 100_000


def test_a_race_logs_two_runs_that_compare():
    assert (
        main(
            ["--race", "--steps", "200", "--speed", "2000", "--out", "race", "--record", "race.mp4"]
        )
        == 0
    )
    assert imageio_ffmpeg.count_frames_and_secs("race.mp4")[0] == 3
    results = rl_dropout.compare(runs=["race"]).results
    assert [(row["arm"], row["steps"]) for row in results] == [
        ("epsilon-greedy", 200),
        ("thompson", 200),
    ]
    assert results[0]["exploring"] != results[1]["exploring"]
    with pytest.raises(rl_dropout.UserError, match="race"):
        rl_dropout.train(resume="race/thompson")


def test_a_gif_ends_on_the_last_frame_and_memory_stays_flat(scene):
    tracemalloc.start()
    used = []
    recording.record(
        scene,
        Path("out.gif"),
        lambda step: step % 100 == 0 and not used.append(tracemalloc.get_traced_memory()[0]),
    )
    tracemalloc.stop()
    assert used[-1] - used[2] < SIZE[0] * SIZE[1]  # Less than a single frame.
    with Image.open("out.gif") as gif:
        assert gif.n_frames == 11
        gif.seek(10)
        last = np.asarray(gif.convert("RGB")).astype(int)
    assert np.abs(last - drawing.pixels(frame.Frame(scene).draw())).max() < 16


def test_another_environment_plays_through_its_own_renderer():
    train("run", env="CartPole-v1", steps=50)
    with trained_scene(["run"], {}, greedy=False, trust=False) as scene:
        scene.advance()
        pole = where(frame.Frame(scene).draw().subsurface(OneWorld.WORLD), "#ca9865")
        assert np.argwhere(pole)[:, 1].mean() == pytest.approx(350, abs=20)


@pytest.mark.parametrize("name", ["thompson", "epsilon-greedy"])
def test_the_bundled_agents_are_trained_and_come_with_their_configs(name):
    config = rl_dropout.Config().replace(**read_config(bundled("agents", ".toml")[name]).settings)
    assert rl_dropout.load_agent(name).config.replace(backend=config.backend) == config
    with trained_scene([name], {"steps": 2000}, greedy=False, trust=False) as scene:
        while scene.advance():
            pass
    assert scene.seats[0].tracker.total_reward / 2000 > 0.95


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "Name what to watch"),
        ("thomson", "Did you mean 'thompson'"),
        ("thompson --record out.avi", "must end in .gif or .mp4"),
        ("thompson --record taken.gif", "already exists"),
        ("thompson --out somewhere", "only to --race"),
        ("thompson --env CartPole-v1", "trained on the observations Box of (27,)"),
        ("--race --out=", "A path is empty"),
        ("thompson --record=", "A path is empty"),
        ("thompson --overlays fog", "invalid choice"),
        ("thompson --overlays uncertainty", "cannot be mapped"),
        ("--race --env CartPole-v1 --overlays trail --out race", "has no map"),
        ("--race --captions one", "one text for each agent: 2, not 1"),
        ("--race thompson", "two or more"),
    ],
)
def test_a_mistake_gets_one_line(arguments, message, capsys):
    Path("taken.gif").write_text("mine")
    assert main(arguments.split()) == 2
    assert message in capsys.readouterr().err
    assert [path.read_text() for path in Path().iterdir()] == ["mine"]


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere there is always a display")
def test_without_a_display_it_says_to_record(monkeypatch, capsys):
    pygame.display.quit()
    for name in ("SDL_VIDEODRIVER", "DISPLAY", "WAYLAND_DISPLAY", "XDG_RUNTIME_DIR"):
        monkeypatch.delenv(name, raising=False)
    assert main(["--race"]) == 2
    assert "--record out.gif" in capsys.readouterr().err
