"""A user's parameters, bonuses and Q-models, and the built-in ones that use the same interfaces."""

import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium import spaces
from support import (
    QUICK,
    Toy,
    assert_same_run,
    bare_agent,
    compare,
    make_model,
    resume,
    saved,
    train,
)
from torch import nn

import rl_dropout
from rl_dropout import Bonus, Config, Policy, QModel, UserError
from rl_dropout.cli.train import main
from rl_dropout.learning import build
from rl_dropout.learning.bonuses.count import CountBonus
from rl_dropout.learning.bonuses.rnd import RndBonus
from rl_dropout.learning.types import Problem, Steps, Transition
from rl_dropout.storage.logs import read_log


class Fixed(Policy):
    q_model = "plain"

    def __init__(self, action=0, spare=None):
        self.action = action

    def act(self, q, step, rng):
        return self.action


def test_policy_kwargs_come_from_a_file_a_flag_and_python():
    Path("mine.toml").write_text("policy_kwargs = { exponent = 3.0, longest = 5 }\nsteps = 5")
    flags = '--config mine.toml --policy ez-greedy --policy-kwargs {"longest":9} --out run'
    assert main([*flags.split(), "--evaluation-steps", "0"]) == 0
    assert "[policy_kwargs]\nexponent = 3.0\nlongest = 9" in Path("run/config.toml").read_text()
    result = train(env=Toy, policy=Fixed, policy_kwargs={"action": 2}, burn_in=0)
    assert result.summary["average_reward"] == 1
    assert rl_dropout.load_agent(result).act(np.zeros(3), explore=True) == 2
    with pytest.raises(UserError, match=r"'acton', which Fixed does not take\. It takes: action"):
        train(policy=Fixed, policy_kwargs={"acton": 2})


def test_a_parameter_is_swept_and_shown_and_goes_only_to_arms_that_take_it(started):
    arms = {"fixed": {"policy": Fixed, "sweep": {"policy_kwargs.action": [0, 2]}}, "greedy": {}}
    compare(arms=arms, env=Toy, policy_kwargs={"spare": 1}, seeds=1, tuning_seeds=1, burn_in=0)
    report = Path("study/report.md").read_text()
    assert "| fixed | policy_kwargs.action = 2 | 7.000 | chosen |" in report
    assert "| policy_kwargs | {'action': 2, 'spare': 1} | {} |" in report


def test_a_rule_sees_the_observation_and_every_transition():
    seen = []

    class Watching(Fixed):
        def act(self, q, step, rng):
            assert q.observation is seen[-1].next_observation or seen[-1].terminated
            assert q.legal.tolist() == [True] * 3
            return 0

        def observe(self, transition):
            seen.append(transition)

    train(env=Toy, policy=Watching, steps=50)
    assert [transition.terminated for transition in seen] == ([False] * 6 + [True]) * 7 + [False]


class Age(Bonus):
    def rewards(self, observations, actions, next_observations):
        return next_observations[:, 0]


def test_a_bonus_is_added_for_each_step_of_a_return():
    settings = {"bonus": Age, "bonus_scale": 10, "n_step": 3, "gamma": 0.5, "learning_starts": 3}
    agent, batches = bare_agent(Config().replace(**settings), 1, 2)._controller.trainer, []
    agent.learner.update = lambda batch, draw: batches.append(batch)
    for time in range(4):
        before, after = np.float32([[time], [time + 1]])
        agent.observe(Transition(before, 0, 1.0, after, time == 3, False, {}))
    [batch] = batches
    found = dict(zip(batch.observations[:64, 0].tolist(), batch.rewards.tolist(), strict=True))
    assert found == {0: 11 + 21 / 2 + 31 / 4, 1: 21 + 31 / 2 + 41 / 4, 2: 31 + 41 / 2, 3: 41}


class FirstVisits(Bonus):
    def start_episode(self):
        self.seen = set()

    def observe(self, transition):
        place = float(transition.next_observation[0])
        is_new = place not in self.seen
        self.seen.add(place)
        return is_new

    def rewards(self, observations, actions, next_observations):
        return np.ones(len(actions))


@pytest.mark.parametrize("eviction", ["oldest", "random"])
def test_each_step_keeps_the_weight_of_its_bonus_through_evictions_and_a_resume(eviction):
    settings = {"bonus": FirstVisits, "bonus_scale": 1, "n_step": 2, "gamma": 0.5}
    config = Config().replace(
        replay_size=9, replay_eviction=eviction, learning_starts=9999, **settings
    )
    agent, resumed, batches = *(bare_agent(config, 2, 2)._controller.trainer for _ in "ab"), []
    for _ in range(20):
        agent.start_episode()
        path = np.float32([[0, 0], [5, 1], [5, 2], [6, 3], [5, 4]])  # The place, and the time.
        for time in range(4):
            agent.observe(Transition(path[time], 0, 0.0, path[time + 1], time == 3, False, {}))
    resumed.load_state_dict(agent.state_dict())
    resumed.learner.update = lambda batch, draw: batches.append(batch)
    resumed.learn()
    found = set(zip(batches[0].observations[:64, 1], batches[0].rewards, strict=True))
    assert found == {(0, 1), (1, 0.5), (2, 1), (3, 0)}


class Episodes(Bonus):
    def __init__(self, spec, each=1.0):
        super().__init__(spec)
        self.each, self.episodes = each, 0

    def start_episode(self):
        self.episodes += 1

    def rewards(self, observations, actions, next_observations):
        return np.full(len(actions), self.each * self.episodes)


def test_a_bonus_takes_arguments_and_hears_of_each_episode_once():
    settings = {"env": Toy, "bonus": Episodes, "bonus_kwargs": {"each": 0.5}}
    train("whole", steps=150, **settings)
    train("parts", steps=70, **settings)
    resume("parts", steps=150, env=Toy, bonus=Episodes)
    assert_same_run("whole", "parts")
    state = saved("whole")["training"]["agent"]["bonus"]
    assert (state["each"], state["episodes"]) == (0.5, 22)  # Of 7 steps each.
    with pytest.raises(UserError, match=r"'spec', which Episodes does not take\. It takes: each"):
        train(bonus=Episodes, bonus_kwargs={"spec": 2})


def test_a_bonus_s_parameter_is_swept(started):
    arms = {"greedy": {"bonus": Episodes, "sweep": {"bonus_kwargs.each": [1, 2]}}}
    compare(arms=arms, env=Toy, seeds=1, tuning_seeds=1)
    run = "study/tuning/greedy/candidate-2/seed-1000000"
    assert saved(run)["training"]["agent"]["bonus"]["each"] == 2
    assert "| greedy | bonus_kwargs.each = 2 |" in Path("study/report.md").read_text()


class Learned(Bonus):
    """State of every kind, and no code to save it."""

    def __init__(self, spec):
        super().__init__(spec)
        self.network, self.visits = nn.Linear(*spec.input_shape, 1), Counter()
        self.optimiser = torch.optim.Adam(self.network.parameters())

    def observe(self, transition):
        self.visits[np.sign(transition.observation).tobytes()] += 1

    def rewards(self, observations, actions, next_observations):
        errors = self.network(torch.tensor(next_observations))[:, 0] ** 2
        self.optimiser.zero_grad()
        errors.mean().backward()
        self.optimiser.step()
        return errors + max(self.visits.values()) * self.rng.random()


class Jitter(QModel):
    noise_size = 3

    def __init__(self, spec):
        super().__init__(spec)
        self.network = spec.network()

    def forward(self, inputs, noise):
        values = self.network(inputs)
        return values if noise is None else values + noise + torch.rand_like(values)


def network(shape, n_actions):
    return nn.Sequential(nn.Linear(shape[0], 8), nn.Tanh(), nn.Linear(8, n_actions))


@pytest.mark.parametrize(
    ("parts", "backend"),
    [
        ({"bonus": Learned}, "compiled"),
        ({"q_model": Jitter}, "torch"),
        ({"policy": "bootstrap", "network": network}, "torch"),
        ({"policy": "bootstrap", "network": network((3,), 3), "prior_scale": 0}, "torch"),
        ({"policy": "deep-thompson", "network": network}, "torch"),
        ({"policy": "deep-thompson", "network": network, "train_all_members": False}, "torch"),
    ],
)
def test_a_part_resumes_exactly_loads_and_is_unsure(parts, backend):
    whole = train("whole", env=Toy, **parts)
    train("parts", env=Toy, steps=75, **parts)
    resume("parts", env=Toy, steps=200, **parts)
    assert_same_run("parts", "whole")
    assert whole.summary["backend"] == backend
    assert rl_dropout.load_agent(whole).q_values(np.ones(3)).std.min() > 1e-4


def test_a_bonus_is_logged_and_never_scored():
    summed = {"bonus": "count", "bonus_scale": 100, "explorer": False}
    result = train(env=lambda: Toy(spaces.Discrete(9)), policy=Fixed, burn_in=0, **summed)
    assert read_log(result.folder / "metrics.csv")["bonus"].min() > 10
    assert result.summary["average_reward"] == result.summary["episode_return"] == 0


PARTS = """
from rl_dropout import Bonus, QModel
class Flat(Bonus):
    def rewards(self, observations, actions, next_observations):
        return 0 * actions
class Model(QModel):
    def __init__(self, spec):
        super().__init__(spec)
        self.network = spec.network()
    def forward(self, inputs, noise):
        return self.network(inputs)
"""


def test_parts_reach_workers_from_a_file_or_a_notebook_and_edits_are_noticed(monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    Path("own_parts.py").write_text(PARTS)
    cell = {"__name__": "__main__"}
    exec(PARTS, cell)
    arms = {
        "bonus": {"bonus": "own_parts:Flat"},
        "model": {"q_model": "own_parts:Model"},
        "notebook": {"bonus": cell["Flat"], "q_model": cell["Model"]},
    }
    assert {row["status"] for row in compare(arms=arms, env=Toy, seeds=1).results} == {"ok"}
    Path("own_parts.py").write_text(PARTS.replace("0 * actions", "1 * actions"))
    assert "The code or data of bonus has changed" in str(
        compare(arms=arms, env=Toy, seeds=1).notes
    )
    with pytest.raises(UserError, match="pass --trust"):
        rl_dropout.load_agent("study/model/seed-0")
    assert rl_dropout.load_agent("study/model/seed-0", q_model="own_parts:Model").steps == 200


def bonus_with(rewards=Age.rewards, observe=Bonus.observe):
    return {"bonus": type("Mine", (Bonus,), {"rewards": rewards, "observe": observe})}


def model_with(forward):
    return {"q_model": type("Mine", (Jitter,), {"forward": forward})}


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        (bonus_with(lambda self, o, a, n: n), r"one number for each of its \d+ steps"),
        (bonus_with(lambda self, o, a, n: a * np.nan), "Mine.rewards returned a NaN"),
        (bonus_with(observe=lambda self, t: vars(self).update(x=Path())), "cannot be saved"),
        (bonus_with(Bonus.rewards), "needs a method rewards"),
        ({"bonus": Fixed}, "must be a subclass of rl_dropout.Bonus"),
        ({"bonus": "cuont"}, "Did you mean 'count'"),
        (model_with(lambda self, x, noise: x[:, :2]), r"\[rows, 3\], but 3 rows gave \(3, 2\)"),
        (model_with(lambda self, x, noise: x / 0), "Mine.forward returned a NaN"),
        (model_with(lambda self, x, noise: x + noise), "None, which asks for the mean"),
        (model_with(lambda self, x, noise: x + np.random.rand()), "would not repeat"),
    ],
)
def test_a_broken_contract_is_named_at_its_first_use(parts, message):
    with pytest.raises(UserError, match=message):
        rl_dropout.train(env=Toy, out="run", progress=False, steps=10**9, **QUICK | parts)
    assert not Path("run").exists() or saved("run")["step"] <= 100


def fed(kind, observations):
    config = Config().replace(learning_starts=10**6)
    q = build.make_q_function(
        build.make_learner(
            make_model(config, "plain", Problem((2,), 2)), torch.device("cpu"), "auto"
        )
    )
    trainer = build.make_trainer(q, bonus := kind(q.learner.model.spec))
    for observation in np.float32(observations):
        trainer.observe(Transition(observation, 0, 0.0, observation, True, False, {}))

    def rewards(rows):
        rows, actions = np.float32(rows), np.zeros(len(rows), int)
        return bonus.rewards_of(Steps(rows, actions, rows, None, None, 1.0, None, None))

    return rewards


def test_the_count_bonus_on_known_visits():
    discrete = fed(CountBonus, [[0, 1]] * 4 + [[1, 0]] * 25 + [[1, 1]])
    assert discrete([[0, 1], [1, 0], [1, 1]]).tolist() == [0.5, 0.2, 1]
    readings = np.array(([[5000.5, 0.001]] * 9 + [[5010.5, 0.002]]) * 100)
    continuous = fed(CountBonus, readings + np.linspace(0, 0.01, 1000)[:, None] * [1, 1e-4])
    assert continuous([[5000.501, 0.001], [5010.501, 0.002]]) == pytest.approx([1 / 30, 1 / 10])


def test_large_whole_numbers_are_counted_alike_in_any_batch():
    rows = np.random.default_rng(0).integers(10**6, 10**7, (50, 2)).tolist()
    rewards = fed(CountBonus, rows * 4)
    assert [rewards([row])[0] for row in rows] == rewards(rows).tolist() == [0.5] * 50


def test_the_rnd_bonus_is_of_size_one_and_fades_where_it_has_been():
    rewards, rng = fed(RndBonus, []), np.random.default_rng(0)
    assert np.square(rewards(rng.normal(size=(32, 2)))).mean() == pytest.approx(1)
    for _ in range(500):
        rewards(rng.normal(size=(32, 2)))
    familiar, novel = rewards([[0, 0], [4, -4]])
    assert novel > 5 * familiar


@pytest.mark.parametrize("bonus", ["count", "rnd"])
@pytest.mark.parametrize(
    ("is_part", "settings", "features"),
    [
        (False, {}, 3 * 16 * 10),
        (True, {}, 3 * 16 * 10 + 2),
        (True, {"history": 2}, 2 * (3 * 16 * 10 + 2 + 3 + 1)),
    ],
)
def test_a_bonus_sees_a_coarse_picture(bonus, is_part, settings, features):
    space = spaces.Box(0, 255, (32, 20, 3), np.uint8)
    space = spaces.Tuple([spaces.Discrete(2), space]) if is_part else space
    result = train(env=lambda: Toy(space), policy=bonus, steps=100, **settings)
    agent = saved(result)["training"]["agent"]
    assert (
        len(agent["bonus"]["centre"] if bonus == "rnd" else agent["cells"]["signal"][0]) == features
    )
    assert read_log(result.folder / "metrics.csv")["bonus"].min() > 0
