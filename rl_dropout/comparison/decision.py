"""From the arms' scores to a decision. All of this is a pure function, so it can be simulated.

The 5% is shared among the looks. A winner must beat every arm that is left, so its tests
need no further split (an intersection-union test). Dropping one arm early does need it.
"""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from scipy import special

from rl_dropout.comparison.statistics import (
    ALPHA,
    Doubles,
    interquartile_mean,
    is_mean_ahead,
    luck_shared,
    mean_p_value,
    probability_of_improvement,
    seeds_to_tell,
    shared_error_p_value,
    stratified_p_value,
    unequal_spreads_p_value,
    without_shared_luck,
)

LOOKS = 5
MOST_SEEDS = 1000  # A forecast of more than this says only that.
POWER = 0.8
USUALLY = 0.7  # The chance of improvement from which an arm is said to usually do better.
ROUNDING = 2e-7  # Scores that differ by this share are the same: rewards are often float32.

# An arm's scores: [tasks, seeds], more is better. NaN is unknown, and −∞ never got there.
Scores = Mapping[str, Doubles]
Tasks = list[tuple[Doubles, Doubles]]  # Two arms' known scores in each.
# Of the gap between two arms: a standard error that all seeds share, as they do a table's rows.
SharedErrors = Callable[[str, str], float]
Kind = Literal["winner", "equal", "undecided", "nothing learned"]


@dataclass(frozen=True)
class Decision:
    kind: Kind
    ranking: list[str]  # Every arm, with the leader first.
    unbeaten: list[str]
    best: list[str]  # The leader, and the arms that cannot be told from it or are equal to it.
    margin: float
    p_value: float  # Adjusted. The largest with which an arm was beaten.
    seeds_to_settle: dict[str, int] = field(default_factory=dict)  # In all, by unsettled arm.
    is_level: bool = False  # The first two have the same figure, so neither leads.
    better_on_average: str = ""  # An unsettled arm whose mean is ahead of the leader's.
    needs_rows: Sequence[str] = ()  # The arms that no number of seeds would settle.
    # Whether one arm beats another, allowing for all the arms that could have.
    beats: Callable[[str, str], bool] = field(default=lambda *_: False, compare=False, repr=False)

    @property
    def seeds_needed(self) -> int:
        return max(self.seeds_to_settle.values(), default=0)


def merit(scores: Doubles) -> tuple[float, float, float]:
    """The interquartile mean. The rest breaks ties, as between arms that mostly fail."""
    known = scores[~np.isnan(scores)]
    finite = known[np.isfinite(known)]
    if not len(finite):
        return -math.inf, 0, len(known)
    return float(interquartile_mean(known)), len(finite) / len(known), float(finite.mean())


@dataclass(frozen=True)
class Ranks:
    """Which arm usually does better. It wins only if its mean is ahead too."""

    level: float = ALPHA  # Of each test.
    shares_seeds: bool = False  # Whether the arms met the same seeds, in the same order.

    def tasks(self, ours: Doubles, theirs: Doubles) -> Tasks:
        """Those in which both have at least two scores, less any luck that they share."""
        tasks = []
        for both in zip(ours, theirs, strict=True):
            if self.shares_seeds and (paired := luck_shared(*both)):
                both = without_shared_luck(*paired, self.level)
            first, second = (scores[~np.isnan(scores)] for scores in both)
            if min(len(first), len(second)) > 1:
                tasks.append((first, second))
        return tasks

    def standing(self, scores: Doubles) -> tuple[float, ...]:
        return merit(scores)

    def chance_of_better(self, tasks: Tasks) -> float:
        return sum(probability_of_improvement(*task) for task in tasks) / len(tasks)

    def p_value(self, tasks: Tasks) -> float:
        """The larger of two tests'. The exact one is slow, and is needed only to confirm a gap."""
        if (quick := unequal_spreads_p_value(tasks)) > ALPHA:
            return quick
        return max(quick, stratified_p_value(tasks)) if is_mean_ahead(tasks) else 1.0


class Means(Ranks):
    """Which arm does better on average, so that a bad seed counts in full. Scores are finite."""

    def standing(self, scores: Doubles) -> tuple[float, ...]:
        known = scores[~np.isnan(scores)]
        return (float(known.mean()) if len(known) else -math.inf,)

    def chance_of_better(self, tasks: Tasks) -> float:
        """As it would be for normal scores with these means and variances."""
        gap = np.mean([ours.mean() - theirs.mean() for ours, theirs in tasks])
        variance = np.mean([ours.var(ddof=1) + theirs.var(ddof=1) for ours, theirs in tasks])
        return float(
            special.ndtr(gap / math.sqrt(variance)) if variance else 0.5 + np.sign(gap) / 2
        )

    def p_value(self, tasks: Tasks) -> float:
        return mean_p_value(tasks)


JUDGES = {"ranks": Ranks, "mean": Means}


def level_of(looks: Sequence[int]) -> float:
    """For each test. Close looks share most seeds, so may have more than an equal part of 5%.

    The power comes from simulation. It gives 0.012 for five looks.
    """
    are_close = all(later <= 2 * earlier for earlier, later in itertools.pairwise(looks))
    return float(ALPHA / len(looks) ** (0.89 if are_close else 1))


def looks_for(cap: int) -> tuple[int, ...]:
    """The numbers of seeds at which to look. The first is the least that could tell."""
    first = min(seeds_to_tell(ALPHA / LOOKS), cap)
    return tuple(sorted({round(seeds) for seeds in np.geomspace(first, cap, LOOKS)}))


def _none(ours: str, theirs: str) -> float:
    return 0.0


def decide(
    scores: Scores,
    margin: float,
    looks: Sequence[int] = (),
    by: str = "ranks",
    shared: SharedErrors = _none,
    shares_seeds: bool = False,
) -> Decision:
    """Without `looks`, there is one look at all the seeds."""
    scores = _without_rounding(scores)
    looks = looks or [max(each.shape[1] for each in scores.values())]
    judge, left, largest_p = JUDGES[by](level_of(looks), shares_seeds), list(scores), 0.0
    for index, seeds in enumerate(looks):
        if len(left) == 1 or (index and any(scores[arm].shape[1] < seeds for arm in left)):
            break
        beaten = beaten_arms({arm: scores[arm][:, :seeds] for arm in left}, judge, shared)
        left = [arm for arm in left if arm not in beaten]
        largest_p = max([largest_p, *beaten.values()])

    def standing(arm: str) -> tuple[float, ...]:
        return arm in left, *judge.standing(scores[arm])

    def beats(ours: str, theirs: str) -> bool:
        p_value = _p_of_better(scores[ours], scores[theirs], judge, shared(ours, theirs))
        return (len(scores) - 1) * p_value <= judge.level

    leader, *others = ranking = sorted(scores, key=standing, reverse=True)
    equals = [
        arm
        for arm in others
        if _are_equal(scores[leader], scores[arm], margin, judge, shared(leader, arm))
    ]
    unsettled = [arm for arm in others if arm in left and arm not in equals]
    best = [arm for arm in ranking if arm in left or arm in equals]
    p_value = largest_p * ALPHA / judge.level
    is_level = bool(others) and standing(leader)[:2] == standing(others[0])[:2]
    if not unsettled:
        kind: Kind = "equal" if equals else "winner"
        return Decision(kind, ranking, left, best, margin, p_value, is_level=is_level, beats=beats)
    needed = {
        arm: _seeds_to_settle(scores[leader], scores[arm], margin, judge) for arm in unsettled
    }
    steadier = next((arm for arm in unsettled if _judges_differ(scores[leader], scores[arm])), "")
    needs_rows = [
        arm
        for arm in unsettled
        if _is_hidden_by(
            shared(leader, arm), judge.tasks(scores[leader], scores[arm]), margin, judge.level
        )
    ]
    advice = needed, is_level, steadier, needs_rows
    return Decision("undecided", ranking, left, best, margin, p_value, *advice, beats)


def _is_hidden_by(error: float, tasks: Tasks, margin: float, level: float) -> bool:
    """Whether this error alone rules out both a win and equality."""
    if not error:
        return False
    gap = sum(ours.mean() - theirs.mean() for ours, theirs in tasks)
    return bool(max(gap, len(tasks) * margin - abs(gap)) < error * special.ndtri(1 - level / 2))


def _without_rounding(scores: Scores) -> Scores:
    """So that 0.1 + 0.2 does not beat 0.3."""
    every = np.unique(np.concatenate([each[np.isfinite(each)] for each in scores.values()]))
    if not len(every):
        return scores
    distinct = every[np.append(True, np.diff(every) > _rounding(every[1:]))]
    return {
        arm: np.where(np.isfinite(each), distinct[distinct.searchsorted(each, "right") - 1], each)
        for arm, each in scores.items()
    }


def _rounding(score: Any) -> Any:
    return ROUNDING * abs(score) + 1e-12


def _judges_differ(leader: Doubles, other: Doubles) -> bool:
    """Whether the leader clearly does better as a rule, and yet is behind on average."""
    tasks = Ranks().tasks(leader, other)
    is_behind = sum(ours.mean() < theirs.mean() for ours, theirs in tasks) > len(tasks) / 2
    return is_behind and Ranks().chance_of_better(tasks) > USUALLY


def beaten_arms(scores: Scores, judge: Ranks, shared: SharedErrors = _none) -> dict[str, float]:
    """The arms that the leader beats at this look, each with its p-value."""
    leader = max(scores, key=lambda arm: judge.standing(scores[arm]))
    rivals = {
        arm: _p_of_better(scores[leader], scores[arm], judge, shared(leader, arm))
        for arm in scores
        if arm != leader
    }
    if max(rivals.values()) <= judge.level:
        return rivals
    split = {arm: len(rivals) * p_value for arm, p_value in rivals.items()}
    return {arm: p_value for arm, p_value in split.items() if p_value <= judge.level}


def _p_of_better(ours: Doubles, theirs: Doubles, judge: Ranks, error: float) -> float:
    if not (tasks := judge.tasks(ours, theirs)) or judge.chance_of_better(tasks) <= 0.5:
        return 1.0
    return max(judge.p_value(tasks), shared_error_p_value(tasks, error) if error else 0.0)


def _are_equal(leader: Doubles, other: Doubles, margin: float, judge: Ranks, error: float) -> bool:
    """Whether each would beat the other if the margin were added to its scores."""
    ours, theirs = (judge.standing(each)[0] for each in (leader, other))
    margin = max(margin, _rounding(ours))
    if not (math.isfinite(ours) and abs(ours - theirs) <= margin):
        return False
    pairs = (other + margin, leader), (leader + margin, other)
    return all(_p_of_better(*pair, judge, error) <= judge.level for pair in pairs)


def _seeds_to_settle(leader: Doubles, other: Doubles, margin: float, judge: Ranks) -> int:
    """By Noether's (1987) formula, for a win or for equality, whichever is nearer."""
    (tasks, seeds), level = leader.shape, judge.level
    least = max(seeds + 1, seeds_to_tell(level) if tasks == 1 else 2)
    if not judge.tasks(leader, other):
        return least
    pairs = (leader, other), (other + margin, leader)
    ahead = max(judge.chance_of_better(judge.tasks(*pair)) for pair in pairs)
    z = special.ndtri(1 - level / 2) + special.ndtri(POWER)
    needed = z**2 / (6 * tasks * max(ahead - 0.5, 1e-6) ** 2)
    rounded = math.ceil(needed) if needed < 100 else 10 * math.ceil(needed / 10)  # It is rough.
    return int(min(max(rounded, least), MOST_SEEDS))
