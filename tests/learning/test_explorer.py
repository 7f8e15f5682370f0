"""One explorer, whatever novelty drives it."""

import csv
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from support import QUICK, Toy, assert_same_run, resume, train

import rl_dropout
from rl_dropout.envs.hard import Grid, SlipperyChain, decoy_maze
from rl_dropout.learning.rollouts import Rollouts
from rl_dropout.learning.types import Transition

DRIVEN = ["coin-flips", "count", "rnd", "noveld", "placebo"]
BOX = spaces.Box(-9, 9, (2,))


class Visits(rl_dropout.Bonus):
    """1 / √(visits in this episode). A policy that is paid it never wants to finish."""

    def __init__(self, spec, size=1.0):
        super().__init__(spec)
        self.size, self.seen = size, []

    def start_episode(self):
        self.seen = []

    def observe(self, transition):
        self.seen.append(transition.next_observation.tobytes())
        return self.seen.count(self.seen[-1]) ** -0.5

    def rewards(self, observations, actions, next_observations):
        return np.full(len(actions), self.size)


def agent_for(space=BOX, **settings):
    return rl_dropout.Agent(space, spaces.Discrete(3), **QUICK | {"policy": "count"} | settings)


def wander(agent, steps, reward=0.0):
    """Through observations that never recur, so a network gives the exploration values."""
    observations, actions = np.random.default_rng(0).normal(size=(steps + 1, 2)), []
    for step in range(steps):
        actions.append(agent.act(observations[step]))
        agent.observe(reward, observations[step + 1], False, False)
    return actions


def explorer_of(agent):
    return agent._controller.explorer


def score(env, policy, steps, figure="greedy_average_reward", **settings):
    settings |= {"steps": steps, "evaluate_every": 0, "progress": False}
    return rl_dropout.train(env=env, policy=policy, **settings).summary[figure]


@pytest.mark.parametrize("policy", DRIVEN)
def test_it_sees_no_reward(policy):
    def actions(reward):
        return wander(
            agent_for(policy=policy, explorer_kwargs={"min_share": 1, "max_share": 1}), 150, reward
        )

    assert actions(1.0) == actions(-50.0)


def test_the_size_of_a_bonus_changes_nothing():
    def actions(size):
        return wander(agent_for(bonus=Visits, bonus_kwargs={"size": size}), 500)

    assert actions(2.0**-20) == actions(2.0**20)


def test_a_negative_bonus_does_not_make_it_end_its_episodes():
    class Rarity(rl_dropout.Bonus):
        def __init__(self, spec):
            super().__init__(spec)
            self.visits = np.ones(99)

        def observe(self, transition):
            self.visits[int(transition.next_observation[1])] += 1

        def rewards(self, observations, actions, next_observations):
            return -np.log(self.visits[next_observations[:, 1].astype(int)])

    def corridor():
        return gymnasium.wrappers.TimeLimit(Grid("d.S" + "." * 20 + "G"), 60)

    assert score(corridor, "count", 5000, "greedy_episode_return", bonus=Rarity) == 1


def test_a_bonus_of_nothing_leaves_every_step_to_the_policy():
    fixed_epsilon = {"policy": "epsilon-greedy", "epsilon_decay_steps": 0}
    with_it = agent_for(bonus=Visits, bonus_kwargs={"size": 0}, **fixed_epsilon)
    assert wander(with_it, 300, 1.0) == wander(agent_for(**fixed_epsilon), 300, 1.0)


def test_a_bonus_reaches_the_scored_policy_only_when_asked_to():
    def success(**settings):
        def corridor():
            return gymnasium.wrappers.TimeLimit(Grid("S...G"), 20)

        return score(corridor, "epsilon-greedy", 3000, "greedy_success", bonus=Visits, **settings)

    assert (success(), success(explorer=False, bonus_scale=1)) == (1, 0)


def test_a_report_says_when_a_bonus_is_summed(started):
    arms = {"apart": {"policy": "count"}, "summed": {"policy": "count", "explorer": False}}
    rl_dropout.compare(env=Toy, arms=arms, seeds=2, steps=60, workers=1, out="study", **QUICK)
    assert "added to the rewards of summed." in next(Path("study").glob("*.md")).read_text()


@pytest.mark.parametrize("policy", ["coin-flips", "count"])
def test_the_defaults_swim_the_river(policy):
    assert score("rl_dropout/RiverSwim-v0", policy, 5000) > 500


def test_the_defaults_pass_a_decoy_and_cross_a_slippery_chain():
    assert score(decoy_maze, "count", 15_000, "greedy_episode_return") == 1
    assert score(SlipperyChain, "count", 8000) > 3


def test_the_defaults_solve_deep_sea():
    sea = {"env_kwargs": {"size": 20}, "until_solved": True}
    assert score("rl_dropout/DeepSea-v0", "coin-flips", 6000, "episodes_to_solve", **sea) < 250


@pytest.mark.parametrize("policy", ["deep-thompson", "bootstrap", "rnd"])
def test_without_an_explorer_the_defaults_solve_a_small_deep_sea(policy):
    sea = {"env_kwargs": {"size": 10}, "until_solved": True, "explorer": False}
    assert score("rl_dropout/DeepSea-v0", policy, 10_000, "episodes_to_solve", **sea)


def test_a_network_leads_it_up_the_mountain():
    always = {"explorer_kwargs": {"min_share": 1, "max_share": 1}, "evaluation_steps": 0}
    score("MountainCar-v0", "count", 6000, "steps", out="run", **always)
    with Path("run/episodes.csv").open() as episodes:
        assert min(int(row["length"]) for row in csv.DictReader(episodes)) < 200


@pytest.mark.parametrize(("reward", "helped"), [(0.0, 3), (1.0, 1)])
def test_a_policy_that_is_stuck_in_a_loop_is_led_out_unless_it_pays(reward, helped):
    never = {"explorer_kwargs": {"min_share": 0, "max_share": 0, "rollout_steps": 10}}
    agent = agent_for(burn_in=0, learning_starts=10**6, epsilon_end=0, **never)
    for step in range(199):  # Whole numbers are exact, and these do not recur.
        agent.act([step, 5])
        agent.observe(0.0, [step + 1, 5], False, False)
    agent.act([1, 1])
    agent.observe(0.0, [1, 1], False, True)

    def episode(steps):
        agent.reset()
        actions = []
        for step in range(steps):
            actions.append(agent.act([0, 0]))
            agent.observe(reward, [0, 0], False, step == steps - 1)
        return actions

    stuck, after = episode(14), episode(3)
    assert [len(set(actions)) for actions in (stuck[:10], stuck[10:], after)] == [1, helped, 1]


@pytest.mark.parametrize(("its_length", "other_length"), [(1, 20), (100, 5)])
def test_its_share_bounds_both_its_steps_and_its_rollouts(its_length, other_length):
    rollouts, steps, whose = Rollouts(0.3, 0.3, 200), [], []
    while len(steps) < 10_000:
        length = its_length if rollouts.is_exploring else other_length
        whose.append(rollouts.is_exploring)
        for step in range(length):
            steps.append(rollouts.is_exploring)
            rollouts.count_step(0, step == length - 1)
    assert max(np.mean(steps), np.mean(whose)) == pytest.approx(0.3, abs=0.01)


def test_its_share_falls_with_the_novelty_ahead_and_while_the_policy_improves():
    def share(novelty, returns):
        rollouts = Rollouts(0.9, 0.05, 200)
        for earned in returns:
            rollouts.expect(novelty)
            rollouts.count_step(earned, True)
        return rollouts.share

    assert share(1, [5] * 200) == pytest.approx(0.9)
    assert share(0, [5] * 200) == 0.05
    assert share(1, range(0, 20_000, 100)) < 0.1


def test_returns_take_turns_with_the_policy_where_there_is_a_graph():
    def returns(can_return):
        rollouts, turns = Rollouts(0, 0, 200), []
        for _ in range(6):
            rollouts.count_step(1, True, can_return, trusts_returns=True)
            turns.append(rollouts.is_returning)
        return turns

    assert returns(True) == [False, True] * 3
    assert not any(returns(False))


def test_without_a_plan_no_table_of_states_is_kept():
    agent = agent_for(spaces.Discrete(2), plan=False)
    for _ in range(150):
        agent.act(0)
        agent.observe(0.0, 0, False, False)
    explorer = explorer_of(agent)
    assert explorer.steps > 100
    assert (explorer.graph_steps, explorer.graph.steps, explorer.loops.state_dict()) == (0, 0, {})


def test_noveld_pays_a_rise_in_novelty_on_a_first_visit():
    trainer = agent_for(policy="noveld")._controller.trainer
    bonus = trainer.bonus

    def pays(step):
        trainer.cells.observe(step)
        return bonus.observe(step)

    here, there = np.float32([0, 0]), np.float32([1, 0])
    out, back = (
        Transition(here, 0, 0, there, False, False, {}),
        Transition(there, 0, 0, here, False, False, {}),
    )
    assert [pays(step) for step in (out, back, out)] == [True, False, False]
    bonus.start_episode()
    assert pays(out)
    bonus.novelty = lambda observations: observations[:, 0]
    before, after = np.float32([[2], [8]]), np.float32([[3], [3]])
    assert bonus.rewards(before**2, None, after**2).tolist() == [2, 0]  # Of the errors' norms.


def test_the_members_learn_a_count():
    agent = agent_for(spaces.Discrete(3), policy="coin-flips", replay_size=5000)
    seen = np.random.default_rng(0).choice(2, 4001, p=[0.98, 0.02])
    ends = np.arange(4000) == 3999
    steps = {"actions": np.zeros(4000, int), "rewards": np.zeros(4000), "terminations": ends}
    agent.learn_from([steps | {"observations": seen, "truncations": np.zeros(4000, bool)}])
    often, seldom, never = (agent.q_values(each).std[0] for each in range(3))
    assert often < seldom < never


@pytest.mark.parametrize("policy", ["coin-flips", "count"])
def test_both_backends_give_one_explorer(policy):
    def weights(backend):
        agent = agent_for(policy=policy, burn_in=100, backend=backend)
        wander(agent, 16, reward=1.0)
        assert explorer_of(agent)._by_network.learner.backend == backend
        assert explorer_of(agent)._by_network.learner.updates == 4
        return explorer_of(agent).state_dict()["by_network"]["learner"]["weights"]

    torch.testing.assert_close(weights("compiled"), weights("torch"), rtol=0, atol=1e-3)


@pytest.mark.parametrize("env", [Toy, SlipperyChain, decoy_maze])
@pytest.mark.parametrize("policy", ["coin-flips", "count", "noveld"])
def test_it_resumes_exactly(policy, env):
    train("whole", env=env, policy=policy, steps=500)
    train("parts", env=env, policy=policy, steps=333)
    resume("parts", steps=500, env=env)
    assert_same_run("whole", "parts")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"policy": "greedy", "explorer": True}, "members or noise"),
        ({"explorer_kwargs": {"gamma": 1}}, "gamma < 1"),
        ({"explorer_kwargs": {"gama": 0.9}}, "gamma"),
        ({"explorer_kwargs": {"n_step": 2.5}}, "whole number"),
        ({"explorer_kwargs": {"min_share": "half"}}, "explorer_kwargs is"),
    ],
)
def test_what_cannot_explore_is_refused(settings, message):
    with pytest.raises(rl_dropout.UserError, match=message):
        agent_for(**settings)


@pytest.mark.parametrize(
    ("most_cells", "starts", "slips", "is_given_up"),
    [(20, 30, 0.1, True), (20, 1, 0.1, False), (20, 30, 0, False), (40, 30, 0.1, False)],
)
def test_a_large_table_of_uncertain_levels_is_left_to_the_network(
    most_cells, starts, slips, is_given_up, monkeypatch
):
    for module in ("explorer", "exploration_values"):
        monkeypatch.setattr(f"rl_dropout.learning.{module}.MOST_CELLS", most_cells)
    agent, rng = agent_for(spaces.Discrete(30), policy="count"), np.random.default_rng(0)
    for episode in range(20):
        agent.reset()
        place = episode % starts
        for step in range(30):
            agent.act(place, explore=True)
            place = (place + 1 + (rng.random() < slips)) % 30
            agent.observe(0.0, place, False, step == 29)
        if episode == 9:  # What it has seen of the starts is saved.
            agent.save("agent.pt")
            agent = rl_dropout.load_agent("agent.pt")
    explorer = explorer_of(agent)
    assert explorer.graph.is_given_up == is_given_up
    assert (explorer._by_network._few_counts is None) == (most_cells < 30)
