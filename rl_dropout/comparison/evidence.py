"""What a report needs of a comparison on one task, whether that is of runs or of bare scores."""

from dataclasses import dataclass

import numpy as np

from rl_dropout.comparison.floor import Floor
from rl_dropout.comparison.metrics import Metric, Scope
from rl_dropout.comparison.question import Question
from rl_dropout.comparison.settings import Study
from rl_dropout.comparison.statistics import Doubles, interquartile_mean, interval


@dataclass(frozen=True)
class Band:
    steps: Doubles
    middle: Doubles
    low: Doubles
    high: Doubles
    seeds: Doubles  # [seeds, steps]

    @classmethod
    def of(cls, steps: Doubles, curves: Doubles, limits: tuple[float, float]) -> "Band":
        """Where all the seeds' curves are known. Its interval is cut at the `limits`."""
        known = np.isfinite(curves).all(axis=0)
        steps, curves = steps[known], curves[:, known]
        if not known.any():
            return cls(steps, steps, steps, steps, curves)
        low, high = np.clip(interval(curves), *limits)
        return cls(steps, interquartile_mean(curves), low, high, curves)


class Evidence:
    study: Study
    baseline: str
    scope: Scope
    metric: Metric
    deciding: Question
    while_learning: Question
    final: Question | None = None
    of_agents: Question | None = None  # What a single run's end is judged on.
    curve: str
    bands: dict[str, Band]
    longest: int  # Steps.
    is_endless = False

    @property
    def names(self) -> list[str]:
        """Of the arms."""
        return list(self.deciding.by_seed)

    @property
    def questions(self) -> dict[str, Question]:
        """By their metrics, with the one that decides first."""
        raise NotImplementedError

    def runs_of(self, arm: str) -> tuple[int, int]:
        """How many are whole, and how many there are."""
        raise NotImplementedError

    def bands_of(self, column: str) -> dict[str, Band]:
        return self.bands

    def graph_steps(self, arm: str) -> tuple[int, int] | None:
        """Those that its graph chose, and all that its explorer did. None without an explorer."""
        return None

    @property
    def curve_in_words(self) -> str:
        return self.curve.replace("_", " ")

    @property
    def burn_in(self) -> int:
        """The steps for which all the arms that learn play at random."""
        return 0

    def floor(self, unit: str) -> Floor | None:
        """What random play earns."""
        return None
