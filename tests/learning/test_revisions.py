"""An algorithm cannot change while its revision stays.

`fixtures/revisions.json` holds a fingerprint for each revision: what a short run learned, and the
constants that it is too short to show. After you raise a revision, run this file to add its own,
with `PYTHONPATH=tests`. It never replaces one.
"""

import importlib
import json
import tempfile
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, compare, config_of, train

import rl_dropout
from rl_dropout.config.identity import revisions
from rl_dropout.learning.policies import POLICIES
from rl_dropout.learning.revisions import REVISION_OF
from rl_dropout.storage.logs import read_log

FINGERPRINTS = ROOT / "tests/fixtures/revisions.json"
LAKE = {"desc": ["SFF", "FHF", "FFG"]}
MODULES = {
    "learner": [
        *("learning.averaging", "learning.replay", "learning.scales", "kernels.scaling"),
        *("learning.trainer", "learning.learners.whitening"),
    ],
    "explorer": [
        *("learning.explorer", "learning.rollouts", "learning.exploration_values"),
        *("learning.graph", "kernels.graph", "learning.bonuses.members"),
        *("learning.cells", "learning.signal", "learning.finds"),
    ],
    "epsilon-greedy": ["learning.policies"],
    "count bonus": ["learning.bonuses.count", "learning.features"],
    "rnd bonus": ["learning.bonuses.rnd", "learning.features"],
    "linear": ["learning.learners.linear", "learning.models.linear"],
}


def key_of(policy):
    learner, parts = revisions(config_of(policy=policy)).values()
    return f"learner {learner}, {parts}".replace("revision:", "")


def by_graph(policy, folder):
    """Where observations recur, so that the graph explores and returns."""
    settings = {"explorer_kwargs": {"max_share": 0.5}, "evaluation_steps": 0, "steps": 600}
    run = train(folder, env="FrozenLake-v1", env_kwargs=LAKE, policy=policy, **settings)
    assert read_log(run.folder / "metrics.csv")["return_share"].any()
    lengths = read_log(run.folder / "episodes.csv")["length"]
    return {"graph steps": run.summary["graph_steps"], "graph episodes": lengths[:60]}


def fingerprint(policy, folder):
    run = train(folder, env="CartPole-v1", policy=policy, evaluation_steps=0, steps=150)
    values = rl_dropout.load_agent(run).q_values(np.full(4, 0.01), samples=2)
    figures = {"mean": values.mean, "samples": values.samples}
    figures["episodes"] = read_log(run.folder / "episodes.csv")["step"]
    if run.config.has_explorer:
        figures |= by_graph(policy, f"{folder}-by-graph")
    for part in [part for part in MODULES if part in key_of(policy)]:
        for module in MODULES[part]:
            names = vars(importlib.import_module(f"rl_dropout.{module}"))
            constants = {k: v for k, v in names.items() if k.isupper() and type(v) in (int, float)}
            figures |= {f"{part} {name}": value for name, value in constants.items()}
    return {name: [float(f"{x:.6g}") for x in np.ravel(each)] for name, each in figures.items()}


@pytest.mark.parametrize("policy", POLICIES)
def test_an_algorithm_is_that_of_its_revision(policy):
    assert policy in REVISION_OF
    frozen, found = json.loads(FINGERPRINTS.read_text())[key_of(policy)], fingerprint(policy, "run")
    assert found.keys() == frozen.keys()
    for name in frozen:  # Processors differ in their last bits.
        assert found[name] == pytest.approx(frozen[name], rel=2e-3, abs=1e-3), name


@pytest.mark.parametrize(
    ("name", "changed"),
    [
        ("exploration_values.LEVEL_MEMORY", 200),
        ("explorer.best_action", lambda values, rng: 0),
        ("graph.sweep", lambda *arguments: None),
        ("explorer.Explorer._towards_reward", lambda *arguments: 0),
    ],
)
def test_a_change_to_the_explorer_is_caught(name, changed, monkeypatch):
    monkeypatch.setattr(f"rl_dropout.learning.{name}", changed)
    with pytest.raises(AssertionError):
        test_an_algorithm_is_that_of_its_revision("coin-flips")


def test_runs_of_different_revisions_are_never_pooled(monkeypatch, started):
    settings = {"policies": ["greedy", "coin-flips"], "env": "CartPole-v1", "steps": 100}
    compare(seeds=2, **settings)
    monkeypatch.setitem(REVISION_OF, "explorer", 99)
    started.clear()
    assert "The algorithm of coin-flips has changed" in str(compare(seeds=3, **settings).notes)
    assert sorted(started) == [
        *(f"study/coin-flips/seed-{n}" for n in range(3)),
        "study/greedy/seed-2",
    ]
    both = rl_dropout.compare(runs=["study/coin-flips", "study/set-aside/version"])
    assert [row["arm"][-2:] for row in both.results] == ["#1"] * 3 + ["#2"] * 2


if __name__ == "__main__":
    known = json.loads(FINGERPRINTS.read_text()) if FINGERPRINTS.exists() else {}
    with tempfile.TemporaryDirectory() as scratch:
        now = {key_of(name): fingerprint(name, Path(scratch, name)) for name in POLICIES}
    lines = [f"  {json.dumps(key)}: {json.dumps(known.get(key, now[key]))}" for key in now]
    FINGERPRINTS.write_text("{\n" + ",\n".join(lines) + "\n}\n")
