"""Steps are taken in blocks, whose updates run together at the end."""

import numpy as np
import pytest
from support import assert_same_run, bare_agent, config_of, train

import rl_dropout
from rl_dropout.learning import trainer
from rl_dropout.learning.trainer import Trainer

CARTPOLE = {"env": "CartPole-v1", "policy": "epsilon-greedy"}


@pytest.fixture
def long_blocks(monkeypatch):
    """They are then 32 steps long from step 32 on."""
    monkeypatch.setattr(trainer, "STEPS_PER_BLOCK_STEP", 1)


def test_blocks_grow_with_the_run_and_each_ends_where_the_next_begins():
    step, lengths = 0, []
    while step < 40_000:
        lengths.append(trainer.block_length(step + 1, 50))
        step += lengths[-1]
        assert trainer.block_length(step, 50) == lengths[-1] and step % lengths[-1] == 0
    assert lengths == sorted(lengths) and (lengths.index(2), lengths[-1]) == (2048, 32)


def updates_after_each_step(steps, **settings):
    agent = bare_agent(config_of(learning_starts=10, **CARTPOLE | settings), 2, 2)
    counts = []
    for step in range(steps):
        agent.act(np.full(2, step, np.float32))
        agent.observe(1.0, np.full(2, step + 1, np.float32), False, False)
        counts.append(agent.statistics.updates)
    return np.array(counts)


@pytest.mark.parametrize("policy", ["epsilon-greedy", "count"])
@pytest.mark.parametrize(("every", "per_round"), [(1, 1), (4, 1), (5, 2), (50, 3)])
def test_a_block_makes_the_updates_that_its_steps_owe(every, per_round, policy, long_blocks):
    settings = {"update_every": every, "updates_per_round": per_round, "policy": policy}
    single, blocks = (updates_after_each_step(128, block_steps=n, **settings) for n in (1, 32))
    assert single[-1] == per_round * (128 // every - 10 // every)
    assert np.array_equal(blocks[31::32], single[31::32])
    assert len(set(blocks[31:63])) == 1


def test_saving_in_mid_block_changes_nothing(long_blocks):
    train("whole", steps=200, **CARTPOLE)
    train("parts", steps=75, **CARTPOLE)
    rl_dropout.train(resume="parts", steps=200, progress=False)
    assert_same_run("whole", "parts")
    train("often", steps=200, checkpoint_seconds=1e-9, **CARTPOLE)
    assert_same_run("whole", "often")


def test_a_mask_that_comes_with_act_reaches_the_step_that_waits(long_blocks):
    agent = bare_agent(config_of(**CARTPOLE), 2, 2)
    for _ in range(40):
        agent.act(np.ones(2, np.float32))
        agent.observe(1.0, np.ones(2, np.float32), False, False)
    agent.act(np.ones(2, np.float32), mask=[0, 1])
    assert agent.state_dict()["replay"]["legal"].tolist() == [[True, True]] * 40 + [[False, True]]


@pytest.mark.parametrize("backend", ["compiled", "torch"])
def test_choices_valued_with_their_block_stop_the_same_returns(backend, long_blocks, monkeypatch):
    settings = CARTPOLE | {"steps": 400, "learning_starts": 10, "backend": backend}
    monkeypatch.setattr(
        Trainer, "_is_costly", lambda _, choice, means: means[choice.action] < max(means)
    )
    train("together", **settings)
    note_choice = Trainer.note_choice

    def value_at_once(self, choice, means=None):
        note_choice(self, choice, self._q.means([choice.inputs])[0].tolist())

    monkeypatch.setattr(Trainer, "note_choice", value_at_once)
    train("singly", **settings)
    assert_same_run("together", "singly")
    monkeypatch.setattr(Trainer, "note_choice", lambda *_: None)
    train("never", **settings)
    with pytest.raises(AssertionError):
        assert_same_run("together", "never")
