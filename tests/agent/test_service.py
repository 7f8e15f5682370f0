"""An agent among threads, and on its way to another process."""

import copy
import pickle
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from gymnasium import spaces
from support import QUICK

import rl_dropout

SEEN, ACTIONS = spaces.Box(-9, 9, (2,)), spaces.Discrete(4)
ROWS = np.random.default_rng(0).normal(size=(61, 2))


def played(agent, steps=60):
    actions = []
    for step in range(steps):
        actions.append(agent.act(ROWS[step]))
        agent.observe(ROWS[step, 0] * actions[-1], ROWS[step + 1], False, False)
    return actions


def test_each_thread_gets_its_own_answer():
    agent = rl_dropout.Agent(SEEN, ACTIONS, **QUICK)
    values = [agent.q_values(row).mean.tolist() for row in ROWS[:4]]

    def serve(number):
        mask, row = np.arange(4) == number, ROWS[number]
        return [(agent.act(row, False, mask), agent.q_values(row).mean.tolist()) for _ in range(10)]

    # So that threads take turns at every call.
    threading.setprofile(lambda frame, event, _: event == "call" and time.sleep(1e-6))
    try:
        with ThreadPoolExecutor(4) as threads:
            answers = list(threads.map(serve, range(4)))
    finally:
        threading.setprofile(None)
    assert answers == [[(number, values[number])] * 10 for number in range(4)]


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
@pytest.mark.parametrize(
    "settings", [{"policy": "deep-thompson"}, {"backend": "torch"}, {"fixed": "random"}]
)
def test_a_copy_goes_on_as_the_original_does(settings, copied):
    agent = rl_dropout.Agent(SEEN, ACTIONS, **QUICK | settings)
    played(agent)
    twin = copied(agent)
    assert played(twin) == played(agent)
    assert twin.steps == agent.steps == 120


class Mine(rl_dropout.Policy):
    def act(self, q, step, rng):
        return 0


def test_an_agent_that_was_loaded_without_its_policy_is_pickled_without_it():
    rl_dropout.Agent(SEEN, ACTIONS, policy=Mine, **QUICK).save("agent.pt")
    agent = rl_dropout.load_agent("agent.pt")
    twin = pickle.loads(pickle.dumps(agent))
    assert twin.q_values(ROWS[0]).mean.tolist() == agent.q_values(ROWS[0]).mean.tolist()
    with pytest.raises(rl_dropout.UserError, match="policy"):
        twin.act(ROWS[0], explore=True)
