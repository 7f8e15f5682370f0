"""An agent of a table, on raw rows: deciding, logging, learning and exporting."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import pandas as pd
import pytest

import rl_dropout
from rl_dropout import UserError

TABLE = "rl_dropout/Table-v0"
LOG = {"action": "offer", "reward": "bought", "propensity": "chance"}
ROW = {"region": "west", "visits": 2, "age": 47, "unused": "x"}


def train(table=None, **settings):
    table = table or {"data": "offer-log"} | LOG
    return rl_dropout.train(
        env=TABLE, env_kwargs=table, progress=False, **{"steps": 200} | settings
    )


def trained(**settings):
    return rl_dropout.load_agent(train(evaluation_steps=0, **settings).folder)


@pytest.mark.parametrize(
    "settings",
    [
        {"policy": "linear-thompson"},
        {"policy": "neural-linear"},
        {"policy": "boltzmann"},
        {"policy": "epsilon-greedy", "epsilon_end": 0.3},
        {"policy": "linear-ucb"},
    ],
    ids=lambda settings: settings["policy"],
)
def test_the_chances_are_the_policys_own_and_asking_changes_nothing(settings):
    agent = trained(**settings)
    twin, chances = pickle.loads(pickle.dumps(agent)), agent.probabilities(ROW)
    agent.decide(ROW)
    observation = agent._observation_of(ROW)
    taken, same = ([each.act(observation, True) for _ in range(1000)] for each in (agent, twin))
    assert taken == same
    np.testing.assert_allclose(chances, np.bincount(taken, minlength=3) / 1000, atol=0.12)
    assert chances.sum() == pytest.approx(1) and chances.min() > 0.003
    assert agent.probabilities(ROW, mask=[1, 0, 1], explore=0.5)[1] == 0


def test_three_rounds_of_deciding_learning_and_judging():
    agent, rng = trained(policy="linear-thompson", steps=30), np.random.default_rng(0)
    pays, judged = {"discount": (0.7, 0.1), "gift": (0.1, 0.7), "reminder": (0.3, 0.3)}, []
    for _ in range(3):
        rows = []
        for age in rng.choice([25, 70], 1200).tolist():
            row = ROW | {"age": age}
            offer, chance = agent.decide(row, explore=0.3, rng=rng)
            bought = rng.random() < pays[offer][age > 50]
            rows.append(row | {"offer": offer, "chance": chance, "bought": bought})
        log = pd.DataFrame(rows)
        for (age, _), taken in log.groupby(["age", "offer"]):
            share = len(taken) / (log.age == age).sum()
            assert list(taken.chance.unique()) == [pytest.approx(share, abs=0.06)]
        agent.learn_from(log)
        summary = train({"data": log} | LOG, fixed=agent, steps=50).summary
        judged.append(summary.get("greedy_average_reward"))
    assert judged[-1] == pytest.approx(0.7, abs=0.1)


def test_threads_get_their_own_answers():
    agent, rows = trained(policy="thompson"), [ROW | {"age": age} for age in range(18, 80)] * 5
    with ThreadPoolExecutor(4) as pool:
        choices = list(pool.map(agent.decide, rows))
    for row, (action, chance) in zip(rows, choices, strict=True):
        assert agent.probabilities(row)[agent.encoder.schema.actions.index(action)] == chance


def test_a_row_is_read_as_the_table_was():
    agent = trained(policy="linear-thompson")
    same = [ROW | {"age": "€47.00", "region": " West"}, pd.Series(ROW)]
    assert all((agent.probabilities(row) == agent.probabilities(ROW)).all() for row in same)
    for row, message in [({"age": 1}, "no 'visits'"), (ROW | {"age": "old"}, "must be a number")]:
        with pytest.raises(UserError, match=message):
            agent.decide(row)


@pytest.mark.parametrize("policy", ["neural-linear", "thompson", "bootstrap"])
def test_a_new_action_is_learned_and_the_others_are_kept(policy):
    agent = trained(policy=policy)
    observation, log = agent._observation_of(ROW), [ROW | {"offer": "coupon", "bought": 1}] * 100
    before = agent.q_values(observation).mean
    with pytest.raises(UserError, match="add_action"):
        agent.learn_from(log)
    agent.add_action("coupon")
    np.testing.assert_allclose(agent.q_values(observation).mean[:3], before, atol=1e-5)
    agent.learn_from(log)
    agent.save("agent.pt")
    assert rl_dropout.load_agent("agent.pt").decide(ROW, explore=False).action == "coupon"


@pytest.mark.parametrize("policy", ["linear-ucb", "thompson"])
def test_a_warm_start_goes_by_the_names_of_columns_and_actions(policy):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"age": rng.uniform(18, 80, 500), "spend": rng.uniform(0, 500, 500)})
    frame["best"] = np.where(frame.age > 50, "post", "web")
    source = train({"data": frame, "label": "best"}, policy=policy, steps=400)
    frame.loc[:2, "best"] = "app"  # It comes first.
    table = {"data": frame[["best", "spend", "age"]], "label": "best"}
    run = train(table, policy=policy, steps=1, init_from=source)
    assert run.summary["greedy_average_reward"] > 0.9


def test_the_onnx_file_takes_columns_and_names_the_action():
    agent = trained(policy="neural-linear")
    agent.export("agent.onnx")
    rows = pd.DataFrame({"age": [20, 70, np.nan], "visits": 1.0, "region": ["West", "north", "?"]})
    inputs = {name: rows[name].to_numpy(object if name == "region" else "f") for name in rows}
    [actions] = onnxruntime.InferenceSession("agent.onnx").run(["action"], inputs)
    assert list(actions) == [agent.decide(row, False).action for row in rows.itertuples()]
    [values] = onnxruntime.InferenceSession("agent.onnx").run(["q_values"], inputs)
    assert values[0] == pytest.approx(agent.q_values(rows[:1]).mean, abs=1e-4)


def test_a_linear_policy_forgets_what_the_replay_has_dropped():
    agent = trained(policy="linear-ucb", replay_size=100)
    for bought in (1, 0):
        agent.learn_from([ROW | {"offer": "gift", "bought": bought}] * 200)
        assert agent.q_values(ROW).mean[1] == pytest.approx(bought, abs=0.1)
