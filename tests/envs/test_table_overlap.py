"""No figure comes from a labelled table's rows that were learned, as noise would then pay."""

import gymnasium
import numpy as np
import pandas as pd
import pytest
from gymnasium.spaces import Box
from gymnasium.wrappers import TransformObservation
from support import compare

import rl_dropout
from rl_dropout.envs.table.env import TableEnv
from rl_dropout.errors import UserError

TABLE = "rl_dropout/Table-v0"
UNCHECKED = "only if it was not fitted to the rows"


def noise(seed, different_inputs=None, rows=600):
    rng = np.random.default_rng(seed)
    inputs = rng.integers(different_inputs, size=rows) if different_inputs else rng.random(rows)
    return pd.DataFrame({"x": inputs, "y": rng.choice(list("abc"), rows)})


def on(table, **settings):
    return {"env": TABLE, "env_kwargs": {"data": table, "label": "y"}, "steps": 480} | settings


def train(table, **settings):
    policy = {} if "fixed" in settings else {"policy": "linear-ucb"}
    return rl_dropout.train(**on(table, **policy, **settings), progress=False)


def scored_rows(table, trained_on):
    env = TableEnv(table, label="y")
    env.hold_out(TableEnv(trained_on, label="y"))
    return set(env.dealer.rows)


@pytest.mark.parametrize("different_inputs", [None, 1000, 3])
def test_an_agent_of_the_same_table_is_scored_on_the_held_out_rows_alone(different_inputs, started):
    table = noise(0, different_inputs)
    study = compare(arms={"old": {"fixed": rl_dropout.load_agent(train(table))}}, **on(table))
    known = {row["metric"] for row in study.gaps if row["gap"] is not None}
    assert known == {"greedy"}
    assert study.summary[1][:3] == ["old", "2", "the data cannot judge it"]


class Memory:
    """Another library's model, which knows the label of each row that training deals."""

    def __init__(self, table):
        env = TableEnv(table, label="y")
        rows = env.cases.split.training
        inputs = env.cases.schema.observation(env.cases.cells[rows])[:, 0]
        self.labels = dict(zip(inputs, map(env.actions.index, table.y[rows]), strict=True))

    def predict(self, observation, deterministic=True):
        return self.labels.get(observation[0], 0), None


def test_a_model_whose_rows_are_unknown_is_scored_on_the_held_out_rows_alone(started):
    arms = {"old": {"fixed": Memory(noise(0))}, "first": {"fixed": 0}}
    study = compare(arms=arms, **on(noise(0)))
    assert {row["metric"] for row in study.gaps if row["gap"] is not None} == {"greedy"}
    assert study.best != ["old"]
    assert [note[:3] for note in study.notes if UNCHECKED in note] == ["old"]


def doubled(data, label):
    env = gymnasium.make(TABLE, data=data, label=label)
    return TransformObservation(env, lambda seen: 2 * seen, Box(-9, 9, env.observation_space.shape))


def shuffled(table):
    return table.sample(frac=1, random_state=0, ignore_index=True)


def is_scored(table, agent, **settings):
    return "greedy_average_reward" in train(table, fixed=agent, **settings).summary


@pytest.mark.parametrize(
    "how", [{}, {"replay_size": 64}, {"history": 2}, {"memory": True}, {"env": doubled}]
)
def test_a_shuffled_table_holds_out_rows_that_were_learned(how, caplog):
    agent = rl_dropout.load_agent(train(noise(0), **how))
    env = how.get("env", TABLE)
    assert is_scored(noise(1), agent, env=env)
    assert not is_scored(shuffled(noise(0)), agent, env=env)
    assert UNCHECKED not in caplog.text


def test_an_agent_knows_the_rows_of_the_one_that_it_started_from():
    train(noise(0), out="first")
    agent = rl_dropout.load_agent(train(noise(1), init_from="first"))
    assert [is_scored(shuffled(noise(seed)), agent) for seed in range(3)] == [False, False, True]


def test_an_agent_knows_the_rows_of_a_loop_of_ones_own_through_saving_and_a_new_action():
    env = TableEnv(noise(0), label="y")
    agent = rl_dropout.Agent(env.observation_space, env.action_space, env=TABLE, replay_size=64)
    for step in range(480):
        agent.reset()
        observation, reward, *_ = env.step(agent.act(env.reset(seed=None if step else 0)[0]))
        agent.observe(reward, observation, True, False)
    agent.add_action("d")
    agent.save("agent.pt")
    tables = [shuffled(noise(seed)) for seed in range(2)]
    for table in tables:
        table.loc[:9, "y"] = "d"
    assert [is_scored(table, "agent.pt") for table in tables] == [False, True]


def test_an_agent_behind_a_wrapper_reads_a_new_table_by_its_own_columns():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.random((1200, 2)), columns=["x", "z"])
    table["y"] = np.where(table.x > table.z, "a", "b")
    agent = rl_dropout.load_agent(train(table[:600], env=doubled))
    run = train(table[600:][["z", "x", "y"]], fixed=agent, env=doubled)
    assert run.summary["greedy_average_reward"] > 0.9


@pytest.mark.parametrize("env", [TABLE, doubled])
def test_rows_that_no_table_vouches_for_leave_an_agent_unchecked(env, caplog):
    agent = rl_dropout.load_agent(train(noise(0), env=env))
    agent.act([0.5])
    agent.observe(1.0, [0.5], True, False)
    train(noise(1), fixed=agent, env=env)
    assert UNCHECKED in caplog.text


def test_its_own_table_does_not_vouch_for_what_an_agent_inherited(caplog):
    train(shuffled(noise(0, 20)), out="first")
    agent = rl_dropout.load_agent(train(noise(0, 20), init_from="first"))
    caplog.clear()
    train(noise(0, 20), fixed=agent)
    assert UNCHECKED in caplog.text


@pytest.mark.parametrize("different_inputs", [None, 20])
def test_a_table_to_evaluate_on_is_unchecked_if_its_inputs_recur(different_inputs, caplog):
    other = {"data": noise(1, different_inputs)}
    train(noise(0, different_inputs), evaluation_env_kwargs=other)
    assert (UNCHECKED in caplog.text) == bool(different_inputs)


def test_a_study_gives_a_caution_once_for_all_its_seeds(capfd):
    study = compare(arms={"rule": {"fixed": lambda seen: 0}}, **on(noise(0)))
    assert sum(UNCHECKED in note for note in study.notes) == 1
    assert UNCHECKED not in capfd.readouterr().err


def test_a_score_that_cannot_be_checked_says_what_it_assumes(caplog):
    def is_cautioned(table, fixed):
        caplog.clear()
        train(table, fixed=fixed)
        return UNCHECKED in caplog.text

    agent = rl_dropout.load_agent(train(noise(0, 20)))
    assert is_cautioned(noise(0, 20).sample(300, random_state=0), agent)
    assert is_cautioned(noise(0), lambda seen: 0)
    assert not is_cautioned(noise(0, 20), agent)
    assert not is_cautioned(noise(1), agent)


def test_training_rows_in_another_order_were_learned_too(caplog):
    agent = rl_dropout.load_agent(train(noise(0, 100)))
    train(noise(1, 100), fixed=agent)
    assert "cannot judge" not in caplog.text
    train(noise(0, 100)[::-1].reset_index(drop=True), fixed=agent)
    assert "cannot judge its reward while learning" in caplog.text


@pytest.mark.parametrize("different_inputs", [None, 3, 20, 300, 3000, 30_000])
def test_new_rows_all_count_though_their_inputs_recur(different_inputs):
    for seed in range(1, 6):
        other = noise(seed, different_inputs)
        assert len(scored_rows(other, noise(0, different_inputs))) == len(other)


def test_rows_to_evaluate_on_leave_out_those_of_training(caplog):
    training = TableEnv(noise(0), label="y").cases.split.training
    joined = pd.concat([noise(0), noise(1)], ignore_index=True)
    assert scored_rows(joined, noise(0)) == set(range(1200)) - set(training)
    assert "left out: 480" in caplog.text
    with pytest.raises(UserError, match="has the rows of the table to train on"):
        scored_rows(noise(0).iloc[training], noise(0))


def test_a_table_to_evaluate_on_cannot_judge_an_agent_that_learned_it_even_after_resuming():
    for seed in range(3):
        noise(seed).to_csv(f"{seed}.csv", index=False)
    train("0.csv", out="first")
    for name, is_new in {"0.csv": False, "2.csv": True}.items():
        given = {"init_from": "first", "evaluation_env_kwargs": {"data": name}}
        train("1.csv", out=f"late-{name}", steps=50, evaluation_steps=0, **given)
        late = rl_dropout.train(
            resume=f"late-{name}", steps=60, evaluation_steps=5000, progress=False
        )
        assert ("greedy_average_reward" in late.summary) == is_new
        run = train("1.csv", out=f"on-{name}", steps=50, **given)
        assert ("greedy_average_reward" in run.summary) == is_new
        longer = rl_dropout.train(resume=f"on-{name}", steps=100, progress=False)
        assert ("greedy_average_reward" in longer.summary) == is_new
