"""The error that more seeds cannot remove: all of them are scored on the rows of one table."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from rl_dropout.comparison.metrics import Metric, Scope
from rl_dropout.comparison.statistics import Doubles
from rl_dropout.storage.rows import REGRET, REWARD, ROW, RowScores
from rl_dropout.storage.stored_run import StoredRun


class RowErrors:
    """Standard errors, from the covariance of different seeds' scores on the same row.

    All are 0 unless the runs are of a table, and the metric adds up its rows.
    """

    def __init__(
        self, arms: Mapping[str, Sequence[StoredRun]], metric: Metric, scope: Scope
    ) -> None:
        self._metric, self._scope = metric, scope
        self._arms: dict[str, list[RowScores]] = {}
        for arm in arms if metric.unit in ("curve", "regret") else ():
            scores = [run.rows_for(metric.is_evaluated) for run in arms[arm]]
            self._arms[arm] = [each for each in scores if each and math.isfinite(each.doubt)]
        # Where only some seeds could be judged, those would be no fair sample.
        self.unjudged = [
            arm for arm in arms if not all(run.can_judge(metric.is_evaluated) for run in arms[arm])
        ]
        self._known: dict[tuple[str, ...], float] = {}

    def __call__(self, *arms: str) -> float:
        """Of one arm's figure, or of the gap between two."""
        if (arms := tuple(sorted(arms))) not in self._known:
            runs = [self._arms.get(arm, []) for arm in arms]
            self._known[arms] = self._error(runs) if all(runs) else 0.0
        return self._known[arms]

    def _error(self, scores: list[list[RowScores]]) -> float:
        size = 1 + int(max(each.steps[:, ROW].max() for runs in scores for each in runs))
        total, squares, seeds = np.zeros(size), 0.0, min(map(len, scores))
        for ours, *theirs in zip(*scores, strict=False):
            shares = self._shares(ours.steps, size)
            for other in theirs:
                shares -= self._shares(other.steps, size)
            total, squares = total + shares, squares + float(shares @ shares)
        # What one seed alone saw is in the spread between seeds already.
        shared = (total @ total - squares) / (seeds * (seeds - 1)) if seeds > 1 else squares
        doubt = max(np.mean([each.doubt for each in runs]) for runs in scores)
        steps = self._scope.shortest if self._metric.unit == "regret" else 1
        return steps * math.sqrt(max(shared, 0) + doubt**2)

    def _shares(self, steps: Doubles, size: int) -> Doubles:
        """By row: how far it moves the run's mean."""
        end = self._scope.last_step
        spans = {"exploring": self._scope.window, "final": (int(0.75 * end), end)}
        if not self._metric.is_evaluated:
            steps = steps[slice(*spans.get(self._metric.name, (0, end)))]
        values = steps[:, REGRET if self._metric.unit == "regret" else REWARD]
        shares = (values - values.sum() / max(len(values), 1)) / max(len(values), 1)
        return np.bincount(steps[:, ROW].astype(int), shares, size).astype(float)
