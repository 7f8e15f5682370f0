import gzip
import json
import math
import warnings
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st

from rl_dropout import UserError
from rl_dropout.envs.forage.physics import EMPTY, RED, YELLOW
from rl_dropout.envs.memory import OneStepMemory
from rl_dropout.envs.tasks import task_of
from rl_dropout.training.worlds import SharedWorld

FORAGE = "rl_dropout/Forage-v0"
# Rollouts recorded from the 2015 demo, by Andrej Karpathy and Yarin Gal.
TRACES = gzip.decompress((Path(__file__).parent.parent / "fixtures/traces.jsonl.gz").read_bytes())
ROLLOUTS = [json.loads(line) for line in TRACES.splitlines()]


def assert_same_pose(ours, recorded):
    assert ours[:2] == pytest.approx(recorded[:2], abs=1e-6)
    assert abs(math.remainder(ours[2] - recorded[2], math.tau)) < 1e-6


@pytest.mark.parametrize("rollout", [r for r in ROLLOUTS if len(r["agents"]) == 1])
def test_one_agent_matches_the_original(rollout):
    [agent] = rollout["agents"]
    env = gymnasium.make(FORAGE, respawn=False)
    observation, _ = env.reset(options={"pose": agent["start"], "items": rollout["items"]})
    for step, action in enumerate(agent["actions"]):
        assert observation == pytest.approx(agent["observations"][step], abs=1e-6)
        observation, reward, terminated, truncated, _ = env.step(action)
        assert reward == pytest.approx(agent["rewards"][step], abs=1e-6)
        assert_same_pose(env.unwrapped.arena.poses[0], agent["poses"][step])
        assert terminated is truncated is False


@pytest.mark.parametrize("rollout", [r for r in ROLLOUTS if len(r["agents"]) == 2])
def test_the_race_matches_the_original(rollout):
    agents = rollout["agents"]
    world = SharedWorld(task_of(gymnasium.make(FORAGE, respawn=False)), seed=0, agents=2)
    world.arena.reset(None, [agent["start"] for agent in agents], rollout["items"])
    for step, actions in enumerate(zip(*(agent["actions"] for agent in agents), strict=True)):
        sights = world.arena.sights.copy()
        outcomes = zip(agents, sights, world.step(actions), world.arena.poses, strict=True)
        for agent, sight, (reward, *_), pose in outcomes:
            assert sight == pytest.approx(agent["observations"][step], abs=1e-6)
            assert reward == pytest.approx(agent["rewards"][step], abs=1e-6)
            assert_same_pose(pose, agent["poses"][step])


@pytest.mark.parametrize("env_id", [FORAGE, "rl_dropout/DeepSea-v0", "rl_dropout/Swingup-v0"])
def test_check_env_has_no_warnings(env_id):
    with warnings.catch_warnings(action="error"):
        check_env(gymnasium.make(env_id).unwrapped)


def test_vector_environments_get_worlds_of_their_own():
    envs = gymnasium.make_vec(FORAGE, 3)
    envs.reset(seed=0)
    for _ in range(60):
        observations, *_ = envs.step([0, 0, 0])
    assert observations.shape == (3, 27)
    assert len({env.unwrapped.arena.items.tobytes() for env in envs.envs}) == 3


def test_stable_baselines_trains_on_it():
    from stable_baselines3 import DQN

    model = DQN("MlpPolicy", OneStepMemory(gymnasium.make(FORAGE)), buffer_size=500, seed=0)
    model.learn(200)
    assert model.replay_buffer.observations.shape[-1] == 59
    assert model.replay_buffer.rewards[:200].mean() > 0


def test_memory_holds_the_previous_observation_and_action():
    env = OneStepMemory(gymnasium.make(FORAGE))
    first, _ = env.reset(seed=0)
    second, *_ = env.step(3)
    assert not first[27:].any()
    assert second[27:54].tolist() == first[:27].tolist()
    assert second[54:].tolist() == [0, 0, 0, 27, 0]
    assert first in env.observation_space
    assert second in env.observation_space


def spin(env, steps):
    """Turn on the spot in a corner that no item reaches, and yield the clock and the items."""
    arena = env.unwrapped.arena
    for _ in range(steps):
        arena.poses[0] = -100, -100, 0
        env.step(3)
        yield arena.clock, arena.items.copy()


def test_items_appear_on_a_quarter_of_the_tenth_steps():
    env, waits = gymnasium.make(FORAGE), []
    for seed in range(8):
        env.reset(seed=seed, options={"items": []})
        *_, (_, items) = spin(env, 2500)
        assert (items[:, 2] != EMPTY).sum() == 30
        assert (items[:, 3] % 10 == 0).all()
        assert ((items[:, :2] >= 20) & (items[:, :2] <= (680, 480))).all()
        assert set(items[:, 2]) == {RED, YELLOW}
        waits.append(items[:, 3].max() / 30)
    assert np.mean(waits) == pytest.approx(40, rel=0.15)


def test_only_old_items_vanish_and_a_tenth_of_them_at_a_time():
    env, vanished = gymnasium.make(FORAGE), []
    for seed in range(20):
        env.reset(seed=seed)
        env.unwrapped.arena.clock = 4900
        present = {t: ((i[:, 2] != EMPTY) & (i[:, 3] == 0)).sum() for t, i in spin(env, 200)}
        assert present[5099] == 30
        vanished.append(30 - present[5100])
    assert np.mean(vanished) == pytest.approx(3, abs=0.8)


def test_the_doubled_proximity_pays_in_full_for_facing_a_wall():
    def reward(proximity):
        env = gymnasium.make(FORAGE, proximity=proximity)
        env.reset(options={"pose": (350, 440, 0), "items": []})
        return env.step(3)[1]

    assert reward("corrected") < 0.8
    assert reward("doubled") == 1


@given(st.sampled_from(["paper", "maze", "minefield"]), st.lists(st.integers(0, 4), min_size=1))
def test_agents_stay_inside_and_observations_stay_in_their_space(name, actions):
    env = gymnasium.make(FORAGE, map=name)
    env.reset(seed=len(actions))
    for action in actions:
        for _ in range(20):
            observation, *_ = env.step(action)
        x, y, _ = env.unwrapped.arena.poses[0]
        assert observation in env.observation_space
        assert 10 <= x <= 690
        assert 10 <= y <= 490


@pytest.mark.parametrize("action", [-1, 5])
def test_an_impossible_action_is_refused(action):
    env = gymnasium.make(FORAGE, disable_env_checker=True)
    env.reset()
    with pytest.raises(UserError, match="action must be"):
        env.step(action)


MAP = "size = [300, 200]\nstart = [50, 50, 0]\n[items]\ncount = 3\n"


def test_a_map_file_sets_the_world():
    Path("mine.toml").write_text(MAP + "red_area = [50, 60, 50, 60]\n[rewards]\nred = 100\n")
    env = gymnasium.make(FORAGE, map="mine.toml")
    env.reset(seed=1)
    _, reward, _, _, eaten = env.step(0)
    assert eaten["red_eaten"] > 0
    assert reward == pytest.approx(100 * eaten["red_eaten"], abs=1.2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MAP.replace("count", "cuont"), "Did you mean 'items.count'"),
        (MAP.replace("count = 3", "count = 1e9"), "items.count must be"),
        (MAP.replace("50, 50", "500, 50"), "start must be"),
        (MAP.replace("size = [300, 200]", ""), "size is missing"),
        ("walls = [[1, 2, 3, 4]]\n" + MAP, "walls must be"),
        (MAP + "[rewards]\nred = nan", "rewards.red must be"),
        (MAP + "red_area = [90, 20, 30, 40]", "items.red_area must be"),
    ],
)
def test_a_bad_map_names_the_field(text, message):
    Path("mine.toml").write_text(text)
    with pytest.raises(UserError, match=message):
        gymnasium.make(FORAGE, map="mine.toml")
