"""The two answers, the gaps, the user's own measures, and the agent that is handed over."""

import csv
import io
import re
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from support import ROOT, Toy, compare, saved, summary

import rl_dropout
from rl_dropout import UserError
from rl_dropout.cli.compare import main
from rl_dropout.cli.export import main as export_agent
from rl_dropout.cli.watch import main as watch_agent

pytestmark = pytest.mark.usefixtures("started")


class Levers(gymnasium.Env):
    """Episodes of ten steps, in which action a pays pays[a] and wastes wastes[a]."""

    def __init__(self, pays=(0, 1, 2), endless=False, wastes=(0, 1, 2)):
        self.observation_space = gymnasium.spaces.Box(0, 1, (1,))
        self.action_space = gymnasium.spaces.Discrete(len(pays))
        self.pays, self.endless, self.wastes = pays, endless, wastes

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age = 0
        return np.ones(1, np.float32), {}

    def step(self, action):
        self.age += 1
        is_over = self.age == 10 and not self.endless
        info = {"waste": self.wastes[action]}
        return np.ones(1, np.float32), self.pays[action], is_over, False, info


class Worst(rl_dropout.Policy):
    """Explores at a loss: it takes the worst action on 3 steps of 4."""

    q_model = "plain"

    def act(self, q, step, rng):
        q.mean()
        return 0 if step % 4 else 2


LEARNS = {"env": Levers, "gamma": 0.0, "learning_rate": 0.02, "update_every": 1, "steps": 300}
LEARNS |= {"burn_in": 0}
ARMS = {"today": {"fixed": 1}, "explorer": {"policy": Worst}}


def test_an_arm_can_lose_while_it_learns_and_end_best():
    study = compare(arms=ARMS, seeds=4, **LEARNS)
    answers = {name: (each.decision, each.best) for name, each in study.answers.items()}
    assert answers == {"exploring": ("winner", ["today"]), "greedy": ("winner", ["explorer"])}
    assert study.best == ["today"] and "today is fixed" in Path("study/winner.toml").read_text()
    assert [list(row.values()) for row in study.gaps] == [
        ["explorer", "exploring", -5, -5, -5],
        ["explorer", "greedy", 10, 10, 10],
    ]
    with Path("study/gaps.csv").open() as file:
        assert list(csv.reader(file))[:2] == [
            ["arm", "metric", "gap", "low", "high"],
            ["explorer", "exploring", "-5", "-5", "-5"],
        ]
    # 30 episodes lose 5 each, and the final policy gains 1 a step.
    assert "Over 30 episodes of each, learning cost 150.0 [150.0, 150.0] in all" in study.verdict
    assert "pays back in about 150 steps" in study.verdict
    assert compare(arms=ARMS, seeds=4, metric="greedy", **LEARNS).best == ["explorer"]


class Wager(Levers):
    """Action 0 earns 1 in 10 steps. The others lose 10 at once, or win 10 after 100 steps."""

    def step(self, action):
        if not self.age:
            self.lasts, self.pays = [(1, -10), (100, 10)][self.np_random.integers(2)]
        self.age += 1
        lasts, pays = (self.lasts, self.pays) if action else (10, 1)
        is_over = self.age >= lasts
        return np.ones(1, np.float32), pays * is_over, is_over, False, {"bill": is_over}


def test_a_short_evaluation_does_not_favour_long_episodes():
    settings = {"env": Wager, "steps": 100, "evaluation_steps": 100, "judge": "mean"}
    study = compare(arms={"wager": {"fixed": 1}}, seeds=100, **settings)
    assert abs(np.mean([row["greedy"] for row in study.results])) < 2  # With the bias, it is 3.9.


def test_an_episode_that_never_ends_wins_nothing_on_a_tracked_key():
    class Stall(Levers):
        def step(self, action):
            return np.ones(1, np.float32), -1, action > 0, False, {"bill": 10 * action}

    arms = {"stalls": {"fixed": 0}, "pays": {"fixed": 1}}
    settings = {"env": Stall, "seeds": 4, "metric": "min:bill", "evaluation_steps": 5000}
    assert compare(arms=arms, **settings).best == ["pays"]


def test_payback_is_counted_in_the_final_policys_own_episodes():
    class Patience(Levers):
        """Action 0 ends the episode, and 1 earns half of what 2 does."""

        def step(self, action):
            observation, reward, is_over, *rest = super().step(action)
            return observation, reward, is_over or not action, *rest

    study = compare(arms=ARMS, seeds=4, **LEARNS | {"env": Patience, "steps": 400})
    # In four steps it ends three episodes and earns 2, where the rule would earn 30. The final
    # policy gains 1 a step.
    assert "Over 300 episodes of each, learning cost 2,800" in study.verdict
    assert "pays back in about 2,800 steps" in study.verdict


def test_a_task_on_which_random_play_is_ahead_still_counts_overall():
    envs = {
        name: {"env": Levers, "env_kwargs": {"wastes": wastes}}
        for name, wastes in [("x", (9, 1, 2)), ("y", (0, 5, 4))]
    }
    arms = {"one": {"fixed": 1}, "two": {"fixed": 2}}
    study = compare(arms=arms, envs=envs, seeds=4, metric="min:waste")
    assert (study.decision, study.table[0][2:]) == ("undecided", ["x", "y"])


def test_runs_that_auto_added_are_read_with_its_looks():
    arms = {"low": {"fixed": 0}, "high": {"fixed": 2}}
    study = compare(arms=arms, env=Levers, seeds="auto")
    assert "p = 0.033" in study.verdict
    assert "p = 0.033" in rl_dropout.compare(runs=["study"], out="again").verdict


def test_auto_drops_only_an_arm_that_is_beaten_on_both():
    def coin(observation):
        return int(np.random.random() < 0.9)

    def other_coin(observation):
        return int(np.random.random() > 0.1)

    arms = ARMS | {"today": {"fixed": coin}, "twin": {"fixed": other_coin}, "idle": {"fixed": 0}}
    study = compare(arms=arms, seeds="auto", max_seeds=12, margin=0, **LEARNS)
    runs = {row[0]: int(row[1]) for row in study.table[1:]}
    assert runs["idle"] < runs["explorer"] == runs["today"] == 12
    assert "explorer" not in study.answers["exploring"].best


def test_the_best_agent_is_kept_and_scored_on_other_episodes(capsys):
    study = compare(policies=["greedy"], env="CartPole-v1", seeds=3, evaluation_steps=100)
    best = max(study.results, key=lambda row: row["greedy"])
    agent, weights = rl_dropout.load_agent(study.folder), saved(best["folder"])["weights"]
    torch.testing.assert_close(agent.acting_state()["weights"], weights, rtol=0, atol=0)
    pattern = r"best.pt is greedy, seed (\d). It was chosen for ([\d.]+), and scores ([\d.]+) on"
    seed, chosen, fresh = map(float, re.search(pattern, study.verdict).groups())
    assert (seed, chosen) == (best["seed"], pytest.approx(best["greedy"], abs=0.05))
    assert fresh != chosen
    assert export_agent(["study", "agent.pt2"]) == 0
    assert watch_agent(["study", "--steps", "2", "--record", "play.gif"]) == 0


def test_runs_that_are_only_read_give_their_best_agent_if_it_can_be_read(caplog):
    compare(arms={"greedy": {"policy": Worst}}, seeds=1, **LEARNS)
    assert "was not scored again" in rl_dropout.compare(runs=["study"], out="read").verdict
    assert rl_dropout.load_agent("read").steps == 300
    Path("study/greedy/seed-0/checkpoint.pt").write_text("cut off")
    assert rl_dropout.compare(runs=["study"], out="read").results[0]["greedy"] == 20
    assert "There is no best.pt" in caplog.text and not Path("read/best.pt").exists()


def test_no_network_is_handed_over_when_a_fixed_arm_ends_best():
    compare(policies=["greedy"], **LEARNS)
    assert Path("study/best.pt").exists()
    study = compare(policies=["greedy"], fixed=2, **LEARNS | {"steps": 300})
    assert "The fixed policy always 2 is not behind in greedy episode return" in study.verdict
    with pytest.raises(UserError, match="a fixed policy or another"):
        rl_dropout.load_agent("study")


@pytest.mark.parametrize(("endless", "per"), [(False, 10), (True, 1)])
def test_a_tracked_key_is_reported_for_training_and_the_end_and_can_decide(endless, per, started):
    settings = LEARNS | {"arms": ARMS, "seeds": 4, "env_kwargs": {"endless": endless}}
    study = compare(track=["waste"], **settings)
    row = study.results[-1]
    assert (row["exploring:waste"], row["greedy:waste"]) == (0.5 * per, 2 * per)
    assert {"metric": "greedy:waste", "gap": per}.items() <= study.gaps[-1].items()
    started.clear()
    for metric, best in [("min:waste", "today"), ("max:waste", "explorer"), ("auto", "today")]:
        study = compare(metric=metric, **settings)
        assert (study.decision, study.best) == ("winner", [best])
        assert study.answers["greedy"].best == ["explorer"]
    assert started == []


def test_what_info_lacks_is_refused_before_training_and_can_be_corrected(started):
    for wrong, message in [({"metric": "regret"}, "gives none"), ({"track": ["wast"]}, "'wast'")]:
        with pytest.raises(UserError, match=message):
            compare(arms=ARMS, **LEARNS, **wrong)
    assert started == []
    assert compare(arms=ARMS, seeds=1, **LEARNS).results[0]["status"] == "ok"
    assert compare(arms=ARMS, seeds=1, track=["waste"], **LEARNS).results[0]["greedy:waste"] == 10


def test_one_regret_that_is_no_number_is_reported_and_the_rest_stand():
    class Regretful(Levers):
        steps = 0

        def step(self, action):
            self.steps += 1
            return *super().step(action)[:4], {"regret": np.nan if self.steps == 50 else 1}

    study = compare(fixed=1, policies=["greedy"], metric="regret", **LEARNS | {"env": Regretful})
    assert study.results[0]["regret"] == 299
    assert "info['regret'] was no finite number on 1 of its steps" in " ".join(study.notes)


def test_an_infinite_cost_does_not_count_as_none():
    class Ruinous(Levers):
        def step(self, action):
            return *super().step(action)[:4], {"cost": np.inf if action else 1}

    arms = {"safe": {"fixed": 0}, "ruinous": {"fixed": 1}}
    study = compare(arms=arms, metric="min:cost", **LEARNS | {"env": Ruinous})
    assert study.verdict.startswith("No decision")
    assert "ruinous, seeds 0, 1: failed: info['cost'] is inf" in " ".join(study.notes)


def test_a_crash_counts_against_its_arm():
    class Reckless(rl_dropout.Policy):
        q_model = "plain"

        def act(self, q, step, rng):
            return 2 + 0 // (q._q.learner.model.spec.seed % 3 == 0)

    arms = {"careful": {"fixed": 1}, "reckless": {"policy": Reckless}}
    study = compare(arms=arms, seeds=12, **LEARNS | {"steps": 100, "evaluation_steps": 0})
    assert study.best[0] == "careful"
    assert study.summary[2][1:] == ["4 of 12", "n/a (8/12 failed or never ended)"]
    assert sum("ZeroDivisionError" in note for note in study.notes) == 1


def test_terrible_random_play_does_not_make_unequal_arms_equal():
    cliff = {"env": Levers, "env_kwargs": {"pays": (-2, -70, -100_000)}}
    settings = {"arms": {"good": {"fixed": 0}, "bad": {"fixed": 1}}, "seeds": 5}
    for where in (cliff, {"envs": {"a": cliff, "b": cliff}, "out": "two"}):
        for answer in compare(**settings, **where).answers.values():
            assert (answer.decision, answer.best) == ("winner", ["good"])


@pytest.mark.figures
def test_intervals_stay_within_what_is_possible():
    class Lucky(Worst):
        def act(self, q, step, rng):
            return int(q._q.learner.model.spec.seed == 0)

    river = {"env_kwargs": {"pays": (0.005, 0.2), "endless": True}}
    study = compare(policies=[Lucky], seeds=5, **LEARNS | river)
    assert study.summary[1][2].startswith("0.005 [0.005, 0.1")
    with Path("study/curves.csv").open() as file:
        assert {float(row["low"]) for row in csv.DictReader(file)} == {0.005}


@pytest.mark.figures
def test_coverage_is_left_out_where_resets_find_the_cells():
    def levels():
        env = Toy(gymnasium.spaces.Discrete(10**4), on_step=lambda env: {"observation": env.level})
        reset = env.reset
        env.reset = lambda **given: (vars(env).update(level=reset(**given)[0]) or env.level, {})
        return env

    settings = {"fixed": [0, 2], "policies": ["greedy"], "env": levels, "hidden": [2], "seeds": 1}
    assert "Coverage" not in compare(**settings).table[0]
    assert not Path("study/coverage.png").exists() and Path("study/diagnostics.png").exists()
    study = compare(metric="coverage", **settings)
    assert study.verdict.startswith("By your metric (distinct cells")
    assert "No decision" in study.verdict and "Coverage says nothing" in " ".join(study.notes)
    assert summary("study/greedy/seed-0")["coverage"] > 20


def test_the_terminal_gets_a_hundred_columns_in_any_encoding(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "envs")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(written := io.BytesIO(), "cp1252"))
    flags = "--env shop:Shop --fixed shop:reorder --policies epsilon-greedy --track lost_sales "
    flags += "--steps 300 --seeds 2 --epsilon-decay-steps 9000 --burn-in 0 --out study"
    assert main(flags.split()) == 0
    lines = written.getvalue().decode("cp1252").splitlines()
    assert max(map(len, lines)) <= 100
    assert any(r"\u03b5 is still high" in line for line in lines)
    assert any("lost_sales:" in line for line in lines)
