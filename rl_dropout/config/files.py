"""Config files: settings, arms and a study."""

import dataclasses
import difflib
import functools
import logging
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rl_dropout.config.layers import Layer, Level, Table, merged
from rl_dropout.config.policies import lineage
from rl_dropout.config.tree import SETTINGS, TABLES, Config, flatten
from rl_dropout.config.user_code import name_of, recorded
from rl_dropout.errors import UserError, unknown
from rl_dropout.files import PathLike, bundled, expanded, find, read_toml
from rl_dropout.learning.policies import POLICIES

BASES = ("paper", "general")

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Arm:
    layers: tuple[Layer, ...] = ()
    sweep: dict[str, list[Any]] = field(default_factory=dict)

    @property
    def settings(self) -> Table:
        return merged(*(layer.settings for layer in self.layers))

    def sweep_beside(self, flags: Table) -> dict[str, list[Any]]:
        """Without what the flags set."""

        def is_set(swept: str) -> bool:
            table, _, entry = swept.partition(".")
            if entry:
                return isinstance(flags.get(table), dict) and entry in flags[table]
            return swept in flags and not isinstance(flags[swept], dict)

        return {name: values for name, values in self.sweep.items() if not is_set(name)}


@dataclass(frozen=True)
class ConfigFile:
    base: str = ""  # The one that it is or extends. Without one, the task chooses.
    layers: tuple[Layer, ...] = ()  # Those of any file that it extends, and then its own.
    arms: dict[str, Arm] = field(default_factory=dict)
    study: Table = field(default_factory=dict)
    envs: dict[str, Table] = field(default_factory=dict)  # Settings by task, the study's too.
    bundled_name: str = ""

    @property
    def settings(self) -> Table:
        return merged(*(layer.settings for layer in self.layers))

    def arm_for(self, choice: Any) -> Arm:
        """The arm of this name. For a policy, the one named after it or its nearest ancestor."""
        if isinstance(choice, str) and choice in self.arms:
            return self.arms[choice]
        for generation, name in enumerate(lineage(Config(policy=choice).policy)):
            arm = self.arms.get(name)
            if arm and arm.settings.get("policy") == name:
                layers = [
                    dataclasses.replace(
                        layer,
                        settings=layer.settings | {"policy": choice},
                        is_shared=generation > 0,
                    )
                    for layer in arm.layers
                ]
                return Arm(tuple(layers), arm.sweep)
        return Arm((Layer(Level.ARM, "the choice of policy", {"policy": choice}),))

    def beneath(self, arm: Arm) -> Arm:
        """An arm from elsewhere, over what this file gives its policy."""
        # Each candidate of a sweep gets its own, and a fixed arm has no policy.
        if "policy" in arm.sweep or "fixed" in (*arm.settings, *arm.sweep):
            return arm
        policy = (self.settings | arm.settings).get("policy", Config.policy)
        return Arm((*self.arm_for(policy).layers, *arm.layers), arm.sweep)


@functools.cache
def base_settings(name: str) -> Table:
    """Every setting."""
    tables = read_toml(bundled("configs", ".toml")[name])
    settings = {key: value for key, value in tables.items() if key not in ("arms", "study")}
    return Config().replace(**settings).flat()


def complete_layers(name: str, settings: Table) -> tuple[Layer, Layer]:
    """For a list of every setting. The user chose only those that differ from `Config()`."""
    plain = recorded(Config().flat())
    chosen = {key: value for key, value in settings.items() if recorded(value) != plain[key]}
    return (
        Layer(Level.FILE, name, settings, is_users=False, is_shared=True),
        Layer(Level.FILE, name, chosen, is_shared=True),
    )


def parse_arm(name: str, table: Any, is_users: bool = True) -> Arm:
    if not isinstance(table, Mapping):
        raise UserError(f"The arm {name!r} must be a table of settings, not {table!r}.")
    if not (isinstance(name, str) and name.strip() and name.isprintable()):
        raise UserError(f"An arm's name must be one line of text, not {name!r}.")
    table = dict(table)
    sweep = parse_sweep(repr(name), table.pop("sweep", {}))
    settings = flatten(table)
    Config().replace(**settings)
    says_what_plays = settings.keys() & {"policy", "fixed", "learner"}
    if not says_what_plays and (name in POLICIES or re.fullmatch(r"[\w.]+:[A-Z]\w*", name)):
        settings = {"policy": name} | settings
    elif not says_what_plays and difflib.get_close_matches(name, POLICIES, cutoff=0.9):
        raise unknown("policy", name, POLICIES)  # Or it would train the default under this name.
    return Arm((Layer(Level.ARM, f"the arm {name}", settings, is_users),), sweep)


def parse_sweep(owner: str, table: Any) -> dict[str, list[Any]]:
    """Candidates by setting. An entry of a table such as env_kwargs is `env_kwargs.NAME`."""
    if not isinstance(table, dict):
        raise UserError(f"The sweep of {owner} must be a table of lists, not {table!r}.")
    sweep: Table = {}
    for name, value in flatten(table).items():
        if name in TABLES and isinstance(value, dict):
            sweep |= {f"{name}.{key}": candidates for key, candidates in value.items()}
        else:
            sweep[name] = value
    if "seed" in sweep:
        raise UserError(f"The sweep of {owner} lists seeds. A seed is not a setting to tune.")
    for setting, candidates in sweep.items():
        if not isinstance(candidates, list | tuple) or not candidates:
            raise UserError(f"The sweep of {owner} must list candidates for {setting}.")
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


def read_config_file(
    source: PathLike, upgrade: Callable[[Table], Table] = dict, children: tuple[Path, ...] = ()
) -> ConfigFile:
    """`upgrade` allows for a file's age. `children` are the files that extend this one."""
    path = find(source, "configs", ".toml", "config")
    if path.resolve() in children:
        raise UserError(f"{source} extends itself.")
    tables = read_toml(path)
    bundled_name = path.stem if path == bundled("configs", ".toml").get(str(source)) else ""
    try:
        parent = ConfigFile()
        if "extends" in tables:
            named = _beside(path, tables.pop("extends"))
            parent = read_config_file(named, upgrade, (*children, path.resolve()))
        arms, study = tables.pop("arms", {}), tables.pop("study", {})
        if not isinstance(arms, dict) or not isinstance(study, dict):
            raise UserError("Write the arms as [arms.NAME] tables, and the study as [study].")
        envs = tables.pop("envs", None) or study.pop("envs", None)
        envs = {} if envs is None else parse_envs(envs, {})
        settings = upgrade(flatten(tables))
        Config().replace(**settings)
        arms = {name: parse_arm(name, table, not bundled_name) for name, table in arms.items()}
    except UserError as error:
        raise UserError(f"{path}: {error}") from None

    if not (settings or arms or study or envs) and parent == ConfigFile():
        logger.warning("%s holds no settings, so it changes none of the defaults.", path)
    if bundled_name in BASES:
        return ConfigFile(bundled_name, (), arms, study, envs, bundled_name)
    layers: tuple[Layer, ...]
    if settings.keys() == SETTINGS.keys():
        layers = complete_layers(str(source), settings)
    else:
        layers = (Layer(Level.FILE, str(source), settings, not bundled_name, is_shared=True),)
    return _extended(parent, ConfigFile("", layers, arms, study, envs, bundled_name))


def _beside(child: Path, extends: Any) -> PathLike:
    if not isinstance(extends, str):
        raise UserError(f'extends must name one config, such as "general", not {extends!r}.')
    return extends if extends in bundled("configs", ".toml") else child.parent / expanded(extends)


def _extended(parent: ConfigFile, child: ConfigFile) -> ConfigFile:
    """A child that lists arms has only those, each over what the parent gives its policy."""
    if parent.bundled_name in BASES:  # Its arms and its study are only an example of its use.
        parent = ConfigFile(parent.base)
    arms = dict(child.arms)
    for name, arm in arms.items():
        if name in parent.arms:
            arms[name] = Arm(
                (*parent.arms[name].layers, *arm.layers), arm.sweep or parent.arms[name].sweep
            )
        elif parent.arms and "policy" in arm.settings:
            arms[name] = parent.beneath(arm)
    study = parent.study | child.study
    if arms and "baseline" not in child.study and study.get("baseline") not in arms:
        study.pop("baseline", None)
    layers, envs = (*parent.layers, *child.layers), child.envs or parent.envs
    return ConfigFile(parent.base, layers, arms or parent.arms, study, envs, child.bundled_name)
