import gymnasium
import numpy as np
import pytest
from gymnasium import spaces, wrappers
from gymnasium.spaces import Discrete
from support import Toy, assert_same_run, resume, train

import rl_dropout
from rl_dropout.learning.scales import RETURNS_IN_UNIT, Scales
from rl_dropout.learning.types import Problem, Transition


def fed(scales, observations, reward=0.0):
    for observation in np.array(observations, np.float32):
        scales.observe(Transition(observation, 0, reward, observation, False, False, {}))
    before = scales.version()
    scales.refit_inputs(is_settled=True)
    return scales.version() != before, scales.refit_reward(is_settled=True)


def test_features_are_standardised_but_for_binary_and_constant_ones():
    scales = Scales(Problem((3,), 2), True, True)
    assert fed(scales, [[1000, 0, 7], [1010, 1, 7]] * 500) == (True, 1)
    assert scales.inputs(np.float32([1015, 1, 7])) == pytest.approx([2, 1, 0], abs=0.01)
    assert scales.inputs(np.float32([1e9, 0, 8])).tolist() == [10, 0, 0]
    assert fed(scales, [[1004, 0, 7]] * 100) == (False, 1)  # A small drift moves nothing.
    assert fed(scales, [[1004, 0, 9]] * 1100) == (True, 1)
    assert scales.inputs(np.float32([1005, 0, 9]))[2] == pytest.approx(1)


def test_a_late_drift_does_not_jolt_a_trained_network():
    """As when an agent has mastered Pendulum, and is from then on mostly upright."""
    settings = {"policy": "greedy", "hidden": [8], "batch_size": 4, "update_every": 1}
    agent = rl_dropout.Agent(spaces.Box(-9, 9, (1,)), Discrete(2), **settings)
    scales, rng, upright = agent._controller.q.scales, np.random.default_rng(0), []
    for mean in [0] * 1100 + [3] * 9000:
        agent.act(rng.normal(mean, 0.3, 1))
        agent.observe(1.0, [0], True, False)
        agent.reset()
        upright.append(scales.inputs(np.float32([1])).item())
    assert upright[-1] < 0.5 * upright[1100]
    assert np.abs(np.diff(upright[1100:])).max() < 0.2


def test_a_blank_last_observation_does_not_set_the_scales():
    class Threshold(gymnasium.Env):
        observation_space, action_space = gymnasium.spaces.Box(0, 2000, (1,)), Discrete(2)

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.value = self.np_random.uniform(900, 1100)
            return np.float32([self.value]), {}

        def step(self, action):
            return np.float32([0]), float(action == (self.value > 1000)), True, False, {}

    run = rl_dropout.train(env=Threshold, policy="epsilon-greedy", steps=2000, progress=False)
    assert run.summary["greedy_episode_return"] > 0.95  # It was 0.5.


def test_a_reward_that_comes_late_sets_the_scale_and_a_larger_one_resets_it():
    scales = Scales(Problem((1,), 2), False, True)
    fed(scales, [[0]] * 100)
    assert (fed(scales, [[0]] * 3, -0.01)[1], scales.reward) == (1, pytest.approx(0.01))
    assert fed(scales, [[0]], 1000)[1] == pytest.approx(0.01 / 500)


def in_units(reward, shift, scale):
    def make():
        env = wrappers.TransformReward(gymnasium.make("CartPole-v1"), lambda r: r * reward)
        space = spaces.Box(-1e30, 1e30, (4,), np.float64)
        return wrappers.TransformObservation(env, lambda o: shift + scale * np.float64(o), space)

    return make


@pytest.mark.parametrize("policy", ["epsilon-greedy", "boltzmann", "bootstrap"])
def test_units_change_nothing_but_the_units_of_the_figures(policy):
    shift, scale = np.array([1e4, -3, 0.5, 7e5]), np.array([1e-3, 1e4, 1, 50])
    settings = {"policy": policy, "steps": 300, "epsilon_decay_steps": 0}
    plain = train(env=in_units(1, 0, 1), **settings)
    raw = train(env=in_units(5000, shift, scale), **settings)
    for name in ("episode_return", "greedy_episode_return"):
        assert raw.summary[name] == pytest.approx(5000 * plain.summary[name])
    seen = np.array([0.01, 0.2, -0.03, 0.1])
    expected = 5000 * rl_dropout.load_agent(plain).q_values(seen).mean
    found = rl_dropout.load_agent(raw).q_values(shift + scale * seen).mean
    assert found == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("backend", ["compiled", "torch"])
def test_scales_that_change_late_and_without_a_burn_in_resume_exactly(backend):
    def late():
        def on_step(env):
            is_rare = env.np_random.random() < 0.02
            return {"observation": np.array([env.age, 5, 900 * is_rare]), "reward": 1e4**is_rare}

        return Toy(on_step=on_step)

    settings = {"env": late, "backend": backend, "burn_in": 0, "learning_starts": 0}
    whole = train("whole", policy="bootstrap", **settings)
    train("parts", policy="bootstrap", steps=33, **settings)
    resume("parts", env=late, steps=200)
    assert_same_run("parts", "whole")
    assert whole.summary["average_reward"] > 10


@pytest.mark.parametrize(
    ("rewards", "episode", "unit"),
    [
        ([-5, -5], 1000, 5),
        ([0, -5], 1000, RETURNS_IN_UNIT * 50),
        ([0, -5], 1, RETURNS_IN_UNIT * 5),
        ([0, 0], 1000, 1),
    ],
)
def test_beside_a_prior_the_unit_follows_how_much_the_first_returns_vary(rewards, episode, unit):
    scales, nothing = Scales(Problem((1,), 2), False, True, horizon=10), np.zeros(1)
    for step, reward in enumerate(200 * rewards, 1):
        scales.observe(Transition(nothing, 0, reward, nothing, step % episode == 0, False, {}))
    scales.refit_reward(is_settled=False)
    assert scales.reward == pytest.approx(unit, rel=0.01)
