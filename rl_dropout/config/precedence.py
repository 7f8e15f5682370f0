"""Config files, and the order in which settings override one another."""

import difflib
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from rl_dropout.agents.policies import POLICIES
from rl_dropout.config.tree import FORAGE, Config, flatten
from rl_dropout.errors import UserError, unknown
from rl_dropout.files import PathLike, bundled, find, read_toml

Table = dict[str, Any]


@dataclass(frozen=True)
class Arm:
    settings: Table = field(default_factory=dict)
    sweep: dict[str, list[Any]] = field(default_factory=dict)


@dataclass(frozen=True)
class ConfigFile:
    settings: Table = field(default_factory=dict)
    arms: dict[str, Arm] = field(default_factory=dict)
    study: Table = field(default_factory=dict)

    def arm_settings(self, policy: Any) -> Table:
        """An arm named after a policy holds the file's settings for that policy."""
        is_named = isinstance(policy, str) and policy in self.arms
        return self.arms[policy].settings if is_named else {}

    def arm_for(self, choice: Any) -> Arm:
        """The arm of this name, or else one that only sets this policy."""
        is_named = isinstance(choice, str) and choice in self.arms
        return self.arms[choice] if is_named else Arm({"policy": choice})


def parse_arm(name: str, table: Any) -> Arm:
    if not isinstance(table, Mapping):
        raise UserError(f"The arm {name!r} must be a table of settings, not {table!r}.")
    if not (isinstance(name, str) and name.strip() and name.isprintable()):
        raise UserError(f"An arm's name must be one line of text, not {name!r}.")
    table = dict(table)
    sweep = table.pop("sweep", {})
    if not isinstance(sweep, dict):
        raise UserError(f"The sweep of {name!r} must be a table of lists, not {sweep!r}.")
    settings, sweep = flatten(table), flatten(sweep)
    Config().replace(**settings)
    for setting, candidates in sweep.items():
        if not isinstance(candidates, list | tuple) or not candidates:
            raise UserError(f"The sweep of {name!r} must list candidates for {setting}.")
        for candidate in candidates:
            Config().replace(**{setting: candidate})
    if name in POLICIES or re.fullmatch(r"[\w.]+:[A-Z]\w*", name):
        settings = {"policy": name} | settings
    elif "policy" not in settings and difflib.get_close_matches(name, POLICIES, cutoff=0.9):
        raise unknown("policy", name, POLICIES)  # Or it would train the default under this name.
    return Arm(settings, sweep)


def read_config(source: PathLike | Config | None) -> ConfigFile:
    if source is None or isinstance(source, Config):
        return ConfigFile(source.flat() if source else {})
    path = find(source, "configs", ".toml", "config")
    tables = read_toml(path)
    try:
        arms, study = tables.pop("arms", {}), tables.pop("study", {})
        if not isinstance(arms, dict) or not isinstance(study, dict):
            raise UserError("Write the arms as [arms.NAME] tables, and the study as [study].")
        settings = flatten(tables)
        Config().replace(**settings)
        return ConfigFile(settings, {name: parse_arm(name, arms[name]) for name in arms}, study)
    except UserError as error:
        raise UserError(f"{path}: {error}") from None


def is_forage(env: Any) -> bool:
    return isinstance(env, str) and env.rpartition(":")[2] in (FORAGE, FORAGE.removesuffix("-v0"))


def resolve(file: ConfigFile, overrides: Mapping[str, Any], arm: Table | None = None) -> Config:
    """The environment's default config < the file < its arm < `overrides`."""
    overrides = flatten(overrides)
    if arm is None:
        arm = file.arm_settings((file.settings | overrides).get("policy", Config.policy))
    chosen = Config().replace(**file.settings | arm | overrides)
    default = read_config(
        bundled("configs", ".toml")["paper" if is_forage(chosen.env) else "general"]
    )
    settings = default.settings | default.arm_settings(chosen.policy) | {"env": chosen.env}
    env_kwargs: Table = {}
    for layer in (file.settings, arm, overrides):
        if layer.get("env", chosen.env) == chosen.env:  # Not arguments meant for another one.
            env_kwargs |= Config().replace(**layer).env_kwargs
        settings |= layer
    return Config().replace(**settings | {"env_kwargs": env_kwargs})
