import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rl_dropout.comparison.statistics import (
    holm,
    interquartile_mean,
    interval,
    judge,
    p_value,
    probability_of_improvement,
)


def share_with_a_winner(seeds, gaps, draw, studies=400):
    rng, winners = np.random.default_rng(0), 0
    for _ in range(studies):
        scores = {str(arm): draw(rng, seeds) + gap for arm, gap in enumerate(gaps)}
        winners += any(found in ("better", "worse") for found, _ in judge(scores, "0").values())
    return winners / studies


def normal(rng, seeds):
    return rng.normal(size=seeds)


def often_unsolved(rng, seeds):
    return np.where(rng.random(seeds) < 0.4, -np.inf, rng.integers(3, size=seeds))


@pytest.mark.parametrize("draw", [normal, often_unsolved])
@pytest.mark.parametrize(("seeds", "arms"), [(4, 2), (10, 4), (20, 2)])
def test_identical_arms_rarely_get_a_winner(seeds, arms, draw):
    assert share_with_a_winner(seeds, [0] * arms, draw) <= 0.07  # 5%, and this sample's error.


def test_a_real_gap_is_found():
    assert share_with_a_winner(10, [0, 2], normal, studies=100) > 0.9


def test_findings_name_the_direction_and_need_enough_seeds():
    low, high = np.arange(6.0), np.arange(6.0) + 10
    findings = judge({"base": low + 5, "up": high + 5, "down": low - 5, "same": low + 5}, "base")
    assert [found for found, _ in findings.values()] == ["better", "worse", "unclear"]
    assert judge({"base": low[:3], "up": high[:3]}, "base")["up"][0] == "too few"
    assert judge({"base": np.arange(90.0), "up": np.array([99.0])}, "base")["up"][0] == "too few"


@pytest.mark.parametrize("seeds", [2, 3, 5, 20])
def test_the_interval_covers_the_truth_even_with_few_seeds(seeds):
    low, high = interval(np.random.default_rng(0).normal(size=(seeds, 600)))
    assert 0.92 < np.mean((low < 0) & (high > 0)) < 0.99


@pytest.mark.parametrize(("solved", "seeds"), [(4, 10), (4, 50), (4, 200)])
def test_a_few_solved_seeds_against_none_get_the_exact_p(solved, seeds):
    ours = np.where(np.arange(seeds) < solved, np.arange(seeds), -np.inf)
    exact = 2 * math.comb(seeds, solved) / math.comb(2 * seeds, solved)  # 0.087 for 10 seeds.
    assert p_value(ours, np.full(seeds, -np.inf)) == pytest.approx(exact, rel=0.05)


def test_small_literal_cases():
    assert interquartile_mean([0, 1, 3, 100]) == 2
    assert np.isnan(interval([1.0])).all()
    assert probability_of_improvement(np.array([1.0, 3]), np.array([1.0, 2])) == 0.625
    assert holm([0.04, 0.01, 0.03]) == pytest.approx([0.06, 0.03, 0.06])
    assert p_value(np.arange(5.0), np.full(5, -np.inf)) == pytest.approx(2 / 252)


@given(*[st.lists(st.integers(0, 4).map(float), min_size=1, max_size=6).map(np.array)] * 2)
def test_the_order_of_two_arms_does_not_matter(ours, theirs):
    assert p_value(ours, theirs) == pytest.approx(p_value(theirs, ours))
    both = probability_of_improvement(ours, theirs) + probability_of_improvement(theirs, ours)
    assert both == pytest.approx(1)
