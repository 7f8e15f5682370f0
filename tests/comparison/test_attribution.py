"""A study says what its gaps are due to."""

from pathlib import Path

import numpy as np
import pytest
from support import Toy, compare, planned

import rl_dropout
from rl_dropout.storage.upgrades import read_config

RIVER = "rl_dropout/RiverSwim-v0"


class Flat(rl_dropout.Bonus):
    def rewards(self, observations, actions, next_observations):
        return np.ones(len(actions))


class Own(rl_dropout.QModel):
    noise_size = 1

    def __init__(self, spec):
        super().__init__(spec)
        self.body = spec.network()

    def forward(self, inputs, noise):
        return self.body(inputs) + (0 if noise is None else noise)


def arms_of(arms, **shared):
    plans, _ = planned(read_config(None), None, arms, {"env": Toy} | shared)
    return {plan.name: plan.config for plan in plans}


@pytest.mark.parametrize(
    ("arm", "shared"),
    [
        ({"policy": "count", "bonus": Flat}, {}),
        ({"policy": "count"}, {"bonus": Flat}),
        ({"policy": "count", "sweep": {"bonus": ["rnd", Flat]}}, {}),
        ({"policy": "thompson", "q_model": Own, "explorer": True}, {}),
    ],
)
def test_a_placebo_with_the_same_settings_joins_an_idea_that_drives_an_explorer(arm, shared):
    placebo = arms_of({"mine": arm | {"gamma": 0.5, "plan": False}}, **shared)["placebo"]
    assert placebo.is_placebo
    assert (placebo.learning.gamma, placebo.exploration.plan) == (0.5, False)


@pytest.mark.parametrize(
    "arms",
    [
        {"count": {}, "coin-flips": {}},
        {"mine": {"bonus": Flat, "explorer": False}},
        {"mine": {"q_model": Own}},
        {"mine": {"bonus": Flat}, "control": {"policy": "placebo"}},
    ],
)
def test_no_placebo_is_added_where_none_is_needed(arms):
    assert arms_of(arms).keys() == arms.keys()


def test_a_constant_bonus_wins_deep_sea_but_is_not_credited_with_it(started):
    study = rl_dropout.compare(
        env="rl_dropout/DeepSea-v0",
        env_kwargs={"size": 10},
        policies=["epsilon-greedy"],
        arms={"mine": {"policy": "count", "bonus": Flat}},
        **{"steps": 2000, "seeds": 2, "workers": 1, "out": "study", "progress": False},
    )
    solved = [row["episodes_to_solve"] for row in study.results]
    assert solved[:2] == [None] * 2
    assert solved[2:4] == solved[4:] != [None] * 2
    assert "A gap from epsilon-greedy shows what the whole explorer does" in study.verdict
    assert "mine is not shown to be better" in study.verdict
    assert "learners differ" not in study.verdict
    cells = {row[0]: row[-1] for row in study.summary}
    assert (cells["Policy"], cells["epsilon-greedy"]) == ("Explorer", "")
    assert int(cells["mine"].removesuffix("% by graph")) > 80
    assert "by graph" in Path("study/table.tex").read_text()


@pytest.mark.parametrize("over", [{"env": RIVER}, {"envs": [RIVER, Toy]}])
def test_a_verdict_says_where_the_graph_or_the_learner_differs(over, started):
    arms = {"count": {}, "blind": {"policy": "count", "plan": False}, "deep-thompson": {}}
    study = compare(arms=arms, steps=400, **over)
    assert "A gap from blind, with no graph, may be the graph's doing" in study.verdict
    assert (
        "deep-thompson has its own block_steps, n_step, target_update_every and update_every"
        in study.verdict
    )
    assert {row[0]: row[-1] for row in study.summary}["blind"] == "0% by graph"


@pytest.mark.parametrize("policy", ["deep-thompson", "bootstrap"])
def test_posterior_sampling_does_not_lend_its_name_to_an_explorer(policy):
    with pytest.raises(rl_dropout.UserError, match="coin-flips"):
        arms_of({policy: {"explorer": True}})
