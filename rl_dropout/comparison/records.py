"""What a run's folder says about it."""

import json
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from rl_dropout.comparison.statistics import Doubles
from rl_dropout.comparison.workers.jobs import Failure
from rl_dropout.config.tree import Config
from rl_dropout.errors import UserError
from rl_dropout.storage.folder import ERROR, METRICS, SUMMARY
from rl_dropout.storage.logs import Columns, read_log
from rl_dropout.training.tracker import WINDOW


@dataclass(frozen=True)
class Record:
    config: Config
    folder: Path
    failure: Failure | None = None
    metrics: Columns = field(default_factory=dict)
    summary: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def read(cls, config: Config, folder: Path) -> "Record":
        if (folder / ERROR).exists():
            first_line = (folder / ERROR).read_text("utf-8", "replace").partition("\n")[0]
            status, _, cause = first_line.partition(": ")
            return cls(config, folder, Failure(status, cause))
        metrics, summary = read_log(folder / METRICS), {}
        if missing := {"step", "average_reward", "episode_return", "total_reward"} - metrics.keys():
            raise UserError(f"{folder / METRICS} has no {min(missing)} column.")
        if (folder / SUMMARY).exists():  # A run that was killed, or is still going, has none.
            try:
                summary = dict(json.loads((folder / SUMMARY).read_bytes()))
            except (OSError, TypeError, ValueError) as error:
                raise UserError(f"Cannot read {folder / SUMMARY}: {error}.") from error
        if not len(metrics["step"]) and not summary.get("finished"):
            return cls(
                config, folder, Failure("failed", "It stopped before its first logged step.")
            )
        return cls(config, folder, None, metrics, summary)

    @property
    def steps(self) -> int:
        return int(self.summary.get("steps", self.metrics["step"].max(initial=0)))

    @property
    def curve(self) -> str:
        has_episodes = (
            "episodes" in self.summary or np.isfinite(self.metrics["episode_return"]).any()
        )
        return "episode_return" if has_episodes else "average_reward"

    def heights(self, curve: str) -> Doubles:
        """A first episode that outlasts the window counts with what it has earned so far."""
        is_open = np.isnan(self.metrics[curve]) & (self.metrics["step"] > WINDOW)
        return np.where(is_open, self.metrics["total_reward"], self.metrics[curve])

    def mean_between(self, curve: str, first: float, last: float) -> float:
        """The mean reward a step, or the mean height of the return's curve. NaN without data."""
        steps = self.metrics["step"]
        last = min(last, steps.max(initial=0))
        if first >= last:
            return math.nan
        if curve == "average_reward":
            totals = np.interp([first, last], [0, *steps], [0, *self.metrics["total_reward"]])
            return float((totals[1] - totals[0]) / (last - first))
        values = self.heights(curve)[(steps > first) & (steps <= last)]
        return float(np.nanmean(values)) if np.isfinite(values).any() else math.nan

    def steps_to(self, curve: str, threshold: float) -> float:
        """Infinite if never. The first steps do not count, as their average is over too few."""
        steps = self.metrics["step"]
        reached = steps[(self.heights(curve) >= threshold) & (steps >= WINDOW)]
        return float(reached[0]) if len(reached) else math.inf
