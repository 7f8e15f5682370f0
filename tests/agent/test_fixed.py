"""Fixed agents: a rule, a saved agent, one action and random play. Every score is their own."""

import random
import shutil
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from support import ROOT, Toy, assert_same_run, compare, resume, summary, train

import rl_dropout
from rl_dropout import UserError
from rl_dropout.cli.compare import main as compare_agents
from rl_dropout.cli.export import main as export_agent
from rl_dropout.cli.train import main as train_agent
from rl_dropout.cli.watch import main as watch_agent
from rl_dropout.storage.logs import read_log


@pytest.fixture
def shop(monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    shutil.copy(ROOT / "envs/shop.py", ".")
    sys.path.append(str(Path.cwd()))
    return __import__("shop")


def plain_loop(env, rule, seed, episodes):
    returns = []
    for episode in range(episodes):
        observation, total, is_over = env.reset(seed=None if episode else seed)[0], 0, False
        while not is_over:
            observation, reward, terminated, truncated, _ = env.step(rule(observation))
            total, is_over = total + reward, terminated or truncated
        returns.append(total)
    return returns


def test_a_rules_scores_are_those_of_a_plain_loop(shop, started):
    arms = {"today": {"fixed": shop.reorder}}
    result = compare(policies=["greedy"], arms=arms, env=shop.Shop, steps=560, evaluation_steps=168)
    for row in result.results[2:]:
        seeds = summary(row["folder"])
        trained = plain_loop(shop.Shop(), shop.reorder, seeds["env_seed"], 10)
        scored = plain_loop(shop.Shop(), shop.reorder, seeds["evaluation_env_seed"], 3)
        assert row["arm"] == "today"
        assert [row["exploring"], row["greedy"]] == pytest.approx(
            [np.mean(trained), np.mean(scored)]
        )


def test_the_command_makes_an_arm_of_each_and_notices_an_edit(shop, started):
    del sys.modules["shop"]
    command = "--env shop:Shop --fixed rules:less 0 random --policies greedy --steps 200 --seeds 1"
    for crates in (1, 2):
        Path("rules.py").write_text(f"def less(observation):\n    return {crates}")
        assert compare_agents([*command.split(), "--out", "study"]) == 0
    arms = ["rules-less", "always-0", "random", "greedy"]
    assert started[:5] == [f"study/{arm}/seed-0" for arm in [*arms, arms[0]]]
    assert "| gamma |" not in Path("study/report.md").read_text()


def test_a_saved_agent_plays_as_it_would_if_loaded_and_its_run_needs_it_no_more():
    source = train("source", env="CartPole-v1", history=3, steps=600).folder
    agent, env = rl_dropout.load_agent(source), gymnasium.make("CartPole-v1")
    for name, fixed in (("path", "source"), ("object", agent)):
        run = train(name, env="CartPole-v1", fixed=fixed, seed=4)
    assert Path("path/episodes.csv").read_text() == Path("object/episodes.csv").read_text()
    observation, total, is_over = env.reset(seed=run.summary["env_seed"])[0], 0, False
    while not is_over:
        observation, reward, is_over, *_ = env.step(agent.act(observation))
        with pytest.MonkeyPatch.context() as patch:  # Its history needs the reward.
            patch.setattr(agent._controller.trainer, "observe", lambda _: None)
            agent.observe(reward, observation, is_over, False)
        total += reward
    assert read_log(Path("path/episodes.csv"))["return"][0] == total

    expected = rl_dropout.load_agent(source).q_values(np.ones(4)).mean
    shutil.rmtree(source)
    assert rl_dropout.load_agent("path").q_values(np.ones(4)).mean.tolist() == expected.tolist()
    assert export_agent(["path", "agent.pt2"]) == 0


def test_a_saved_agent_reaches_workers_and_a_change_to_it_is_noticed():
    train("source", env=Toy, steps=100)
    first = compare(fixed="source", policies=["greedy"], env=Toy, seeds=1)
    resume("source", env=Toy, steps=400)
    second = compare(fixed="source", policies=["greedy"], env=Toy, seeds=1)
    assert [row["status"] for row in first.results + second.results] == ["ok"] * 4
    assert "The code or data of source has changed" in str(second.notes)


class Alternating:
    def __init__(self):
        self.turn = self.episodes = 0

    def reset(self):
        self.episodes += 1

    def __call__(self, observation):
        self.turn += 1
        return (self.turn + self.episodes + random.randrange(2)) % 3


@pytest.mark.parametrize("env", [Toy, "rl_dropout/Forage-v0"])
@pytest.mark.parametrize("fixed", ["random", 2, Alternating(), lambda seen: int(seen[0] > 0.5)])
def test_it_resumes_exactly(fixed, env):
    train("whole", env=env, fixed=fixed, steps=300)
    train("parts", env=env, fixed=fixed, steps=123)
    resume("parts", env=env, fixed=fixed, steps=300)
    assert_same_run("whole", "parts")
    assert getattr(fixed, "turn", 0) == 0


def test_a_rule_gets_the_environments_own_observation_and_any_mask():
    space = spaces.Dict(level=spaces.Discrete(3, start=5), action_mask=spaces.MultiBinary(2))
    calls = []

    def rule(observation, mask):
        calls.append((observation["level"], mask.tolist()))
        return 8

    agent = rl_dropout.Agent(space, spaces.Discrete(2, start=7), fixed=rule)
    assert agent.act({"level": 6, "action_mask": np.array([0, 1])}) == 8
    assert calls == [(6, [False, True])]
    with pytest.raises(UserError, match="learns nothing"):
        agent.learn_from([])


def test_random_play_is_even_over_the_legal_actions():
    agent = rl_dropout.Agent(spaces.Discrete(1), spaces.Discrete(3), fixed="random")
    counts = np.bincount([agent.act(0, mask=[1, 0, 1]) for _ in range(1000)])
    assert counts == pytest.approx([500, 0, 500], rel=0.1)


def test_a_policy_that_is_a_rule_is_pointed_to_fixed_and_gets_no_greedy_score(shop, started):
    class Reorder(rl_dropout.Policy):
        def act(self, q, step, rng):
            return shop.reorder(q.observation)

    result = compare(policies=[Reorder, "greedy"], env=shop.Shop, metric="greedy", seeds=4)
    assert result.verdict.count("No decision: no run of Reorder has a score") == 1
    assert [row["greedy"] is None for row in result.results] == [True] * 4 + [False] * 4
    assert "give it as fixed" in str(result.notes)


def test_a_later_choice_of_policy_ends_a_files_fixed():
    Path("mine.toml").write_text("fixed = 2")
    assert train(config="mine.toml", env=Toy).summary["policy"] == "always 2"
    assert train(config="mine.toml", env=Toy, policy="ucb").summary["policy"] == "ucb"


def test_tuning_the_learner_leaves_a_fixed_arm_alone(started):
    compare(
        fixed=2, policies=["greedy"], env=Toy, seeds=1, tuning_seeds=1, sweep={"gamma": [0, 0.5]}
    )
    assert [folder for folder in started if "always" in folder] == ["study/always-2/seed-0"]


@pytest.mark.parametrize(
    "show", ["", "thompson", "--race greedy", "--race greedy --env CartPole-v1"]
)
def test_the_viewer_shows_it(show):
    assert watch_agent([*show.split(), "--fixed", "1", "--steps", "5", "--record", "a.gif"]) == 0
    assert Path("a.gif").stat().st_size > 1000


@pytest.mark.parametrize(
    ("fixed", "message"),
    [
        ("7", "fixed is 7, but the actions are 0 to 4"),
        ("shop:Shop", "Cannot use Shop as a fixed rule"),
        ("shop:missing", "has no 'missing'"),
        ("shop.py:reorder", "Leave out the .py"),
        ("nowhere/agent.pt", "no run or agent at"),
        ("thompson", "thompson was trained on the observations"),
        ("numpy:mean", "The rule mean returned"),
    ],
)
def test_a_mistake_is_named_before_any_run(fixed, message, shop, capsys):
    assert compare_agents(["--env", "shop:Shop", "--fixed", fixed, "--out", "study"]) == 2
    assert message in capsys.readouterr().err
    assert not Path("study").exists()


def test_a_function_is_not_exported(shop, capsys):
    command = "--env shop:Shop --fixed shop:reorder --steps 60 --gamma 0.5 --out run"
    assert train_agent(command.split()) == 0
    assert export_agent(["run", "rule.pt2", "--trust"]) == 2
    errors = capsys.readouterr().err
    assert "shop:reorder is a fixed rule and has no network" in errors
    assert "--gamma has no effect on shop:reorder" in errors


class PaysForCheating(Toy):
    """The one action that pays is masked."""

    def action_masks(self):
        return [1, 1, 0]


@pytest.mark.parametrize("rule", [2, lambda observation: 2])
def test_a_rule_cannot_win_by_breaking_a_mask(rule):
    with pytest.raises(UserError, match="2, which the mask forbids"):
        compare(env=PaysForCheating, policies=["greedy"], fixed=rule)


def test_a_rule_may_be_freed_of_the_masks_that_bind_the_others(started):
    arms = {"bound": {"fixed": "random"}, "free": {"fixed": 2, "action_masks": False}}
    study = compare(env=PaysForCheating, arms=arms, seeds=1)
    assert {row["arm"]: row["greedy"] for row in study.results} == {"bound": 0, "free": 7}
