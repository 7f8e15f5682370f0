import shutil
from collections import Counter

import gymnasium
import numpy as np
import pytest
import torch
from support import ROOT, assert_same_run, bare_agent, make_model, resume, train

import rl_dropout
from rl_dropout import Config, UserError
from rl_dropout.config.policies import make_policy
from rl_dropout.envs.tasks import task_of
from rl_dropout.kernels.draws import MEAN
from rl_dropout.learning.policies import POLICIES
from rl_dropout.learning.types import Problem, Transition
from rl_dropout.training.listeners.tracker import Tracker

DEEP_SEA = "rl_dropout/DeepSea-v0"
OBSERVATION = np.ones(4, np.float32)


class KnownQ:
    """Action 0 is surely 1, action 1 is N(0, 2²), action 2 is surely −1. The held draw likes 2."""

    n_actions, reward_scale, legal = 3, 1, np.ones(3, bool)

    def __init__(self, mean=(1.0, 0.0, -1.0)):
        self.means, self.rng = np.array(mean), np.random.default_rng(1)

    def mean(self):
        return self.means

    def samples(self, count):
        return self.rng.normal(self.means, [0, 2, 0], (count, 3))

    def sample(self):
        return self.samples(1)[0]

    def held(self, count=1):
        return np.array([0.0, 0.0, 1.0])

    def held_samples(self, count):
        return np.array([[0.0, 0.0, 1.0], [-5, 2, 1]])[:count]


def shares(name, step=10**6, q=None, **settings):
    policy = make_policy(Config().replace(policy=name, **settings))
    q, rng = q or KnownQ(), np.random.default_rng(0)
    counts = Counter(policy.act(q, step, rng) for _ in range(3000))
    return [counts[action] / 3000 for action in range(3)]


@pytest.mark.parametrize(
    ("name", "settings", "expected"),
    [
        ("greedy", {}, [1, 0, 0]),
        ("greedy", {"q": KnownQ((1.0, 0.0, 1.0))}, [0.5, 0, 0.5]),
        ("epsilon-greedy", {"epsilon_end": 0.3}, [0.8, 0.1, 0.1]),
        ("epsilon-greedy", {"step": 3000}, [1 / 3] * 3),
        ("boltzmann", {"temperature_end": 1}, [0.665, 0.245, 0.090]),
        ("boltzmann", {"q": KnownQ((1e6, 0.0, 0.0))}, [1, 0, 0]),
        ("thompson", {}, [0.691, 0.309, 0]),  # Φ(0.5)
        ("noisy", {}, [0.691, 0.309, 0]),
        ("thompson", {"passes": 4}, [0.841, 0.159, 0]),  # Φ(1)
        ("thompson", {"hold_mask": True}, [0, 0, 1]),
        ("ucb", {"ucb_passes": 200}, [0, 1, 0]),
        ("ucb", {"ucb_passes": 200, "ucb_beta": 0.2}, [1, 0, 0]),
        ("bootstrap", {}, [0, 0, 1]),
        ("deep-thompson", {}, [0, 0, 1]),
        ("deep-thompson", {"acting_members": 2}, [0, 1, 0]),
        ("bootstrap", {"acting_members": 2}, [0, 1, 0]),
    ],
)
def test_choices_on_known_q_values(name, settings, expected):
    assert shares(name, **settings) == pytest.approx(expected, abs=0.03)


def test_the_schedules():
    epsilon = make_policy(Config(policy="epsilon-greedy"))
    values = [epsilon.schedule(step)["epsilon"] for step in (0, 3000, 101_500, 195_000)]
    assert values == [1, 1, 0.5, 0.05]
    boltzmann = make_policy(Config(policy="boltzmann"))
    assert boltzmann.schedule(13_000)["temperature"] == pytest.approx(0.02**0.5)


def draws_while_acting(steps, episode_length=None, **settings):
    """The draws that the agent asks its learner for, with the number of rows of each."""
    agent = bare_agent(Config().replace(device="cpu", **settings), 4, 3)
    asked = []
    agent._controller.q.values = lambda _, draw, count, legal=None: (
        asked.append((draw, count)) or np.eye(count, 3)
    )
    for step in range(steps):
        if step % (episode_length or steps) == 0:
            agent.reset()
        agent.act(OBSERVATION)
        count = len(asked)
        agent.observe(0.0, OBSERVATION, False, False)
        del asked[count:]  # A look at the values for the log is no part of acting.
    return asked


def test_thompson_takes_exactly_one_fresh_pass_a_step_after_the_burn_in():
    asked = draws_while_acting(50, burn_in=20)
    assert len(asked) == len(set(asked)) == 30
    assert all(draw != MEAN and count == 1 for draw, count in asked)


@pytest.mark.parametrize("settings", [{"episode_length": 10}, {"hold_steps": 10}])
def test_a_member_is_held_for_an_episode_or_for_some_steps(settings):
    asked = draws_while_acting(30, policy="deep-thompson", burn_in=0, **settings)
    assert [len(set(asked[start : start + 10])) for start in (0, 10, 20)] == [1, 1, 1]
    assert len(set(asked)) == 3


def passed(model, inputs, draw):
    noise = None if draw == MEAN else torch.from_numpy(model.draw_noise(draw, len(inputs)))
    return model(inputs, noise)


def test_ez_greedy_repeats_for_lengths_that_fall_as_their_square_until_an_episode_ends():
    settings = {"epsilon_end": 1, "policy_kwargs": {"longest": 50}}
    policy, rng = (
        make_policy(Config().replace(policy="ez-greedy", **settings)),
        np.random.default_rng(0),
    )
    lengths = Counter()
    for _ in range(4000):
        policy.start_episode()
        first = policy.act(KnownQ(), 10**6, rng)
        lengths[policy.steps_left + 1] += 1
        assert not policy.steps_left or policy.act(KnownQ(), 10**6, rng) == first
    expected = [6 / np.pi**2 / n**2 for n in (1, 2, 3)]
    assert [lengths[n] / 4000 for n in (1, 2, 3)] == pytest.approx(expected, abs=0.02)
    assert max(lengths) == 50


@pytest.mark.parametrize("kind", ["ensemble", "pool", "heads"])
def test_samples_are_the_members_and_the_mean_is_theirs(kind):
    model = make_model(Config().replace(members=5), kind, Problem((4,), 3))
    with torch.no_grad():
        members = passed(model, torch.ones(300, 4), 1).round(decimals=4).unique(dim=0)
        assert len(members) == 5
        torch.testing.assert_close(
            passed(model, torch.ones(1, 4), MEAN)[0], members.mean(0), atol=1e-3, rtol=0
        )


def test_half_of_a_pool_adds_its_prior_and_half_subtracts_it():
    model = make_model(Config().replace(members=6, prior_scale=2), "pool", Problem((4,), 1))
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.zero_()
        model.prior.layers[-1].bias.fill_(1.5)
        assert passed(model, torch.ones(100, 4), 1).unique().tolist() == [-3, 3]
        assert passed(model, torch.ones(1, 4), MEAN) == 0


@pytest.mark.parametrize(
    "inputs",
    [torch.eye(400), 3 * torch.randn(400, 400, generator=torch.Generator().manual_seed(0))],
)
def test_a_pools_prior_has_a_deviation_of_one_for_any_input(inputs):
    prior = make_model(Config(), "heads", Problem((400,), 8)).prior(inputs)
    assert prior.std().item() == pytest.approx(1, abs=0.1)
    assert prior.std(dim=0).mean() > 0.7  # Most of it differs from one input to the next.


def test_the_ensemble_skips_zeros_without_changing_its_values():
    model = make_model(Config(), "ensemble", Problem((100,), 2))
    inputs = 2 * torch.eye(100)[:9]
    inputs[3] = 0
    dense = model.training_values(inputs.clone().requires_grad_(), None)
    torch.testing.assert_close(model.training_values(inputs, None), dense)


@pytest.mark.parametrize("policy", POLICIES)
def test_every_policy_resumes_exactly_on_the_compiled_learner(policy):
    settings = {"policy": policy, "env": "CartPole-v1"}
    whole = train("whole", **settings)
    train("parts", **settings, steps=133)
    resume("parts", steps=200)
    assert_same_run("parts", "whole")
    assert whole.summary["backend"] == ("numpy" if policy.startswith("linear") else "compiled")


@pytest.mark.parametrize("noise", ["gaussian", "dropconnect", "concrete"])
def test_thompson_with_other_noise(noise):
    train("whole", noise=noise, steps=100)
    train("parts", noise=noise, steps=45)
    resume("parts", steps=100)
    assert_same_run("parts", "whole")
    assert rl_dropout.load_agent("whole").q_values(np.ones(27)).std.min() > 0


def test_the_example_policy_runs_by_name_and_resumes_exactly():
    shutil.copy(ROOT / "agents/own_policy.py", ".")
    train("whole", policy="own_policy:Sticky")
    train("parts", policy="own_policy:Sticky", steps=50)
    for steps in (51, 52, 200):
        resume("parts", steps=steps)
    assert_same_run("parts", "whole")


def test_a_policy_that_returns_no_action_is_told_so():
    class Lost(rl_dropout.Policy):
        def act(self, q, step, rng):
            return 5

    with pytest.raises(UserError, match=r"Lost\.act returned 5"):
        train(policy=Lost)


def dive(env, goes_right):
    observation, _ = env.reset()
    total, is_over = 0, False
    while not is_over:
        [[row, column]] = np.argwhere(observation)
        right = env.unwrapped.action_for_right[row, column]
        observation, reward, is_over, _, info = env.step(right if goes_right(row) else 1 - right)
        total += reward
    assert row == len(observation) - 1
    assert not observation.any()
    return total, info["missed_prize"]


def test_deep_sea_pays_only_for_going_right_every_time():
    env = gymnasium.make(DEEP_SEA, size=8)
    assert dive(env, lambda row: True) == (pytest.approx(0.99), False)
    assert dive(env, lambda row: row != 3) == (pytest.approx(-0.01 * 7 / 8), True)
    assert dive(env, lambda row: False) == (0, True)
    other = gymnasium.make(DEEP_SEA, size=8, mapping_seed=1)
    assert (other.unwrapped.action_for_right != env.unwrapped.action_for_right).any()


def test_a_size_is_solved_when_under_nine_tenths_of_the_episodes_were_bad():
    def solved(ends, is_greedy=lambda observation, action: True, **sea):
        tracker = Tracker(task_of(gymnasium.make(DEEP_SEA, **sea)), is_greedy=is_greedy)
        for number, end in enumerate(ends, 1):
            info = {"turned_back": end == "back", "missed_prize": end != "prize"}
            tracker.record(Transition(number, 0, 0.0, None, True, False, info))
        return tracker.episodes_to_solve

    ends = ["back"] * 18 + ["prize"] * 6 + ["back"] * 9
    assert solved(ends) == 21  # 18 / 20 is not yet under.
    # The greedy policy itself must head for the prize, and a slip is no sign that it does.
    assert solved(ends, is_greedy=lambda observation, action: observation > 22) == 23
    assert solved(["back", "slip"] * 100, stochastic=True) is None
    assert solved(["back", "slip"] * 100 + ["prize"], stochastic=True) == 201


def test_one_set_of_weights_must_take_the_whole_way_to_solve_it():
    """Here each action is the greedy one when it is taken, and the first is so no longer."""
    latest = 0
    tracker = Tracker(task_of(gymnasium.make(DEEP_SEA)), is_greedy=lambda row, _: row == latest)
    info = {"turned_back": False, "missed_prize": False}
    for latest in (0, 1):
        tracker.record(Transition(latest, 0, 0.0, None, latest == 1, False, info))
    assert tracker.episodes_to_solve is None
    tracker.record(Transition(latest, 0, 0.0, None, True, False, info))
    assert tracker.episodes_to_solve == 2


def test_deep_exploration_solves_what_dithering_cannot():
    def episodes_to_solve(policy):
        settings = {"policy": policy, "env_kwargs": {"size": 14}, "max_episodes": 900}
        summary = rl_dropout.train("deep-sea", progress=False, device="cpu", **settings).summary
        assert summary["episodes"] == (summary["episodes_to_solve"] or 900)
        return summary["episodes_to_solve"]

    assert episodes_to_solve("deep-thompson") is not None
    assert episodes_to_solve("epsilon-greedy") is None
