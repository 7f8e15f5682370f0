"""From the arms' scores to a decision. All of this is a pure function, so it can be simulated.

The 5% is split equally among all pairs of arms and all looks. So it holds although the leader is
picked after seeing the data, and although the seeds stop when the answer is known.
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import stats

from rl_dropout.comparison.statistics import (
    ALPHA,
    Doubles,
    interquartile_mean,
    probability_of_improvement,
    seeds_to_tell,
    stratified_p_value,
)

LOOKS = 3
MOST_SEEDS = 1000  # A forecast of more than this says only that.
POWER = 0.8

# An arm's scores: [tasks, seeds], more is better. NaN is unknown, and −∞ never got there.
Scores = Mapping[str, Doubles]
Kind = Literal["winner", "equal", "undecided", "nothing learned"]


@dataclass(frozen=True)
class Decision:
    kind: Kind
    ranking: list[str]  # Every arm, with the leader first.
    unbeaten: list[str]
    best: list[str]  # The leader, and the arms that cannot be told from it or are equal to it.
    margin: float
    p_value: float  # Adjusted. The largest with which an arm was beaten.
    seeds_needed: int = 0  # In all, if it is undecided.


def looks_for(arms: int, cap: int) -> tuple[int, ...]:
    """The numbers of seeds at which to look. The first is the least that could tell."""
    first = seeds_to_tell(LOOKS * max(math.comb(arms, 2), 1))
    if first >= cap:
        return (cap,)
    return tuple(sorted({round(seeds) for seeds in np.geomspace(first, cap, LOOKS)}))


def merit(scores: Doubles) -> tuple[float, float, float]:
    """The interquartile mean. The rest breaks ties, as between arms that mostly fail."""
    known = scores[~np.isnan(scores)]
    finite = known[np.isfinite(known)]
    if not len(finite):
        return -math.inf, 0, len(known)
    return float(interquartile_mean(known)), len(finite) / len(known), float(finite.mean())


def decide(scores: Scores, margin: float, looks: Sequence[int] = ()) -> Decision:
    """Without `looks`, there is one look at all the seeds."""
    looks = looks or [max(each.shape[1] for each in scores.values())]
    tests = len(looks) * max(math.comb(len(scores), 2), 1)
    left = list(scores)
    p_values: list[float] = []
    for index, seeds in enumerate(looks):
        if index and any(scores[arm].shape[1] < seeds for arm in left):
            break
        beaten = _beaten({arm: scores[arm][:, :seeds] for arm in left}, ALPHA / tests)
        left = [arm for arm in left if arm not in beaten]
        p_values += beaten.values()

    ranking = sorted(scores, key=lambda arm: (arm in left, merit(scores[arm])), reverse=True)
    leader, *others = ranking
    level = ALPHA / tests
    equals = [arm for arm in others if _are_equal(scores[leader], scores[arm], margin, level)]
    unsettled = [arm for arm in others if arm in left and arm not in equals]
    best = [arm for arm in ranking if arm in left or arm in equals]
    p_value = tests * max(p_values, default=0)
    if not unsettled:
        return Decision("equal" if equals else "winner", ranking, left, best, margin, p_value)
    needed = max(_seeds_to_settle(scores[leader], scores[arm], margin, tests) for arm in unsettled)
    return Decision("undecided", ranking, left, best, margin, p_value, needed)


def _beaten(scores: Scores, level: float) -> dict[str, float]:
    """The arms that one ranked above them beats, each with its least p-value."""
    ranking = sorted(scores, key=lambda arm: merit(scores[arm]), reverse=True)
    beaten: dict[str, float] = {}
    for higher, lower in itertools.combinations(ranking, 2):
        if (p_value := _p_of_better(scores[higher], scores[lower])) <= level:
            beaten[lower] = min(p_value, beaten.get(lower, 1))
    return beaten


def _tasks(ours: Doubles, theirs: Doubles) -> list[tuple[Doubles, Doubles]]:
    """The known scores of the two, in each task where both have at least two."""
    pairs = [(a[~np.isnan(a)], b[~np.isnan(b)]) for a, b in zip(ours, theirs, strict=True)]
    return [(a, b) for a, b in pairs if min(len(a), len(b)) > 1]


def _chance_of_better(ours: Doubles, theirs: Doubles) -> float:
    chances = [probability_of_improvement(*task) for task in _tasks(ours, theirs)]
    return sum(chances) / len(chances) if chances else 0.5


def _p_of_better(ours: Doubles, theirs: Doubles) -> float:
    is_ahead = _chance_of_better(ours, theirs) > 0.5
    return stratified_p_value(_tasks(ours, theirs)) if is_ahead else 1.0


def _are_equal(leader: Doubles, other: Doubles, margin: float, level: float) -> bool:
    """Whether each would beat the other, given the margin as a start."""
    if not (margin and abs(merit(leader)[0] - merit(other)[0]) <= margin):
        return False
    return max(_p_of_better(other + margin, leader), _p_of_better(leader + margin, other)) <= level


def _seeds_to_settle(leader: Doubles, other: Doubles, margin: float, tests: int) -> int:
    """By Noether's (1987) formula, for a win or for equality, whichever is nearer."""
    tasks, seeds = leader.shape
    if not _tasks(leader, other):
        return max(seeds + 1, seeds_to_tell(tests))
    ahead = _chance_of_better(leader, other), _chance_of_better(other + margin, leader)
    z = stats.norm.isf(ALPHA / tests / 2) + stats.norm.ppf(POWER)
    needed = z**2 / (6 * tasks * max(max(ahead) - 0.5, 1e-6) ** 2)
    rounded = math.ceil(needed) if needed < 100 else 10 * math.ceil(needed / 10)  # It is rough.
    return int(min(max(rounded, seeds + 1), MOST_SEEDS))
