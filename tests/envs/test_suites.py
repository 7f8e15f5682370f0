import sys

import gymnasium
import numpy as np
import pytest
from PIL import Image
from support import assert_same_run, resume, saved, train

from rl_dropout import UserError, load_agent
from rl_dropout.cli.watch import main as watch_agent


@pytest.mark.parametrize(
    ("env", "package", "frame"),
    [
        ("MiniGrid-Empty-5x5-v0", "minigrid", np.int32),
        ("MinAtar/Breakout-v1", "minatar", np.int32),
        ("ALE/Pong-v5", "ale_py", np.uint8),
    ],
)
def test_a_suite_trains_resumes_exactly_and_records(env, package, frame):
    pytest.importorskip(package)
    settings = {"env": env, "evaluation_steps": 0, "update_every": 20}
    if package == "ale_py":
        settings["env_kwargs"] = {"max_num_frames_per_episode": 400}
    train("whole", steps=300, **settings)
    train("parts", steps=260, **settings)
    assert resume("parts", steps=300).summary["episodes"] > 0
    assert_same_run("parts", "whole")
    assert saved("whole")["training"]["agent"]["replay"]["frames"].dtype == frame
    assert watch_agent(["whole", "--steps", "2", "--record", "run.gif"]) == 0
    with Image.open("run.gif") as gif:
        assert np.asarray(gif.convert("L"))[20:490, 200:520].max() > 100  # It is not all black.


def test_a_missing_suite_gets_its_pip_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "ale_py", None)
    with pytest.raises(UserError, match="pip install ale-py"):
        train(env="ALE/Pong-v5")


@pytest.mark.parametrize(
    ("wrapper", "shape"),
    [
        ("RGBImgObsWrapper", (3, 40, 40)),
        ("SymbolicObsWrapper", (5 * 5 * 3,)),
        ("OneHotPartialObsWrapper", (7 * 7 * 20,)),
    ],
)
def test_minigrid_trains_on_what_its_own_wrappers_give(wrapper, shape):
    wrap = getattr(pytest.importorskip("minigrid.wrappers"), wrapper)
    run = train(env=lambda: wrap(gymnasium.make("MiniGrid-Empty-5x5-v0")), steps=20)
    assert load_agent(run).problem.input_shape == shape
