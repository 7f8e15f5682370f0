"""Every setting of a run, as one frozen tree. Each leaf's name is unique, and is also its flag."""

import contextlib
import dataclasses
import json
import math
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, cast

import numpy as np
import tomli_w

from rl_dropout.config.user_code import name_of, recorded, restored
from rl_dropout.envs import DEFAULT_ENV
from rl_dropout.errors import UserError, unknown
from rl_dropout.learning.policies import POLICIES, Policy
from rl_dropout.learning.settings import Exploration, Learning, Model
from rl_dropout.settings import Settings, setting

RANDOM = "random"  # As the setting `fixed`, this is random play.


@dataclass(frozen=True)
class Monitoring(Settings):
    """Evaluation and checkpoints. These never change what is learned."""

    evaluate_every: int = setting(
        20_000, "steps between greedy evaluations; 0 evaluates only at the end", at_least=0
    )
    evaluation_steps: int = setting(
        5000, "length of an evaluation, rounded up to whole episodes; 0 is none", at_least=0
    )
    checkpoint_seconds: float = setting(30.0, "time between checkpoints", above=0)
    evaluation_share: float = setting(
        0.0, "cut an evaluation to this share of the steps before it; a study sets 0.1", at_least=0
    )

    def length_after(self, steps: int) -> int:
        """Of an evaluation that follows this much training."""
        if not self.evaluation_share:
            return self.evaluation_steps
        return min(self.evaluation_steps, math.ceil(self.evaluation_share * steps))


@dataclass(frozen=True)
class Config(Settings):
    """The run."""

    policy: Any = setting("thompson", f"{', '.join(POLICIES)}, or your own as module:Class")
    env: Any = setting(DEFAULT_ENV, "a Gymnasium id, module:id or module:function")
    env_kwargs: dict[str, Any] = setting({}, "arguments for the environment")
    steps: int = setting(200_000, "environment steps to train for", at_least=1)
    max_episodes: int = setting(0, "stop after this many episodes; 0 is no limit", at_least=0)
    until_solved: bool = setting(False, "on a puzzle, stop when solved or out of episodes")
    seed: int = setting(0, "decides everything that is random", at_least=0)
    device: Literal["auto", "cpu", "cuda", "mps"] = setting(
        "auto", "auto takes CUDA for images and for a million weights or more"
    )
    backend: Literal["auto", "torch", "compiled"] = setting(
        "auto", "auto takes the compiled learner wherever it can"
    )
    threads: int = setting(
        1, "CPU threads for torch, and for NumPy's BLAS", at_least=1, at_most=1024
    )
    exploration: Exploration = field(default_factory=Exploration)
    model: Model = field(default_factory=Model)
    learning: Learning = field(default_factory=Learning)
    monitoring: Monitoring = field(default_factory=Monitoring)
    policy_kwargs: dict[str, Any] = setting({}, "arguments for the policy's constructor")
    bonus_kwargs: dict[str, Any] = setting({}, "arguments for the bonus's, after the spec")
    explorer_kwargs: dict[str, Any] = setting({}, "the explorer's constants, such as gamma")
    evaluation_env_kwargs: dict[str, Any] = setting(
        {}, "arguments that differ where the greedy policy is scored, as for held-out levels"
    )
    init_from: str = setting("", "a run or a saved agent, whose weights and scales start this one")
    fixed: Any = setting(
        "",
        "learn nothing, and play module:function, a saved agent, one action, random, or on a "
        "table logged or best-action",
    )
    track: tuple[str, ...] = setting((), "keys of info to add up and report")
    learner: Any = setting(
        "", "in place of our DQN: module:function of (env, seed), or stable_baselines3:PPO"
    )
    learner_kwargs: dict[str, Any] = setting({}, "arguments for that learner")

    def __post_init__(self) -> None:
        if isinstance(source := cast(object, self.init_from), os.PathLike):
            object.__setattr__(self, "init_from", os.fspath(source))
        super().__post_init__()
        object.__setattr__(self, "fixed", _as_fixed(self.fixed))
        if self.has_own_learner and (self.is_fixed or not _is_code(self.learner)):
            raise UserError(
                "learner must be module:name or a function, as in stable_baselines3:PPO, and "
                f"cannot go with fixed. It is {self.learner!r}."
            )
        if not all(key.isprintable() for key in self.track):
            raise UserError(f"A key to track must be text of one line: {list(self.track)}.")
        policy = self.policy
        if isinstance(policy, str):
            if policy not in POLICIES and ":" not in policy and name_of(policy) == policy:
                if "," in policy:
                    raise UserError(f"{policy!r} is not one policy. Separate names with spaces.")
                raise unknown("policy", policy, POLICIES)
        elif not hasattr(policy, "act"):
            raise UserError(
                f"policy must be a name or a subclass of {Policy.__name__}: {policy!r}."
            )
        if not isinstance(self.env, str) and not callable(self.env):
            raise UserError(
                "env must be an id, or a function that makes a new environment each time "
                f"(evaluation needs its own), not {self.env!r}."
            )
        for name, kind in SECTIONS.items():
            if not isinstance(getattr(self, name), kind):
                raise UserError(f"Give the {name} settings by name: Config().replace(gamma=0.9).")

    def replace(self, **settings: Any) -> "Config":
        """A copy with some settings changed, each by its own name: `replace(gamma=0.9)`."""
        values = self.flat() | flatten(settings)
        sections: dict[str, Any] = {
            name: kind(**{leaf.name: values.pop(leaf.name) for leaf in dataclasses.fields(kind)})
            for name, kind in SECTIONS.items()
        }
        return Config(**values, **sections)

    @property
    def is_fixed(self) -> bool:
        return bool(self.fixed != "")

    @property
    def has_own_learner(self) -> bool:
        return bool(self.learner != "")

    @property
    def is_dqn(self) -> bool:
        return not (self.is_fixed or self.has_own_learner)

    @property
    def idle_settings(self) -> frozenset[str]:
        """Those that play no part in a run of this kind."""
        of_learner = frozenset(() if self.has_own_learner else ("learner_kwargs",))
        return of_learner if self.is_dqn else of_learner | DQN_SETTINGS

    @property
    def has_explorer(self) -> bool:
        return self.exploration.explorer and self.is_dqn

    @property
    def is_placebo(self) -> bool:
        return self.has_explorer and self.exploration.bonus == "constant"

    @property
    def name(self) -> str:
        """Of its policy, of its own learner, or of what is fixed."""
        if self.has_own_learner:
            return name_of(self.learner).rpartition(":")[2]
        if not self.is_fixed:
            return name_of(self.policy)
        fixed = recorded(self.fixed)
        return name_of(fixed) if isinstance(fixed, str) else f"always {fixed}"

    @property
    def burn_in(self) -> int:
        return self.exploration.burn_in if self.is_dqn else 0

    @property
    def learns_from(self) -> int:
        """The first step at which an action can owe anything to learning."""
        return max(self.burn_in, self.learning.learning_starts) if self.is_dqn else 0

    def flat(self) -> dict[str, Any]:
        return {
            name: getattr(getattr(self, section) if section else self, name)
            for name, (section, _) in SETTINGS.items()
        }

    def tables(self) -> dict[str, Any]:
        """The tree in plain types, as it is saved."""
        tree: dict[str, Any] = {}
        for name, value in self.flat().items():
            section = SETTINGS[name][0]
            (tree.setdefault(section, {}) if section else tree)[name] = recorded(value)
        return tree

    def toml(self) -> str:
        return tomli_w.dumps(self.tables())


def _is_code(value: Any) -> bool:
    return not isinstance(value, str) or ":" in value or name_of(value) != value


def _as_fixed(value: Any) -> Any:
    """An action may come as an array or as a flag's text, and a path may have a colon."""
    if isinstance(value, np.ndarray):
        return value.tolist()
    if isinstance(value, str) and re.fullmatch(r"-?\d+(\.\d*)?|\[.*\]|\{.*\}", value):
        with contextlib.suppress(ValueError):
            return json.loads(value)
    if isinstance(value, str) and ":" in value and not re.search(r":[^\W\d]\w*$", value):
        return Path(value)
    return "" if value is None else value


SECTIONS: dict[str, Any] = {
    "exploration": Exploration,
    "model": Model,
    "learning": Learning,
    "monitoring": Monitoring,
}
# Each setting's section ("" for the top level) and field.
SETTINGS = {
    leaf.name: (section, leaf)
    for section, kind in {"": Config, **SECTIONS}.items()
    for leaf in dataclasses.fields(kind)
    if leaf.name not in SECTIONS
}
# These may name the user's code, or be it.
CODE_SETTINGS = ("env", "policy", "network", "q_model", "bonus", "fixed", "learner")
# These play a part only in a run of our own DQN.
DQN_SETTINGS = frozenset(
    {name for name, (section, _) in SETTINGS.items() if section not in ("", "monitoring")}
    | {"policy", "policy_kwargs", "bonus_kwargs", "explorer_kwargs", "init_from", "evaluate_every"}
) - {"action_masks", "action_bins", "preprocess"}
# Tables of arguments, and the setting that each is for.
TABLES = {
    "env_kwargs": "env",
    "policy_kwargs": "policy",
    "bonus_kwargs": "bonus",
    "explorer_kwargs": "explorer",
    "evaluation_env_kwargs": "env",
    "learner_kwargs": "learner",
}


def flatten(tables: Mapping[str, Any]) -> dict[str, Any]:
    """Settings by their own names, whether or not they were written inside their sections."""
    flat: dict[str, Any] = {}
    entries: dict[str, dict[str, Any]] = {}  # Written as `env_kwargs.NAME`.
    for key, value in tables.items():
        if key in SECTIONS and not isinstance(value, dict):
            raise UserError(f"{key} is a section, [{key}], and cannot be set to {value!r}.")
        for name, item in (value if key in SECTIONS else {key: value}).items():
            table, _, entry = name.partition(".")
            if table in TABLES and entry:
                entries.setdefault(table, {})[entry] = restored(item)
                continue
            if name not in SETTINGS:
                raise unknown("setting", name, {*SETTINGS, *SECTIONS} - {name})
            if name in flat:
                raise UserError(f"{name} is set twice.")
            flat[name] = restored(item)
    for table, values in entries.items():
        if not isinstance(flat.get(table, {}), dict):
            raise UserError(f"Set {table} either as a whole or by its entries.")
        flat[table] = flat.get(table, {}) | values
    return flat
