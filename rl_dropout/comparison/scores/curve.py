"""One run's scores, however they were logged."""

from typing import NamedTuple

from rl_dropout.comparison.statistics import Doubles


class Curve(NamedTuple):
    task: str  # Empty if none is named.
    policy: str
    seed: str  # As it was written, or the run's folder.
    scores: Doubles
    steps: Doubles | None = None  # In order. Without them, the scores are episodes of one policy.
