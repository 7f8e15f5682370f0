"""One learner for every arm, the averaged greedy policy, and the automatic ε."""

import tomllib

import numpy as np
import pytest
import torch
from gymnasium import spaces
from support import QUICK, ROOT, Toy, assert_same_run, resume, saved, train
from torch import nn

import rl_dropout
from rl_dropout.learning import averaging
from rl_dropout.learning.policies import HALVING_EPISODES, HALVING_STEPS
from rl_dropout.learning.replay import NEWEST_STEPS


def agent_for(space=None, **settings):
    space = spaces.Discrete(5) if space is None else space
    settings = QUICK | {"policy": "coin-flips"} | settings
    return rl_dropout.Agent(space, spaces.Discrete(3), **settings)


def play(agent, steps, reward=0.0):
    """At one observation, for a whole episode."""
    agent.reset()
    actions = []
    for step in range(steps):
        actions.append(agent.act(0))
        agent.observe(reward, 0, step == steps - 1, False)
    return actions


@pytest.fixture(scope="module")
def long_log():
    """It passes the newest steps, the replay's size, the average's start and a change of scale."""
    rng, episodes = np.random.default_rng(0), []
    for number in range(NEWEST_STEPS // 100 + 30):
        size = 1 + 9 * (number > 100)
        episodes.append(
            {
                "observations": size * rng.normal(size=(101, 2)),
                "actions": rng.integers(3, size=100),
                "rewards": size * rng.normal(size=100),
                "terminations": np.arange(100) == 99,
                "truncations": np.zeros(100, bool),
            }
        )
    return episodes


@pytest.mark.parametrize("policy", ["coin-flips", "placebo", "count", "noveld", "boltzmann"])
def test_every_arm_has_the_learner_of_epsilon_greedy(policy, long_log):
    def weights(policy):
        agent = agent_for(spaces.Box(-99, 99, (2,)), policy=policy, replay_size=NEWEST_STEPS + 2000)
        agent.learn_from(long_log)
        assert agent.statistics.updates > 5 * averaging.FIRST
        state = agent.state_dict()
        return state["learner"]["weights"], state["average"]

    torch.testing.assert_close(weights(policy), weights("epsilon-greedy"), rtol=0, atol=0)


@pytest.mark.parametrize("policy", ["coin-flips", "count"])
def test_a_trusted_graph_changes_nothing_that_is_learned(policy, long_log):
    log = [each | {"observations": (each["observations"][:, 0] > 0) * 1} for each in long_log[:30]]
    with_graph, without = agent_for(policy=policy), agent_for(policy="epsilon-greedy")
    for agent in (with_graph, without):
        agent.learn_from(log)
    assert with_graph._controller.explorer.graph.is_trusted
    weights = (agent.state_dict()["learner"]["weights"] for agent in (with_graph, without))
    torch.testing.assert_close(*weights, rtol=0, atol=0)


@pytest.mark.parametrize("backend", ["compiled", "torch"])
def test_the_average_is_what_is_scored_saved_and_resumed(backend, monkeypatch):
    monkeypatch.setattr(averaging, "FIRST", 64)
    settings = {"env": Toy, "policy": "coin-flips", "update_every": 1, "backend": backend}
    train("whole", steps=160, **settings)
    train("parts", steps=123, **settings)
    resume("parts", steps=160, env=Toy)
    assert_same_run("whole", "parts")

    agent, observation = rl_dropout.load_agent("whole"), np.float32([0.1, 0.2, 0.3])
    live = agent._controller.q.values(agent.encoder.encode(observation), -1, 1)[0]
    averaged = agent.q_values(observation).mean
    assert not np.allclose(live, averaged, atol=1e-4)
    np.testing.assert_allclose(
        agent.to_module()(torch.tensor(observation[None]))[0][0], averaged, atol=1e-5
    )
    state = saved("whole")
    torch.testing.assert_close(state["weights"], state["training"]["agent"]["average"])


def test_the_automatic_epsilon_waits_for_a_reward_and_then_follows_steps_or_episodes():
    agent = agent_for(policy="epsilon-greedy", burn_in=0, learning_starts=10**6)

    def epsilon():
        return agent._controller.runner.policy.schedule(agent.steps)["epsilon"]

    play(agent, 500)
    assert epsilon() == 1
    play(agent, HALVING_STEPS, reward=1.0)
    assert epsilon() == 0.5
    for _ in range(3 * HALVING_EPISODES - 1):
        play(agent, 1)
    assert epsilon() == 0.25


def test_the_bonus_of_rnd_fades_where_nothing_is_new():
    bonus, seen = agent_for(policy="rnd")._controller.trainer.bonus, np.eye(5, dtype=np.float32)

    def last_bonus(bonus):
        return [bonus.rewards(seen, np.zeros(5, int), seen).mean() for _ in range(1500)][-1]

    assert last_bonus(bonus) < 0.001


def test_a_q_model_of_your_own_trains_its_batch_norm():
    class Own(rl_dropout.QModel):
        def __init__(self, spec):
            super().__init__(spec)
            self.body, self.prior = spec.network(), spec.network().requires_grad_(False)

        def forward(self, inputs, noise):
            return self.body(inputs) + self.prior(inputs)

    def network(shape, actions):
        return nn.Sequential(nn.BatchNorm1d(shape[0]), nn.Linear(shape[0], actions))

    agent = agent_for(policy="greedy", q_model=Own, network=network)
    play(agent, 40)
    model = agent._controller.q.learner.model
    assert model.body[0].num_batches_tracked == agent._controller.q.learner.updates == 5
    assert model.prior[0].num_batches_tracked == 0


@pytest.mark.parametrize("config", ["breadth", "hard"])
def test_a_task_is_given_nothing_but_its_environment_length_and_metric(config):
    allowed = {"env", "env_kwargs", "steps", "until_solved", "metric", "seeds"}
    tables = tomllib.loads((ROOT / f"configs/{config}.toml").read_text())
    assert all(table.keys() <= allowed for table in tables["envs"].values())
    assert not any(tables.get("arms", {}).values())
