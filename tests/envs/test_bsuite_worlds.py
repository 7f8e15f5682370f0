import math

import gymnasium
import numpy as np
import pytest

from rl_dropout import UserError
from rl_dropout.envs.tasks import task_of


def dives(env, count, goes_right):
    env.reset(seed=0)
    for _ in range(count):
        observation, is_over = env.reset()[0], False
        while not is_over:
            right = env.unwrapped.action_for_right[*np.argwhere(observation)[0]]
            observation, reward, is_over, _, info = env.step(right if goes_right else 1 - right)
        yield reward, info["missed_prize"], info["turned_back"]


def test_the_stochastic_sea_has_wind_and_noisy_corners():
    env = gymnasium.make("rl_dropout/DeepSea-v0", size=5, stochastic=True)
    rewards, missed, turned_back = np.array(list(dives(env, 2000, goes_right=True))).T
    assert 1 - missed.mean() == pytest.approx(0.8**4, abs=0.03)
    assert not turned_back.any()  # The wind is not the agent's fault.
    found = rewards[missed == 0]
    assert (found.mean(), found.std()) == pytest.approx((1, 1), abs=0.1)
    rewards, _, turned_back = np.array(list(dives(env, 500, goes_right=False))).T
    assert (rewards.std(), turned_back.all()) == (pytest.approx(1, abs=0.1), True)


def test_the_stochastic_sea_is_solved_from_episode_100_and_before_dithering_would():
    task = task_of(gymnasium.make("rl_dropout/DeepSea-v0", size=5, stochastic=True))
    cases = [(0, 99), (79, 100), (80, 100), (0, 131), (0, 132)]
    assert [task.is_solved(*case) for case in cases] == [False, True, False, True, False]


def test_a_push_moves_the_cart_and_the_pole_as_the_equations_say():
    env = gymnasium.make("rl_dropout/Swingup-v0").unwrapped
    env.reset(seed=0)
    env.state = [0, 0, math.pi, 0]
    observation, reward, *_ = env.step(2)
    # Hanging at rest, 10 N give the cart 400/41 m/s², and the pole 600/41 rad/s².
    assert observation == pytest.approx([0, 4 / 41 / 3, 0, -1, 6 / 41, 0.001, 1, 1], abs=1e-6)
    assert reward == -0.1


@pytest.mark.parametrize(
    ("level", "state", "reward"),
    [
        (0, [0.9, 0, 1.5, 0], 1),
        (0, [0, 0, 1.6, 0], 0),
        (0, [0, 0, 0, 1.1], 0),
        (10, [0.4, 0, 1.0, 0], 1),
        (10, [0.6, 0, 0, 0], 0),
        (10, [0, 0, 1.1, 0], 0),
    ],
)
def test_the_swingup_pays_for_a_high_slow_central_pole(level, state, reward):
    env = gymnasium.make("rl_dropout/Swingup-v0", level=level).unwrapped
    env.state = state
    assert env.step(1)[1] == reward


def test_a_swingup_ends_after_ten_seconds_or_off_the_track():
    env = gymnasium.make("rl_dropout/Swingup-v0")
    for action, lengths in ((1, [1000]), (2, range(70, 90))):
        env.reset(seed=0)
        assert next(n for n in range(1, 2000) if env.step(action)[2]) in lengths
    with pytest.raises(UserError, match="from 0 to 19"):
        gymnasium.make("rl_dropout/Swingup-v0", level=20)
