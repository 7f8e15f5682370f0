"""What each format saved. Never regenerate these fixtures: every later version must open them.

Each run stopped at step 150. Its `continued.csv` is what that version logged up to step 300.
"""

import json
import re
import shutil
import tomllib
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from support import ROOT, resume, saved, train

import rl_dropout
from rl_dropout.cli.compare import main as compare_agents
from rl_dropout.cli.watch import main as watch_agent
from rl_dropout.storage.logs import read_log

FIXTURES = ROOT / "tests/fixtures"
RUNS = sorted(str(path.parent.relative_to(FIXTURES)) for path in FIXTURES.glob("*/*/continued.csv"))
# The command that made the studies, but for seeds and steps. Format 1's stopped in its third run.
STUDY_COMMAND = (
    "--policies greedy deep-thompson --env CartPole-v1 --steps 1500 --hidden 6 --replay-size 40 "
    "--evaluation-steps 20 --workers 1 --out study"
)


def require_its_environment(name):
    env = tomllib.loads((FIXTURES / name / "config.toml").read_text())["env"]
    if env == "Taxi-v4" and env not in gymnasium.registry:
        pytest.skip("This Gymnasium is too old.")


def assert_same_log(folder, expected):
    ours = read_log(Path(folder, "metrics.csv"))
    for name, column in read_log(expected).items():  # Processors differ in their last bits.
        np.testing.assert_allclose(ours[name], column, rtol=1e-3, err_msg=name)


@pytest.mark.parametrize("name", RUNS)
def test_a_run_loads_is_watched_resumes_and_compares(name):
    require_its_environment(name)
    shutil.copytree(FIXTURES / name, "run")
    agent = rl_dropout.load_agent("run/best.pt")
    env = gymnasium.make(agent.config.env, **agent.config.env_kwargs)
    observation, info = env.reset(seed=0)
    assert agent.act(observation, mask=info.get("action_mask")) in env.action_space
    assert agent.steps == 100
    assert watch_agent(["run", "--steps", "1", "--record", "run.gif"]) == 0
    assert rl_dropout.compare(runs=["run"]).results[0]["steps"] == 150
    resume("run", steps=300)
    assert_same_log("run", FIXTURES / name / "continued.csv")


@pytest.mark.parametrize("name", RUNS)
def test_its_config_repeats_a_run(name):
    require_its_environment(name)
    rl_dropout.train(FIXTURES / name / "config.toml", steps=300, out="again", progress=False)
    assert_same_log("again", FIXTURES / name / "continued.csv")


@pytest.mark.parametrize(
    ("version", "steps"), [("format-1", "1500"), ("format-2", "1500"), ("format-3", "200")]
)
def test_a_study_goes_on_and_takes_more_seeds(version, steps, started):
    shutil.copytree(FIXTURES / version / "study", "study")
    finished = Path("study/greedy/seed-0/checkpoint.pt").read_bytes()
    assert compare_agents([*STUDY_COMMAND.split(), "--steps", steps, "--seeds", "3"]) == 0
    for arm in ("greedy", "deep-thompson"):
        assert_same_log(f"study/{arm}/seed-1", FIXTURES / version / f"study-{arm}-seed-1.csv")
    assert Path("study/greedy/seed-0/checkpoint.pt").read_bytes() == finished
    assert len(Path("study/results.csv").read_text().splitlines()) == 7


def test_format_1_says_nothing_of_success_so_no_arm_beats_it(started):
    settings = {"env": "FrozenLake-v1", "env_kwargs": {"desc": ["SG"], "is_slippery": False}}
    for seed in range(6):
        train(f"runs/new-{seed}", seed=seed, **settings)
        old = train(f"runs/old-{seed}", seed=seed, gamma=0.9, **settings)
        kept = {
            key: value
            for key, value in old.summary.items()
            if not re.search("success|coverage", key)
        }
        (old.folder / "summary.json").write_text(json.dumps(kept))
    result = rl_dropout.compare(runs=["runs"], metric="success")
    assert [row["success"] for row in result.results[6:]] == [None] * 6
    assert (result.decision, result.verdict[:11]) == ("undecided", "No decision")


def test_an_older_study_ends_under_its_own_looks(started, monkeypatch):
    monkeypatch.setattr("rl_dropout.comparison.runner.looks_of_format_2", lambda arms, cap: (1, 2))
    shutil.copytree(FIXTURES / "format-2/study", "study")
    for _ in range(2):  # The second time, it has been saved in the present format.
        assert compare_agents([*STUDY_COMMAND.split(), "--seeds", "auto"]) == 0
        assert not Path("study/greedy/seed-2").exists()


def test_a_new_arm_of_an_older_study_gets_its_older_defaults(started):
    shutil.copytree(FIXTURES / "format-1/study", "study")
    command = STUDY_COMMAND.replace("greedy deep-thompson", "greedy ucb")
    assert compare_agents([*command.split(), "--seeds", "1"]) == 0
    old, new = (saved(f"study/{arm}/seed-0")["config"] for arm in ("greedy", "ucb"))
    assert new["learning"].items() <= old.items()
    assert new["learning"]["n_step"] == 1


def test_an_older_study_of_rnd_keeps_its_bonus_that_never_fades(started):
    study = json.loads((FIXTURES / "format-2/study/study.json").read_text())
    study["arms"]["greedy"]["settings"]["bonus"] = "rnd"
    Path("study").mkdir()
    Path("study/study.json").write_text(json.dumps(study))
    command = STUDY_COMMAND.replace("greedy deep-thompson", "greedy --bonus rnd --seeds 1")
    assert compare_agents(command.split()) == 0
    assert saved("study/greedy/seed-0")["config"]["bonus_kwargs"] == {"memory": 100}
