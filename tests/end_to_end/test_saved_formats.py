"""What each format saved. Never regenerate these fixtures: every later version must open them.

`values.json` has what the release computed from each file: the Q-values of two observations, and
sums over the replay. A `continued.csv` is what that version logged from step 150 up to step 300.
"""

import json
import re
import shutil
import tomllib
from pathlib import Path

import gymnasium
import numpy as np
import pandas as pd
import pytest
import torch
from support import ROOT, config_of, resume, summary, train
from torch.utils import _pytree as pytree

import rl_dropout
from rl_dropout.cli.compare import main as compare_agents
from rl_dropout.cli.watch import main as watch_agent
from rl_dropout.config.tree import flatten
from rl_dropout.config.user_code import recorded
from rl_dropout.envs.table.env import TableEnv
from rl_dropout.learning.replay import Replay
from rl_dropout.storage.logs import read_log
from rl_dropout.storage.run_folder import RunFolder
from rl_dropout.tables.learned_rows import codes_of
from rl_dropout.training.environments import make_env

FIXTURES = ROOT / "tests/fixtures"
RUNS = sorted(str(path.parent.relative_to(FIXTURES)) for path in FIXTURES.glob("*/*/config.toml"))
# These go on with today's algorithm.
SUPERSEDED = ["format-2/count", "format-3/explorer", "format-3/linear", "format-3/neural-linear"]
SUPERSEDED += [f"format-4/{name}" for name in ("count", "explorer", "noveld", "planning")]
SUPERSEDED += ["format-2/rnd", "format-3/rnd"]
CONTINUED = [n for n in RUNS if (FIXTURES / n / "continued.csv").exists() and n not in SUPERSEDED]
FROZEN_ROW = {"age": 56, "visits": 10, "basket": 20.91, "region": "south", "device": "tablet"}
VALUES = {
    f"{path.parent.name}/{name}": values
    for path in sorted(FIXTURES.glob("*/values.json"))
    for name, values in json.loads(path.read_text()).items()
}
WIDENED = json.loads((FIXTURES / "format-4/widened/widened.json").read_text())
# The command that made the studies, but for seeds and steps. Format 1's stopped in its third run.
STUDY_COMMAND = (
    "--policies greedy deep-thompson --env CartPole-v1 --steps 200 --hidden 6 --replay-size 40 "
    "--evaluation-steps 20 --workers 1 --out study"
)


@pytest.fixture(autouse=True)
def table():
    shutil.copy(FIXTURES / "format-3/offers.csv", ".")
    shutil.copy(FIXTURES / "format-4/log.csv", ".")


def require_its_environment(name):
    if name.split("/")[1] in ("plain", "masks") and "Taxi-v4" not in gymnasium.registry:
        pytest.skip("This Gymnasium is too old.")


def two_observations(config):
    env = make_env(config.replace(env=config.env or "CartPole-v1"))
    if config.env == "rl_dropout/Table-v0":
        return [env.unwrapped.observation_of(FROZEN_ROW)] * 2
    return env.reset(seed=0)[0], env.step(1 if env.action_space.shape == () else [1.0])[0]


def assert_frozen(found, expected):
    np.testing.assert_allclose(np.ravel(found), expected, rtol=1e-4, atol=1e-5)


def assert_same_log(folder, expected):
    ours = read_log(Path(folder, "metrics.csv"))
    for name, column in read_log(expected).items():  # Processors differ in their last bits.
        if name == "planning":  # Nothing adds to it any more.
            column = column[:1]
        np.testing.assert_allclose(ours[name][: len(column)], column, rtol=1e-3, err_msg=name)


@pytest.mark.parametrize("name", VALUES)
def test_a_file_gives_its_frozen_values(name):
    require_its_environment(name)
    agent, frozen = rl_dropout.load_agent(FIXTURES / name, seed=0), VALUES[name]
    values = [agent.q_values(each, samples=2) for each in two_observations(agent.config)]
    assert agent.steps == frozen["steps"]
    assert_frozen([each.mean for each in values], frozen["mean"])
    if "samples" in frozen:  # An explorer's follow the present algorithm.
        assert_frozen([each.samples for each in values], frozen["samples"])
    if "replay" in frozen:
        [rows] = agent._controller.trainer.replay.every_row()
        assert_frozen(
            [len(rows.actions), *(np.sum(x, dtype=float) for x in rows[:4])], frozen["replay"]
        )


@pytest.mark.parametrize("name", RUNS)
def test_a_run_exports_its_frozen_values(name):
    require_its_environment(name)
    agent = rl_dropout.load_agent(FIXTURES / name)
    agent.export("agent.pt2")  # This checks the file against the module's agent.
    observation = two_observations(agent.config)[0]
    row = pytree.tree_map(lambda part: torch.tensor(part)[None], observation)
    before = {}
    if (steps := agent.config.model.history) > 1:  # As at an episode's start.
        row, none = torch.stack([row] * steps, dim=1), torch.zeros(1, steps - 1)
        before = {"previous_action": none - 1, "previous_reward": none}
    found = agent.to_module()(row, **before)[0][0]
    assert_frozen(found, VALUES[f"{name}/checkpoint.pt"]["mean"][: len(found)])


@pytest.mark.parametrize("name", RUNS)
def test_a_run_is_watched_compares_and_resumes(name, monkeypatch):
    monkeypatch.setattr(Replay, "cut_returns", lambda self: None)  # As when its log was frozen.
    require_its_environment(name)
    shutil.copytree(FIXTURES / name, "run")
    steps = VALUES[f"{name}/checkpoint.pt"]["steps"]
    if name in CONTINUED + SUPERSEDED:  # The others' environments have no picture to show.
        assert watch_agent(["run", "--steps", "1", "--record", "run.gif"]) == 0
    [result] = rl_dropout.compare(runs=["run"]).results
    greedy = [value for key, value in summary("run").items() if key.startswith("greedy_")]
    assert (result["steps"], result["greedy"] in greedy) == (steps, True)
    assert resume("run", steps=steps + 150, trust=True).summary["steps"] == steps + 150
    assert_same_log(
        "run", FIXTURES / name / ("continued.csv" if name in CONTINUED else "metrics.csv")
    )


@pytest.mark.parametrize("name", RUNS)
def test_its_config_gives_a_run_its_own_settings_and_no_newer_default(name):
    own = flatten(tomllib.loads((FIXTURES / name / "config.toml").read_text()))
    if own.get("explorer") and own["policy"] == "deep-thompson":
        own["policy"] = "coin-flips"
    config = config_of(FIXTURES / name / "config.toml")
    assert config == RunFolder(FIXTURES / name).read_config()
    assert {k for k, v in recorded(config.flat()).items() if own.get(k, v) != v} == set()
    assert config.learning.average_weights == own.get("average_weights", False)


@pytest.mark.parametrize("name", ["format-1/run", "format-2/dropout"])
def test_the_2015_learner_repeats_its_old_runs(name):
    rl_dropout.train(FIXTURES / name / "config.toml", steps=300, out="again", progress=False)
    assert_same_log("again", FIXTURES / name / "continued.csv")


def test_an_old_run_resumes_with_a_caution_and_is_not_pooled_with_new_ones(caplog):
    shutil.copytree(FIXTURES / "format-3/history", "runs/old")
    shutil.copytree(FIXTURES / "format-3/history", "runs/resumed")
    resume("runs/resumed", steps=151)
    assert "began under an earlier algorithm" in caplog.text
    rl_dropout.train("runs/old/config.toml", seed=1, out="runs/new", progress=False)
    result = rl_dropout.compare(runs=["runs"], out="overlay")
    assert len({row["arm"] for row in result.results}) == 3
    assert "different revisions of the learner" in str(result.notes)
    assert "| learner_revision | \\#6 | \\#3 | \\#3+" in Path("overlay/report.md").read_text()


@pytest.mark.parametrize("version", ["format-1", "format-2", "format-3"])
def test_an_old_study_compares_and_is_kept_whole_when_it_is_trained_again(version, started):
    shutil.copytree(FIXTURES / version / "study", "study")
    Path("study/report.md").write_text("The old report")
    before = rl_dropout.compare(runs=["study"], out="before")
    for row in before.results:
        assert row["greedy"] == summary(row["folder"]).get("greedy_episode_return")

    assert compare_agents([*STUDY_COMMAND.split(), "--seeds", "1"]) == 0
    assert started == ["study/greedy/seed-0", "study/deep-thompson/seed-0"]
    assert (
        "The algorithm of greedy, deep-thompson has changed" in Path("study/report.md").read_text()
    )
    assert Path("study/set-aside/version/report.md").read_text() == "The old report"
    after = rl_dropout.compare(runs=["study/set-aside/version"], out="after")
    assert [row["exploring"] for row in after.results] == [
        row["exploring"] for row in before.results
    ]


@pytest.mark.parametrize("version", ["format-4", "format-5"])
def test_a_study_gives_its_fixed_policy_and_its_best_agent(version):
    shutil.copytree(FIXTURES / version / "study", "study")
    study = rl_dropout.compare(runs=["study"], out="again")
    scores = {row["arm"]: row["greedy"] for row in study.results}
    assert scores == {
        arm: summary(f"study/{folder}/seed-0")["greedy_episode_return"]
        for arm, folder in (("always 0", "always-0"), ("epsilon-greedy", "epsilon-greedy"))
    }
    assert rl_dropout.load_agent("study/always-0/seed-0").act(np.zeros(4)) == 0
    assert rl_dropout.load_agent("study").config.policy == "epsilon-greedy"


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


@pytest.mark.parametrize("name", WIDENED)
def test_an_agent_whose_gaps_were_widened_keeps_its_values(name):
    """Format 4's networks learned wider gaps between actions than the true ones."""
    rl_dropout.load_agent(FIXTURES / "format-4/widened" / name).save("saved-again.pt")
    for path in (FIXTURES / "format-4/widened" / name, "saved-again.pt"):
        agent = rl_dropout.load_agent(path, seed=0)
        for frozen in WIDENED[name]:
            observation, mask = frozen["observation"], frozen["mask"]
            values = agent.q_values(observation, samples=2, mask=mask)
            assert_frozen(values.mean, frozen["mean"])
            assert_frozen(values.samples, frozen["samples"])
            row = torch.tensor([observation]), mask and torch.tensor([mask])
            served, action = agent.to_module()(*row)
            assert_frozen(served, frozen["mean"])
            assert action.item() == frozen["action"]


def test_an_agent_of_format_4_knows_the_rows_in_its_replay():
    rows = rl_dropout.load_agent(FIXTURES / "format-4/log").encoder.learned.rows
    cases = TableEnv("log.csv", action="offer", reward="bought", propensity="chance").cases
    logged = cases.schema.keys_of(cases.cells), codes_of(cases.log.actions)[cases.log.taken]
    assert len(rows.keys) == 40  # Its replay_size.
    assert set(zip(rows.keys, rows.actions, strict=True)) <= set(zip(*logged, strict=True))
    assert not rows.are_all  # Its replay had dropped some.


def test_an_agent_of_format_5_knows_the_rows_that_its_replay_has_dropped(caplog):
    """It learned from the first 600 rows of the log, with a replay of 40."""
    log = pd.read_csv("log.csv")
    table = {"action": "offer", "reward": "bought", "propensity": "chance"}
    for rows, was_learned in [(log[:600][::-1], True), (log[600:], False)]:
        caplog.clear()
        given = {"env": "rl_dropout/Table-v0", "env_kwargs": table | {"data": rows}}
        train(**given, fixed=FIXTURES / "format-5/learned-rows.pt", steps=20)
        assert ("final policy: the saved agent has learned" in caplog.text) == was_learned
