"""Small worlds whose right policy is known, where a table of observations would mislead."""

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete

import rl_dropout

POLICIES = ["epsilon-greedy", "count"]


class Offer(gymnasium.Env):
    """An offer costs a little, and makes the next step's sale likelier. Nothing shows it."""

    observation_space, action_space = Discrete(2), Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.chance = None
        return 0, {}

    def step(self, action):
        if self.chance is None:
            self.chance = 0.3 if action else 0.1
            return 1, -0.02 * action, False, False, {}
        return 1, float(self.np_random.random() < self.chance), True, False, {}


class Zigzag(gymnasium.Env):
    """A slippery chain, seen as one number. The bottom pays a little, and the top more."""

    observation_space, action_space = Box(0, 7, (1,)), Discrete(2)
    way_up = (1, 0, 0, 1, 0, 1, 1, 0)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.age = 0
        return np.float32([0]), {}

    def step(self, action):
        goes_up = (action == self.way_up[self.place]) == (self.np_random.random() > 0.1)
        reward = {(7, True): 1.0, (0, False): 0.05}.get((self.place, goes_up), 0.0)
        self.place, self.age = int(np.clip(self.place + 2 * goes_up - 1, 0, 7)), self.age + 1
        return np.float32([self.place]), reward, False, self.age == 20, {}


def trained(env, policy, steps):
    return rl_dropout.train(env=env, policy=policy, steps=steps, evaluate_every=0, progress=False)


@pytest.mark.parametrize("policy", POLICIES)
def test_an_effect_that_comes_a_step_late_is_learned(policy):
    withhold, offer = rl_dropout.load_agent(trained(Offer, policy, 8000)).q_values(0).mean
    assert offer - withhold == pytest.approx(0.18, abs=0.1)


@pytest.mark.parametrize("policy", ["count", "coin-flips"])
def test_the_top_of_a_zigzag_is_learned(policy):
    assert trained(Zigzag, policy, 15_000).summary["greedy_episode_return"] > 8


def test_two_doors_that_swap_their_chances_are_followed():
    small = {"hidden": [8], "batch_size": 32}
    agent = rl_dropout.Agent(Discrete(1), Discrete(2), policy="count", **small)
    rng, preferred = np.random.default_rng(0), []
    for chances, steps in (((0.6, 0.4), 50_000), ((0.4, 0.6), 24_000)):
        for luck in rng.random(steps):
            agent.reset()
            agent.observe(float(luck < chances[agent.act(0)]), 0, True, False)
        preferred.append(agent.q_values(0).mean.argmax())
    assert preferred == [0, 1]


@pytest.mark.parametrize("policy", POLICIES)
def test_a_mask_that_changes_once_leaves_the_greedy_policy_arriving(policy):
    env, test = (gymnasium.make("CliffWalking-v1", max_episode_steps=100) for _ in range(2))
    agent = rl_dropout.Agent(env.observation_space, env.action_space, policy=policy)

    def arrives():
        place, has_arrived, is_late = test.reset()[0], False, False
        while not (has_arrived or is_late):
            place, _, has_arrived, is_late, _ = test.step(agent.decide(place, explore=False).action)
        return has_arrived

    place, change = env.reset(seed=0)[0], 15_000
    for step in range(change + 2001):
        place, reward, *ends, _ = env.step(agent.act(place))
        agent.observe(reward, place, *ends, mask=[1, 1, 1, 0] if step == change else None)
        if any(ends):
            place = env.reset()[0]
            agent.reset()
        if step >= change and step % 400 == 0:
            assert arrives(), step


@pytest.mark.parametrize("policy", POLICIES)
def test_masking_the_best_action_leaves_the_values_of_the_others(policy):
    pay, mask = [1, 0.9, 5], [1, 1, 0]
    agent = rl_dropout.Agent(Discrete(1), Discrete(3), policy=policy)
    for _ in range(3000):
        agent.reset()
        agent.observe(pay[agent.act(0)], 0, True, False)
    agent.save("agent.pt")
    for each in (agent, rl_dropout.load_agent("agent.pt")):
        served, _ = each.to_module()(torch.tensor([0]), torch.tensor([mask]))
        for found in (each.q_values(0, mask=mask).mean, served[0]):
            np.testing.assert_allclose(found[:2], pay[:2], atol=0.02)


@pytest.mark.parametrize("gives_masks_late", [False, True])
def test_it_does_not_count_on_an_action_that_is_seldom_legal(gives_masks_late):
    """Take 0.5 now, or go to a shop whose action pays 1, and is legal one time in five."""
    agent = rl_dropout.Agent(Discrete(2), Discrete(2), policy="epsilon-greedy")
    for is_legal in np.random.default_rng(0).random(2000) < 0.2:
        agent.reset()
        if agent.act(0, mask=[1, 1]) == 0:
            agent.observe(0.5, 0, True, False)
        else:
            mask = [True, is_legal]
            agent.observe(0, 1, False, False, mask=None if gives_masks_late else mask)
            agent.observe(agent.act(1, mask=mask), 1, True, False)
    assert agent.q_values(0).mean == pytest.approx([0.5, 0.2], abs=0.1)


class Ledge(gymnasium.Env):
    """The ledge pays 1, and a false step on it costs 10. The long way round pays 0.5."""

    observation_space, action_space = Discrete(2), Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.is_on_ledge = False
        return 0, {}

    def step(self, action):
        if self.is_on_ledge:
            return 1, -10.0 if action else 1.0, True, False, {}
        self.is_on_ledge = action == 0
        return 1, 0.5 * action, not self.is_on_ledge, False, {}


class OwnDither(rl_dropout.Policy):
    def act(self, q, step, rng):
        values = q.mean()
        values += 1000 * rng.random(2) * (rng.random() < 0.4)
        return values.argmax()


@pytest.mark.parametrize("policy", [*POLICIES, OwnDither])
def test_what_exploring_costs_is_no_part_of_the_greedy_values(policy):
    settings = {"policy": policy, "steps": 5000, "epsilon_end": 0.4, "evaluate_every": 0}
    run = rl_dropout.train(env=Ledge, progress=False, **settings)
    assert rl_dropout.load_agent(run).q_values(0).mean == pytest.approx([0.99, 0.5], abs=0.2)


def logged_on_the_ledge(false_step):
    def episode(actions, rewards):
        ends = [False] * (len(actions) - 1) + [True]
        steps = {"actions": actions, "rewards": rewards, "observations": [0] + [1] * len(actions)}
        return steps | {"terminations": ends, "truncations": [False] * len(actions)}

    agent = rl_dropout.Agent(Ledge.observation_space, Ledge.action_space, policy="greedy")
    ways = [episode([0, 0], [0, 1]), episode([0, 1], [0, false_step]), episode([1], [0.5])]
    agent.learn_from(ways * 999)
    return agent


def test_nor_is_what_a_logged_policy_lost():
    assert logged_on_the_ledge(-10).q_values(0).mean == pytest.approx([0.99, 0.5], abs=0.3)


def test_the_log_of_a_clumsy_policy_teaches_to_balance():
    env, rng = gymnasium.make("CartPole-v1"), np.random.default_rng(0)

    def play(policy):
        seen, steps = [env.reset(seed=int(rng.integers(2**31)))[0]], []
        while not (steps and any(steps[-1][2:])):
            observation, *outcome, _ = env.step(action := policy(seen[-1]))
            seen.append(observation)
            steps.append((action, *outcome))
        names = "actions", "rewards", "terminations", "truncations"
        return {"observations": seen} | dict(zip(names, zip(*steps, strict=True), strict=True))

    def clumsy(seen):
        return int(rng.integers(2) if rng.random() < 0.6 else seen @ [0.1, 0.3, 3, 1] > 0)

    def return_after(log, seed):
        agent = rl_dropout.Agent(
            env.observation_space, env.action_space, policy="greedy", seed=seed
        )
        agent.learn_from(log)
        return sum(play(lambda seen: agent.decide(seen, explore=False).action)["rewards"])

    log = [play(clumsy) for _ in range(200)]
    assert np.median([return_after(log, seed) for seed in range(3)]) > 400


def test_a_small_loss_leaves_a_return_whole():
    *_, newest = logged_on_the_ledge(0.8)._controller.trainer.replay.every_row()
    assert not newest.discounts.any()
