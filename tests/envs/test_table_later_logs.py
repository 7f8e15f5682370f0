"""A saved agent meets a later log, which may hold its own rows, or hide its limits."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from gymnasium.wrappers import FrameStackObservation, TransformObservation
from support import compare

import rl_dropout
from rl_dropout.envs.table.env import TableEnv
from rl_dropout.errors import UserError
from rl_dropout.tables.learned_rows import Overlap, RowLedger

TABLE = "rl_dropout/Table-v0"
LOG = {"action": "offer", "reward": "bought", "propensity": "chance"}
OFFERS = np.array(["coupon", "none", "student"])


def train(log, **settings):
    policy = {} if "fixed" in settings else {"policy": "linear-ucb"}
    settings = {"env": TABLE, "steps": 100, "progress": False} | policy | settings
    return rl_dropout.train(env_kwargs=LOG | {"data": log}, **settings)


def dated(log):
    return log.assign(ts=pd.date_range("2026-01-01", periods=len(log), freq="h"))


def noise(seed, kind="numbers", rows=1500):
    """The same people in every log. No offer is better than another."""
    people, rng = np.random.default_rng(0), np.random.default_rng(seed + 1)
    inputs = {"income": people.normal(size=rows), "age": people.integers(18, 80, rows)}
    if kind == "categories":
        inputs = {name: people.choice(list("abcdefghijkl"), rows) for name in ("x", "y", "z")}
    drawn = {"offer": rng.choice(OFFERS, rows), "bought": rng.integers(2, size=rows)}
    return pd.DataFrame(inputs | drawn | {"chance": 1 / 3})


@pytest.mark.parametrize("kind", ["numbers", "categories"])
@pytest.mark.parametrize("setting", ["fixed", "init_from"])
def test_only_rows_that_are_new_to_an_agent_score_it(kind, setting, caplog):
    agent, later = rl_dropout.load_agent(train(noise(0, kind), out="first")), noise(1, kind)
    given = {setting: "agent.pt"}
    agent.save("agent.pt")
    assert "greedy_average_reward" in train(later, out="new", **given).summary
    assert "cannot judge its final" not in caplog.text

    agent.learn_from(later)
    agent.save("agent.pt")
    joined = pd.concat([later, noise(2, kind)], ignore_index=True).sample(frac=1, random_state=0)
    for name, log in {"same": later, "joined": joined}.items():
        caplog.clear()
        assert "greedy_average_reward" not in train(log, out=name, **given).summary
        assert "final policy: the saved agent has learned from those rows" in caplog.text


def test_an_agent_of_the_same_log_is_scored_on_the_held_out_rows_alone(started):
    agent = rl_dropout.load_agent(train(noise(0)))
    table = {"env": TABLE, "env_kwargs": {"data": noise(0)} | LOG, "steps": 200}
    study = compare(arms={"old": {"fixed": agent}}, **table)
    known = {row["metric"] for row in study.gaps if row["arm"] == "old" and row["gap"] is not None}
    assert known == {"greedy"}
    assert "That leaves out old, which the data cannot judge" in study.verdict


def test_a_resumed_run_still_knows_which_rows_were_learned():
    agent = rl_dropout.load_agent(train(noise(0), out="first"))
    agent.learn_from(noise(1))
    agent.save("agent.pt")
    noise(1).to_parquet("later.parquet")
    train("later.parquet", init_from="agent.pt", out="second", steps=50)
    longer = rl_dropout.train(resume="second", steps=100, progress=False)
    assert "greedy_average_reward" not in longer.summary


def test_a_log_to_evaluate_on_may_have_been_learned_though_it_has_the_cases_of_training():
    agent = rl_dropout.load_agent(train(noise(0)))
    agent.learn_from(noise(1))
    for seed, is_new in {1: False, 3: True}.items():
        run = train(noise(2), fixed=agent, evaluation_env_kwargs={"data": noise(seed)})
        assert ("greedy_average_reward" in run.summary) == is_new


def served_by(agent, people, seed):
    """As the manual serves: one action nearly always, so the actions say little."""
    rng = np.random.default_rng(seed)
    choices = [agent.decide(row, rng=rng) for row in people.to_dict("records")]
    offers, chances = zip(*choices, strict=True)
    return people.assign(offer=offers, chance=chances, bought=rng.integers(2, size=len(people)))


def test_a_log_that_an_agent_served_judges_it_only_until_it_learns_from_that(caplog):
    agent = rl_dropout.load_agent(train(noise(0, rows=300)))
    people = noise(0)[["income", "age"]] + 1
    first, again = (served_by(agent, people, seed) for seed in (1, 2))
    strangers = served_by(agent, people + 1, 3)

    def outcome(log):
        caplog.clear()
        summary = train(log, fixed=agent).summary
        if "final policy: the saved agent has learned" in caplog.text:
            assert "greedy_average_reward" not in summary
            return "refused"
        return "cautioned" if "only if it was not fitted" in caplog.text else "new"

    assert outcome(first) == "new"
    agent.learn_from(first)
    assert outcome(first) == outcome(first[::-1]) == "refused"
    assert outcome(pd.concat([first, strangers], ignore_index=True)) == "refused"
    assert outcome(strangers) == "new"
    # The same people, of whom half do as they did before: nothing can tell those rows apart.
    assert outcome(again) == outcome(pd.concat([first, again], ignore_index=True)) == "cautioned"


@pytest.mark.parametrize(
    ("earlier_rows", "shown"), [(600, Overlap.FOUND), (30_000, Overlap.POSSIBLE)]
)
def test_a_log_of_few_segments_is_known_by_its_counts_and_a_new_one_is_not(earlier_rows, shown):
    def segments(seed, rows=1500):
        log = noise(seed, rows=rows).drop(columns=["income", "age"])
        codes = np.random.default_rng(100 + seed).integers(40, size=rows)
        return TableEnv(log.assign(segment=[f"s{code}" for code in codes]), **LOG)

    def overlap(env, *learned_from):
        ledger = RowLedger()
        for each in learned_from:
            ledger.add(each.cases.as_learned(np.arange(len(each.cases.cells))))
        env.allow_for(ledger.rows)
        return env.overlaps[1]

    earlier = segments(0, earlier_rows)
    for later in map(segments, range(1, 6)):
        assert overlap(later, earlier) == Overlap.POSSIBLE
        assert overlap(later, earlier, later) == shown


def test_an_agents_rows_are_not_read_while_another_thread_adds_to_them():
    agent = rl_dropout.load_agent(train(noise(0)))
    with ThreadPoolExecutor() as pool, agent._lock:
        reading = pool.submit(agent.acting_state)
        with pytest.raises(TimeoutError):
            reading.result(timeout=0.05)
    assert len(reading.result()["learned_rows"].keys) >= 1200


def shifted(**table):
    return TransformObservation(TableEnv(**table), lambda seen: seen + 10, None)


def test_the_final_policy_learns_from_the_whole_log_through_an_observation_wrapper():
    log = served(1, 4000, oldest_student=99)
    agent = rl_dropout.load_agent(train(log, env=shifted, steps=30))
    assert len(agent.encoder.learned.rows.keys) == 30 + 3200
    bare = rl_dropout.load_agent(train(log, steps=30))
    np.testing.assert_allclose(agent.q_values([50.0]).mean, bare.q_values([40.0]).mean, atol=1e-3)


def test_a_log_refuses_a_wrapper_whose_observations_cannot_be_had_without_stepping():
    with pytest.raises(UserError, match="Use an ObservationWrapper"):
        train(noise(0), env=lambda **table: FrameStackObservation(TableEnv(**table), 2))


def served(explore, rows, seed=0, oldest_student=27):
    """The student's offer is the best, where it is allowed. Otherwise the coupon is."""
    rng = np.random.default_rng(seed)
    age = rng.integers(18, 75, rows)
    allowed = 2 + (age <= oldest_student)
    best = np.where(age <= 27, 2, 0)
    taken = np.where(rng.random(rows) < explore, rng.integers(allowed), best)
    chance = explore / allowed + (1 - explore) * (taken == best)
    bought = 1 * (rng.random(rows) < np.array([0.3, 0.1, 0.9])[taken])
    return pd.DataFrame({"age": age, "offer": OFFERS[taken], "chance": chance, "bought": bought})


def hiding(explore, rows):
    """The student's offer is once a rare draw, so it might be merely rare among the old."""
    log = served(explore, rows, seed=1)
    log.loc[0] = 18, "student", explore / 3, 1
    return log


def student_limits(schema):
    return [limit.high for limit in schema.limits if limit.action == "student"]


@pytest.mark.parametrize(
    "log",
    [
        dated(hiding(0.2, 1500)),
        pd.concat([served(1, 1500), hiding(0.02, 1500)], ignore_index=True),
        dated(pd.concat([served(1, 1500), hiding(0.02, 1500)], ignore_index=True)),
    ],
)
def test_every_part_of_a_log_is_evidence_of_a_limit(log):
    assert student_limits(TableEnv(log, **LOG).cases.schema) == [27]


@pytest.mark.parametrize("explore", [0.01, 0.05, 0.2])
def test_a_log_that_explores_little_shows_no_limit_that_is_none(explore):
    for seed in range(20):
        log = served(explore, 2000, seed, oldest_student=99)
        if log[log.age > 27].offer.eq("student").any() and log[log.age < 28].offer.nunique() == 3:
            assert not TableEnv(dated(log), **LOG).cases.schema.limits


def test_a_limit_holds_in_the_next_round_until_a_row_lifts_it():
    train(served(1, 2000), out="first")
    later = hiding(0.02, 2000)
    assert not student_limits(TableEnv(later, **LOG).cases.schema)
    second = rl_dropout.load_agent(train(later, init_from="first", out="second"))
    assert second.probabilities({"age": 60})[2] == 0
    opened = served(1, 2000, seed=2, oldest_student=99)
    third = rl_dropout.load_agent(train(opened, init_from="second", out="third"))
    assert third.decide({"age": 60}, explore=False).action == "student"
