"""What a run logs of itself, and what the user's parts log."""

from pathlib import Path

import numpy as np
import pytest
import torch
from support import Toy, assert_same_run, resume, train
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import rl_dropout
from rl_dropout import UserError
from rl_dropout.storage.logs import read_log


class Talkative(rl_dropout.Policy):
    def act(self, q, step, rng):
        self.log("step count", step)
        self.log("loss", 7)
        self.log("=formula", 1)
        return 2 if step % 4 else rl_dropout.best_action(q.sample(), rng) * 0

    def schedule(self, step):
        return {"loss": 5.0}


class Paying(rl_dropout.Bonus):
    def rewards(self, observations, actions, next_observations):
        self.log("novelty", np.float32(3))
        return np.zeros(len(actions))


class Linear(rl_dropout.QModel):
    def __init__(self, spec):
        super().__init__(spec)
        self.head = torch.nn.Linear(3, 3)

    def forward(self, inputs, noise):
        values = self.head(inputs)
        self.log("largest", values.max())
        return values


PARTS = {"env": Toy, "policy": Talkative, "bonus": Paying, "q_model": Linear, "burn_in": 0}


def test_each_part_logs_its_means_and_takes_no_column_of_another():
    train("run", **PARTS)
    log = {name: list(column) for name, column in read_log(Path("run/metrics.csv")).items()}
    assert (log["step count"], log["novelty"]) == ([49.5, 149.5], [3, 3])
    assert (log["own_loss"], log["own_own_loss"], log["own_=formula"]) == ([5, 5], [7, 7], [1, 1])
    assert 0 < log["loss"][0] < 5 and np.isfinite(log["largest"]).all()
    assert [log[f"action_share/{action}"][0] for action in range(3)] == [0.25, 0, 0.75]
    assert log["episode_length"] == [7, 7]
    assert EventAccumulator("run").Reload().Scalars("exploration/novelty")[-1].value == 3


def test_the_log_owes_nothing_to_a_pause_or_to_evaluation_and_the_model_still_exports():
    train("whole", **PARTS)
    train("paused", steps=130, **PARTS)
    resume("paused", steps=200, **PARTS)
    assert_same_run("paused", "whole")
    run = train("unevaluated", evaluation_steps=0, **PARTS)
    assert Path("unevaluated/metrics.csv").read_text() == Path("whole/metrics.csv").read_text()
    rl_dropout.load_agent(run).export("agent.pt2")


def test_the_q_value_and_the_explorers_share_are_those_of_the_run():
    def pays_five():
        return Toy(on_step=lambda env: {"reward": 5.0})

    settings = {"explorer_kwargs": {"min_share": 0.6, "max_share": 0.6}, "update_every": 1}
    train("run", env=pays_five, policy="coin-flips", gamma=0.0, steps=1000, **settings)
    log = read_log(Path("run/metrics.csv"))
    assert log["q_value"][-1] == pytest.approx(5, abs=0.3)
    assert log["explorer_share"].mean() == pytest.approx(0.6, abs=0.03)


def test_only_a_number_can_be_logged():
    class Careless(Talkative):
        def act(self, q, step, rng):
            self.log("values", q.mean())

    with pytest.raises(UserError, match=r"log\('values', ...\) takes one number"):
        train(env=Toy, policy=Careless)


@pytest.mark.parametrize("backend", ["auto", "torch"])
@pytest.mark.parametrize("policy", ["deep-thompson", "bootstrap"])
@pytest.mark.parametrize("explorer", [True, False])
def test_members_gives_each_member_once(explorer, policy, backend):
    seen = []

    class Voting(rl_dropout.learning.policies.POLICIES[policy]):
        def act(self, q, step, rng):
            seen.append((q.members(), q.samples(200)))
            return 0

    train(env=Toy, policy=Voting, explorer=explorer, backend=backend, steps=100)
    members, samples = seen[0]
    assert members.shape == (3, 3)
    nearest = np.abs(samples[:, None] - members).max(axis=2)
    assert nearest.min(axis=1).max() < 1e-4 and set(nearest.argmin(axis=1)) == {0, 1, 2}


def test_plain_dropout_has_no_members():
    class Voting(rl_dropout.Policy):
        def act(self, q, step, rng):
            return q.members()

    with pytest.raises(UserError, match=r"Use samples\(n\)"):
        train(env=Toy, policy=Voting)
