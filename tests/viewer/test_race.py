import signal
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from pictures import DEEP_SEA, raced, where
from PIL import Image
from support import QUICK, Toy, assert_same_run, saved, summary, train

from rl_dropout.cli.watch import main
from rl_dropout.palette import COLOURS
from rl_dropout.training.interrupts import Interrupted
from rl_dropout.viewer import recording
from rl_dropout.viewer.frame import Frame
from rl_dropout.viewer.layouts import OneWorld, SideBySide
from rl_dropout.viewer.race import race
from rl_dropout.viewer.trained import trained_scene

PAIR = ["epsilon-greedy", "thompson"]


class Careless(Toy):
    """Takes its rewards, and its picture, from numpy's global generator."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012

    def __init__(self, render_mode=None):
        super().__init__(on_step=lambda env: {"reward": np.random.random()})
        self.render_mode = render_mode

    def render(self):
        return np.random.random((4, 4, 3))


gymnasium.register("Careless-v0", Careless)
gymnasium.register("Unseen-v0", Toy)


@pytest.mark.parametrize("world", [DEEP_SEA, {"env": "Careless-v0"}])
def test_each_racer_learns_as_it_would_alone(world):
    with race(PAIR, None, QUICK | world | {"steps": 200, "seed": 3}, Path("race")) as running:
        scene = running.scene
        scene.overlays = {"trail", "visits", "uncertainty"}
        frame = Frame(scene)
        while scene.advance():
            if scene.step % 70 == 0:
                frame.draw()
    for policy in PAIR:
        train(policy, policy=policy, seed=3, **world)
        assert_same_run(policy, f"race/{policy}")


def test_each_racer_has_a_column_and_only_forage_is_shared():
    with raced(1, env="CartPole-v1") as scene:
        frame = Frame(scene)
        picture = frame.draw()
    left, right = frame.layout.worlds
    assert left.right < right.left
    for area in (left, right):
        pole = np.argwhere(where(picture.subsurface(area), "#ca9865", 6))
        assert pole[:, 1].mean() == pytest.approx(area.width / 2, abs=20)
    with raced(1) as scene:
        assert [len(stage.seats) for stage in scene.stages] == [2]


@pytest.mark.parametrize(
    ("world", "graphs"), [({}, [OneWorld.GRAPH]), ({"env": "CartPole-v1"}, SideBySide.GRAPHS)]
)
def test_the_graphs_have_a_line_after_five_steps(world, graphs):
    with raced(5, **world) as scene:
        picture = Frame(scene).draw()
    for area in graphs:
        assert where(picture.subsurface(area), COLOURS[1]).any(axis=0).sum() > 15


def test_the_return_so_far_gives_way_to_whole_episodes():
    with raced(9, env="MountainCar-v0", env_kwargs={"max_episode_steps": 10}) as scene:
        curve = scene.seats[0].curves["episode_return"]
        assert curve == [(step, -step) for step in range(1, 10)]
        scene.advance()
        assert curve == [(10, -10)]


def test_a_stopped_race_saves_every_racer_and_says_how_to_resume_each():
    def stopped():
        with race(PAIR, None, QUICK | DEEP_SEA, Path("race")) as running:
            while running.scene.advance():
                if running.scene.step == 30:
                    running.stop_request.signal_number = signal.SIGINT

    with pytest.raises(Interrupted) as caught:
        stopped()
    for policy in PAIR:
        assert f"train-agent --resume {Path('race', policy)}" in str(caught.value)
        assert saved(f"race/{policy}")["step"] == 30


def test_a_failure_names_its_racer_and_the_others_are_kept():
    def failing():
        with race(PAIR, None, QUICK | DEEP_SEA, Path("race")) as running:
            running.scene.advance()
            running.scene.stages[1].world.step = lambda actions: 1 / 0
            running.scene.advance()

    with pytest.raises(ZeroDivisionError) as caught:
        failing()
    assert "That happened to thompson." in caught.value.__notes__
    assert summary("race/epsilon-greedy")["steps"] == 2


def test_trained_agents_play_side_by_side_on_one_seed():
    train("run", env="CartPole-v1", steps=50)
    with trained_scene(["run", "run"], {"steps": 40}, greedy=False, trust=False) as scene:
        while scene.advance():
            first, second = (seat.latest.next_observation for seat in scene.seats)
            assert (first == second).all()
    assert (len(scene.stages), scene.step) == (2, 40)


def test_a_race_records_to_the_home_folder_and_rests_on_its_captions(monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(Path("home").resolve()))
    arguments = "--race --config deep-sea --steps 30 --speed 200 --overlays visits --captions a b"
    assert main([*arguments.split(), "--record=~/a.gif", "--out=~/race"]) == 0
    assert [path.name for path in Path().iterdir()] == ["home"]
    assert summary("home/race/thompson")["steps"] == 30
    durations = []
    with Image.open("home/a.gif") as gif:
        for index in range(gif.n_frames):
            gif.seek(index)
            durations.append(gif.info["duration"])
    assert durations == [3000, 50, 50, 3000]


def test_an_environment_that_cannot_render_leaves_no_run(capsys):
    assert main(["--race", "--env", "Unseen-v0", "--out", "race"]) == 2
    assert "no rgb_array render mode" in capsys.readouterr().err
    assert not Path("race").exists()


def test_a_race_of_unknown_length_is_filmed_at_doublings():
    filmed = filter(recording.in_clips(1, None), range(1, 200))
    assert list(filmed) == [*range(1, 49), *range(73, 97), *range(169, 193)]
