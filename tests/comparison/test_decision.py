import math

import numpy as np
import pytest

from rl_dropout.comparison.decision import decide, looks_for
from rl_dropout.comparison.floor import Floor
from rl_dropout.comparison.report.verdict import headline
from rl_dropout.comparison.statistics import gap_interval, stratified_p_value


def scores(**arms):
    return {name: np.atleast_2d(np.array(values, float)) for name, values in arms.items()}


def test_the_three_answers_differ():
    spread = np.arange(10) / 10
    winner = decide(scores(a=spread, b=spread + 5), margin=1)
    equal = decide(scores(a=spread, b=spread + 0.05, c=spread - 5), margin=1)
    undecided = decide(scores(a=10 * spread, b=10 * spread + 2), margin=0.1)
    assert headline(winner, 10) == "Best: b. It beats a (p < 0.001)."
    assert headline(equal, 10) == (
        "Practically equal: b and a, to within 1.000. Clearly beaten by at least one other arm: c."
    )
    # b wins 68 of 100 pairings: (1.96 + 0.84)² / (6 × 0.18²) = 40.4, but the margin gives no less.
    assert headline(undecided, 10) == (
        "Undecided: b leads, but cannot be told from a. About 31 more seeds would tell: --seeds 41."
    )


def test_a_sure_gap_inside_the_margin_is_no_win():
    spread = np.arange(10) / 1000
    assert decide(scores(a=spread, b=spread + 0.1), margin=1).kind == "equal"


def test_the_leader_must_beat_every_arm_with_the_error_split_among_all_pairs():
    four = np.arange(4)
    assert decide(scores(a=four, b=four + 10), 0).kind == "winner"  # p = 2 / 70.
    assert decide(scores(a=four, b=four + 10, c=four), 0).kind == "undecided"


def test_the_looks_start_where_a_clear_gap_could_tell():
    assert looks_for(2, 30) == (5, 12, 30)
    assert looks_for(8, 30) == (7, 14, 30)
    assert looks_for(2, 4) == (4,)


def test_luck_does_not_pass_the_floor_but_one_seed_that_learns_does():
    floor = Floor.of(np.tile([10.0, 30.0], 200))
    assert floor.level == 20
    assert not floor.is_passed_by(np.array([28, 14, 29, 19.0]))
    assert floor.is_passed_by(np.array([23, 29.0]))
    assert floor.is_passed_by(np.array([20, 20, 20, 200.0]))
    assert not Floor.of(np.full(9, -200.0)).is_passed_by(np.full(3, -200.0))


def test_tasks_are_ranked_apart():
    task = np.array([2.0, 3.0]), np.array([0.0, 1.0])
    far_higher = task[0] + 100, task[1] + 100
    assert stratified_p_value([task, far_higher]) == pytest.approx(2 / 36)


def test_the_gap_s_interval_covers():
    rng = np.random.default_rng(0)
    intervals = [gap_interval(rng.normal(1, 3, 6), rng.normal(0, 1, 6)) for _ in range(200)]
    assert 0.92 <= np.mean([low <= 1 <= high for low, high in intervals]) < 1


@pytest.mark.parametrize("is_censored", [False, True])
def test_looking_three_times_gives_identical_arms_a_winner_at_most_one_time_in_twenty(is_censored):
    rng, looks, winners = np.random.default_rng(0), looks_for(2, 20), 0
    for _ in range(300):
        both = rng.normal(size=(2, 20))
        both[both < (0 if is_censored else -math.inf)] = -math.inf
        winners += decide(scores(a=both[0], b=both[1]), 0, looks).kind == "winner"
    assert 0 < winners <= 15
