import math

import numpy as np
import pytest

from rl_dropout.comparison.decision import decide, looks_for
from rl_dropout.comparison.floor import Floor
from rl_dropout.comparison.report.verdict import headline
from rl_dropout.comparison.statistics import stratified_p_value


def scores(**arms):
    return {name: np.atleast_2d(np.array(values, float)) for name, values in arms.items()}


def test_the_three_answers_differ():
    spread = np.arange(10) / 10
    winner = decide(scores(a=spread, b=spread + 5), margin=1)
    equal = decide(scores(a=spread, b=spread + 0.05, c=spread - 5), margin=1)
    undecided = decide(scores(a=10 * spread, b=10 * spread + 2), margin=0.1)
    assert headline(winner, 10) == "Best: b. It beats a (p < 0.001)."
    assert headline(equal, 10) == (
        "Practically equal: b and a, to within 1.000. Clearly beaten: c."
    )
    # b wins 68 of 100 pairings: (1.96 + 0.84)² / (6 × 0.18²) = 40.4, but the margin gives no less.
    assert headline(undecided, 10) == (
        "Undecided: b leads, but cannot be told from a. "
        "About 31 more seeds would tell which is best: --seeds 41."
    )


def test_a_sure_gap_inside_the_margin_is_no_win():
    spread = np.arange(10) / 1000
    assert decide(scores(a=spread, b=spread + 0.1), margin=1).kind == "equal"


def test_a_winner_must_beat_every_arm_and_dropping_one_splits_the_error():
    four = np.arange(4)
    assert decide(scores(a=four, b=four + 10, c=four), 0).kind == "winner"  # p = 2 / 70.
    assert decide(scores(a=four[:3], b=four[:3] + 10), 0).kind == "undecided"
    tied = decide(scores(a=four, b=four + 10, c=four + 10), 0)
    assert (tied.kind, tied.unbeaten) == ("undecided", ["a", "b", "c"])


def test_no_arm_is_best_by_ranks_while_disasters_put_its_mean_behind():
    arms = scores(risky=[*range(100, 124), *[-1000] * 6], steady=range(50, 80))
    assert headline(decide(arms, 0), 30).startswith(
        "Undecided: risky usually does better than steady, but its bad seeds put its mean behind."
    )
    assert decide(arms, 0, by="mean").best == ["steady"]
    assert decide(arms, margin=100).kind == "undecided"  # Nor are they equal.


def test_a_losers_disasters_and_a_winners_luck_do_not_hide_a_win():
    good = [-15, -16, -17, -18, -19, -20, -30, 9000]
    poor = [-25, -200, -210, -220, -230, -240, -250, -90_000]
    assert decide(scores(good=good, poor=poor), 0).kind == "winner"


def test_rounding_decides_nothing_and_a_tie_has_no_leader():
    for seeds, expected in [(5, "A tie: a and b."), (2, "Undecided: none of a and b is")]:
        decision = decide(scores(a=[0.3] * seeds, b=[0.1 + 0.2] * seeds), margin=0)
        assert headline(decision, seeds).startswith(expected)
    assert decide(scores(a=[0.3] * 5, b=[0.30001] * 5), margin=0).kind == "winner"


def test_the_looks_start_where_a_clear_gap_could_tell():
    assert looks_for(30) == (5, 8, 12, 19, 30)
    assert looks_for(4) == (4,)


def test_luck_does_not_pass_the_floor_but_one_seed_that_learns_does():
    floor = Floor.of(np.tile([10.0, 30.0], 200), best=30)
    assert floor.level == 20
    assert not floor.is_passed_by(np.array([28, 14, 29, 19.0]))
    assert floor.is_passed_by(np.array([23, 29.0]))
    assert floor.is_passed_within(np.array([190, 200, 210.0]))
    assert not floor.is_passed_within(np.array([10, 10, 200.0]))
    assert not Floor.of(np.full(9, -200.0), best=-200).is_passed_by(np.full(3, -200.0))


def test_a_few_wild_episodes_do_not_put_the_floor_out_of_reach():
    floor = Floor.of(np.array([-5000, -9000, -30_000, -115_000.0]), best=-13)
    assert floor.is_passed_by(np.array([-27, -30.0]))


def test_a_rare_prize_that_random_play_missed_is_not_learning():
    rng, learned = np.random.default_rng(0), 0
    for _ in range(300):
        floor = Floor.of(1.0 * (rng.random(40) < 0.01), best=1)
        runs = 1.0 * (rng.random((3, 5, 40)) < 0.01)  # Arms, seeds and episodes.
        learned += any(
            any(map(floor.is_passed_within, arm[:, 30:]))
            or any(floor.is_passed_by(part.mean(axis=1)) for part in (arm, arm[:, 30:], arm[:, :5]))
            for arm in runs
        )
    assert learned <= 15


def test_tasks_are_ranked_apart():
    task = np.array([2.0, 3.0]), np.array([0.0, 1.0])
    far_higher = task[0] + 100, task[1] + 100
    assert stratified_p_value([task, far_higher]) == pytest.approx(2 / 36)


@pytest.mark.parametrize("is_censored", [False, True])
def test_looking_five_times_gives_identical_arms_a_winner_at_most_one_time_in_twenty(is_censored):
    rng, looks, winners = np.random.default_rng(0), looks_for(20), 0
    for _ in range(300):
        both = rng.normal(size=(2, 20))
        both[both < (0 if is_censored else -math.inf)] = -math.inf
        winners += decide(scores(a=both[0], b=both[1]), 0, looks).kind == "winner"
    assert 0 < winners <= 15
