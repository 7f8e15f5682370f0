"""Convolutions round their updates where the processor is quick at it. Any can do it slowly."""

import numpy as np
import torch
from support import config_of, make_model

from rl_dropout.learning.learners import reference
from rl_dropout.learning.replay import Replay
from rl_dropout.learning.types import Problem, Transition

PROBLEM = Problem((3, 12, 12), 2)
PICTURES = np.random.default_rng(0).integers(256, size=(17, *PROBLEM.input_shape), dtype=np.uint8)


def values_around_an_update(monkeypatch, has_bfloat16):
    monkeypatch.setattr(reference, "has_bfloat16", lambda device: has_bfloat16)
    config = config_of("general", optimizer="sgd", batch_size=16, replay_size=16)
    learner = reference.TorchLearner(make_model(config, "plain", PROBLEM), torch.device("cpu"))
    replay = Replay(PROBLEM, config.learning, 0)
    for step in range(16):
        replay.add(Transition(PICTURES[step], step % 2, 1.0, PICTURES[step + 1], False, False, {}))
    before = learner.means(PICTURES)
    learner.update(replay.sample(0), 0)
    assert {weights.dtype for weights in learner.model.parameters()} == {torch.float32}
    return before, learner.means(PICTURES) - before


def test_an_update_is_rounded_but_acting_is_not(monkeypatch):
    values, change = values_around_an_update(monkeypatch, False)
    same_values, rounded_change = values_around_an_update(monkeypatch, True)
    assert np.array_equal(values, same_values)
    assert 0 < np.abs(rounded_change - change).max() < 0.02 * np.abs(change).max()
