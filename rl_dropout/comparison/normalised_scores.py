"""One answer over several tasks, from normalised scores (Agarwal et al. 2021)."""

import dataclasses
import functools
import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from rl_dropout.comparison.decision import MOST_SEEDS, Decision, Kind, decide, merit
from rl_dropout.comparison.question import USUAL_MARGIN, Question
from rl_dropout.comparison.statistics import MAX_EXACT_TEST, Doubles

COUNTED_SEEDS = MAX_EXACT_TEST // 2  # Of each task, at most.


class Scale(NamedTuple):
    """The scores that are 0 and 1 on a task."""

    zero: float
    one: float
    is_best_arm: bool  # The task has no reference score.


class NormalisedScores:
    def __init__(
        self, tasks: Mapping[str, Question], references: Mapping[str, float | None]
    ) -> None:
        self.tasks = tasks
        scales = {name: _scale(tasks[name], references[name]) for name in tasks}
        self.scales = {name: scale for name, scale in scales.items() if scale}
        self.arms = list(next(iter(tasks.values())).by_seed)

    def normalised(self, task: str, arm: str) -> Doubles:
        """For each seed. A run that failed or never got there is as bad as any, and 0 at most."""
        question, (zero, one, _) = self.tasks[task], self.scales[task]
        if question.metric.goal:  # A speed, so that never is 0.
            return one / question.by_seed[arm]
        return (np.maximum(question.by_seed[arm], question.worst) - zero) / (one - zero)

    def scores(self, arm: str) -> Doubles:
        """[tasks, seeds]. Later seeds were added or not for their results, so they cannot count."""
        first_looks = [question.study.looks[0] for question in self.tasks.values()]
        seeds = min(*first_looks, COUNTED_SEEDS)
        scores = np.full((len(self.scales), seeds), np.nan)
        for row, task in zip(scores, self.scales, strict=True):
            known = self.normalised(task, arm)[:seeds]
            row[: len(known)] = known
        return scores

    def limits(self, *tasks: str) -> tuple[float, float]:
        """Of the normalised scores that are possible on these tasks, or on any."""
        ends = []
        for task in tasks or self.scales:
            question, (zero, one, _) = self.tasks[task], self.scales[task]
            if question.metric.goal:
                ends += [0, math.inf]
            else:
                scores = [question.worst, *(question.metric.direction * np.array(question.limits))]
                ends += [(score - zero) / (one - zero) for score in scores]
        return min(ends), max(ends)

    @property
    def left_out(self) -> list[str]:
        """The arms with no score on some task, if that leaves others to compare."""
        unscored = [arm for arm in self.arms if np.isnan(self.scores(arm)).all(axis=1).any()]
        return unscored if len(self.arms) - len(unscored) > 1 else []

    @functools.cached_property
    def decision(self) -> Decision:
        if not self.scales:
            kinds = {question.decision.kind for question in self.tasks.values()}
            kind: Kind = "nothing learned" if kinds == {"nothing learned"} else "undecided"
            return Decision(kind, self.arms, self.arms, self.arms, margin=0, p_value=1)
        # Terrible random play shrinks a task's gaps, and must shrink the margin with them.
        margins = [
            self.tasks[task].decision.margin / (one - zero)
            for task, (zero, one, _) in self.scales.items()
            if math.isfinite(zero)
        ]
        scores = {arm: self.scores(arm) for arm in self.arms if arm not in self.left_out}
        judge = next(iter(self.tasks.values())).study.judge
        shares_seeds = all(question.shares_seeds for question in self.tasks.values())
        margin = min([USUAL_MARGIN, *margins])
        decision = decide(scores, margin, (), judge, self.row_error, shares_seeds)
        needed = decision.seeds_to_settle.items()
        within_reach = {arm: n if n <= COUNTED_SEEDS else MOST_SEEDS for arm, n in needed}
        return dataclasses.replace(decision, seeds_to_settle=within_reach)

    def row_error(self, *arms: str) -> float:
        """Of the sum over the tasks."""
        errors = [
            self.tasks[task].row_errors(*arms) / (one - zero)
            for task, (zero, one, _) in self.scales.items()
        ]
        return math.hypot(*errors)


def _scale(question: Question, reference: float | None) -> Scale | None:
    """None if the task says nothing of the arms."""
    if question.decision.kind == "nothing learned":
        return None
    # Of the two, the mean serves an arm that got there on only a few seeds.
    middle, _, mean = merit(question.scores(question.decision.ranking[0]))
    best = middle if math.isfinite(middle) else mean
    if question.metric.goal:
        return Scale(-math.inf, best, True) if best < 0 else None
    zero = math.inf if question.random is None else question.metric.direction * question.random
    if best <= zero:  # The task still orders the arms, so it must count.
        best, zero = max(best, mean), question.worst
    one = {"curve": reference, "success": 1.0, "regret": 0.0}.get(question.metric.unit)
    if one is not None and one > zero:
        return Scale(zero, one, False)
    return Scale(zero, best, True) if best > zero else None
