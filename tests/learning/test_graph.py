"""Value iteration on the steps so far, and when it may be trusted."""

import itertools

import gymnasium
import numpy as np
import pytest
import torch

import rl_dropout
from rl_dropout.learning.graph import MOST_AHEAD, Graph, Plan, keys_of
from rl_dropout.learning.types import Transition, dense


def step(before, action, reward, after, terminated=False, legal=None):
    before, after = np.float32([before]), np.float32([after])
    return Transition(before, action, reward, after, terminated, False, {}, legal)


def walk(env, steps):
    """At random. Returns the graph, and the steps as numbers."""
    graph, rng, taken = Graph(env.action_space.n, True), np.random.default_rng(0), []
    state, _ = env.reset(seed=0)
    for action in rng.integers(env.action_space.n, size=steps).tolist():
        after, reward, terminated, truncated, _ = env.step(action)
        taken.append((state, action, reward, after, terminated))
        graph.add(step(*taken[-1]))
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
    nodes = graph.nodes_of(np.float32(states[:, None]))
    assert values.any()
    np.testing.assert_allclose(plan.values[nodes, actions], values[states, actions], atol=1e-6)


def test_it_gives_up_where_nothing_recurs():
    graph = Graph(2, True)
    for place in range(2 * MOST_AHEAD):
        graph.add(step(place, 0, 0, place + 1))
        assert not graph.is_trusted
    assert graph.is_given_up


@pytest.mark.parametrize("order", [[1, 2], [1] * 50 + [2] * 50])
def test_it_gives_up_where_something_unseen_decides_the_outcome(order):
    graph = Graph(2, True)
    for after in itertools.islice(itertools.cycle(order), 400):
        graph.add(step(0, 0, 0, after))
    assert graph.is_given_up


@pytest.mark.parametrize("depends_on_the_start", [True, False])
@pytest.mark.parametrize("noise", [0, 0.5])
def test_it_gives_up_where_a_reward_depends_on_the_way_there(depends_on_the_start, noise):
    graph, rng = Graph(1, True), np.random.default_rng(0)
    for start, luck in rng.integers(2, size=(2000, 2)).tolist():
        reward = (start if depends_on_the_start else luck) + noise * rng.normal()
        graph.start_episode()
        for each in (step(start, 0, 0, 2), step(2, 0, 0, 3), step(3, 0, reward, 0, True)):
            graph.add(each)
    assert graph.is_given_up == depends_on_the_start


@pytest.mark.parametrize("gives_masks_late", [False, True])
def test_it_does_not_count_on_an_action_that_is_seldom_legal(gives_masks_late):
    """Take 0.5 now, or go to a shop whose action pays 1, and is legal one time in five."""
    two, rng = gymnasium.spaces.Discrete(2), np.random.default_rng(0)
    agent = rl_dropout.Agent(two, two, policy="epsilon-greedy")
    for is_legal in rng.random(2000) < 0.2:
        agent.reset()
        if agent.act(0, mask=[1, 1]) == 0:
            agent.observe(0.5, 0, True, False)
        else:
            mask = [True, is_legal]
            agent.observe(0, 1, False, False, mask=None if gives_masks_late else mask)
            agent.observe(agent.act(1, mask=mask), 1, True, False)
    assert agent.q_values(0).mean == pytest.approx([0.5, 0.2], abs=0.1)


def test_an_illegal_action_is_not_waiting_to_be_tried():
    graph = Graph(2, True)
    graph.add(step(0, 0, 0, 1, legal=np.array([True, False])))
    graph.add(step(1, 0, 0, 0))
    assert graph.has_untried()[1:3].tolist() == [True, False]


def test_a_list_of_ones_has_the_key_of_what_it_stands_for():
    ones = np.int32([[0, 3], [3, -1], [-1, -1]])
    assert keys_of(ones).tolist() == keys_of(dense(ones, 4)).tolist()
    assert len(set(keys_of(ones))) == 3


@pytest.mark.parametrize(("plan", "is_kept"), [(True, True), (False, False)])
def test_a_prize_that_was_reached_once_is_kept(plan, is_kept):
    env = gymnasium.make("rl_dropout/DeepSea-v0", size=20)
    agent = rl_dropout.Agent(env.observation_space, env.action_space, policy="greedy", plan=plan)
    right, rng = env.unwrapped.action_for_right, np.random.default_rng(0)

    def dive(choose):
        observations, actions, rewards = [env.reset()[0]], [], []
        for row in range(20):
            actions.append(choose(row, observations[-1]))
            observation, reward, *_ = env.step(actions[-1])
            observations.append(observation)
            rewards.append(reward)
        ends = {"terminations": np.arange(20) == 19, "truncations": np.zeros(20, bool)}
        return {"observations": observations, "actions": actions, "rewards": rewards} | ends

    at_random = [dive(lambda *_: int(rng.integers(2))) for _ in range(150)]
    agent.learn_from([*at_random[:100], dive(lambda row, _: right[row, row]), *at_random[100:]])
    agent.reset()
    played = dive(lambda _, observation: agent.act(observation, explore=False))
    assert (sum(played["rewards"]) > 0.9) == is_kept


@pytest.mark.parametrize("mask", [None, [0, 1, 1, 1]])
def test_values_are_returns_although_the_network_learns_wider_gaps(mask):
    spaces, pay = (gymnasium.spaces.Discrete(1), gymnasium.spaces.Discrete(4)), [0, 0.5, 0.9, 1]
    agent = rl_dropout.Agent(*spaces, policy="epsilon-greedy", epsilon_end=1.0)
    for _ in range(4000):
        agent.reset()
        agent.observe(pay[agent.act(0, mask=mask)], 0, True, False)
    assert agent._controller.trainer.is_planning
    agent.save("agent.pt")
    for each in (agent, rl_dropout.load_agent("agent.pt")):
        values = each.q_values(0, mask=mask)
        served, _ = each.to_module()(torch.tensor([0]), mask and torch.tensor([mask]))
        for found in (values.mean, values.samples[0], served[0]):
            np.testing.assert_allclose(found[1:], pay[1:], atol=0.02)


def test_a_prize_is_kept_where_most_rewards_are_tiny_costs():
    settings = {"policy": "count", "steps": 20_000, "seed": 102, "evaluate_every": 0}
    run = rl_dropout.train(env="rl_dropout.envs.hard:locked_rooms", progress=False, **settings)
    assert run.summary["greedy_episode_return"] > 0.6
