"""Value iteration on the steps so far, and when it may be trusted."""

from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest

import rl_dropout
from rl_dropout.kernels.graph import keys_of
from rl_dropout.learning.exploration_values import GraphValues
from rl_dropout.learning.graph import MOST_AHEAD, Graph, Plan
from rl_dropout.learning.types import dense


def walk(env, steps):
    """At random. Returns the graph, and the steps as numbers."""
    graph, rng, taken = Graph(env.action_space.n, True), np.random.default_rng(0), []
    state, _ = env.reset(seed=0)
    for action in rng.integers(env.action_space.n, size=steps).tolist():
        after, reward, terminated, truncated, _ = env.step(action)
        taken.append((state, action, reward, after, terminated))
        graph.add(*taken[-1])
        state = env.reset()[0] if terminated or truncated else after
    return graph, taken


@pytest.mark.parametrize("env", ["FrozenLake-v1", "rl_dropout/SixArms-v0"])
def test_a_plan_solves_the_bellman_equation_of_the_steps(env):
    graph, taken = walk(gymnasium.make(env), 3000)
    assert graph.is_trusted
    plan = Plan(graph)
    plan.iterate(graph.rewards, 0.9)

    states, actions, rewards, afters, ends = map(np.array, zip(*taken, strict=True))
    tries, values = np.zeros((2, 16, 6))
    np.add.at(tries, (states, actions), 1)
    for _ in range(300):
        targets, values = rewards + 0.9 * ~ends * values.max(axis=1)[afters], np.zeros((16, 6))
        np.add.at(values, (states, actions), targets / tries[states, actions])
    nodes = graph.nodes_of(states)
    assert values.any()
    np.testing.assert_allclose(plan.values[nodes, actions], values[states, actions], atol=1e-6)


def test_it_gives_up_where_nothing_recurs():
    graph = Graph(2, True)
    for place in range(2 * MOST_AHEAD):
        graph.add(place, 0, 0, place + 1, False)
        assert not graph.is_trusted
    assert graph.is_given_up


def test_an_illegal_action_is_not_waiting_to_be_tried():
    graph = Graph(2, True)
    graph.add(0, 0, 0, 1, False, np.array([True, False]))
    graph.add(1, 0, 0, 0, False)
    assert graph.has_untried()[1:3].tolist() == [True, False]


def test_a_list_of_ones_has_the_key_of_what_it_stands_for():
    ones = np.int32([[0, 3], [3, -1], [-1, -1]])
    assert keys_of(ones).tolist() == keys_of(dense(ones, 4)).tolist()
    assert len(set(keys_of(ones))) == 3


def test_values_by_graph_lead_to_an_untried_action_and_then_to_the_most_novelty():
    graph = Graph(2, True)
    cells = SimpleNamespace(of=lambda rows: rows[:, 0], of_one=lambda row: row[0])
    values, taken = GraphValues(graph, cells, 0.9), [(0, 0, 0, 0), (0, 1, 0, 1), (1, 0, 0, 0)]

    def learn(novelty):
        for each in 10 * taken:
            graph.add(*each, False)
        before, actions, _, after = np.float32(taken).T
        steps = SimpleNamespace(
            observations=before[:, None],
            actions=actions.astype(int),
            next_observations=after[:, None],
        )
        values.learn(steps, np.array(novelty, float))
        return [values.at(np.float32([place])).argmax() for place in (0, 1)]

    assert learn([0.1, 1, 0.1]) == [1, 1]
    taken.append((1, 1, 0, 1))
    assert learn([1, 0, 0, 0]) == [0, 0]


def test_an_action_that_ended_the_episode_on_its_only_try_is_tried_again():
    graph = Graph(2, True)
    values = GraphValues(graph, SimpleNamespace(of_one=lambda row: row[0]), 0.9)
    graph.add(0, 0, 0, 0, False)
    graph.add(0, 1, 0, 1, True)
    assert np.isinf(values.at([0])).tolist() == [False, True]
    assert graph.has_untried()[1]
    graph.add(0, 1, 0, 1, True)
    assert not np.isinf(values.at([0])).any()
    assert not graph.has_untried()[1]


def test_a_prize_is_kept_where_most_rewards_are_tiny_costs():
    settings = {"policy": "count", "steps": 20_000, "seed": 102, "evaluate_every": 0}
    run = rl_dropout.train(env="rl_dropout.envs.hard:locked_rooms", progress=False, **settings)
    assert run.summary["greedy_episode_return"] > 0.6
