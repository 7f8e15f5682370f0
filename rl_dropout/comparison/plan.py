"""What a study will run: its arms, and the candidates of their sweeps."""

import dataclasses
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rl_dropout.config.files import Arm, ConfigFile, Table, parse_arm
from rl_dropout.config.precedence import layered, merged
from rl_dropout.config.tree import Config, flatten
from rl_dropout.config.unused import (
    changed_in_file,
    ignored_settings,
    lost_bonus_notices,
    unused_notices,
)
from rl_dropout.config.user_code import find_policy, name_of, parameters_taken
from rl_dropout.errors import UserError
from rl_dropout.storage.study_folder import arm_folders

MAX_CANDIDATES = 1000


@dataclass(frozen=True)
class Candidate:
    choice: Table  # One value from each list of the sweep.
    config: Config


@dataclass(frozen=True)
class PlannedArm:
    name: str
    folder: str
    config: Config
    sweep: dict[str, list[Any]]
    candidates: list[Candidate]  # None without a sweep.
    asked: frozenset[str]  # What the user set, as against what our defaults and configs did.

    @property
    def configs(self) -> list[Config]:
        """Those that may be trained."""
        return [candidate.config for candidate in self.candidates] or [self.config]

    def changed(self, change: Callable[[Config], Config]) -> "PlannedArm":
        """With every config changed alike."""
        candidates = [Candidate(each.choice, change(each.config)) for each in self.candidates]
        return dataclasses.replace(self, config=change(self.config), candidates=candidates)


def plan_arms(
    file: ConfigFile,
    policies: Sequence[Any] | None,
    tables: Mapping[str, Table] | None,
    overrides: Table,
) -> tuple[list[PlannedArm], list[str]]:
    """The arms, and notes on settings that they ignore."""
    overrides = flatten(overrides)
    if "policy" in overrides:
        raise UserError("Each arm has its own policy. List them with --policies.")
    arms = _chosen_arms(file, policies, tables or {})
    shared = _shared_arguments(arms, file, overrides)
    planned, notes, unused_by_all = [], [], None
    for (name, arm), folder in zip(arms.items(), arm_folders(list(arms)), strict=True):
        plan = _planned(name, folder, arm, file, overrides, shared, name not in (tables or {}))
        ignored = set.intersection(*map(ignored_settings, plan.configs))
        if not arm.is_bundled:
            notes += unused_notices(ignored & {*arm.settings, *plan.sweep}, f"the arm {name}")
        unused = ignored & {*overrides, *changed_in_file(file, plan.config)}
        unused_by_all = unused if unused_by_all is None else unused_by_all & unused
        notes += lost_bonus_notices(plan.config)
        planned.append(plan)
    return planned, notes + unused_notices(unused_by_all or (), "any arm")


def _chosen_arms(
    file: ConfigFile, policies: Sequence[Any] | None, tables: Mapping[str, Table]
) -> dict[str, Arm]:
    """Those asked for by policy and by table; else the file's; else the 2015 pair."""
    if isinstance(policies, str):
        raise UserError(f"policies must be a list, such as [{policies!r}, 'greedy'].")
    if not (policies or tables):
        return dict(file.arms) or _chosen_arms(file, ["thompson", "epsilon-greedy"], {})
    named = [(name_of(policy), file.arm_for(policy)) for policy in policies or ()]
    named += [(name, parse_arm(name, table)) for name, table in tables.items()]
    arms: dict[str, Arm] = {}
    for name, arm in named:
        if name in arms:
            raise UserError(f"Two arms are named {name!r}. Give each arm a name of its own.")
        arms[name] = arm
    return arms


def _shared_arguments(arms: dict[str, Arm], file: ConfigFile, overrides: Table) -> set[str]:
    """Of the policy_kwargs that are given to all arms, those that at least one policy takes."""
    given = Config().replace(**merged(file.settings, overrides)).policy_kwargs
    default = file.settings.get("policy", Config.policy)
    policies = [find_policy(arm.settings.get("policy", default)) for arm in arms.values()]
    return {name for each in policies for name in parameters_taken(each, given) if name in given}


def _planned(
    name: str,
    folder: str,
    arm: Arm,
    file: ConfigFile,
    overrides: Table,
    shared: set[str],
    is_from_file: bool,
) -> PlannedArm:
    def config_with(choice: Table) -> Config:
        policy = (file.settings | arm.settings | choice).get("policy", Config.policy)
        # A bundled config's arm is part of its policy's preset, as is any for a swept policy.
        inherits = "policy" in choice or (file.bundled_name and not is_from_file)
        preset = file.arm_for(policy).settings if inherits else {}
        config = layered(file.settings, preset, arm.settings, flatten(choice), overrides)
        for_others = shared - set(parameters_taken(find_policy(config.policy), shared))
        arguments = {k: v for k, v in config.policy_kwargs.items() if k not in for_others}
        return config.replace(policy_kwargs=arguments)

    sweep = {key: values for key, values in arm.sweep.items() if not _is_set(key, overrides)}
    if (count := math.prod(map(len, sweep.values()))) > MAX_CANDIDATES:
        raise UserError(f"The sweep of {name!r} has {count:,} candidates; the limit is 1,000.")
    combinations = itertools.product(*sweep.values()) if sweep else ()
    choices = [dict(zip(sweep, values, strict=True)) for values in combinations]
    candidates = [Candidate(choice, config_with(choice)) for choice in choices]

    asked = {*overrides, *file.asked}
    if not arm.is_bundled:
        asked |= {*arm.settings, "sweep"}
    return PlannedArm(name, folder, config_with({}), sweep, candidates, frozenset(asked))


def _is_set(swept: str, overrides: Table) -> bool:
    table, _, entry = swept.partition(".")
    if entry:
        return isinstance(overrides.get(table), dict) and entry in overrides[table]
    return swept in overrides and not isinstance(overrides[swept], dict)
