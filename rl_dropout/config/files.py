"""Config files: settings, arms and a study."""

import difflib
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from rl_dropout.agents.policies import POLICIES
from rl_dropout.config.tree import SETTINGS, TABLES, Config, differences, flatten
from rl_dropout.config.user_code import built_in_ancestor, name_of
from rl_dropout.errors import UserError, unknown
from rl_dropout.files import PathLike, bundled, find, read_toml

Table = dict[str, Any]


@dataclass(frozen=True)
class Arm:
    settings: Table = field(default_factory=dict)
    sweep: dict[str, list[Any]] = field(default_factory=dict)
    is_bundled: bool = False


@dataclass(frozen=True)
class ConfigFile:
    settings: Table = field(default_factory=dict)
    arms: dict[str, Arm] = field(default_factory=dict)
    study: Table = field(default_factory=dict)
    envs: dict[str, Table] = field(default_factory=dict)  # Settings by task, the study's too.
    bundled_name: str = ""  # Its values are then ours and not the user's, and may be retuned.

    @property
    def asked(self) -> set[str]:
        """The settings that the user chose. In a list of all of them, those that stand out."""
        if self.bundled_name:
            return set()
        if self.settings.keys() == SETTINGS.keys():
            return set(differences(Config(), Config().replace(**self.settings)))
        return set(self.settings)

    def arm_for(self, choice: Any) -> Arm:
        """The arm of this name; or for a policy, that of the built-in one that it descends from."""
        if isinstance(choice, str) and choice in self.arms:
            return self.arms[choice]
        ancestor = built_in_ancestor(Config(policy=choice).policy)
        arm = self.arms.get(ancestor, Arm())
        if arm.settings.get("policy") != ancestor:
            arm = Arm()
        return Arm(arm.settings | {"policy": choice}, arm.sweep, arm.is_bundled)


def parse_arm(name: str, table: Any, is_bundled: bool = False) -> Arm:
    if not isinstance(table, Mapping):
        raise UserError(f"The arm {name!r} must be a table of settings, not {table!r}.")
    if not (isinstance(name, str) and name.strip() and name.isprintable()):
        raise UserError(f"An arm's name must be one line of text, not {name!r}.")
    table = dict(table)
    sweep = _parse_sweep(name, table.pop("sweep", {}))
    settings = flatten(table)
    Config().replace(**settings)
    if name in POLICIES or re.fullmatch(r"[\w.]+:[A-Z]\w*", name):
        settings = {"policy": name} | settings
    elif "policy" not in settings and difflib.get_close_matches(name, POLICIES, cutoff=0.9):
        raise unknown("policy", name, POLICIES)  # Or it would train the default under this name.
    return Arm(settings, sweep, is_bundled)


def _parse_sweep(arm: str, table: Any) -> dict[str, list[Any]]:
    """Candidates by setting. An entry of a table such as env_kwargs is `env_kwargs.NAME`."""
    if not isinstance(table, dict):
        raise UserError(f"The sweep of {arm!r} must be a table of lists, not {table!r}.")
    sweep: Table = {}
    for name, value in flatten(table).items():
        if name in TABLES and isinstance(value, dict):
            sweep |= {f"{name}.{key}": candidates for key, candidates in value.items()}
        else:
            sweep[name] = value
    if "seed" in sweep:
        raise UserError(f"The sweep of {arm!r} lists seeds. A seed is not a setting to tune.")
    for setting, candidates in sweep.items():
        if not isinstance(candidates, list | tuple) or not candidates:
            raise UserError(f"The sweep of {arm!r} must list candidates for {setting}.")
        for candidate in candidates:
            Config().replace(**{setting: candidate})
    return {setting: list(candidates) for setting, candidates in sweep.items()}


def parse_envs(given: Any, known: Mapping[str, Table]) -> dict[str, Table]:
    """Tasks by name, from a table of their settings, or a list of `known` names, ids or makers."""
    if isinstance(given, Mapping):
        named = list(given.items())
    elif isinstance(given, list | tuple) and given:
        named = [(name_of(env), known.get(name_of(env), {"env": env})) for env in given]
    else:
        raise UserError(f"envs must list environments, as in ['CartPole-v1'], not {given!r}.")
    envs = {}
    for name, table in named:
        if name in envs:
            raise UserError(
                f"Two environments are named {name!r}. Use a table with a name for each."
            )
        if not (isinstance(table, Mapping) and isinstance(name, str) and name.isprintable()):
            raise UserError(f"The environment {name!r} must be a named table of settings.")
        envs[name] = {"env": name} | dict(table)
    return envs


def read_config_file(source: PathLike) -> ConfigFile:
    """The file as it is written. `storage.upgrades.read_config` also allows for its age."""
    path = find(source, "configs", ".toml", "config")
    tables = read_toml(path)
    is_bundled = path == bundled("configs", ".toml").get(str(source))
    try:
        arms, study = tables.pop("arms", {}), tables.pop("study", {})
        if not isinstance(arms, dict) or not isinstance(study, dict):
            raise UserError("Write the arms as [arms.NAME] tables, and the study as [study].")
        envs = tables.pop("envs", None) or study.pop("envs", None)
        envs = {} if envs is None else parse_envs(envs, {})
        settings = flatten(tables)
        Config().replace(**settings)
        parsed = {name: parse_arm(name, table, is_bundled) for name, table in arms.items()}
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
    return ConfigFile(settings, parsed, study, envs, path.stem if is_bundled else "")
