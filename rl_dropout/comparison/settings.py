"""The settings of a study as a whole."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Literal

from rl_dropout.comparison.metrics import METRICS, tracked_key
from rl_dropout.config.files import parse_sweep
from rl_dropout.config.tree import SETTINGS
from rl_dropout.errors import UserError, unknown
from rl_dropout.settings import Settings, setting

MAX_SEEDS = 10_000


@dataclass(frozen=True)
class _Numbers(Settings):
    """The limits of the settings that may also be a word, or left out."""

    seeds: int = setting(1, "", at_least=1, at_most=MAX_SEEDS)
    margin: float = setting(0.0, "", at_least=0)
    threshold: float = setting(0.0, "")


@dataclass(frozen=True)
class Study(Settings):
    """The [study] table of a config."""

    seeds: Any = setting(
        10, "runs for each arm, or auto to add them until the answer is known", int
    )
    max_seeds: int = setting(30, "where --seeds auto stops", at_least=2, at_most=MAX_SEEDS)
    margin: Any = setting(None, "a gap that does not matter, in the metric's units", float)
    tuning_seeds: int = setting(3, "runs for each candidate of a sweep", at_least=1, at_most=1000)
    tuning_steps: int = setting(0, "length of those runs; 0 is the full length", at_least=0)
    baseline: str = setting(
        "", "the arm to give gaps from [the first fixed arm, or epsilon-greedy]"
    )
    metric: str = setting(
        "auto",
        f"decides the winner and the sweeps: {', '.join(METRICS)}; or min:KEY or max:KEY of info",
    )
    window: tuple[int, ...] = setting((), "first and last step of 'exploring'", at_least=0)
    threshold: Any = setting(None, "the level for steps_to_threshold", flag_type=float)
    sizes: tuple[int, ...] = setting((), "sizes of a puzzle to climb through", at_least=2)
    judge: Literal["ranks", "mean"] = setting(
        "ranks", "ask which arm usually does better, or which does better on average"
    )
    sweep: dict[str, Any] = setting(
        {}, "lists of learner settings, to choose from once for all arms"
    )
    tune_learner: bool = setting(False, "first choose the shared learner, dropping poor ones early")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.metric not in ("auto", *METRICS) and not tracked_key(self.metric):
            raise unknown("metric", self.metric, ("auto", *METRICS, "min:KEY", "max:KEY"))
        if self.window and (len(self.window) != 2 or self.window[0] >= self.window[1]):
            raise UserError(f"window must be [first step, last step], not {list(self.window)}.")
        if isinstance(self.seeds, str) and self.seeds != "auto":
            raise UserError(f"seeds must be a number or auto, not {self.seeds!r}.")
        numbers = {} if self.seeds == "auto" else {"seeds": self.seeds}
        for name in ("margin", "threshold"):
            if getattr(self, name) is not None:
                numbers[name] = getattr(self, name)
        for name in numbers:
            object.__setattr__(self, name, getattr(_Numbers(**numbers), name))
        if self.threshold is None and self.metric == "steps_to_threshold":
            raise UserError("The metric steps_to_threshold needs a threshold.")
        object.__setattr__(self, "sweep", parse_sweep("the study", self.sweep))
        for name in self.sweep:
            if not SETTINGS.get(name, ("",))[0] or SETTINGS[name][0] == "monitoring":
                raise UserError(
                    f"The study's sweep is for the shared learner, and not for {name}. "
                    "Put that in an arm's own sweep."
                )

    @property
    def looks(self) -> tuple[int, ...]:
        """The numbers of seeds after which the study may stop."""
        from rl_dropout.comparison.decision import looks_for  # SciPy would slow --help.

        return looks_for(self.max_seeds) if self.seeds == "auto" else (self.seeds,)


STUDY_KEYS = frozenset(field.name for field in dataclasses.fields(Study))


def read_study(table: dict[str, Any]) -> Study:
    if strangers := table.keys() - STUDY_KEYS:
        raise unknown("study setting", min(strangers), STUDY_KEYS)
    return Study(**table)


def study_of(
    names: list[str], table: dict[str, Any], asked: dict[str, Any], chose_arms: bool
) -> Study:
    """A file's baseline need not be among arms that the user chose."""
    if chose_arms and table.get("baseline") not in names:
        table = table | {"baseline": ""}
    study = read_study(table | asked)
    if study.baseline and study.baseline not in names:
        raise unknown("baseline", study.baseline, names)
    return study
