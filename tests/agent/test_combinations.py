"""Several choices at once."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from support import QUICK, Toy, assert_same_run, resume, train

from rl_dropout import Agent, UserError, load_agent

SEEN = spaces.Box(-1, 1, (3,))
DIALS = spaces.MultiDiscrete([2, 3], start=[5, -1])


class Lock(Toy):
    def __init__(self, actions=DIALS, code=(6, 0)):
        super().__init__()
        self.action_space, self.code = actions, code

    def step(self, action):
        assert action in self.action_space
        return np.zeros(3), float(np.array_equal(action, self.code)), False, False, {}


@pytest.mark.parametrize(
    ("actions", "code"),
    [
        (DIALS, [6, 0]),
        (spaces.MultiBinary(3), [1, 1, 0]),
        (spaces.MultiDiscrete([[2, 1], [2, 2]], np.int32), [[1, 0], [0, 1]]),
    ],
)
def test_the_paying_combination_is_learned_and_saved(actions, code):
    run = train(env=lambda: Lock(actions, code), policy="linear-ucb", gamma=0, steps=300)
    agent = load_agent(run)
    assert agent.act(np.zeros(3)).tolist() == code
    assert agent.to_module()(torch.zeros(1, 3))[1].tolist() == [code]


def test_a_run_resumes_exactly():
    train("whole", env=Lock, steps=200)
    train("parts", env=Lock, steps=70)
    resume("parts", env=Lock, steps=200)
    assert_same_run("parts", "whole")


@pytest.mark.parametrize(
    ("actions", "mask", "legal"),
    [
        (DIALS, (np.int8([0, 1]), np.int8([1, 0, 1])), {(6, -1), (6, 1)}),
        (DIALS, [True, True, False, True, False], {(5, 0), (6, 0)}),
        (DIALS, [0, 0, 0, 1, 1], {(5, 0), (5, 1)}),
        (spaces.MultiBinary(3), np.int8([0, 2, 1]), {(0, 0, 1), (0, 1, 1)}),
        (spaces.MultiBinary(2), np.int8([1, 1, 1, 0]), {(0, 0), (1, 0)}),
    ],
)
def test_each_choice_is_masked_by_itself(actions, mask, legal):
    agent = Agent(SEEN, actions, **QUICK)
    assert {tuple(agent.act(np.zeros(3), mask=mask)) for _ in range(50)} == legal
    parts = mask if isinstance(mask, tuple) else [mask]
    rows = [torch.tensor(part)[None] for part in parts]
    [exported] = agent.to_module()(torch.ones(1, 3), rows)[1].tolist()
    assert exported == agent.act(np.ones(3), explore=False, mask=mask).tolist()


def test_a_bad_mask_and_too_many_combinations_are_refused():
    for mask, message in [
        ([1] * 7, r"number \[2, 3\]"),
        ((np.ones(3), np.ones(2)), r"number \[2, 3\]"),
        ((np.ones(3), np.ones(3)), r"number \[2, 3\]"),
        ([0] * 5, "is empty"),
    ]:
        with pytest.raises(UserError, match=message):
            Agent(SEEN, DIALS).act(np.zeros(3), mask=mask)
    with pytest.raises(UserError, match="one boolean for each switch"):
        Agent(SEEN, spaces.MultiBinary(2)).act(np.zeros(3), mask=[True, False])
    with pytest.raises(UserError, match="more than 4,096 combinations"):
        Agent(SEEN, spaces.MultiBinary(100))


def test_a_log_of_combinations_is_learned_from():
    log = {"observations": np.zeros((3, 3)), "rewards": [0, 1]}
    log |= {"terminations": [False, True], "truncations": [False, False]}
    agent = Agent(SEEN, DIALS, memory=True, **QUICK)
    agent.learn_from([log | {"actions": [[5, 1], [6, -1]]}])
    assert agent.steps == 2
    with pytest.raises(UserError, match=r"at step 1 is \[7, 0\], but the actions"):
        agent.learn_from([log | {"actions": [[5, 1], [7, 0]]}])
    agent.export("agent.pt2", mask=True)  # It checks itself against the agent.
