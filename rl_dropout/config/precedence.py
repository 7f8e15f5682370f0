"""The order in which the sources of settings override one another."""

import functools
from collections.abc import Mapping
from typing import Any

from rl_dropout.config.files import ConfigFile, Table, read_config_file
from rl_dropout.config.tree import TABLES, Config, flatten
from rl_dropout.config.user_code import find_policy, name_of, recorded
from rl_dropout.envs.tasks import task_named
from rl_dropout.errors import UserError
from rl_dropout.files import bundled


def merged(*layers: Table) -> Table:
    """Later layers override earlier ones. Tables such as env_kwargs are merged key by key."""
    settings = {name: value for layer in layers for name, value in layer.items()}
    for table, owner in TABLES.items():
        if table in settings:
            chosen = recorded(settings.get(owner, ""))
            # Arguments that stand beside another environment or policy are not for this one.
            fitting = [layer for layer in layers if recorded(layer.get(owner, chosen)) == chosen]
            entries = [Config().replace(**layer).flat()[table] for layer in fitting]
            settings[table] = {key: value for entry in entries for key, value in entry.items()}
    return settings


def layered(*layers: Table) -> Config:
    """The task's default config < its own defaults < the policy's defaults < `layers`."""
    chosen = Config().replace(**merged(*layers))
    task = task_named(chosen.env)
    defaults = _bundled_settings(task.config), dict(task.defaults), policy_defaults(chosen.policy)
    return Config().replace(**merged(*defaults, *layers))


def resolve(file: ConfigFile, overrides: Mapping[str, Any]) -> Config:
    """For one run: the defaults < the file < its arm for the policy < `overrides`."""
    return layered(*run_layers(file, overrides))


def run_layers(file: ConfigFile, overrides: Mapping[str, Any]) -> list[Table]:
    overrides = flatten(overrides)
    policy = (file.settings | overrides).get("policy", Config.policy)
    return [file.settings, file.arm_for(policy).settings, overrides]


def policy_defaults(policy: Any) -> Table:
    """A policy's `defaults`, over those of the classes that it descends from."""
    source = find_policy(policy)
    kind = source if isinstance(source, type) else type(source)
    settings: Table = {}
    try:
        for owner in [*reversed(kind.__mro__), source]:
            defaults = getattr(owner, "defaults", {})
            if not isinstance(defaults, Mapping) or {"policy", "env", "seed"} & defaults.keys():
                raise UserError("Give a dict of settings, without policy, env or seed.")
            settings |= flatten(defaults)
        Config().replace(**settings)
    except UserError as error:
        raise UserError(f"{name_of(policy)}.defaults: {error}") from None
    return settings


@functools.cache
def _bundled_settings(name: str) -> Table:
    return read_config_file(bundled("configs", ".toml")[name]).settings
