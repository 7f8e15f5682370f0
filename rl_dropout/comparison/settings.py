"""The settings of a study as a whole."""

import dataclasses
import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

from rl_dropout.comparison.metrics import METRICS
from rl_dropout.errors import UserError, unknown
from rl_dropout.settings import Settings, setting


@dataclass(frozen=True)
class Study(Settings):
    """The [study] table of a config."""

    seeds: int = setting(10, "runs for each arm", at_least=1, at_most=10_000)
    tuning_seeds: int = setting(3, "runs for each candidate of a sweep", at_least=1, at_most=1000)
    tuning_steps: int = setting(0, "length of those runs; 0 is the full length", at_least=0)
    baseline: str = setting("", "the arm that the others are tested against; else the first")
    metric: str = setting("auto", f"decides the verdict and the sweeps: {', '.join(METRICS)}")
    window: tuple[int, ...] = setting((), "first and last step of 'exploring'", at_least=0)
    threshold: Any = setting(None, "the level for steps_to_threshold", flag_type=float)
    sizes: tuple[int, ...] = setting((), "sizes of a puzzle to climb through", at_least=2)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.metric not in ("auto", *METRICS):
            raise unknown("metric", self.metric, ("auto", *METRICS))
        if self.window and (len(self.window) != 2 or self.window[0] >= self.window[1]):
            raise UserError(f"window must be [first step, last step], not {list(self.window)}.")
        if self.threshold is not None:
            is_number = isinstance(self.threshold, Real) and not isinstance(self.threshold, bool)
            if not (is_number and math.isfinite(self.threshold)):
                raise UserError(f"threshold must be a number, not {self.threshold!r}.")
        elif self.metric == "steps_to_threshold":
            raise UserError("The metric steps_to_threshold needs a threshold.")


STUDY_KEYS = frozenset(field.name for field in dataclasses.fields(Study))


def read_study(table: dict[str, Any]) -> Study:
    if strangers := table.keys() - STUDY_KEYS:
        raise unknown("study setting", min(strangers), STUDY_KEYS)
    return Study(**table)
