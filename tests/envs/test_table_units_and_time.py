"""Logs in which people return, time passes, and not every action is allowed."""

import numpy as np
import pandas as pd
import pytest
import torch
from support import compare

import rl_dropout
from rl_dropout import UserError
from rl_dropout.envs.table.env import TableEnv

TABLE = "rl_dropout/Table-v0"
LOG = {"action": "offer", "reward": "bought", "propensity": "chance"}


def bucketed(people=300, visits=10, seed=0):
    """An A/A test, where each person has a habit and keeps their page."""
    rng = np.random.default_rng(seed)
    who = rng.permutation(people * visits) % people
    columns = {"age": rng.integers(18, 80, people), "offer": rng.choice(["a", "b"], people)}
    log = pd.DataFrame(columns).iloc[who].reset_index(drop=True)
    bought = rng.random(len(who)) < rng.beta(0.2, 0.2, people)[who]
    return log.assign(user_id=who + 1000, chance=0.5, bought=1 * bought)


def dated(log):
    return log.assign(ts=pd.date_range("2026-01-01", periods=len(log), freq="h"))


def restricted(rows=4000):
    """The student's offer is the best by far, and is for those under 28 alone."""
    rng = np.random.default_rng(0)
    age = rng.integers(18, 75, rows)
    taken = rng.integers(options := 2 + (age < 28))
    columns = {"age": age, "offer": np.array(["none", "coupon", "student"])[taken]}
    bought = rng.random(rows) < np.array([0.1, 0.3, 0.9])[taken]
    return pd.DataFrame(columns | {"chance": 1 / options, "bought": 1 * bought})


def train(table, **settings):
    settings = {"policy": "linear-ucb", "steps": 100, "progress": False} | settings
    return rl_dropout.train(env=TABLE, env_kwargs=LOG | table, **settings)


def final_gap(study, arm):
    return next(row for row in study.gaps if (row["arm"], row["metric"]) == (arm, "greedy"))


@pytest.mark.parametrize("change", [lambda log: log, dated])
@pytest.mark.parametrize("ignore", [[], ["user_id"]])
def test_no_person_is_on_both_sides_or_is_an_input(change, ignore):
    log = change(bucketed())
    env = TableEnv(log, **LOG, ignore=ignore)
    split = env.cases.split
    training, held_out = log.iloc[split.training], log.iloc[split.held_out]
    assert env.features == ["age"]
    assert not set(training.user_id) & set(held_out.user_id)
    assert len(training) >= 0.4 * len(log) and len(held_out) >= 0.08 * len(log)
    assert "ts" not in log or training.ts.max() < held_out.ts.min()


def test_a_correct_test_by_person_is_accepted_unless_its_rows_count_alone():
    for seed in range(10):
        TableEnv(bucketed(visits=50, seed=seed), **LOG)
    with pytest.raises(UserError, match="more often"):
        TableEnv(bucketed(visits=50), **LOG, unit=False, ignore="user_id")


def test_intervals_count_people(started):
    log = bucketed(people=600, visits=10)
    table = {"env": TABLE, "env_kwargs": {"data": log} | LOG, "steps": 200}
    study = compare(arms={"a": {"fixed": "a"}}, **table)
    gap, held_out = final_gap(study, "a"), log.iloc[TableEnv(log, **LOG).cases.split.held_out]
    by_person = held_out.groupby("user_id").bought.mean()
    assert gap["low"] < 0 < gap["high"]
    assert gap["high"] - gap["gap"] > 1.8 * by_person.std() / len(by_person) ** 0.5
    assert "Unit: user_id. Time: none. Training has 4,800 rows of 480 units" in str(study.notes)


def test_a_replay_meets_each_person_once_and_in_order():
    env = TableEnv(log := dated(bucketed()), **LOG)
    env.start_run("")
    env.reset(seed=0)
    rows = []
    while not env.dealer.passes:
        rows.append(env.dealer.row)
        env.reset()
    assert len(rows) > 100 and log.user_id[rows].is_unique and rows == sorted(rows)


def test_tastes_that_flip_lately_give_no_gain_and_are_named(started):
    rng, rows = np.random.default_rng(0), 5000
    mobile, is_b = rng.integers(2, size=(2, rows))
    fits = (mobile == is_b) == (np.arange(rows) < 0.8 * rows)
    log = pd.DataFrame({"mobile": mobile, "offer": np.where(is_b, "b", "a"), "chance": 0.5})
    log = dated(log.assign(bought=1 * (rng.random(rows) < 0.1 + 0.4 * fits))).sample(
        frac=1, random_state=0
    )
    table = {"data": log, "ignore": ["ts"]} | LOG
    study = compare(policies=["linear-ucb"], env=TABLE, env_kwargs=table, steps=500, seeds=5)
    assert final_gap(study, "linear-ucb")["low"] < -0.2 < final_gap(study, "linear-ucb")["high"] < 0
    assert "linear-ucb" not in study.best
    assert "The gain drifts over time: linear-ucb against logged" in study.verdict


@pytest.mark.parametrize(
    "written",
    [
        lambda ts: ts.dt.strftime("%Y-%m-%dT%H:%M:%SZ"),
        lambda ts: ts.dt.strftime("%d/%m/%Y %H:%M"),
        lambda ts: ts.dt.strftime("%m/%d/%Y %I:%M %p"),
        lambda ts: ts.dt.strftime("%d %b %Y %H:%M"),
        lambda ts: (ts - pd.Timestamp(0)) // pd.Timedelta("1ms"),
        lambda ts: (ts - pd.Timestamp("1899-12-30")) / pd.Timedelta("1D"),
    ],
)
def test_times_are_read_as_systems_write_them(written):
    log = dated(bucketed(people=1000, visits=1)).sample(frac=1, random_state=0)
    log.assign(ts=written(log.ts)).to_csv("log.csv", index=False)
    env = TableEnv("log.csv", **LOG)
    assert env.features == ["age"]
    assert env.cases.split.ranks.tolist() == log.index.tolist()


def test_all_doubts_about_the_columns_come_in_one_message():
    log = dated(bucketed()).assign(session_id=np.arange(3000) // 2, signup="2020-01-01")
    log.loc[::2, "signup"] = "2021-01-01"
    log["age"] = log.age.astype(object).where(log.index > 0, "old")
    with pytest.raises(UserError, match=r"'user_id', 'session_id'.*'ts', 'signup'.*'old'"):
        TableEnv(log, **LOG)
    assert TableEnv(log, **LOG, unit="user_id", time="ts", gaps="old").cases.roles.left_out


@pytest.mark.parametrize(("change", "where"), [(dated, "periods"), (pd.DataFrame, "of the file")])
def test_a_split_that_changed_is_not_constant(change, where):
    is_new = np.random.default_rng(0).random(6000) < np.repeat([0.1, 0.5], 3000)
    log = pd.DataFrame({"offer": np.where(is_new, "new", "old"), "bought": np.arange(6000) % 2})
    with pytest.raises(UserError, match=where):
        TableEnv(change(log), **LOG | {"propensity": "constant"})


def test_the_chance_of_treatment_is_not_a_propensity():
    offer = np.random.default_rng(0).choice(["mail", "control"], 2000, p=[0.8, 0.2])
    with pytest.raises(UserError, match="not the chance of being treated"):
        TableEnv(pd.DataFrame({"offer": offer, "chance": 0.8, "bought": 1}), **LOG)


def test_estimated_chances_that_miss_the_top_spenders_are_refused():
    rng = np.random.default_rng(0)
    spend = rng.random(20_000)
    is_gift = rng.random(len(spend)) < np.where(spend > 0.95, 0.9, 0.2)
    log = pd.DataFrame({"spend": spend, "offer": np.where(is_gift, "gift", "none"), "bought": 0})
    with pytest.raises(UserError, match="for some values of 'spend'"):
        TableEnv(log, **LOG | {"propensity": "estimate"})


@pytest.mark.parametrize("eligible", ["allowed", ["may_student"], {"student": "may_student"}])
def test_what_is_eligible_is_obeyed_throughout(eligible):
    log = restricted()
    if eligible == "allowed":
        log["allowed"] = np.where(log.age < 28, "none|coupon|student", "none|coupon")
    else:
        log["may_student"] = log.age < 28
    run = train({"data": log, "eligible": eligible, "propensity": "constant", "ignore": "chance"})
    assert run.summary["greedy_average_reward"] == pytest.approx(0.405, abs=0.06)
    agent = rl_dropout.load_agent(run)
    young, old = (log[rows].iloc[0] for rows in (log.age < 28, log.age >= 28))
    assert [agent.decide(row, explore=False).action for row in (young, old)] == [
        "student",
        "coupon",
    ]
    assert agent.probabilities(old)[2] == 0
    assert agent.decide({"age": 20}, mask=["none"]) == ("none", 1)
    with pytest.raises(UserError, match="to say what is allowed"):
        agent.decide({"age": 20})
    with pytest.raises(UserError, match="'student', which is not eligible"):
        agent.learn_from([old.to_dict() | {"offer": "student"}])
    agent.export("agent.pt2")
    assert "mask" in torch.export.load("agent.pt2").graph_signature.user_inputs


@pytest.mark.figures
def test_what_the_log_never_did_gets_no_credit_and_is_not_served(started):
    table = {"env": TABLE, "env_kwargs": {"data": restricted()} | LOG, "steps": 300}
    study = compare(arms={"linear-ucb": {}, "always": {"fixed": "student"}}, **table)
    assert "never took 'student' where age is above 27" in study.verdict
    assert "That leaves out always, which the data cannot judge" in study.verdict
    assert "always" not in set(pd.read_csv("study/curves.csv").arm)
    gap = final_gap(study, "linear-ucb")
    assert 0 < gap["low"] < 0.405 - 0.241 < gap["high"]
    agent = rl_dropout.load_agent("study/linear-ucb/seed-0")
    assert [agent.decide({"age": age}, explore=False).action for age in (27, 28)] == [
        "student",
        "coupon",
    ]
    assert agent.to_module()(torch.tensor([[27.0], [28.0]]))[1].tolist() == [2, 0]
    agent.export("agent.onnx")
    agent.learn_from([{"age": 60, "offer": "student", "bought": 1}])
    assert agent.decide({"age": 28}, explore=False).action == "student"


@pytest.mark.parametrize("policy", ["linear-ucb", "neural-linear", "thompson"])
def test_the_final_policy_learns_from_the_whole_log_and_keeps_it(policy, started):
    rng = np.random.default_rng(0)

    def rows(count, oldest):
        age, taken = rng.integers(20, oldest, count), rng.integers(2, size=count)
        bought = 1 * (rng.random(count) < 0.2 + 0.4 * (taken == (age >= 45)))
        columns = {"age": age, "offer": np.array(["a", "b"])[taken], "bought": bought}
        return pd.DataFrame(columns | {"chance": 0.5})

    table = {"env": TABLE, "env_kwargs": {"data": rows(4000, 70)} | LOG, "steps": 5, "seeds": 1}
    agent = rl_dropout.load_agent(
        rl_dropout.compare(policies=[policy], workers=1, progress=False, **table).folder
    )
    for _ in range(2):
        assert [agent.decide({"age": age}, explore=False).action for age in (25, 65)] == ["a", "b"]
        agent.learn_from(rows(1200, 30))


def test_a_second_round_judges_the_policy_that_was_served(started):
    rng = np.random.default_rng(0)

    def served(decide):
        ages = rng.integers(20, 70, 3000)
        offers, chances = zip(*(decide({"age": age}) for age in ages), strict=True)
        fits = (np.array(offers) == "b") == (ages >= 45)
        columns = {"age": ages, "offer": offers, "chance": chances}
        return dated(pd.DataFrame(columns | {"bought": 1 * (rng.random(3000) < 0.2 + 0.4 * fits)}))

    first = train({"data": served(lambda row: (rng.choice(["a", "b"]), 0.5))}, out="first")
    agent = rl_dropout.load_agent(first)
    table = {"data": served(lambda row: agent.decide(row, rng=rng))} | LOG
    study = compare(policies=["linear-ucb"], fixed="first", env=TABLE, env_kwargs=table)
    gap = final_gap(study, "first")
    assert -0.03 < gap["low"] < 0 < gap["high"] < 0.03
    assert "Final policy (greedy episode return). No decision" not in study.verdict


@pytest.mark.parametrize(("fixed", "reward"), [(2, 2), (lambda row: 3, 3), ("1", 1)])
def test_a_numbered_action_goes_by_its_name(fixed, reward):
    taken = np.random.default_rng(0).integers(1, 4, 600)
    log = pd.DataFrame({"offer": taken, "bought": taken, "chance": 1 / 3})
    assert train({"data": log}, fixed=fixed).summary["average_reward"] == reward
    with pytest.raises(UserError, match="Unknown action"):
        train({"data": log}, fixed=0)


def test_a_misspelt_action_in_a_list_is_named(caplog):
    lists = ["tea, hot|cake", "tea, hot", "['cake', 'pie']", "pie; caek"]
    table = pd.DataFrame({"best": ["tea, hot", "tea, hot", "cake", "pie"] * 5, "may": lists * 5})
    allowed = TableEnv(table, label="best", eligible="may").cases.allowed
    assert (1 * allowed[:4]).tolist() == [[1, 0, 1], [0, 0, 1], [1, 1, 0], [0, 1, 0]]
    assert caplog.messages == ["'may' lists 'caek', which is no action here. Is it misspelt?"]
