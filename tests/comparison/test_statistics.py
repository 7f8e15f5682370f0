import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from rl_dropout.comparison.decision import decide
from rl_dropout.comparison.evidence import Band
from rl_dropout.comparison.statistics import (
    gap_interval,
    interquartile_mean,
    interval,
    mean_p_value,
    p_value,
    probability_of_improvement,
    unequal_spreads_p_value,
)


def share_with_a_winner(seeds, gaps, draw, studies=400, by="ranks"):
    rng, winners = np.random.default_rng(0), 0
    for _ in range(studies):
        scores = {str(arm): draw(rng, seeds)[None] + gap for arm, gap in enumerate(gaps)}
        winners += decide(scores, 0, by=by).kind == "winner"
    return winners / studies


def normal(rng, seeds):
    return rng.normal(size=seeds)


def often_unsolved(rng, seeds):
    return np.where(rng.random(seeds) < 0.4, -np.inf, rng.integers(3, size=seeds))


@pytest.mark.parametrize("draw", [normal, often_unsolved])
@pytest.mark.parametrize(("seeds", "arms"), [(4, 2), (10, 4), (20, 2)])
def test_identical_arms_rarely_get_a_winner(seeds, arms, draw):
    assert share_with_a_winner(seeds, [0] * arms, draw) <= 0.07  # 5%, and this sample's error.


@pytest.mark.parametrize("judge", ["ranks", "mean"])
def test_a_real_gap_is_found(judge):
    assert share_with_a_winner(10, [0, 2], normal, studies=100, by=judge) > 0.9


def test_the_two_other_tests_agree_with_scipys():
    rng = np.random.default_rng(0)
    task = rng.normal(1, 3, 9).round(), rng.normal(0, 1, 14).round()
    assert unequal_spreads_p_value([task]) == pytest.approx(stats.brunnermunzel(*task).pvalue)
    assert mean_p_value([task]) == pytest.approx(stats.ttest_ind(*task, equal_var=False).pvalue)
    assert mean_p_value([(np.ones(3), np.zeros(3))]) == 2 / 20  # Three seeds can never tell.


@pytest.mark.parametrize("seeds", [2, 3, 5, 20])
def test_the_interval_covers_the_truth_even_with_few_seeds(seeds):
    low, high = interval(np.random.default_rng(0).normal(size=(seeds, 600)))
    assert 0.92 < np.mean((low < 0) & (high > 0)) < 0.99


@pytest.mark.parametrize("seeds", [(5, 5), (4, 12)])
def test_a_gaps_interval_covers_the_truth_with_unequal_spreads(seeds):
    rng = np.random.default_rng(0)
    pairs = [(rng.normal(1, 4, seeds[0]), rng.normal(0, 1, seeds[1])) for _ in range(500)]
    low, high = np.transpose([gap_interval(*pair, interquartile_mean) for pair in pairs])
    assert 0.92 < np.mean((low < 1) & (high > 1)) < 0.99


@pytest.mark.parametrize(("solved", "seeds"), [(4, 10), (4, 50), (4, 200)])
def test_a_few_solved_seeds_against_none_get_the_exact_p(solved, seeds):
    ours = np.where(np.arange(seeds) < solved, np.arange(seeds), -np.inf)
    exact = 2 * math.comb(seeds, solved) / math.comb(2 * seeds, solved)  # 0.087 for 10 seeds.
    assert p_value(ours, np.full(seeds, -np.inf)) == pytest.approx(exact, rel=0.05)


def test_small_literal_cases():
    assert interquartile_mean([0, 1, 3, 100]) == 2
    assert np.isnan(interval([1.0])).all()
    assert probability_of_improvement(np.array([1.0, 3]), np.array([1.0, 2])) == 0.625
    assert p_value(np.arange(5.0), np.full(5, -np.inf)) == pytest.approx(2 / 252)


@given(*[st.lists(st.integers(0, 4).map(float), min_size=1, max_size=6).map(np.array)] * 2)
def test_the_order_of_two_arms_does_not_matter(ours, theirs):
    assert p_value(ours, theirs) == pytest.approx(p_value(theirs, ours))
    both = probability_of_improvement(ours, theirs) + probability_of_improvement(theirs, ours)
    assert both == pytest.approx(1)


def test_a_band_of_few_seeds_holds_the_truth_as_often_as_it_says():
    curves = np.random.default_rng(0).normal(size=(4, 1000))
    band = Band.of(np.arange(1000.0), curves, (curves.min(), curves.max()))
    assert np.mean((band.low < 0) & (band.high > 0)) > 0.94
