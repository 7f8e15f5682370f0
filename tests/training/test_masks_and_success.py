import shutil
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from support import ROOT, Toy, assert_same_run, compare, resume, train

import rl_dropout
from rl_dropout import Policy, UserError
from rl_dropout.cli.watch import main as watch_agent
from rl_dropout.learning.policies import POLICIES
from rl_dropout.storage.logs import read_log


class Masked(gymnasium.Wrapper):
    """Action 2, which pays, is never legal, and one of the others may not be."""

    def __init__(self, way="info", is_strict=True, empty_at=7):
        super().__init__(Toy())
        self.way, self.is_strict, self.empty_at = way, is_strict, empty_at
        self.mask = np.zeros(3, np.int8)  # One buffer for every step.
        if way == "method":
            self.action_masks = lambda: self.mask.tolist()
        if way == "observation":
            parts = {"seen": self.env.observation_space, "action_mask": spaces.MultiBinary(3)}
            self.observation_space = spaces.Dict(parts)

    def reset(self, **arguments):
        return self.told(*self.env.reset(**arguments))

    def step(self, action):
        assert self.mask[action] or not self.is_strict
        return self.told(*self.env.step(action))

    def told(self, observation, *outcome):
        self.mask[:] = [observation[0] < 0.5, observation[0] > -0.5, 0]
        self.mask *= self.env.age != self.empty_at
        if self.way == "observation":
            observation = {"seen": observation, "action_mask": self.mask}
        return observation, *outcome[:-1], {"action_mask": self.mask} if self.way == "info" else {}


@pytest.mark.parametrize(
    ("policy", "way"),
    [*((policy, "info") for policy in POLICIES), ("ucb", "method"), ("rnd", "observation")],
)
def test_no_illegal_action_is_taken_and_the_run_resumes_exactly(policy, way, caplog):
    settings = {"env": Masked, "env_kwargs": {"way": way}, "policy": policy}
    train("whole", **settings)
    train("parts", steps=59, **settings)
    resume("parts", env=Masked, steps=200)
    assert_same_run("parts", "whole")
    assert "illegal" not in caplog.text


def test_a_rule_from_before_masks_keeps_working(caplog):
    class Old(Policy):
        def act(self, q, step, rng):
            return int(q.sample().argmax() if step < 150 else rng.integers(q.n_actions))

    train("run", env=Masked, policy=Old, steps=150)
    assert "illegal" not in caplog.text
    resume("run", env=Masked, policy=Old, steps=300)
    assert caplog.text.count("Old chose an illegal action") == 1


def test_a_loaded_agent_takes_a_mask():
    agent = rl_dropout.load_agent(train(env=Masked, env_kwargs={"way": "observation"}))
    for action, mask in enumerate(np.eye(3, dtype=int)):
        observation = {"seen": np.zeros(3), "action_mask": mask}
        assert agent.act(observation) == action
        assert agent.act(observation, explore=True, mask=np.roll(mask, 1)) == (action + 1) % 3
    for mask, message in (([0, 0, 0], "is empty"), ([0, 2, 1], "0 or 1"), ([1], "each of the 3")):
        with pytest.raises(UserError, match=message):
            agent.act(observation, mask=mask)


def test_masks_can_be_turned_off_and_an_empty_one_is_an_error():
    kwargs = {"is_strict": False, "empty_at": 3}
    assert train(env=Masked, env_kwargs=kwargs, action_masks=False).summary["average_reward"] > 0
    with pytest.raises(UserError, match="mask is empty, but the episode has not ended"):
        train(env=Masked, env_kwargs=kwargs)


@pytest.mark.skipif("Taxi-v4" not in gymnasium.registry, reason="This Gymnasium is too old.")
def test_the_viewer_obeys_masks():
    from rl_dropout.viewer.trained import trained_scene

    train("run", env="Taxi-v4", steps=50)
    with trained_scene(["run"], {"steps": 50}, greedy=False, trust=False) as scene:
        while scene.advance():
            assert scene.seats[0].latest.reward != -10
    assert watch_agent(["run", "--steps", "2", "--record", "taxi.gif"]) == 0


class Succeeding(Toy):
    """Says so only when an episode's last action was the one that pays."""

    def step(self, action):
        *outcome, info = super().step(action)
        return *outcome, {"is_success": np.True_} if self.age == 7 and action == 2 else info


def test_success_is_logged_reported_and_judged(started):
    arms = {"learns": {"gamma": 0, "update_every": 1, "learning_rate": 0.01}, "idle": {"env": Toy}}
    result = compare(arms=arms | {"learns": arms["learns"] | {"env": Succeeding}}, metric="success")
    assert [row["success"] for row in result.results] == [1, 1, 0, 0]
    run = Path("study/learns/seed-0")
    episodes, metrics = read_log(run / "episodes.csv"), read_log(run / "metrics.csv")
    assert metrics["success"][-1] == pytest.approx(np.nansum(episodes["success"]) / 28)
    assert 0 < metrics["success"][-1] < 1


def test_a_task_defines_success():
    settings = {"env": "FrozenLake-v1", "evaluation_steps": 2000, "steps": 1000, "burn_in": 1000}
    summary = train(**settings).summary
    assert summary["greedy_success"] == summary["greedy_episode_return"]
    assert summary["success"] == summary["episode_return"]


def test_the_defaults_learn_the_warehouse():
    shutil.copy(ROOT / "envs/warehouse.py", ".")
    settings = {"env": "warehouse:Warehouse-v0", "policy": "epsilon-greedy", "steps": 20_000}
    summary = rl_dropout.train(progress=False, **settings).summary
    assert summary["greedy_episode_return"] > -230_000  # Random play costs 329,000.


def test_the_newest_of_stacked_masks_is_obeyed():
    run = train(env=lambda: gymnasium.wrappers.FrameStackObservation(Masked("observation"), 2))
    rows = {"seen": torch.zeros(1, 2, 3), "action_mask": torch.tensor([[[1, 0, 0], [0, 1, 0]]])}
    assert rl_dropout.load_agent(run).to_module()(rows)[1].tolist() == [1]


def test_a_mask_that_is_flattened_away_gets_a_caution(caplog):
    train(env=lambda: gymnasium.wrappers.FlattenObservation(Masked("observation", is_strict=False)))
    assert "FlattenObservation hides the observation's action_mask" in caplog.text
