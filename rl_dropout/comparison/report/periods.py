"""Whether a gain on a dated table held from one period to the next."""

import math

import numpy as np

from rl_dropout.comparison.analysis import Analysis
from rl_dropout.comparison.report.tables import with_interval
from rl_dropout.comparison.statistics import Doubles, Estimate, widened
from rl_dropout.storage.rows import REWARD, ROW

CLEARLY = 1.5  # Times the margin of a 95% interval, which is about three standard errors.


def drift(analysis: Analysis) -> list[str]:
    """A line for the first arm, from the final leader on, whose gain clearly changed."""
    if not (analysis.facts("time") and analysis.final):
        return []
    baseline = analysis.baseline
    for arm in analysis.final.decision.ranking:
        newest = analysis.final.gap(arm, baseline)
        if arm == baseline or math.isnan(newest.centre):
            continue
        older, (earlier, later) = analysis.while_learning.gap(arm, baseline), _halves(analysis, arm)
        # Learning costs reward, so the gain is expected to be larger after it.
        if analysis.while_learning.metric.unit == "curve" and _is_above(older, newest):
            periods = (older, "on the older rows"), (newest, "on the newest")
        elif _is_above(earlier, later) or _is_above(later, earlier):
            periods = (earlier, "on the first half of the newest rows"), (later, "on the second")
        else:
            continue
        first, then = (f"{with_interval(gap, sign='+')} {when}" for gap, when in periods)
        return [
            f"The gain drifts over time: {arm} against {baseline} has {first}, and {then}. "
            "The world or the log's policy has changed, so it may not last."
        ]
    return []


def _is_above(first: Estimate, second: Estimate) -> bool:
    margin = math.hypot(first.high - first.centre, second.high - second.centre)
    return first.centre - second.centre > CLEARLY * margin


def _halves(analysis: Analysis, arm: str) -> list[Estimate]:
    """Of the final gap. Every run was scored on the same rows, from the oldest."""
    ours, theirs = (_mean_steps(analysis, each) for each in (arm, analysis.baseline))
    if len(ours) < 2 or not np.array_equal(ours[:, ROW], theirs[:, ROW]):
        return [Estimate(math.nan)] * 2
    halves = []
    for rows in np.array_split(np.arange(len(ours)), 2):
        gaps = ours[rows, REWARD] - theirs[rows, REWARD]
        by_unit = np.bincount(ours[rows, ROW].astype(int), gaps - gaps.mean())
        error = float(np.linalg.norm(by_unit)) / len(rows)
        halves.append(widened(Estimate(*[float(gaps.mean())] * 3), error))
    return halves


def _mean_steps(analysis: Analysis, arm: str) -> Doubles:
    scores = filter(None, (run.rows_for(is_evaluated=True) for run in analysis.whole[arm]))
    steps = [each.steps for each in scores]
    return np.asarray(np.mean(steps, axis=0)) if steps else np.empty((0, 3))
