import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from support import ROOT, Toy, assert_same_run, resume, train

import rl_dropout
from rl_dropout.storage.logs import read_log
from rl_dropout.storage.visits import Visits
from rl_dropout.training.listeners import coverage


class Script(gymnasium.Env):
    """Shows the given observations in turn, whatever the action, and then starts again."""

    action_space = spaces.Discrete(2)

    def __init__(self, space, observations):
        self.observation_space, self.observations = space, observations

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age = 0
        return self.observations[0], {}

    def step(self, action):
        self.age += 1
        return self.observations[self.age], 0.0, self.age == len(self.observations) - 1, False, {}


class Mapped(Script):
    map_axes = {"age": range(4), "half": (0.0, 16.0)}  # noqa: RUF012

    def map_position(self):
        return self.age, self.age / 2


def count(space, observations, **settings):
    return train(env=lambda: Script(space, observations), **settings).summary["coverage"]


@pytest.mark.parametrize(
    ("space", "observations", "cells"),
    [
        (spaces.Discrete(9), [8, 1, 2, 1, 0], 4),
        (spaces.Box(-900, 900, (1,), int), [[700], [701], [-701], [700], [0]], 4),
        (spaces.Box(0, 1, (1,)), [[0.5], [0.51], [0.7], [0.01], [0.0]], 3),
        (spaces.Box(-1e4, 1e4, (1,)), [[0.1], [1], [1.01], [10], [-1]], 4),
        (spaces.Box(-np.inf, np.inf, (2,)), [[1e3, 0], [1001, 0], [0, 1e3], [5e3, 0]], 3),
        (spaces.Dict(a=spaces.Discrete(2), b=spaces.MultiBinary(1)), [{"a": 0, "b": [1]}] * 2, 1),
    ],
)
@pytest.mark.parametrize("settings", [{}, {"memory": True, "scale_from": "bounds", "seed": 3}])
def test_cells_depend_on_the_observations_alone(space, observations, cells, settings):
    assert count(space, observations, steps=10, **settings) == cells


def test_a_count_beyond_the_memory_is_estimated_never_falls_and_resumes(monkeypatch):
    monkeypatch.setattr(coverage, "MOST_KEYS", 300)
    settings = {"env": lambda: Toy(spaces.Box(0, 10**9, (1,), int)), "learning_starts": 10**6}
    whole = train("whole", steps=2100, **settings)
    train("parts", steps=1050, **settings)
    resume("parts", steps=2100, env=settings["env"])
    assert_same_run("whole", "parts")
    assert whole.summary["coverage"] == pytest.approx(2400, rel=0.2)  # 300 episodes of 7 + 1.
    assert (np.diff(read_log(whole.folder / "metrics.csv")["coverage"]) >= 0).all()


def test_an_environment_gives_its_own_two_coordinates():
    def env():
        return Mapped(spaces.Discrete(1), [0] * 6)

    train("run", env=env, steps=152)
    run = resume("run", env=env, steps=250)
    visits = Visits.read(run.folder)
    assert (visits.steps.tolist(), visits.x.name) == ([100, 200, 250], "age")
    # Ages 4 and 5 lie beyond the edge.
    expected = [(0, 0), (1, 1), (2, 2), (3, 3), (4, 3), (5, 3)]
    assert list(map(tuple, np.argwhere(visits.counts[-1] == 50))) == expected
    assert (run.summary["coverage"], visits.counts[0].sum()) == (6, 120)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"map_axes": {"x": (0, 1)}}, "A map needs map_axes"),
        ({"map_axes": {"x": (0, 1), "y": (2, 2)}}, r"y is \(2, 2\)"),
        ({"map_position": lambda self: (0, np.nan)}, "two finite numbers"),
    ],
)
def test_a_bad_map_is_refused(change, message):
    with pytest.raises(rl_dropout.UserError, match=message):
        train(env=lambda: type("Bad", (Mapped,), change)(spaces.Discrete(1), [0, 0]))


@pytest.mark.parametrize(
    ("settings", "cells"),
    [
        ({"env": "rl_dropout/DeepSea-v0", "env_kwargs": {"size": 3}}, 6),
        ({"env": "FrozenLake-v1", "env_kwargs": {"desc": ["SFH", "FHG"]}}, 5),
        ({"env": "MiniGrid-Empty-5x5-v0"}, 9),
    ],
)
def test_random_play_covers_what_can_be_reached_of_a_small_world(settings, cells):
    run = train(steps=900, burn_in=900, learning_starts=900, evaluate_every=0, **settings)
    assert run.summary["coverage"] == cells


@pytest.mark.parametrize("env", ["MountainCar-v0", "rl_dropout/Swingup-v0", "rl_dropout/Forage-v0"])
def test_every_step_is_on_the_chart(env):
    run = train(env=env, steps=50)
    counts = Visits.read(run.folder).counts[-1]
    assert counts.sum() == 51
    assert 1 < run.summary["coverage"] == np.count_nonzero(counts) < 30


def test_a_run_of_under_100_steps_has_a_row_that_resuming_takes_back():
    short = train("parts", steps=40)
    assert read_log(short.folder / "metrics.csv")["step"].tolist() == [40]
    [row] = rl_dropout.compare(runs=["parts"], metric="coverage").results
    assert row["coverage"] == short.summary["coverage"]
    assert row["exploring"] == pytest.approx(short.summary["average_reward"])
    resume("parts", steps=200)
    assert_same_run("parts", train("whole").folder)


def test_runs_without_a_count_compare_on_the_other_metrics():
    old = ROOT / "tests/fixtures/format-1/run"
    assert "coverage" not in rl_dropout.compare(runs=[old]).results[0]
    with pytest.raises(rl_dropout.UserError, match="no coverage"):
        rl_dropout.compare(runs=[old], metric="coverage")
