"""What a study will run: its arms, and the candidates of their sweeps."""

import dataclasses
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rl_dropout.config.files import Arm, ConfigFile, parse_arm
from rl_dropout.config.layers import Layer, Level, Table, merged
from rl_dropout.config.notices import ignored_settings, override_notices, unused, unused_notices
from rl_dropout.config.policies import find_policy, q_model_of
from rl_dropout.config.resolve import Resolved, resolve
from rl_dropout.config.tree import Config, flatten
from rl_dropout.config.user_code import name_of, parameters_taken
from rl_dropout.envs.tasks import task_named
from rl_dropout.errors import UserError
from rl_dropout.learning.policies import POLICIES
from rl_dropout.learning.settings import BONUS_NAMES, Q_MODEL_NAMES
from rl_dropout.storage.folder import numbered
from rl_dropout.storage.study_folder import arm_folders

MAX_CANDIDATES = 1000
# Evaluation keeps in proportion to training, unless the user gives its length.
_BRIEF = Layer(Level.ARM, "the study", {"evaluation_share": 0.1}, is_users=False, is_shared=True)


@dataclass(frozen=True)
class Candidate:
    choice: Table  # One value from each list of the sweep.
    resolved: Resolved


@dataclass(frozen=True)
class PlannedArm:
    name: str
    folder: str
    resolved: Resolved
    sweep: dict[str, list[Any]]
    candidates: list[Candidate]  # None without a sweep.

    @property
    def config(self) -> Config:
        return self.resolved.config

    @property
    def options(self) -> list[Resolved]:
        """Those that may be trained."""
        return [candidate.resolved for candidate in self.candidates] or [self.resolved]

    @property
    def configs(self) -> list[Config]:
        return [option.config for option in self.options]

    def changed(self, change: Callable[[Resolved], Resolved]) -> "PlannedArm":
        """With every config changed alike."""
        candidates = [Candidate(each.choice, change(each.resolved)) for each in self.candidates]
        return dataclasses.replace(self, resolved=change(self.resolved), candidates=candidates)


def with_tracked(arms: list[PlannedArm], deciding: str) -> list[PlannedArm]:
    """All track the keys that any of them does, and any that decides the study."""
    keys = [*(key for arm in arms for key in arm.config.track), *filter(None, [deciding])]
    track = tuple(dict.fromkeys(keys))
    return [arm.changed(lambda resolved: resolved.changed(track=track)) for arm in arms]


def plan_arms(
    file: ConfigFile, chosen: Mapping[str, Arm], overrides: Table, with_references: bool = False
) -> tuple[list[PlannedArm], list[str]]:
    """The arms, and notices about their settings."""
    arms = dict(chosen)
    if "policy" in overrides:
        raise UserError("Each arm has its own policy. List them with --policies.")
    if "learner" in overrides:
        raise UserError("Each arm has its own learner. List them with --learners.")
    world = merged(file.settings, overrides)
    for name in task_named(world.get("env")).references(world.get("env_kwargs", {})):
        if with_references and name not in arms:
            arms[name] = parse_arm(name, {"fixed": name})
    shared = _shared_arguments(arms, file, overrides)
    planned, notes, unused_by_each = [], [], []
    for (name, arm), folder in zip(arms.items(), arm_folders(list(arms)), strict=True):
        plan = _planned(name, folder, arm, file, overrides, shared)
        ignored = set.union(*map(unused, plan.options))
        ignored &= set.intersection(*map(ignored_settings, plan.configs))
        for_all = {each for each in ignored if plan.options[0].sources[each].is_shared}
        notes += unused_notices(ignored - for_all, f"the arm {name}")
        notes += [note for option in plan.options for note in override_notices(option, name)]
        unused_by_each.append(for_all)
        planned.append(plan)
    notes += unused_notices(set.intersection(*unused_by_each), "any arm")
    return _with_placebo(planned), list(dict.fromkeys(notes))


def _with_placebo(arms: list[PlannedArm]) -> list[PlannedArm]:
    """An explorer does much with any bonus at all. So a user's idea is tried beside none."""
    options = [option for arm in arms for option in arm.options]
    own = next((each for each in options if _drives_explorer_by_own_code(each.config)), None)
    if not own or any(each.config.is_placebo for each in options):
        return arms
    names = [arm.name for arm in arms]
    name = next(each for each in numbered("placebo") if each not in names)
    control = own.changed(
        policy="placebo", policy_kwargs={}, bonus="constant", bonus_kwargs={}, q_model="auto"
    )
    return [*arms, PlannedArm(name, arm_folders([*names, name])[-1], control, {}, [])]


def _drives_explorer_by_own_code(config: Config) -> bool:
    if config.has_explorer and config.exploration.explores_by_members:
        return q_model_of(config) not in Q_MODEL_NAMES
    return config.has_explorer and config.exploration.bonus not in BONUS_NAMES


def chosen_arms(
    file: ConfigFile,
    policies: Sequence[Any] | None,
    tables: Mapping[str, Table],
    fixed: Sequence[Any],
    learners: Sequence[Any],
    overrides: Table,
) -> dict[str, Arm]:
    """The fixed ones. Then those asked for by policy and by table, or the file's or the task's."""
    if isinstance(policies, str):
        raise UserError(f"policies must be a list, such as [{policies!r}, 'greedy'].")
    names = [Config(fixed=each).name for each in fixed]
    names = [f"saved {name}" if name in POLICIES else name for name in names]
    named = [(n, parse_arm(n, {"fixed": each})) for n, each in zip(names, fixed, strict=True)]
    if not (policies or tables) and file.arms:
        named += file.arms.items()
    elif not (policies or tables):
        policies = task_named((file.settings | overrides).get("env")).policies
    named += [(name_of(policy), file.arm_for(policy)) for policy in policies or ()]
    named += [(name, file.beneath(parse_arm(name, table))) for name, table in tables.items()]
    arms: dict[str, Arm] = {}
    for name, arm in named:
        if name in arms:
            raise UserError(f"Two arms are named {name!r}. Give each arm a name of its own.")
        arms[name] = arm
    for learner in learners:
        name = next(each for each in numbered(Config(learner=learner).name) if each not in arms)
        arms[name] = parse_arm(name, {"learner": learner})
    return arms


def _shared_arguments(arms: dict[str, Arm], file: ConfigFile, overrides: Table) -> set[str]:
    """Of the policy_kwargs that are given to all arms, those that at least one policy takes."""
    given = Config().replace(**merged(file.settings, overrides)).policy_kwargs
    default = file.settings.get("policy", Config.policy)
    policies = [find_policy(arm.settings.get("policy", default)) for arm in arms.values()]
    return {name for each in policies for name in parameters_taken(each, given) if name in given}


def _planned(
    name: str, folder: str, arm: Arm, file: ConfigFile, overrides: Table, shared: set[str]
) -> PlannedArm:
    def resolved_with(choice: Table) -> Resolved:
        swept = Layer(Level.SWEEP, f"the sweep of {name}", flatten(choice), arm.layers[-1].is_users)
        inherited = file.arm_for(choice["policy"]).layers if "policy" in choice else ()
        resolved = resolve(file, overrides, Arm((*inherited, *arm.layers, swept)))
        is_default = resolved.sources["evaluation_share"].level == Level.BASE
        if is_default and "evaluation_steps" not in resolved.asked:
            resolved = resolve(file, overrides, Arm((_BRIEF, *inherited, *arm.layers, swept)))
        config = resolved.config
        for_others = shared - set(parameters_taken(find_policy(config.policy), shared))
        arguments = {k: v for k, v in config.policy_kwargs.items() if k not in for_others}
        return resolved.changed(policy_kwargs=arguments)

    sweep = arm.sweep_beside(overrides)
    candidates = [
        Candidate(choice, resolved_with(choice)) for choice in combinations(sweep, repr(name))
    ]
    return PlannedArm(name, folder, resolved_with({}), sweep, candidates)


def combinations(sweep: dict[str, list[Any]], owner: str) -> list[Table]:
    """Empty for an empty sweep."""
    if (count := math.prod(map(len, sweep.values()))) > MAX_CANDIDATES:
        raise UserError(f"The sweep of {owner} has {count:,} candidates; the limit is 1,000.")
    every = itertools.product(*sweep.values()) if sweep else ()
    return [dict(zip(sweep, values, strict=True)) for values in every]
