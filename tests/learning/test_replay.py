import copy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rl_dropout import Config
from rl_dropout.learning.replay import Replay
from rl_dropout.learning.types import Problem, Transition, dense

ENDINGS = ["", "", "", "terminated", "truncated"]


def new_replay(size=1, actions=3, **settings):
    return Replay(Problem((size,), actions), Config().replace(gamma=0.5, **settings).learning, 0)


def step(time, ending=""):
    """Goes from `time` to `time` + ½ if it is the last of an episode, and else to `time` + 1."""
    after = np.float32([time + (0.5 if ending else 1)])
    flags = ending == "terminated", ending == "truncated"
    return Transition(
        np.float32([time]), time % 3, time, after, *flags, {}, np.arange(3) != time % 3
    )


@given(
    endings=st.lists(st.sampled_from(ENDINGS), min_size=1, max_size=60),
    n_step=st.integers(1, 5),
    replay_size=st.sampled_from([1, 2, 7, 100]),
    eviction=st.sampled_from(["oldest", "random"]),
)  # fmt: skip
def test_returns_are_right_at_endings_evictions_and_resumes(endings, n_step, replay_size, eviction):
    settings = {"n_step": n_step, "replay_size": replay_size, "replay_eviction": eviction}
    replay = new_replay(**settings)
    for now, ending in enumerate(endings):
        replay.add(step(now, ending))
        if now % 5 == 3:
            state, replay = copy.deepcopy(replay.state_dict()), new_replay(**settings)
            replay.load_state_dict(state)
        batch, (steps, rows, _) = replay.sample(now), replay.steps_of_last_sample()
        before, after = batch.observations.reshape(2, -1)
        for row, start in enumerate(before.astype(int)):
            last = start
            while last < min(now, start + n_step - 1) and not endings[last]:
                last += 1
            times = range(start, last + 1)
            assert batch.rewards[row] == sum(time * 0.5 ** (time - start) for time in times)
            assert batch.discounts[row] == (
                0 if endings[last] == "terminated" else 0.5 ** len(times)
            )
            assert (batch.actions[row], after[row]) == (start % 3, step(last, endings[last])[3])
            assert batch.legal[row].tolist() == step(last).next_legal.tolist()
            assert steps.observations[rows == row, 0].tolist() == list(times)


@pytest.mark.parametrize("eviction", ["oldest", "random"])
def test_a_full_replay_evicts_as_set(eviction):
    replay = new_replay(replay_size=200, replay_eviction=eviction)
    for time in range(400):
        replay.add(step(time))
    survivors = (replay.state_dict()["returns"] < 200).mean()
    assert len(replay) == 200
    assert survivors == (0 if eviction == "oldest" else pytest.approx(1 / np.e, abs=0.07))


@pytest.mark.parametrize(
    ("steps", "eviction", "share"),
    [(100, "oldest", 7 / 8 + 1 / 80), (205, "oldest", 7 / 8 + 1 / 80), (100, "random", 1 / 10)],
)
def test_the_newest_steps_are_favoured(steps, eviction, share, monkeypatch):
    monkeypatch.setattr("rl_dropout.learning.replay.NEWEST_STEPS", 10)
    replay = new_replay(replay_size=100, replay_eviction=eviction, batch_size=8000)
    for time in range(steps):
        replay.add(step(time))
    times = replay.sample(0).observations[:8000, 0]
    assert set(times) == set(range(steps - 100, steps))
    assert np.mean(times >= steps - 10) == pytest.approx(share, abs=0.015)


def test_an_observation_is_stored_once_in_the_smallest_form_that_holds_all():
    replay, seen = new_replay(size=40, batch_size=200), [np.eye(40, dtype=np.float32)[3]]
    for values, dtype, width in [
        ([1], np.int32, 1),
        ([0, 1, 1, 1], np.int32, 3),
        ([1] * 30, np.uint8, 40),
        ([255, 7], np.uint8, 40),
        ([256, -0.5], np.float32, 40),
        ([1], np.float32, 40),
    ]:
        seen.append(np.float32([*values, *[0] * (40 - len(values))]))
        replay.add(Transition(seen[-2], 0, len(seen) - 2, seen[-1], False, False, {}))
        frames, batch = replay.state_dict()["frames"], replay.sample(0)
        assert (frames.dtype, frames.shape) == (dtype, (len(seen), width))
        times = batch.rewards.astype(int)
        expected = np.array(seen)[np.concatenate([times, times + 1])]
        np.testing.assert_array_equal(dense(batch.observations, 40), expected)


@pytest.mark.parametrize(("column", "value"), [(0, 9), (2, 99), (3, -1), (4, -1)])
def test_a_damaged_replay_is_refused_before_a_kernel_reads_it(column, value):
    replay = new_replay()
    replay.add(step(0))
    state = replay.state_dict()
    state["table"][0, column] = value
    with pytest.raises(ValueError, match="impossible"):
        new_replay().load_state_dict(state)
