"""What is the same place, where observations are measured and never recur."""

import csv
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from PIL import Image
from support import assert_same_run, compare, resume, train

import rl_dropout
from rl_dropout.envs.continuous import Caves, Crane, Tanks
from rl_dropout.envs.hard import noisy_sea, puck
from rl_dropout.envs.sensors import Sensors, sensed
from rl_dropout.learning.cells import MOST_CELLS
from rl_dropout.learning.finds import Finds
from rl_dropout.learning.rollouts import TURNS_AFTER_NO_HELP, Rollouts
from rl_dropout.storage.visits import Visits

NUISANCES = {
    "reading noise": {},
    "pure noise": {"noises": 3, "mixed": True},
    "wanderers": {"wanderers": 2, "mixed": True},
}


def after_random_play(env, steps, truth=lambda env: 0, **settings):
    """The agent, and each step's observation and true place."""
    settings = {"policy": "count", "burn_in": steps, "learning_starts": steps} | settings
    agent = rl_dropout.Agent(env.observation_space, env.action_space, **settings)
    observation, seen, places = env.reset(seed=0)[0], [], []
    for _ in range(steps):
        seen.append(observation)
        places.append(truth(env.unwrapped))
        observation, reward, terminated, truncated, _ = env.step(agent.act(observation))
        agent.observe(reward, observation, terminated, truncated)
        if terminated or truncated:
            observation = env.reset()[0]
            agent.reset()
    return agent, np.array(seen), places


def cells_of(agent):
    return agent._controller.trainer.cells


def assert_one_cell_for_each(agent, seen, places):
    pairs = set(zip(cells_of(agent).of(seen).tolist(), places, strict=True))
    assert len(pairs) == len({cell for cell, _ in pairs}) == len(set(places)) > 3


def in_grid(grid):
    return *grid._place, grid._has_key


@pytest.mark.parametrize("nuisance", NUISANCES)
@pytest.mark.parametrize("world", ["RiverSwim", "SixArms", "CombinationLock", "locked_rooms"])
def test_cells_are_the_true_places(world, nuisance):
    truth = in_grid if world == "locked_rooms" else lambda env: env.state
    found = after_random_play(sensed(world, **NUISANCES[nuisance]), 6000, truth)
    assert_one_cell_for_each(*found)


def test_units_and_offsets_change_nothing():
    def rescaled(seen):
        return np.float32(seen * [1e-4, 3e3, 1, 50] + [0, 1e4, -7, 0])

    env = sensed("decoy_maze", noises=1)
    env = gymnasium.wrappers.TransformObservation(env, rescaled, env.observation_space)
    assert_one_cell_for_each(*after_random_play(env, 3000, in_grid))


def test_random_bits_are_no_place():
    def with_a_bit(seen):
        return np.float32([*seen, env.np_random.integers(2)])

    env = sensed("decoy_maze")
    wrapped = gymnasium.wrappers.TransformObservation(env, with_a_bit, spaces.Box(-99, 99, (4,)))
    assert_one_cell_for_each(*after_random_play(wrapped, 3000, in_grid))


def test_a_goal_that_holds_for_an_episode_is_part_of_the_place():
    class WithGoal(gymnasium.Env):
        observation_space, action_space = spaces.Box(0, 9, (2,)), spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.state = 0, int(self.np_random.integers(2))
            return np.float32(self.state), {}

        def step(self, action):
            self.state = int(np.clip(self.state[0] + 2 * action - 1, 0, 4)), self.state[1]
            return np.float32(self.state), 0.0, False, False, {}

    env = Sensors(gymnasium.wrappers.TimeLimit(WithGoal(), 20), noises=1, mixed=True)
    assert_one_cell_for_each(*after_random_play(env, 2000, lambda env: env.state))


def test_whole_numbers_and_what_recurs_are_exact():
    def is_exact(env):
        return cells_of(after_random_play(env, 1000)[0]).are_exact

    clean = sensed("decoy_maze", reading_noise=0)
    thirds = gymnasium.wrappers.TransformObservation(
        clean, lambda x: x / 3, clean.observation_space
    )
    assert [is_exact(env) for env in (clean, thirds, sensed("decoy_maze"))] == [True, True, False]


def test_a_bonus_can_ask_for_the_same_view():
    class Asks(rl_dropout.Bonus):
        cells = "the user's own"

        def rewards(self, observations, actions, next_observations):
            return np.ones(len(actions))

    agent, seen, _ = after_random_play(noisy_sea(), 2000, bonus=Asks)
    bonus, other_noise = agent._controller.trainer.bonus, seen * [1, 1, -1, -1, -1, -1]
    other_noise = other_noise.astype(np.float32)
    assert bonus.signal_of(seen)[:, :2] == pytest.approx(seen[:, :2], abs=0.01)
    assert bonus.signal_of(other_noise) == pytest.approx(bonus.signal_of(seen), abs=0.01)
    assert (bonus.cells_of(other_noise) == bonus.cells_of(seen)).all()
    assert bonus.cells == "the user's own"


@pytest.mark.parametrize("policy", ["count", "rnd", "noveld", "coin-flips"])
def test_no_novelty_comes_from_noise(policy):
    agent, _, _ = after_random_play(noisy_sea(), 2000, policy=policy)
    trainer = agent._controller.trainer
    steps = trainer.replay.steps_at(np.arange(64))
    louder = np.float32([1, 1, 3, 3, 3, 3])
    loud = steps._replace(
        observations=steps.observations * louder, next_observations=steps.next_observations * louder
    )
    usual = trainer.bonus.rewards_of(steps).mean()
    assert trainer.bonus.rewards_of(loud).mean() == pytest.approx(usual, rel=0.2)


def test_memory_is_bounded():
    class Counter(gymnasium.Env):
        observation_space, action_space, steps = spaces.Box(0, 1e6, (1,)), spaces.Discrete(2), 0

        def reset(self, *, seed=None, options=None):
            return np.float32([0]), {}

        def step(self, action):
            self.steps += 1
            return np.float32([self.steps]), 0.0, False, False, {}

    agent, _, _ = after_random_play(Counter(), 3000, replay_size=200)
    assert len(agent._controller.trainer.bonus.tries) <= 401
    agent, seen, _ = after_random_play(gymnasium.make("Acrobot-v1"), 3000)
    assert not cells_of(agent).are_fine
    assert 10 < len(set(cells_of(agent).of(seen))) < 100 < MOST_CELLS


def test_whichever_finds_more_gets_most_of_the_turns():
    def graphs_share(chances):
        finds, rng, turns = Finds(), np.random.default_rng(0), []
        for _ in range(200):
            for _ in range(200):
                finds.count(rng.random() < chances[finds.favours_graph])
            finds.choose(rng)
            turns.append(finds.favours_graph)
        return np.mean(turns)

    assert 0 < graphs_share([0.05, 0.002]) < 0.2
    assert 0.8 < graphs_share([0.002, 0.05]) < 1


@pytest.mark.parametrize(("earned", "period"), [(2, 2), (0, TURNS_AFTER_NO_HELP + 1)])
def test_a_rough_graphs_returns_go_on_only_while_they_help(earned, period):
    rollouts, turns = Rollouts(0, 0, 200), []
    for _ in range(180):
        rollouts.count_step(earned if rollouts.is_returning else 1, True, can_return=True)
        turns.append(rollouts.is_returning)
    assert np.mean(turns) == pytest.approx(1 / period, abs=0.01)


@pytest.mark.parametrize("policy", ["count", "coin-flips", "noveld"])
@pytest.mark.parametrize("env", [puck, lambda: sensed("decoy_maze", wanderers=1)])
def test_cells_resume_exactly(env, policy):
    settings = {"env": env, "policy": policy, "replay_size": 700}
    train("whole", steps=1100, **settings)
    train("parts", steps=555, **settings)
    resume("parts", steps=1100, env=env)
    assert_same_run("whole", "parts")
    whole, parts = (Visits.read(Path(name)).cells for name in ("whole", "parts"))
    assert whole.max() > 3
    assert (whole == parts).all()


@pytest.mark.figures
@pytest.mark.usefixtures("started")
def test_coverage_png_has_a_row_for_the_cells():
    def height(policy):
        compare(policy, env=Caves, policies=[policy], seeds=1, steps=400, replay_size=400)
        return Image.open(Path(policy, "coverage.png")).height

    assert height("count") > height("greedy")


def final_score(env, steps, figure="greedy_episode_return", **settings):
    settings = {"policy": "count", "steps": steps, "evaluate_every": 0} | settings
    return rl_dropout.train(env=env, progress=False, evaluation_steps=1000, **settings).summary[
        figure
    ]


def test_the_defaults_pass_a_decoy_and_open_a_lock_through_noisy_readings():
    assert final_score(lambda: sensed("decoy_maze"), 15_000) == 1
    assert final_score(lambda: sensed("CombinationLock"), 10_000, "greedy_average_reward") > 8


def test_the_network_explores_deep_sea_by_itself():
    sea = {"env_kwargs": {"size": 14}, "until_solved": True, "plan": False, "out": "run"}
    assert final_score("rl_dropout/DeepSea-v0", 20_000, "episodes_to_solve", **sea)
    with Path("run/metrics.csv").open() as rows:
        assert not any(float(row["return_share"] or 0) for row in csv.DictReader(rows))


def caves_rule(x, y):
    wanted_x = 0.1 if 0.45 < y < 0.8 else 0.9
    return 1 if abs(x - wanted_x) < 0.05 else 0 if x < wanted_x else 2


def crane_rule(shoulder, elbow):
    return (1 if elbow < 2.4 else 0) if shoulder < 2.5 else 3


def tanks_rule(first, second, third):
    return 2 if second > 0.51 else 1 if first > 0.51 else 0


@pytest.mark.parametrize(
    ("world", "rule"), [(Caves, caves_rule), (Crane, crane_rule), (Tanks, tanks_rule)]
)
def test_a_rule_arrives_in_each_continuous_world_and_random_play_does_not(world, rule):
    def arrives(act, seed):
        env, is_over = world(), False
        env.reset(seed=seed)
        while not is_over:
            _, _, arrived, is_late, _ = env.step(act(*env.state))
            is_over = arrived or is_late
        return arrived

    rng = np.random.default_rng(0)
    assert all(arrives(rule, seed) for seed in range(5))
    assert not any(arrives(lambda *state: rng.integers(4), seed) for seed in range(30))
