"""Pairing by seed, and verdicts where a run or an arm lacks a fair score."""

import itertools
import math
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from scipy import stats
from support import Toy, compare

import rl_dropout
from rl_dropout.comparison.decision import decide, level_of, looks_for
from rl_dropout.comparison.metrics import METRICS
from rl_dropout.comparison.question import Question
from rl_dropout.comparison.report.cautions import _of_the_leader
from rl_dropout.comparison.row_errors import RowErrors
from rl_dropout.comparison.settings import Study
from rl_dropout.comparison.statistics import luck_shared, mean_p_value, without_shared_luck

pytestmark = pytest.mark.usefixtures("started")


def correlated(rng, correlation, seeds=10):
    shared, own = rng.normal(size=seeds), rng.normal(size=(2, seeds))
    return math.sqrt(correlation) * shared + math.sqrt(1 - correlation) * own


def test_without_shared_luck_welchs_test_is_the_paired_one():
    ours, theirs = correlated(np.random.default_rng(0), 0.95) + np.array([[0.3], [0]])
    level = stats.ttest_rel(ours, theirs).pvalue
    assert mean_p_value([without_shared_luck(ours, theirs, level)]) == pytest.approx(level)


@pytest.mark.parametrize(("ahead", "least", "most"), [(0, 0, 0.06), (1, 0.68, 1)])
def test_pairing_finds_a_small_steady_gain_and_no_false_one(ahead, least, most):
    rng, wins = np.random.default_rng(0), []
    for _ in range(500):
        ours, theirs = correlated(rng, 0.95)
        scores = {"ours": ours[None] + ahead * math.sqrt(0.1), "theirs": theirs[None]}
        wins.append(decide(scores, 0, shares_seeds=True).kind == "winner")
    assert least <= np.mean(wins) <= most


def test_luck_is_shared_only_where_that_is_clear():
    rng = np.random.default_rng(0)
    assert np.mean([bool(luck_shared(*correlated(rng, 0))) for _ in range(500)]) < 0.03
    luck = np.arange(6.0)
    assert len(luck_shared(np.append(luck, 9), np.where(luck == 2, np.nan, luck))[0]) == 5
    assert not luck_shared(luck, np.where(luck == 0, -np.inf, luck))
    assert not luck_shared(luck[:3], luck[:3])


def test_looks_that_are_far_apart_share_five_per_cent_equally():
    assert level_of(looks_for(1000)) == 0.01 < level_of(looks_for(30))


class Shop(Toy):
    """Each episode has its own demand, and the action adds to every step's takings."""

    def reset(self, *, seed=None, options=None):
        outcome = super().reset(seed=seed)
        self.demand = self.np_random.lognormal(2, 1)
        return outcome

    def step(self, action):
        observation, _, *ending = super().step(action)
        return observation, self.demand + (0, 1, -60)[action], *ending


def test_a_rule_that_is_better_on_every_seed_wins():
    study = compare(env=Shop, arms={"today": {"fixed": 0}, "new": {"fixed": 1}}, seeds=5, margin=0)
    assert (study.decision, study.best) == ("winner", ["new"])
    for row in study.gaps:
        assert [row["low"], row["gap"], row["high"]] == pytest.approx([7, 7, 7], abs=1e-3)


def test_runs_of_other_seeds_are_not_paired():
    compare("today", env=Shop, arms={"today": {"fixed": 0}}, seeds=5)
    compare("new", env=Shop, arms={"new": {"fixed": 1}}, seeds=5, seed=1)
    assert all(row["low"] < 0 for row in rl_dropout.compare(runs=["today", "new"]).gaps)


class Pit(gymnasium.Env):
    """The bold action pays more, but may fall where every step costs and nothing ends."""

    observation_space, action_space = spaces.Discrete(2), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.is_stuck, self.age = False, 0
        return 0, {}

    def step(self, action):
        self.age += 1
        self.is_stuck |= bool(action and self.age == 1 and self.np_random.random() < 0.4)
        if self.is_stuck:
            return 1, -1.0, False, False, {}
        return 0, 1.0 + action, self.age == 100, False, {}


def test_an_arm_that_gets_stuck_loses_and_none_of_its_runs_is_left_out():
    study = compare(env=Pit, arms={"safe": {"fixed": 0}, "bold": {"fixed": 1}}, steps=900, seeds=10)
    assert (study.decision, study.best) == ("winner", ["safe"])
    assert all(row["exploring"] is not None for row in study.results)
    assert study.gaps[0]["low"] < study.gaps[0]["gap"] < study.gaps[0]["high"]


@pytest.mark.parametrize("first_nan", [0, 600])  # Random play meets it, or only the runs do.
def test_a_nan_in_the_deciding_measure_is_an_error(first_nan):
    class Costly(Toy):
        def step(self, action):
            *outcome, _ = super().step(action)
            return *outcome, {"cost": math.nan if action and self.steps > first_nan else 1}

    arms = {"plain": {"fixed": 0}, "hides": {"fixed": 1}}
    with pytest.raises(rl_dropout.UserError, match=r"info\['cost'\] decides the study"):
        compare(env=Costly, arms=arms, metric="min:cost", steps=700, seeds=1)


class Blind(rl_dropout.Policy):
    def act(self, q, step, rng):
        return 0


@pytest.mark.parametrize("world", [{"env": Toy}, {"envs": {"a": {"env": Toy}, "b": {"env": Shop}}}])
def test_the_others_are_judged_where_one_arm_has_no_final_score(world):
    arms = {"blind": {"policy": Blind}, "first": {"fixed": 0}, "best": {"fixed": 2}}
    study = compare(arms=arms, seeds=4, metric="greedy", **world)
    assert "leaves out blind" in study.verdict.splitlines()[0]
    assert "blind" not in study.best
    assert "nan" not in study.verdict + str(study.table) + str(study.summary)


def bounds_in(cell):
    return [float(each) for each in cell.partition("[")[2].partition("]")[0].split(", ")]


def test_intervals_stay_inside_what_is_possible():
    river = {"env": "rl_dropout/RiverSwim-v0", "arms": {"up": {"fixed": 1}}, "steps": 20}
    coverage = compare("river", metric="coverage", seeds=3, **river)
    assert len({row["coverage"] for row in coverage.results}) > 1
    assert bounds_in(coverage.summary[1][2])[1] == 6

    envs = {name: {"env": Toy, "seed": seed} for seed, name in enumerate("ab")}
    lucky = {"burn_in": 0, "learning_starts": 200, "metric": "greedy", "evaluation_steps": 1}
    overall = compare("both", envs=envs, policies=["greedy"], fixed=2, seeds=2, **lucky)
    # An episode earns 0 to 7, and random play a third of that.
    ends = list(itertools.chain(*(bounds_in(row[1]) for row in overall.summary[1:])))
    assert -0.6 < min(ends) < max(ends) <= 1


@pytest.mark.parametrize(("random", "words"), [(2.7, "is ahead of"), (300, "does no better than")])
def test_an_unsteady_leader_is_not_said_to_be_behind_random_play(random, words):
    metric = METRICS["exploring"]
    scores = {"unsteady": np.array([0, 278, 556.0])} | {
        f"idle {n}": np.full(3, 5.0) for n in range(6)
    }
    no_rows, limits = RowErrors({}, metric, None), (0, math.inf)
    question = Question(metric, Study(seeds=3), scores, 0, limits, random, ["idle 0"], no_rows)
    assert f"unsteady, {words} random play" in _of_the_leader(SimpleNamespace(deciding=question))
