"""What a study will run: its arms, their candidate settings, and how they are judged."""

import dataclasses
import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal

from rl_dropout.config.precedence import ConfigFile, Table, parse_arm, resolve
from rl_dropout.config.tree import Config
from rl_dropout.config.user_code import name_of
from rl_dropout.errors import UserError, unknown
from rl_dropout.settings import Settings, setting
from rl_dropout.storage.folder import slug

MAX_CANDIDATES = 1000
FIRST_TUNING_SEED = 1_000_000  # Counted from the study's seed, far past any that is reported.
TUNING_FOLDER = "tuning"


@dataclass(frozen=True)
class Study(Settings):
    """The [study] table of a config."""

    seeds: int = setting(10, "runs for each arm", at_least=1, at_most=10_000)
    tuning_seeds: int = setting(3, "runs for each candidate of a sweep", at_least=1, at_most=1000)
    tuning_steps: int = setting(0, "length of those runs; 0 is the full length", at_least=0)
    baseline: str = setting("", "the arm that the others are tested against; else the first")
    metric: Literal[
        "auto", "exploring", "final", "greedy", "steps_to_threshold", "episodes_to_solve"
    ] = setting("auto", "the one figure that decides the verdict and the sweeps")
    window: tuple[int, ...] = setting((), "first and last step of 'exploring'", at_least=0)
    threshold: Any = setting(None, "the level for steps_to_threshold")
    sizes: tuple[int, ...] = setting((), "Deep Sea sizes to climb through", at_least=2)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.window and (len(self.window) != 2 or self.window[0] >= self.window[1]):
            raise UserError(f"window must be [first step, last step], not {list(self.window)}.")
        if self.threshold is None and self.metric == "steps_to_threshold":
            raise UserError("The metric steps_to_threshold needs a threshold.")
        if isinstance(self.threshold, bool) or not (
            self.threshold is None
            or (isinstance(self.threshold, Real) and math.isfinite(self.threshold))
        ):
            raise UserError(f"threshold must be a number, not {self.threshold!r}.")


STUDY_KEYS = frozenset(field.name for field in dataclasses.fields(Study))


def read_study(table: Table) -> Study:
    for key in sorted(table.keys() - STUDY_KEYS):
        raise unknown("study setting", key, STUDY_KEYS)
    return Study(**table)


@dataclass(frozen=True)
class PlannedArm:
    name: str
    folder: str
    config: Config
    sweep: dict[str, list[Any]]

    @property
    def candidates(self) -> list[Table]:
        """Every combination of the sweep; none without one."""
        combinations = itertools.product(*self.sweep.values()) if self.sweep else ()
        return [dict(zip(self.sweep, values, strict=True)) for values in combinations]


def folder_names(names: Sequence[str]) -> list[str]:
    """A safe folder for each arm, distinct even where case is ignored."""
    taken = {TUNING_FOLDER, "study.json", "results.csv", "report.md", "curves.png"}
    folders = []
    for name in names:
        options = (
            slug(name) + (f"-{number}" if number > 1 else "") for number in itertools.count(1)
        )
        folders.append(next(option for option in options if option.casefold() not in taken))
        taken.add(folders[-1].casefold())
    return folders


def plan_arms(
    file: ConfigFile,
    policies: Sequence[Any] | None,
    tables: Mapping[str, Table] | None,
    overrides: Table,
) -> list[PlannedArm]:
    """The arms asked for by policy and by table; else the file's; else the 2015 pair."""
    if isinstance(policies, str):
        raise UserError(f"policies must be a list, such as [{policies!r}, 'greedy'].")
    if "policy" in overrides:
        raise UserError("Each arm has its own policy. List them with --policies.")
    if not (policies or tables or file.arms):
        policies = ["thompson", "epsilon-greedy"]
    arms = {} if policies or tables else dict(file.arms)
    for name, arm in [
        *((name_of(policy), file.arm_for(policy)) for policy in policies or ()),
        *((name, parse_arm(name, table)) for name, table in (tables or {}).items()),
    ]:
        if name in arms:
            raise UserError(f"Two arms are named {name!r}. Give each arm a name of its own.")
        arms[name] = arm

    planned = []
    for (name, arm), folder in zip(arms.items(), folder_names(list(arms)), strict=True):
        if "seed" in arm.sweep:
            raise UserError(f"The sweep of {name!r} lists seeds. A seed is not a setting to tune.")
        sweep = {key: list(values) for key, values in arm.sweep.items() if key not in overrides}
        if (count := math.prod(map(len, sweep.values()))) > MAX_CANDIDATES:
            raise UserError(f"The sweep of {name!r} has {count:,} candidates; the limit is 1,000.")
        planned.append(PlannedArm(name, folder, resolve(file, overrides, arm.settings), sweep))
    return planned
