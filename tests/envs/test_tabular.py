"""RiverSwim and SixArms have the published dynamics."""

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import rl_dropout
from rl_dropout.envs import hard


def average_reward(env, action, steps=100_000):
    env.reset(seed=0)
    return np.mean([env.step(action)[1] for _ in range(steps)])


@pytest.mark.parametrize(
    ("name", "action", "expected"),
    [("RiverSwim", 0, 5), ("RiverSwim", 1, 667), ("SixArms", 0, 50), ("SixArms", 5, 6000)],
)
def test_what_one_action_earns(name, action, expected):
    env = gymnasium.make(f"rl_dropout/{name}-v0").unwrapped
    assert average_reward(env, action) == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize("length", [1, 2.5, "6", 10**9])
def test_a_bad_length_is_refused(length):
    with pytest.raises(rl_dropout.UserError, match="length"):
        gymnasium.make("rl_dropout/RiverSwim-v0", length=length)


@pytest.mark.parametrize(
    "make",
    [
        hard.decoy_maze,
        hard.locked_rooms,
        hard.SlipperyChain,
        hard.CombinationLock,
        hard.Inventory,
        hard.puck,
    ],
)
def test_the_hard_worlds_keep_gymnasiums_contract(make):
    check_env(make().unwrapped, skip_render_check=True)
