"""Judging policies by a log, and by a table whose rows all seeds share."""

from pathlib import Path

import gymnasium
import numpy as np
import pandas as pd
import pytest
from gymnasium.wrappers import TransformAction, TransformReward
from support import compare

import rl_dropout
from rl_dropout import UserError
from rl_dropout.envs.table.env import TableEnv

TABLE = "rl_dropout/Table-v0"
LOG = {"action": "offer", "reward": "bought", "propensity": "chance"}


def drawn(rows=6000, odds=(0.9, 0.2)):
    """The young buy with "a" at 0.6 and "b" at 0.1, and the old at 0.2 and 0.5."""
    rng = np.random.default_rng(0)
    is_old = rng.integers(2, size=rows)
    of_b = np.array(odds)[is_old]
    is_b = rng.random(rows) < of_b
    bought = rng.random(rows) < np.array([[0.6, 0.1], [0.2, 0.5]])[is_old, 1 * is_b]
    columns = {"old": is_old, "offer": np.where(is_b, "b", "a"), "bought": 1 * bought}
    return pd.DataFrame(columns | {"chance": np.where(is_b, of_b, 1 - of_b)})


def train(table, **settings):
    return rl_dropout.train(env=TABLE, env_kwargs=table, progress=False, **settings)


@pytest.mark.parametrize("policy", ["linear-ucb", "linear-thompson"])
def test_a_linear_policy_keeps_what_its_source_knew(policy):
    """The new log has only the old, so it says nothing of the young."""
    log = drawn(odds=(0.5, 0.5))
    log["age"] = 25 + 40 * log.pop("old") + np.arange(len(log)) % 5
    later = log[log.age > 50]
    source = train({"data": log} | LOG, policy=policy, steps=500)
    both = train({"data": later} | LOG, policy=policy, steps=1500, init_from=source.folder)
    alone = train({"data": later} | LOG, policy=policy, steps=1500)
    values = [rl_dropout.load_agent(run).q_values({"age": 27}).mean for run in (both, alone)]
    assert values[0] == pytest.approx([0.6, 0.1], abs=0.05)
    assert values[1] != pytest.approx([0.6, 0.1], abs=0.1)


@pytest.mark.parametrize("inherits", [False, True])
def test_a_new_action_leaves_each_row_counted_once(inherits):
    log, start = drawn(1000, odds=(0.5, 0.5)), {}
    if inherits:
        start = {"init_from": train({"data": log} | LOG, policy="linear-ucb", steps=50).folder}
    agent = rl_dropout.load_agent(
        train({"data": log} | LOG, policy="linear-ucb", steps=50, **start)
    )
    agent.add_action("c")
    agent.learn_from(log[:200].assign(bought=log.bought[:200] * 100))  # The scale must change.
    assert agent._controller.q.learner.sums().counts.sum() == 800 * (1 + inherits) + 200


def by_age(observation):
    return "b" if observation[0] else "a"


@pytest.mark.parametrize("chances", [{}, {"propensity": "estimate", "ignore": ["chance"]}])
@pytest.mark.parametrize(("fixed", "truth"), [(by_age, 0.55), (1, 0.3), ("logged", 0.205)])
def test_a_lopsided_log_gives_a_policys_true_reward(fixed, truth, chances):
    summary = train({"data": drawn(30_000)} | LOG | chances, fixed=fixed, steps=1000).summary
    assert summary["average_reward"] == pytest.approx(truth, abs=0.04)
    assert summary["greedy_average_reward"] == pytest.approx(truth, abs=0.04)
    assert ("assumes" in summary) == bool(chances)


def test_chances_with_a_per_cent_sign_are_the_same_chances():
    log = drawn(odds=(0.75, 0.25))
    log.assign(chance=log.chance.map("{:.0%}".format)).to_csv("log.csv", index=False)
    plain, signed = (train({"data": data} | LOG, fixed=1, steps=200) for data in (log, "log.csv"))
    assert signed.summary["greedy_average_reward"] == plain.summary["greedy_average_reward"]


def test_a_study_of_a_log_is_against_its_own_policy(started):
    table = {"data": drawn()} | LOG
    study = compare(policies=["linear-ucb"], env=TABLE, env_kwargs=table, steps=300, seeds=4)
    assert study.answers["greedy"].best == ["linear-ucb"]
    gaps = {row["arm"]: row for row in study.gaps if row["metric"] == "greedy"}
    for arm, truth in (("linear-ucb", 0.345), ("best-action", 0.195)):
        assert 0 < gaps[arm]["low"] < truth < gaps[arm]["high"]
        assert gaps[arm]["high"] - gaps[arm]["low"] > 0.08  # Although every seed agrees.
    assert "Inputs: old. Actions: a, b." in study.notes
    assert rl_dropout.load_agent(study.folder).decide({"old": 1}, explore=False) == ("b", 1)


def test_a_log_that_never_took_an_action_there_cannot_judge_it(started):
    table = {"data": drawn(odds=(0.5, 0))} | LOG
    study = compare(
        policies=["greedy"], fixed=by_age, env=TABLE, env_kwargs=table, steps=200, seeds=2
    )
    assert study.summary[1][0] == "by_age"
    assert study.summary[1][2:] == ["the data cannot judge it"] * 2
    assert "by_age against" not in study.verdict
    assert all(answer.decision != "winner" for answer in study.answers.values())


class Priced(gymnasium.Wrapper):
    """The second action costs 2, and the table's info is dropped."""

    def step(self, action):
        observation, reward, *ends, _ = self.env.step(action)
        return observation, reward - 2 * action, *ends, {}


def test_a_wrapped_table_is_judged_on_the_wrappers_rewards(started):
    frame = pd.DataFrame({"x": np.arange(500) % 3, "y": ["b", "b", "b", "a"] * 125})
    arms = {"free": {"fixed": 0}, "dear": {"fixed": 1}}
    study = compare(arms=arms, env=lambda: Priced(TableEnv(frame, label="y")), steps=200, seeds=4)
    assert [answer.best for answer in study.answers.values()] == [["free"], ["free"]]


def test_a_log_refuses_a_wrapper_that_would_bias_its_estimates():
    def wrapped(wrapper, *arguments):
        return lambda: wrapper(TableEnv(drawn(), **LOG), *arguments)

    def score(env):
        return rl_dropout.train(env=env, fixed=1, steps=200, progress=False).summary

    for env in wrapped(TransformReward, np.sign), wrapped(TransformAction, lambda a: 1 - a, None):
        with pytest.raises(UserError, match="A wrapper changes the table's actions or rewards"):
            score(env)
    plain, rounded = score(wrapped(gymnasium.Wrapper)), score(wrapped(TransformReward, np.float32))
    assert rounded["greedy_average_reward"] == pytest.approx(plain["greedy_average_reward"])


def test_a_short_log_gives_no_figure(caplog):
    summary = train({"data": drawn(100)} | LOG, policy="linear-ucb", steps=100).summary
    assert "greedy_average_reward" not in summary
    assert "The data cannot judge its final policy" in caplog.text


def test_a_policy_that_matches_no_row_is_refused():
    with pytest.raises(UserError, match="never took the same actions"):
        train({"data": drawn(100, odds=(1, 0))} | LOG, fixed=by_age)


def test_remembering_rows_wins_nothing(started):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(150, 8))).assign(y=rng.integers(2, size=150))
    settings = {"env": TABLE, "env_kwargs": {"data": frame, "label": "y"}, "steps": 1000}
    study = compare(policies=["thompson", "linear-ucb"], seeds=5, **settings)
    assert all(answer.decision != "winner" for answer in study.answers.values())
    assert "of the first 120 steps" in study.verdict


def test_the_best_single_action_stands_beside_the_arms_on_every_held_out_row(started):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"x": rng.normal(size=5000), "y": rng.choice(["no", "yes"], 5000, p=[0.9, 0.1])}
    )
    table = {"data": frame, "label": "y"}
    study = compare(policies=["thompson"], env=TABLE, env_kwargs=table, steps=200, seeds=2)
    held_out = frame.y[TableEnv(**table).cases.split.held_out]
    scores = [row["greedy"] for row in study.results if row["arm"] == "best-action"]
    assert scores == [(held_out == "no").mean()] * 2
    assert "best-action always takes 'no'." in " ".join(study.notes)


@pytest.mark.parametrize("stop", [40, 150])
def test_a_run_on_a_log_resumes_exactly(stop):
    table = {"data": drawn(500)} | LOG
    whole = train(table, policy="linear-thompson", steps=200, out="whole")
    train(table, policy="linear-thompson", steps=stop, out="parts")
    parts = rl_dropout.train(resume="parts", env_kwargs=table, steps=200, progress=False)
    for name in ("episodes.csv", "rows.npz"):
        assert (parts.folder / name).read_bytes() == (whole.folder / name).read_bytes()


def test_a_later_outcome_is_left_out():
    log = drawn()
    rng = np.random.default_rng(0)
    log["spend"] = log.bought * (rng.random(len(log)) < 0.1) * rng.uniform(5, 90, len(log))
    log["receipt"] = np.where(log.bought, "sent", "")
    env = TableEnv(log, **LOG)
    assert (env.features, env.cases.left_out) == (["old"], ["spend", "receipt"])


@pytest.mark.parametrize(
    ("change", "arguments", "message"),
    [
        ({}, {"propensity": None}, 'the column that holds .* "constant".* "estimate"'),
        ({}, {"propensity": "constant", "ignore": "chance"}, "more often for some values of 'old'"),
        ({}, {"propensity": "estimate"}, "values of 'chance' the log has one action only"),
        ({"chance": 0.2}, {}, "more often than its propensity says"),
        ({"chance": 50}, {}, "Row 0: 'chance' is 50"),
        ({"opened": lambda log: log.offer == "a"}, {}, "If 'opened' came after the action"),
        ({"bought": lambda log: log.bought.where(log.bought > 0)}, {}, "'bought' is missing"),
    ],
)
def test_a_log_that_would_mislead_is_refused(change, arguments, message):
    with pytest.raises(UserError, match=message):
        TableEnv(drawn().assign(**change), **LOG | arguments)


def test_a_study_with_no_curve_has_no_time_to_a_threshold(started):
    table = {"data": drawn(odds=(0.5, 0))} | LOG
    study = compare(arms={"rule": {"fixed": by_age}}, env=TABLE, env_kwargs=table, steps=20)
    assert "steps_to_threshold" not in study.results[0]
    assert "Steps to inf" not in Path("study/report.md").read_text()
