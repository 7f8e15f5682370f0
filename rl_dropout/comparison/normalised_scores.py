"""One answer over several tasks, from normalised scores (Agarwal et al. 2021)."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from rl_dropout.comparison.analysis import USUAL_MARGIN, Analysis
from rl_dropout.comparison.decision import Decision, Kind, decide, merit
from rl_dropout.comparison.statistics import MAX_EXACT_TEST, Doubles


class Scale(NamedTuple):
    """The scores that are 0 and 1 on a task."""

    zero: float
    one: float
    is_best_arm: bool  # The task has no reference score.


class NormalisedScores:
    def __init__(
        self, tasks: Mapping[str, Analysis], references: Mapping[str, float | None]
    ) -> None:
        self.tasks = tasks
        scales = {name: _scale(tasks[name], references[name]) for name in tasks}
        self.scales = {name: scale for name, scale in scales.items() if scale}
        self.arms = list(next(iter(tasks.values())).arms)

    def normalised(self, task: str, arm: str) -> Doubles:
        """For each seed. A run that diverged or never got there is as bad as any, and 0 at most."""
        analysis, (zero, one, _) = self.tasks[task], self.scales[task]
        scores = analysis.scores_by_seed(arm)
        if analysis.metric.goal:  # A speed, so that never is 0.
            return one / scores
        every = np.concatenate([analysis.scores(each) for each in self.arms])
        worst = every[np.isfinite(every)].min(initial=zero)
        return (np.maximum(scores, float(worst)) - zero) / (one - zero)

    def scores(self, arm: str) -> Doubles:
        """[tasks, seeds]. Later seeds were added or not for their results, so they cannot count."""
        first_looks = [analysis.looks[0] for analysis in self.tasks.values()]
        seeds = min(*first_looks, MAX_EXACT_TEST // 2)
        return np.array([self.normalised(task, arm)[:seeds] for task in self.scales])

    def decision(self) -> Decision:
        if not self.scales:
            kinds = {analysis.decision.kind for analysis in self.tasks.values()}
            kind: Kind = "nothing learned" if kinds == {"nothing learned"} else "undecided"
            return Decision(kind, self.arms, self.arms, self.arms, margin=0, p_value=1)
        judge = next(iter(self.tasks.values())).study.judge
        return decide({arm: self.scores(arm) for arm in self.arms}, USUAL_MARGIN, by=judge)


def _scale(analysis: Analysis, reference: float | None) -> Scale | None:
    """None if the task says nothing of the arms, or has no floor."""
    if analysis.decision.kind == "nothing learned":
        return None
    # Of the two, the mean serves an arm that got there on only a few seeds.
    middle, _, mean = merit(analysis.scores(analysis.decision.ranking[0]))
    if analysis.metric.goal:
        best = middle if math.isfinite(middle) else mean
        return Scale(-math.inf, best, True) if best < 0 else None
    zero = analysis.random_level(analysis.metric)
    if zero is None:
        return None
    zero *= analysis.metric.direction
    one = {"curve": reference, "success": 1.0, "regret": 0.0}.get(analysis.metric.unit)
    if one is not None and one > zero:
        return Scale(zero, one, False)
    best = middle if middle > zero else mean
    return Scale(zero, best, True) if best > zero else None
