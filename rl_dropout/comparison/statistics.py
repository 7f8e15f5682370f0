"""Summaries over seeds, after Agarwal et al. 2021, and a test that holds its error rate."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import stats

Doubles = NDArray[np.float64]

ALPHA = 0.05
RESAMPLES = 1000
MAX_EXACT_TEST = 100  # Up to this many runs in all, every relabelling of them is counted.
RELABELLINGS = 20_000  # Sampled, for more runs than that with ties.


def interquartile_mean(scores: ArrayLike, axis: int = 0) -> Any:
    return stats.trim_mean(scores, 0.25, axis=axis)


def interval(scores: ArrayLike) -> tuple[Any, Any]:
    """The 95% interval of the interquartile mean over axis 0; NaN for one seed.

    Student's t on the bootstrap's standard error: its percentiles are too narrow for few seeds.
    """
    scores = np.asarray(scores)
    seeds, centre = len(scores), interquartile_mean(scores)
    if seeds < 2:
        return centre * np.nan, centre * np.nan
    picks = np.random.default_rng(0).integers(seeds, size=(RESAMPLES, seeds))
    means = np.concatenate([interquartile_mean(scores[part], 1) for part in np.split(picks, 10)])
    error = means.std(axis=0) * math.sqrt(seeds / (seeds - 1))
    margin = stats.t.ppf(1 - ALPHA / 2, seeds - 1) * error
    return centre - margin, centre + margin


def probability_of_improvement(ours: Doubles, theirs: Doubles) -> float:
    """The chance that a run of ours scores above one of theirs. Ties count a half."""
    return float(np.mean((ours[:, None] > theirs) + 0.5 * (ours[:, None] == theirs)))


def p_value(ours: Doubles, theirs: Doubles) -> float:
    """Two-sided Mann-Whitney. It uses ranks alone, so a run that never got there can be −∞."""
    ranks = (2 * stats.rankdata(np.concatenate([ours, theirs]))).astype(int)  # Ties give halves.
    size, centre = len(ours), len(ours) * (len(ranks) + 1)
    distance = abs(ranks[:size].sum() - centre)
    if len(ranks) <= MAX_EXACT_TEST:
        ways = _ways_to_each_sum(ranks, size)
        return float(ways[np.abs(np.arange(len(ways)) - centre) >= distance].sum() / ways.sum())
    tied_ranks, counts = np.unique(ranks, return_counts=True)
    if counts.max() == 1:
        return float(stats.mannwhitneyu(ranks[:size], ranks[size:], method="asymptotic").pvalue)
    # With many ties the normal approximation is far too sure, however many runs there are.
    drawn = np.random.default_rng(0).multivariate_hypergeometric(counts, size, RELABELLINGS)
    as_far = np.abs(drawn @ tied_ranks - centre) >= distance
    return float((as_far.sum() + 1) / (RELABELLINGS + 1))


def _ways_to_each_sum(ranks: NDArray[np.int64], size: int) -> Doubles:
    """By their sum, the number of ways to choose `size` of the ranks."""
    ways = np.zeros((size + 1, ranks.sum() + 1))
    ways[0, 0] = 1
    for rank in ranks:
        ways[1:, rank:] += ways[:-1, :-rank].copy()
    chosen: Doubles = ways[size]
    return chosen


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjust for testing several arms: all together then err at most ALPHA of the time."""
    adjusted, largest = [1.0] * len(p_values), 0.0
    for rank, index in enumerate(np.argsort(p_values)):
        largest = max(largest, (len(p_values) - rank) * p_values[index])
        adjusted[index] = min(1.0, largest)
    return adjusted


def can_tell(seeds: int, baseline_seeds: int, tests: int) -> bool:
    """Whether even the clearest possible result would be significant."""
    enough = min(seeds, baseline_seeds) > 1
    return enough and 2 * tests / math.comb(seeds + baseline_seeds, seeds) <= ALPHA


def judge(scores: dict[str, Doubles], baseline: str) -> dict[str, tuple[str, float]]:
    """For each other arm: "better", "worse", "unclear" or "too few", and the adjusted p-value."""
    theirs = scores[baseline]
    rivals = {name: ours for name, ours in scores.items() if name != baseline}
    raw = [p_value(ours, theirs) if len(ours) and len(theirs) else 1 for ours in rivals.values()]
    findings = {}
    for (name, ours), adjusted in zip(rivals.items(), holm(raw), strict=True):
        if adjusted <= ALPHA and min(len(ours), len(theirs)) > 1:
            finding = "better" if probability_of_improvement(ours, theirs) > 0.5 else "worse"
        else:
            finding = "unclear" if can_tell(len(ours), len(theirs), len(rivals)) else "too few"
        findings[name] = finding, adjusted
    return findings
