import shutil
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces
from support import Toy, assert_same_run, compare, resume, train

from rl_dropout import UserError, load_agent
from rl_dropout.storage.run_folder import RunFolder


def test_a_run_starts_with_its_sources_values_and_resumes_without_it():
    source = train("source", env=Toy, policy="greedy")
    before = Path("source/checkpoint.pt").read_bytes()
    settings = {"env": Toy, "init_from": source, "policy": "thompson", "gamma": 0.5, "seed": 1}
    train("whole", **settings)
    first, second = (
        load_agent(run).q_values(np.ones(3)).mean
        for run in (source, train("parts", steps=10, **settings))
    )
    assert first == pytest.approx(second, rel=1e-5)
    assert Path("source/checkpoint.pt").read_bytes() == before
    shutil.rmtree("source")
    resume("parts", env=Toy, steps=200)
    assert_same_run("parts", "whole")
    assert not RunFolder(Path("parts")).read_provenance().cautions


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"env": lambda: Toy(spaces.Box(0, 1, (4,)))},
            r"Box of \(3,\), and these are Box of \(4,\)",
        ),
        ({"hidden": [8]}, r"It has hidden = \[16, 16\], not \[8\]"),
        ({"scale_rewards": False}, "It has scale_rewards = True"),
        ({"policy": "noisy"}, "It has policy = 'thompson'"),
    ],
)
def test_a_source_that_does_not_fit_is_refused_with_the_difference(changes, message):
    with pytest.raises(UserError, match=message):
        train("run", **{"env": Toy, "init_from": train(env=Toy, steps=1)} | changes)
    assert not Path("run").exists()


def test_a_study_is_trained_again_when_its_source_changes(started):
    train("source", env=Toy, steps=50)
    for steps, runs in [(50, 2), (50, 2), (99, 4)]:
        resume("source", env=Toy, steps=steps)
        compare(policies=["greedy", "deep-thompson"], env=Toy, init_from="source", seeds=1)
        assert len(started) == runs
