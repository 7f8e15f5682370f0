"""One question of a study: which arm is best on one metric, and by how much."""

import dataclasses
import functools
import math
from collections.abc import Container
from dataclasses import dataclass

import numpy as np

from rl_dropout.comparison.decision import Decision, decide, merit
from rl_dropout.comparison.metrics import Metric
from rl_dropout.comparison.row_errors import RowErrors
from rl_dropout.comparison.settings import Study
from rl_dropout.comparison.statistics import (
    Centre,
    Doubles,
    Estimate,
    gap_interval,
    interquartile_mean,
    interval,
    luck_shared,
    widened,
)

USUAL_MARGIN = 0.05


@dataclass(frozen=True)
class Question:
    """A *score* is a run's figure, turned so that more is better. Estimates are not turned."""

    metric: Metric
    study: Study
    by_seed: dict[str, Doubles]  # NaN is unknown. −∞ failed, or never got there.
    worst: float  # The score that stands for −∞ in a mean.
    limits: tuple[float, float]  # Of the figures that are possible.
    random: float | None  # Random play's figure, where that is known.
    learned: list[str]  # The arms that are, or may be, better than random play.
    row_errors: RowErrors
    shares_seeds: bool = False  # Whether the arms met the same seeds, in the same order.
    broken: Container[str] = ()  # The arms whose every run crashed.

    def scores(self, arm: str) -> Doubles:
        return np.compress(~np.isnan(self.by_seed[arm]), self.by_seed[arm])

    def _judged(self, scores: Doubles) -> Doubles:
        return np.maximum(scores, self.worst) if self.study.judge == "mean" else scores

    def _figures(self, arm: str) -> Doubles:
        return self.metric.direction * self._judged(self.scores(arm))

    @property
    def _centre(self) -> Centre:
        if self.study.judge == "mean":
            return np.mean
        return np.median if self.metric.goal else interquartile_mean

    def figure(self, arm: str) -> float:
        figures = self._figures(arm)
        return float(self._centre(figures, 0)) if len(figures) else math.nan

    def estimate(self, arm: str) -> Estimate:
        if not len(figures := self._figures(arm)):
            return Estimate(math.nan)
        over_seeds = Estimate(self.figure(arm), *interval(figures, self._centre))
        centre, *ends = widened(over_seeds, self.row_errors(arm))
        return Estimate(centre, *np.clip(ends, *self.limits).tolist())

    def gap(self, arm: str, baseline: str) -> Estimate:
        """NaN if either has no figure, or a mean that counts a stand-in."""
        gap = self.figure(arm) - self.figure(baseline)
        is_made_up = self.study.judge == "mean" and any(
            np.isinf(self.scores(each)).any() for each in (arm, baseline)
        )
        if is_made_up or not math.isfinite(gap):
            return Estimate(math.nan)
        both = self._figures(arm), self._figures(baseline)
        if paired := self.shares_seeds and luck_shared(self.by_seed[arm], self.by_seed[baseline]):
            both = self.metric.direction * paired[0], self.metric.direction * paired[1]
            gap = float(self._centre(both[0], 0) - self._centre(both[1], 0))
        over_seeds = gap_interval(*both, self._centre, is_paired=bool(paired))
        ends = widened(Estimate(gap, *over_seeds), self.row_errors(arm, baseline))[1:]
        span = self.limits[1] - self.limits[0]
        return Estimate(gap, *np.clip(ends, -span, span).tolist())

    @functools.cached_property
    def decision(self) -> Decision:
        arms = [arm for arm in self.by_seed if arm not in self.left_out]
        scores = {arm: self._judged(self.by_seed[arm])[None] for arm in arms}
        looks = self.study.looks if self.study.seeds == "auto" else ()
        decision = decide(
            scores, self._margin(), looks, self.study.judge, self.row_errors, self.shares_seeds
        )
        if not self.learned and all(len(self.scores(arm)) for arm in arms):
            return dataclasses.replace(decision, kind="nothing learned", best=decision.ranking)
        return decision

    @property
    def left_out(self) -> list[str]:
        """The arms with no score, if that leaves others to compare. A broken one may be mended."""
        unscored = [a for a in self.by_seed if not len(self.scores(a)) and a not in self.broken]
        return unscored if len(self.by_seed) - len(unscored) > 1 else []

    def between(self, *arms: str) -> "Question":
        return dataclasses.replace(self, by_seed={arm: self.by_seed[arm] for arm in arms})

    @property
    def unscored(self) -> list[str]:
        """The arms that are still in it, and have no score. More seeds would not help them."""
        return [arm for arm in self.decision.best if not len(self.scores(arm))]

    def _margin(self) -> float:
        """A share of the leader's figure, or of its gain on random play if that is less."""
        if self.study.margin is not None:
            return float(self.study.margin)
        best = max(merit(self.scores(arm))[0] for arm in self.by_seed)
        size = abs(best)
        if self.metric.unit not in ("time", "cells", "regret"):
            gain = 0 if self.random is None else best - self.metric.direction * self.random
            size = min(size, max(gain, 0))
        return USUAL_MARGIN * size if math.isfinite(size) else 0.0

    def best_arm(self) -> str:
        """For sweeps: the fewest runs lost or unsolved, and then the best interquartile mean."""

        def standing(arm: str) -> tuple[int, float]:
            scores = self.scores(arm)
            if self.study.judge == "mean" and len(scores):
                return len(scores), float(self._judged(scores).mean())
            finite = scores[np.isfinite(scores)]
            return len(finite), interquartile_mean(finite) if len(finite) else -math.inf

        return max(self.by_seed, key=standing)
