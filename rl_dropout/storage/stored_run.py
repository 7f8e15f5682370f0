"""A run as its folder tells it. Comparisons read runs through this alone."""

import functools
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rl_dropout.config.tree import Config
from rl_dropout.errors import UserError
from rl_dropout.storage.logs import (
    CORE_COLUMNS,
    EPISODES,
    INFO,
    LOG_EVERY,
    METRICS,
    WINDOW,
    Columns,
    read_log,
    tracked_column,
)
from rl_dropout.storage.rows import GREEDY, REGRET, TRAINING, RowScores, read_rows
from rl_dropout.storage.run_folder import CHECKPOINT, CONFIG, Failure, Provenance, RunFolder
from rl_dropout.storage.study_folder import UNREPORTED
from rl_dropout.storage.upgrades import upgraded_summary
from rl_dropout.storage.visits import Visits

_GROUP, _BLOCKS = 10, 20


@dataclass(frozen=True)
class StoredRun:
    config: Config
    folder: Path
    provenance: Provenance
    failure: Failure | None = None
    # A row for every LOG_EVERY steps. One that the log has lost is NaN but for its step.
    metrics: Columns = field(default_factory=dict)
    summary: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path, config: Config | None = None) -> "StoredRun":
        """`config` stands in for the saved one, which a run that failed at once lacks."""
        folder = RunFolder(path)
        config = config or folder.read_config()
        provenance = folder.read_provenance() if folder.has_begun else Provenance({})
        if failure := folder.read_failure():
            return cls(config, path, provenance, failure)
        summary = upgraded_summary(folder.read_summary(), config.learns_from)
        metrics = _on_every_step(path / METRICS, int(summary.get("steps", 0)))
        if metrics["step"].max(initial=0) < LOG_EVERY and not summary.get("finished"):
            failure = Failure("failed", "It stopped before its first logged step.")
        return cls(config, path, provenance, failure, metrics, summary)

    @property
    def steps(self) -> int:
        if self.failure:
            return 0
        return int(self.summary.get("steps", self.metrics["step"].max(initial=0)))

    @property
    def is_finished(self) -> bool:
        return bool(self.summary.get("finished"))

    @property
    def has_episodes(self) -> bool:
        return "episodes" in self.summary or bool(np.isfinite(self.metrics["episode_return"]).any())

    @property
    def lost_steps(self) -> NDArray[np.float64]:
        """The steps of the rows that the log should have, and has not."""
        return self.metrics["step"][np.isnan(self.metrics["total_reward"])]

    @functools.cached_property
    def episodes(self) -> Columns:
        """The `step` at which each ended, its `return`, and any `success`."""
        none = {"step": np.empty(0), "return": np.empty(0)}
        if self.failure or not (self.folder / EPISODES).exists():
            return none
        logged = read_log(self.folder / EPISODES)
        return logged if logged.keys() >= none.keys() else none

    @functools.cached_property
    def _rows(self) -> dict[str, RowScores]:
        return read_rows(self.folder) if "new_rows" in self.summary else {}

    def rows_for(self, is_evaluated: bool) -> RowScores | None:
        """Of the final policy, or of training. None unless the run is of a table."""
        return self._rows.get(GREEDY if is_evaluated else TRAINING)

    def can_judge(self, is_evaluated: bool) -> bool:
        return not (rows := self.rows_for(is_evaluated)) or math.isfinite(rows.doubt)

    def visits(self) -> Visits | None:
        """None without a chart, and for a run that was killed."""
        return Visits.read(self.folder) if "coverage" in self.summary else None

    def coverage_at(self, step: int) -> float:
        """By the last row up to `step`. NaN if unknown."""
        counts = self.heights("coverage")[self.metrics["step"] <= step]
        return float(counts[-1]) if len(counts) else math.nan

    def regret_at(self, step: int) -> float:
        if rows := self.rows_for(is_evaluated=False):
            return float(rows.steps[:step, REGRET].sum())
        if step >= self.steps:
            return float(self.summary.get("regret", math.nan))
        return float(np.interp(step, [0, *self.metrics["step"]], [0, *self.heights("regret")]))

    def heights(self, curve: str) -> NDArray[np.float64]:
        """A first episode that outlasts the window counts with what it has earned so far."""
        if curve in ("coverage", "regret"):
            return self.metrics.get(curve, math.nan * self.metrics["step"])
        is_open = np.isnan(self.metrics[curve]) & (self.metrics["step"] > WINDOW)
        return np.where(is_open, self.metrics["total_reward"], self.metrics[curve])

    def mean_between(self, curve: str, first: float, last: float) -> float:
        """The mean reward a step, or the mean return. NaN if unknown."""
        steps, lost = self.metrics["step"], self.lost_steps
        logged = steps.max(initial=0)  # Episodes are logged beyond the last row of steps.
        last = min(last, logged if curve == "average_reward" else max(logged, self.steps))
        if first >= last or ((lost > first) & (lost <= last)).any():
            return math.nan
        if curve == "average_reward":
            totals = np.interp([first, last], [0, *steps], [0, *self.metrics["total_reward"]])
            return float((totals[1] - totals[0]) / (last - first))
        return self._mean_return(first, last)

    def _mean_return(self, first: float, last: float) -> float:
        """Every step counts alike."""
        ends, returns = self.episodes["step"], self.episodes["return"]
        if len(ends) < self.summary.get("episodes", 0) - 1:  # More is lost than a last line.
            return math.nan
        within = (ends > first) & (ends <= last)
        values, edges = grouped(ends[within], returns[within], first)
        steps = self.metrics["step"]
        is_open = (steps > edges[-1]) & (steps <= last)
        heights = self.heights("episode_return")[is_open]
        # The episode that is still open counts as the curve shows it. If it has outlasted all
        # others, it may never end, and counts with what it has earned.
        outlasts = self.steps - ends.max(initial=0) > np.diff([0, *ends]).max(initial=0)
        if outlasts and is_open.any() and edges[-1] >= ends.max(initial=0):
            totals = self.metrics["total_reward"]
            heights = totals[is_open] - (totals[steps >= ends.max()][0] if len(ends) else 0)
        if np.isfinite(heights).any():
            values, edges = [*values, float(np.nanmean(heights))], [*edges, last]
        return float(np.average(values, weights=np.diff(edges))) if values else math.nan

    def samples(self, column: str, first: float, last: float) -> NDArray[np.float64]:
        """Each episode's "episode_return" or "success", or each block's "average_reward"."""
        last = min(last, self.steps)
        if column == "average_reward":
            length = LOG_EVERY * max(1, (last - first) // (_BLOCKS * LOG_EVERY))
            starts = np.arange(first, last - length + 1, length)
            means = np.array([self.mean_between(column, start, start + length) for start in starts])
            return np.compress(np.isfinite(means), means)
        if column == "regret":  # A step's, in each block.
            rates = np.diff([0, *self.heights(column)]) / np.diff([0, *self.metrics["step"]])
            within = (self.metrics["step"] > first) & (self.metrics["step"] <= last)
            return np.compress(within & np.isfinite(rates), rates)
        if column == "success" and self.summary.get("success_is_unknown"):
            return np.empty(0)
        ends = self.episodes["step"]
        unsaid = np.zeros(len(ends))  # Some speak of success only when it happens.
        values = self.episodes.get("return" if column == "episode_return" else column, unsaid)
        return np.compress((ends > first) & (ends <= last), np.nan_to_num(values))

    def tracked_between(self, key: str, curve: str, first: float, last: float) -> float:
        """The mean of a key of `info`, for each step or each episode, as the curve has it."""
        ends, column = self.episodes["step"], INFO + key
        within = (ends > first) & (ends <= last)
        if curve == "episode_return" and within.any():
            return float(self.episodes.get(column, math.nan * ends)[within].mean())
        steps = self.metrics["step"]
        totals = np.nan_to_num(self.metrics.get(column, 0 * steps))
        last = min(last, steps.max(initial=0))
        if first >= last or len(self.lost_steps):
            return math.nan
        before, after = np.interp([first, last], [0, *steps], [0, *totals])
        return float((after - before) / (1 if curve == "episode_return" else last - first))

    def tracked_greedily(self, key: str, curve: str) -> float:
        value = self.summary.get(tracked_column(key, curve))
        return math.nan if value is None else float(value)

    def steps_to(self, curve: str, threshold: float, last: int) -> float:
        """Infinite if not by `last`. The first steps do not count: their average is of too few."""
        steps = self.metrics["step"]
        counts = (steps >= min(WINDOW, last - last % LOG_EVERY)) & (steps <= last)
        reached = steps[(self.heights(curve) >= threshold) & counts]
        first = float(reached[0]) if len(reached) else math.inf
        return math.nan if (self.lost_steps < min(first, last + 1)).any() else first


def grouped(
    ends: NDArray[np.float64], returns: NDArray[np.float64], first: float
) -> tuple[list[float], list[float]]:
    """The mean return of each few episodes, and the steps between which those lie.

    Weighing each episode by its own length would favour the long ones.
    """
    starts = np.arange(0, len(ends), _GROUP)
    sizes = np.diff([*starts, len(ends)]).astype(int)
    means = list(np.add.reduceat(returns, starts) / sizes) if len(ends) else []
    return means, [first, *ends[starts + sizes - 1]]


def _on_every_step(path: Path, last_step: int) -> Columns:
    logged = read_log(path) if path.exists() else dict.fromkeys(CORE_COLUMNS, np.empty(0))
    for name in CORE_COLUMNS:
        if name not in logged:
            raise UserError(f"{path} has no {name} column.")
    if len(logged["step"]) == 1 and logged["step"][0] == last_step < LOG_EVERY:
        return logged
    rows = logged["step"] / LOG_EVERY - 1
    if (rows < 0).any() or (rows != rows.round()).any():
        raise UserError(f"{path} has been edited: its steps are not multiples of {LOG_EVERY}.")
    count = max(last_step // LOG_EVERY, int(rows.max(initial=-1)) + 1)
    columns = {name: np.full(count, np.nan) for name in logged}
    for name, values in logged.items():
        columns[name][rows.astype(int)] = values
    return columns | {"step": LOG_EVERY * np.arange(1.0, count + 1)}


def run_folders(root: Path) -> list[Path]:
    """Of the runs in and under `root`, without those of a study that it does not report."""
    return [
        config.parent
        for config in sorted(root.rglob(CONFIG))
        if any(config.with_name(name).exists() for name in (METRICS, CHECKPOINT))
        and not UNREPORTED & set(config.relative_to(root).parts)
    ]


def find_runs(root: Path) -> list[StoredRun]:
    if not (folders := run_folders(root)):
        raise UserError(
            f"There is no run in {root}: a run's folder has a {CONFIG} and a {METRICS}. "
            "To compare policies by name, use --policies."
        )
    return [StoredRun.read(folder) for folder in folders]
