"""From the arms' runs to figures for each run, curves for each arm, and findings."""

import functools
import math
from dataclasses import dataclass

import numpy as np

from rl_dropout.comparison.metrics import METRICS, Metric, Scope
from rl_dropout.comparison.settings import Study
from rl_dropout.comparison.statistics import Doubles, interquartile_mean, interval, judge
from rl_dropout.errors import UserError
from rl_dropout.storage.stored_run import StoredRun


@dataclass(frozen=True)
class Band:
    steps: Doubles
    middle: Doubles
    low: Doubles
    high: Doubles


class Analysis:
    def __init__(self, arms: dict[str, list[StoredRun]], study: Study) -> None:
        self.arms, self.study = arms, study
        self.baseline = study.baseline or next(iter(arms))
        self.whole = {name: [run for run in arms[name] if not run.failure] for name in arms}
        runs = [run for runs in self.whole.values() for run in runs]
        self.curve = "episode_return" if any(run.has_episodes for run in runs) else "average_reward"
        self.bands = {name: _band(runs, self.curve) for name, runs in self.whole.items() if runs}
        self.metrics = [metric for metric in METRICS.values() if _applies(metric, runs)]
        self.metric = self._deciding_metric(has_runs=bool(runs))
        self.longest = max((run.steps for run in runs), default=0)
        self.shorter = _shorter(runs)
        self.scope = self._scope(runs)

    def _deciding_metric(self, has_runs: bool) -> Metric:
        if self.study.metric == "auto":
            solving = METRICS["episodes_to_solve"]
            return solving if solving in self.metrics else METRICS["exploring"]
        metric = METRICS[self.study.metric]
        if has_runs and metric not in self.metrics:
            raise UserError(f"These runs have no {metric.needs}. Choose another metric.")
        return metric

    def _scope(self, runs: list[StoredRun]) -> Scope:
        """If any run fell short, all are measured over what all reached."""
        last_step = min(run.steps for run in runs) if self.shorter else self.longest
        unsolved = [run for run in self.shorter if not run.summary.get("episodes_to_solve")]
        episodes = [run.summary.get("episodes", math.inf) for run in unsolved]
        window = self.study.window
        if not window or window[1] > last_step:
            window = (0, last_step)
        shortest = min((run.steps for run in runs), default=0)
        last_episode = min(episodes, default=math.inf)
        return Scope(self.curve, window, last_step, shortest, last_episode, self._level())

    def _level(self) -> float:
        """The study's own; else nine tenths of the way from the curves' bottom to the best end."""
        if self.study.threshold is not None:
            return float(self.study.threshold)
        curves = [band.middle for band in self.bands.values() if len(band.middle)]
        if not curves:
            return math.inf
        bottom, top = min(curve.min() for curve in curves), max(curve[-1] for curve in curves)
        return float(f"{bottom + 0.9 * (top - bottom):.3g}")

    def figure(self, run: StoredRun, metric: Metric) -> float:
        """One run's value of a metric: NaN if unknown, and infinite if it never got there."""
        if not run.failure:
            return metric.measure(run, self.scope)
        return math.inf if run.failure.status == "diverged" and metric.goal else math.nan

    def figures(self, arm: str, metric: Metric) -> Doubles:
        values = np.array([self.figure(run, metric) for run in self.arms[arm]])
        return np.compress(~np.isnan(values), values)

    def scores(self, arm: str) -> Doubles:
        """The deciding metric, turned so that more is better. A diverged run ranks last."""
        scores = []
        for run in self.arms[arm]:
            if run.failure and run.failure.status == "diverged":
                scores.append(-math.inf)
            elif not math.isnan(figure := self.figure(run, self.metric)):
                scores.append(self.metric.direction * figure)
        return np.array(scores)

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


def _applies(metric: Metric, runs: list[StoredRun]) -> bool:
    return not metric.needs or any(metric.needs in run.summary for run in runs)


def _shorter(runs: list[StoredRun]) -> list[StoredRun]:
    """Those that had less than the others. Runs that end by their episodes differ by design."""
    most_steps = max((run.steps for run in runs), default=0)
    most_episodes = max((run.config.max_episodes for run in runs), default=0)

    def ended_by_design(run: StoredRun) -> bool:
        if not run.is_finished or run.steps == run.config.steps:
            return False
        is_solved = run.config.until_solved and run.summary.get("episodes_to_solve")
        return bool(is_solved) or run.config.max_episodes == most_episodes

    by_episodes = any(map(ended_by_design, runs))
    return [
        run
        for run in runs
        if not ended_by_design(run)
        and (run.steps < most_steps or (by_episodes and not run.is_finished))
    ]


def _band(runs: list[StoredRun], curve: str) -> Band:
    """An arm's curve, as far as its shortest run goes."""
    steps = min((run.metrics["step"] for run in runs), key=len)
    rows = np.empty(0, int)
    if len(steps):
        spread = np.geomspace(1, len(steps), 250), np.linspace(1, len(steps), 100)
        rows = np.unique(np.concatenate(spread).round().astype(int)) - 1
    curves = np.array([run.heights(curve)[rows] for run in runs])
    known = np.isfinite(curves).all(axis=0)
    steps, curves = steps[rows][known], curves[:, known]
    if not known.any():
        return Band(steps, steps, steps, steps)
    return Band(steps, interquartile_mean(curves), *interval(curves))
