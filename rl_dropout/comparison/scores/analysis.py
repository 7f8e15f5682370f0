"""From one task's curves to its questions. Seeds from elsewhere are never paired."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from rl_dropout.comparison.evidence import Band, Evidence
from rl_dropout.comparison.metrics import METRICS, Metric, Scope
from rl_dropout.comparison.question import Question
from rl_dropout.comparison.row_errors import RowErrors
from rl_dropout.comparison.scores.curve import Curve
from rl_dropout.comparison.settings import Study
from rl_dropout.comparison.statistics import Doubles
from rl_dropout.errors import UserError
from rl_dropout.storage.stored_run import grouped

_NO_LIMITS = -math.inf, math.inf
POINTS = 100  # Of a drawn curve.
_DIRECTIONS = {"auto": 1, "exploring": 1, "final": 1, "max:score": 1, "min:score": -1}
_SCORE = dataclasses.replace(METRICS["final"], name="score", heading="Score", in_words="score")


class ScoreAnalysis(Evidence):
    curve = "score"

    def __init__(self, curves: Sequence[Curve], policies: Sequence[str], study: Study) -> None:
        """A policy may have no curve on this task."""
        if study.metric not in _DIRECTIONS:
            raise UserError(f"The metric of scores must be one of {', '.join(_DIRECTIONS)}.")
        self.arms = {name: [each for each in curves if each.policy == name] for name in policies}
        self.study = dataclasses.replace(study, seeds=max(map(len, self.arms.values())))
        self.baseline = study.baseline or policies[0]
        ends = [int(each.steps[-1]) for each in curves if each.steps is not None]
        self.longest, last = max(ends, default=0), min(ends, default=0)
        first, last_of_window = study.window or (0, last)
        window = first if first < last else 0, min(last_of_window, last)
        self.scope = Scope(self.curve, window, last, last, math.inf, math.inf)
        self._direction = _DIRECTIONS[study.metric]

        if self.has_curves:
            self.while_learning = self._ask(METRICS["exploring"], *window)
            self.final = self.of_agents = self._ask(METRICS["final"], 0.75 * last, last)
        else:
            self.while_learning = self.of_agents = self._ask(_SCORE, 0, last)
        self.deciding = self.of_agents if study.metric == "final" else self.while_learning
        self.metric = self.deciding.metric
        self.bands = {
            name: self._band(runs) for name, runs in self.arms.items() if runs and self.has_curves
        }

    @property
    def has_curves(self) -> bool:
        return any(
            c.steps is not None and np.ptp(c.steps) for runs in self.arms.values() for c in runs
        )

    @property
    def questions(self) -> dict[str, Question]:
        asked = filter(None, [self.deciding, self.while_learning, self.of_agents])
        return {question.metric.name: question for question in asked}

    def runs_of(self, arm: str) -> tuple[int, int]:
        return len(self.arms[arm]), len(self.arms[arm])

    def _ask(self, metric: Metric, first: float, last: float) -> Question:
        metric = dataclasses.replace(metric, direction=self._direction)
        by_seed = {
            name: self._direction * np.array([_mean_between(each, first, last) for each in runs])
            for name, runs in self.arms.items()
        }
        worst = float(np.concatenate(list(by_seed.values())).min())
        no_rows = RowErrors({}, metric, self.scope)
        return Question(metric, self.study, by_seed, worst, _NO_LIMITS, None, [*by_seed], no_rows)

    def _band(self, runs: list[Curve]) -> Band:
        last = self.scope.last_step
        steps = np.unique(np.concatenate([each.steps for each in runs if each.steps is not None]))
        steps = steps[steps <= last]
        if len(steps) > POINTS:
            steps = np.linspace(0, last, POINTS + 1)[1:].round()
        every = np.concatenate([each.scores for runs in self.arms.values() for each in runs])
        heights = np.array([_heights(each, steps) for each in runs])
        return Band.of(steps, heights, (every.min(), every.max()))


def _mean_between(curve: Curve, first: float, last: float) -> float:
    """Every step counts alike, as for our own runs. With no score there, the one before holds."""
    if curve.steps is None:
        return float(curve.scores.mean())
    is_early = curve.steps <= last
    if not is_early.any():
        raise UserError(
            f"Seed {curve.seed} of {curve.policy} has no score by step {last:,.0f}, where the "
            "shortest run ends, so the runs have no steps in common."
        )
    within = is_early & (curve.steps > first)
    if not within.any():
        within = curve.steps == curve.steps[is_early][-1]
        return float(curve.scores[within].mean())
    means, edges = grouped(curve.steps[within], curve.scores[within], first)
    return float(np.average(means, weights=np.diff(edges)))


def _heights(curve: Curve, steps: Doubles) -> Doubles:
    """At each step, the mean of the scores since the one before, or else the height there."""
    assert curve.steps is not None
    bins, size = np.searchsorted(steps, curve.steps), len(steps)
    counts = np.bincount(bins, minlength=size)[:size]
    means = np.bincount(bins, curve.scores, size)[:size] / np.where(counts, counts, np.nan)
    return np.asarray(means[np.maximum.accumulate(np.arange(size) * (counts > 0))])
