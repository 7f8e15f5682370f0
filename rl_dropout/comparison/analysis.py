"""From the arms' runs to figures for each run, curves for each arm, and findings."""

import functools
import math
from dataclasses import dataclass

import numpy as np

from rl_dropout.comparison.plan import Study
from rl_dropout.comparison.records import Record
from rl_dropout.comparison.statistics import Doubles, interquartile_mean, interval, judge
from rl_dropout.errors import UserError
from rl_dropout.storage.logs import LOG_EVERY

LOWER_IS_BETTER = ("steps_to_threshold", "episodes_to_solve")


@dataclass(frozen=True)
class Band:
    steps: Doubles
    middle: Doubles
    low: Doubles
    high: Doubles


class Analysis:
    def __init__(self, arms: dict[str, list[Record]], study: Study) -> None:
        self.arms, self.study = arms, study
        self.baseline = study.baseline or next(iter(arms))
        self.whole = {name: [run for run in arms[name] if not run.failure] for name in arms}
        runs = [run for runs in self.whole.values() for run in runs]
        self.is_deep_sea = any("episodes_to_solve" in run.summary for run in runs)
        is_episodic = any(run.curve == "episode_return" for run in runs)
        self.curve = "episode_return" if is_episodic else "average_reward"
        self.metric: str = study.metric
        if self.metric == "auto":
            self.metric = "episodes_to_solve" if self.is_deep_sea else "exploring"
        if self.metric == "episodes_to_solve" and runs and not self.is_deep_sea:
            raise UserError("The metric episodes_to_solve is for Deep Sea. Choose another.")

        # Runs are compared over the steps that all of them reached, unless they end by design.
        lengths = [run.steps for run in runs] or [0]
        self.ends_by_design = any(r.config.until_solved or r.config.max_episodes for r in runs)
        self.longest = max(lengths)
        self.horizon = self.longest if self.ends_by_design else min(lengths)
        fits = bool(study.window) and study.window[1] <= self.horizon
        self.window = study.window if fits else (0, self.horizon)

    @functools.cached_property
    def bands(self) -> dict[str, Band]:
        return {name: self.band(runs) for name, runs in self.whole.items() if runs}

    def band(self, runs: list[Record]) -> Band:
        """The arm's curve, as far as its shortest run goes."""
        rows = min(len(run.metrics["step"]) for run in runs)
        spread = np.geomspace(1, max(rows, 1), 250), np.linspace(1, rows, 100)
        chosen = np.unique(np.concatenate(spread).round().astype(int))[1 - min(rows, 1) : rows or 0]
        curves = np.array([run.heights(self.curve)[chosen - 1] for run in runs])
        known = np.isfinite(curves).all(axis=0)
        steps, curves = (chosen * float(LOG_EVERY))[known], curves[:, known]
        if not known.any():
            return Band(steps, steps, steps, steps)
        return Band(steps, interquartile_mean(curves), *interval(curves))

    @functools.cached_property
    def threshold(self) -> float:
        """The study's own; else nine tenths of the way from the curves' bottom to the best end."""
        if self.study.threshold is not None:
            return float(self.study.threshold)
        curves = [band.middle for band in self.bands.values() if len(band.middle)]
        if not curves:
            return math.inf
        bottom, top = min(curve.min() for curve in curves), max(curve[-1] for curve in curves)
        return float(f"{bottom + 0.9 * (top - bottom):.3g}")

    def figure(self, run: Record, metric: str) -> float:
        """One run's value of a metric: NaN if unknown, and infinite if it never got there."""
        if run.failure:
            is_censored = run.failure.status == "diverged" and metric in LOWER_IS_BETTER
            return math.inf if is_censored else math.nan
        end = min(run.steps, self.horizon)
        match metric:
            case "exploring":
                return run.mean_between(self.curve, *self.window)
            case "final":
                return run.mean_between(self.curve, 0.75 * end, end)
            case "greedy":
                return float(run.summary.get(f"greedy_{self.curve}", math.nan))
            case "steps_to_threshold":
                steps = run.steps_to(self.curve, self.threshold)
                return steps if steps <= self.horizon else math.inf
            case "episodes_to_solve":
                unsolved = math.inf if run.summary.get("finished") else math.nan
                return float(run.summary.get(metric) or unsolved)
        return float(run.summary.get(metric, math.nan))

    def figures(self, arm: str, metric: str) -> Doubles:
        values = np.array([self.figure(run, metric) for run in self.arms[arm]])
        return np.compress(~np.isnan(values), values)

    def scores(self, arm: str) -> Doubles:
        """The deciding metric, turned so that more is better. A diverged run ranks last."""
        if self.metric in LOWER_IS_BETTER:
            return -self.figures(arm, self.metric)
        diverged = [
            run for run in self.arms[arm] if run.failure and run.failure.status == "diverged"
        ]
        return np.concatenate([self.figures(arm, self.metric), [-math.inf] * len(diverged)])

    def best_arm(self) -> str:
        """For sweeps: the fewest runs lost or unsolved, and then the best interquartile mean."""

        def merit(arm: str) -> tuple[int, float]:
            scores = self.scores(arm)
            finite = scores[np.isfinite(scores)]
            return len(finite), interquartile_mean(finite) if len(finite) else -math.inf

        return max(self.arms, key=merit)

    @functools.cached_property
    def findings(self) -> dict[str, tuple[str, float]]:
        return judge({name: self.scores(name) for name in self.arms}, self.baseline)
