"""Summaries over seeds, after Agarwal et al. 2021, and a test that holds its error rate."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import stats

Doubles = NDArray[np.float64]

ALPHA = 0.05
RESAMPLES = 1000
MAX_EXACT_TEST = 20_000  # Up to this many relabellings of tied scores are all counted.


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
    ranks = stats.rankdata(np.concatenate([ours, theirs]))
    distinct, size = len(np.unique(ranks)), len(ours)
    if distinct == 1:
        return 1.0
    if distinct < len(ranks) and math.comb(len(ranks), size) <= MAX_EXACT_TEST:
        sums = np.array(list(itertools.combinations(ranks - ranks.mean(), size))).sum(axis=1)
        return float(np.mean(np.abs(sums) >= abs(sums[0]) - 1e-9))
    method = "exact" if distinct == len(ranks) <= 100 else "asymptotic"
    return float(stats.mannwhitneyu(ranks[:size], ranks[size:], method=method).pvalue)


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
