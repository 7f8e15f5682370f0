"""Summaries over seeds, after Agarwal et al. 2021, and tests that hold their error rates."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy  # It loads its `stats`, which takes a second, on first use.
from numpy.typing import ArrayLike, NDArray
from scipy import special

Doubles = NDArray[np.float64]
Centre = Callable[[Any, int], Any]  # Of scores, along an axis.

ALPHA = 0.05
FEWEST_PAIRS, CORRELATION_LEVEL = 4, 0.01  # For a one-sided test that seeds share their luck.
RESAMPLES = 1000
MAX_EXACT_TEST = 100  # Up to this many runs in all, every relabelling of them is counted.
RELABELLINGS = 20_000  # Sampled, for more runs than that with ties.


class Estimate(NamedTuple):
    centre: float
    low: float = math.nan  # The ends of its 95% interval, where there is one.
    high: float = math.nan

    def times(self, factor: float) -> "Estimate":
        ends = (self.low, self.high) if factor > 0 else (self.high, self.low)
        return Estimate(*(factor * value for value in (self.centre, *ends)))


def interquartile_mean(scores: ArrayLike, axis: int = 0) -> Any:
    ordered = np.moveaxis(np.sort(scores, axis), axis, 0)
    cut = len(ordered) // 4
    return ordered[cut : len(ordered) - cut].mean(axis=0)


def interval(scores: ArrayLike, centre: Centre = interquartile_mean) -> tuple[Any, Any]:
    """The 95% interval of the centre over axis 0; NaN for one seed.

    Student's t on the bootstrap's standard error: its percentiles are too narrow for few seeds.
    """
    scores = np.asarray(scores)
    middle, margin = centre(scores, 0), _t(len(scores) - 1) * _standard_error(scores, centre)
    return middle - margin, middle + margin


def gap_interval(
    ours: Doubles, theirs: Doubles, centre: Centre, is_paired: bool = False
) -> tuple[float, float]:
    """The same for a difference of centres: with Welch's degrees of freedom, or seed by seed."""
    gap = float(centre(ours, 0) - centre(theirs, 0))
    if is_paired:
        both = np.column_stack([ours, theirs])
        low, high = interval(both, lambda scores, axis: centre(scores, axis) @ [1, -1])
        return float(low), float(high)
    variances = [_standard_error(scores, centre) ** 2 for scores in (ours, theirs)]
    if not (total := sum(variances)):
        return gap, gap
    margin = _t(_freedom(variances, [len(ours), len(theirs)])) * math.sqrt(total)
    return gap - margin, gap + margin


def luck_shared(ours: Doubles, theirs: Doubles) -> tuple[Doubles, Doubles] | None:
    """Of the seeds that both have, in order: their scores, if those clearly rise and fall together.

    Pairing costs half of the degrees of freedom, so it is kept for where it pays.
    """
    seeds = min(len(ours), len(theirs))
    both = np.array([ours[:seeds], theirs[:seeds]])
    ours, theirs = both = both[:, ~np.isnan(both).any(axis=0)]
    if len(ours) < FEWEST_PAIRS or not np.isfinite(both).all() or not np.ptp(both, axis=1).all():
        return None
    t = special.stdtrit(freedom := len(ours) - 2, 1 - CORRELATION_LEVEL)
    return (ours, theirs) if np.corrcoef(both)[0, 1] > t / math.sqrt(freedom + t**2) else None


def without_shared_luck(ours: Doubles, theirs: Doubles, level: float) -> tuple[Doubles, Doubles]:
    """Each keeps its mean, and varies only by its half of the differences between them.

    They are widened so that Welch's test of them, at this level, is the paired t-test.
    """
    differences, freedom = ours - theirs, len(ours) - 1
    paired, unpaired = special.stdtrit([freedom, 2 * freedom], 1 - level / 2)
    half = (differences - differences.mean()) / math.sqrt(2) * paired / unpaired
    return ours.mean() + half, theirs.mean() - half


def widened(estimate: Estimate, error: float) -> Estimate:
    """With a further standard error, which is independent of its own."""
    if not error:
        return estimate
    margin = math.hypot(estimate.high - estimate.centre, _t(math.inf) * error)
    return Estimate(estimate.centre, estimate.centre - margin, estimate.centre + margin)


def _standard_error(scores: Doubles, centre: Centre) -> Any:
    seeds = len(scores)
    if seeds < 2 or not np.isfinite(scores).all():
        return np.full(scores.shape[1:], np.nan)[()]
    picks = np.random.default_rng(0).integers(seeds, size=(RESAMPLES, seeds))
    centres = np.concatenate([centre(scores[part], 1) for part in np.split(picks, 10)])
    return _spread(centres, seeds)


def _spread(resampled: Doubles, seeds: int) -> Any:
    return resampled.std(axis=0) * math.sqrt(seeds / (seeds - 1))


def _t(freedom: float) -> float:
    return float(special.stdtrit(freedom, 1 - ALPHA / 2))


def _freedom(variances: Sequence[float], sizes: Sequence[float]) -> float:
    shares = np.array(variances) / sum(variances)
    return float(1 / max(np.sum(shares**2 / np.maximum(np.array(sizes) - 1, 1)), 1e-9))


def stratified_interval(tasks: Sequence[Doubles]) -> tuple[float, float]:
    """The same over several tasks' scores together, resampling within each task."""
    tasks = [scores for scores in tasks if len(scores)]
    seeds = min(map(len, tasks), default=0)
    if seeds < 2:
        return math.nan, math.nan
    rng, centre = np.random.default_rng(0), interquartile_mean(np.concatenate(tasks))
    picks = [rng.choice(scores, (len(scores), RESAMPLES)) for scores in tasks]
    # Few of the tasks may fall in the middle half, so only one task's degrees of freedom count.
    margin = _t(seeds - 1) * _spread(interquartile_mean(np.concatenate(picks)), seeds)
    return centre - margin, centre + margin


def probability_of_improvement(ours: Doubles, theirs: Doubles) -> float:
    """The chance that a run of ours scores above one of theirs. Ties count a half."""
    return float(np.mean((ours[:, None] > theirs) + 0.5 * (ours[:, None] == theirs)))


def p_value(ours: Doubles, theirs: Doubles) -> float:
    """Two-sided Mann-Whitney. It uses ranks alone, so a run that never got there can be −∞."""
    if len(ours) + len(theirs) <= MAX_EXACT_TEST:
        return stratified_p_value([(ours, theirs)])
    ranks = _doubled_ranks(ours, theirs)
    size, centre = len(ours), len(ours) * (len(ranks) + 1)
    distance = abs(ranks[:size].sum() - centre)
    tied_ranks, counts = np.unique(ranks, return_counts=True)
    if counts.max() == 1:
        return float(scipy.stats.mannwhitneyu(ours, theirs, method="asymptotic").pvalue)
    # With many ties the normal approximation is far too sure, however many runs there are.
    drawn = np.random.default_rng(0).multivariate_hypergeometric(counts, size, RELABELLINGS)
    as_far = np.abs(drawn @ tied_ranks - centre) >= distance
    return float((as_far.sum() + 1) / (RELABELLINGS + 1))


def stratified_p_value(tasks: Sequence[tuple[Doubles, Doubles]]) -> float:
    """The same, exactly, with runs ranked and relabelled only within each task."""
    if len(tasks) == 1 and sum(map(len, tasks[0])) > MAX_EXACT_TEST:
        return p_value(*tasks[0])
    chances, total, centre = np.ones(1), 0, 0
    for ours, theirs in tasks:
        ranks, size = _doubled_ranks(ours, theirs), len(ours)
        chances = np.convolve(chances, _chance_of_each_sum(tuple(sorted(ranks.tolist())), size))
        total, centre = total + ranks[:size].sum(), centre + size * (len(ranks) + 1)
    return float(chances[np.abs(np.arange(len(chances)) - centre) >= abs(total - centre)].sum())


def _doubled_ranks(ours: Doubles, theirs: Doubles) -> NDArray[np.int64]:
    """Whole numbers, although ties share a rank."""
    scores = np.concatenate([ours, theirs])
    ordered = np.sort(scores)
    return ordered.searchsorted(scores, "left") + ordered.searchsorted(scores, "right") + 1


@functools.lru_cache(256)
def _chance_of_each_sum(ranks: tuple[int, ...], size: int) -> Doubles:
    """Of `size` of the ranks, chosen at random."""
    ways = np.zeros((size + 1, sum(ranks) + 1))
    ways[0, 0] = 1
    for rank in ranks:
        ways[1:, rank:] += ways[:-1, :-rank].copy()
    chances: Doubles = ways[size] / ways[size].sum()
    return chances


def unequal_spreads_p_value(tasks: Sequence[tuple[Doubles, Doubles]]) -> float:
    """Brunner and Munzel's (2000), which unlike Mann-Whitney allows the arms to vary unequally."""
    placements = []
    for ours, theirs in tasks:
        wins = (ours[:, None] > theirs) + 0.5 * (ours[:, None] == theirs)
        placements.append((wins.mean(axis=1), wins.mean(axis=0)))
    gap = sum(ours.mean() - 0.5 for ours, _ in placements)
    return _welch(gap, [sample for pair in placements for sample in pair])


def mean_p_value(tasks: Sequence[tuple[Doubles, Doubles]]) -> float:
    """Welch's, on the sum of the tasks' gaps. It is never surer than any relabelling could be."""
    gap = sum(ours.mean() - theirs.mean() for ours, theirs in tasks)
    relabellings = math.prod(math.comb(len(a) + len(b), len(a)) for a, b in tasks)
    return max(_welch(gap, [sample for pair in tasks for sample in pair]), 2 / relabellings)


def shared_error_p_value(tasks: Sequence[tuple[Doubles, Doubles]], error: float) -> float:
    """That our means are ahead, where the sum of the gaps also has an error that seeds share."""
    gap = sum(ours.mean() - theirs.mean() for ours, theirs in tasks)
    if not math.isfinite(gap):  # Runs failed, which no rows explain.
        return 0.0
    return _welch(gap, [sample for pair in tasks for sample in pair], error) if gap > 0 else 1.0


def is_mean_ahead(tasks: Sequence[tuple[Doubles, Doubles]]) -> bool:
    """Whether our mean is clearly the better, although our bad seeds count in full.

    Our best seeds and their worst only widen the gap, so they must not hide it in their variance.
    """
    if all(ours.min() >= theirs.max() for ours, theirs in tasks):
        return True
    whole, capped = [], []
    for ours, theirs in tasks:
        both = np.concatenate([ours, theirs])
        worst = min(both[np.isfinite(both)], default=0)
        ours, theirs = np.maximum(ours, worst), np.maximum(theirs, worst)
        low, high = sorted([ours.min(), theirs.max()])
        whole.append((ours, theirs))
        capped.append((np.minimum(ours, high), np.maximum(theirs, low)))
    for pairs in (whole, capped):
        gap = sum(ours.mean() - theirs.mean() for ours, theirs in pairs)
        one_sided = _welch(gap, [sample for pair in pairs for sample in pair]) / 2
        if gap > 0 and one_sided <= ALPHA:
            return True
    return False


def _welch(gap: float, samples: Sequence[Doubles], further_error: float = 0.0) -> float:
    """Two-sided, for a gap whose error is that of these samples' means together."""
    variances = [*(sample.var(ddof=1) / len(sample) for sample in samples), further_error**2]
    if not (total := sum(variances)):
        return 0.0 if gap else 1.0
    freedom = _freedom(variances, [*map(len, samples), math.inf])
    return float(2 * special.stdtr(freedom, -abs(gap) / math.sqrt(total)))


def seeds_to_tell(level: float) -> int:
    """The fewest with which the clearest possible result is significant."""
    return next(seeds for seeds in range(2, 100) if 2 / math.comb(2 * seeds, seeds) <= level)
