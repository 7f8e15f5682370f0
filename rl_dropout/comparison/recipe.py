"""How to repeat a study: a command, the config that it reads, and the versions."""

import dataclasses
import importlib.metadata
import platform
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import tomli_w

from rl_dropout.comparison.learner_tuning import USUALLY_TUNED
from rl_dropout.comparison.plan import PlannedArm
from rl_dropout.comparison.report.blocks import Code, Section, Text
from rl_dropout.comparison.settings import STUDY_KEYS, Study
from rl_dropout.config.files import Arm, ConfigFile
from rl_dropout.config.layers import Table, merged
from rl_dropout.config.tree import CODE_SETTINGS, TABLES, flatten
from rl_dropout.config.user_code import is_object, leaves, name_of, names_module, recorded
from rl_dropout.files import quoted, write_text
from rl_dropout.storage.study_folder import RECIPE

_HEADER = "# Written by rl-dropout, to repeat a study:"
_OBJECTS = (
    "A file cannot hold Python objects. Put each <python NAME> in a module, and write module:NAME "
    "in its place. For a table of data, write its file's name."
)
_PACKAGES = ("rl-dropout", "gymnasium", "torch", "numba", "numpy", "scipy")


@dataclasses.dataclass(frozen=True)
class Recipe:
    command: str
    tables: Table  # Only what was chosen. The defaults are those of these versions.
    caveats: Sequence[str] = ()

    @property
    def _has_objects(self) -> bool:
        return any(map(is_object, leaves(self.tables)))

    def toml(self) -> str:
        caveats = [*self.caveats, *[_OBJECTS] * self._has_objects]
        comments = [_HEADER, f"#   {self.command}", *(f"# {text}" for text in caveats)]
        return "\n".join([*comments, "", tomli_w.dumps(self.tables)])

    def write(self, out: Path) -> None:
        """A config of the user's own may have the same name, and is left as it is."""
        path = out / RECIPE
        if not path.exists() or path.read_bytes().startswith(_HEADER.encode()):
            write_text(path, self.toml())

    def section(self) -> Section:
        text = f"Save this as {RECIPE}, and run the command in its heading with {self._versions()}."
        return Section("How to repeat it", [Text(text), Code(self.toml())])

    def _versions(self) -> str:
        versions = {name: importlib.metadata.version(name) for name in _PACKAGES}
        for code in filter(names_module, leaves(self.tables)):
            package = code.partition(":")[0].partition(".")[0]
            if package != "rl_dropout" and hasattr(sys.modules.get(package), "__version__"):
                versions[package] = sys.modules[package].__version__
        listed = ", ".join(f"{name} {version}" for name, version in versions.items())
        return f"{listed} and Python {platform.python_version()}"


def recipe_for_runs(
    file: ConfigFile,
    arms: Mapping[str, Arm],
    planned: Sequence[PlannedArm],
    envs: Mapping[str, Table],
    asked: Table,
    flags: Table,
) -> Recipe:
    """One file in place of a config, any that it extends, and the flags that override them all."""

    def under_flags(settings: Table) -> Table:
        """Arguments go with their owner, as those at the top are only for the owner there."""
        own = [*settings, *(table for table, owner in TABLES.items() if owner in settings)]
        return {name: value for name, value in merged(settings, flags).items() if name in own}

    study = {name: value for name, value in (file.study | asked).items() if value is not None}
    if study.get("baseline") not in [arm.name for arm in planned]:
        study.pop("baseline", None)
    if "size" in flags.get("env_kwargs", {}):
        study.pop("sizes", None)
    tables: Table = {"extends": file.base} if file.base else {}
    tables |= _written(merged(file.settings, flags)) | {"study": study, "envs": {}, "arms": {}}
    if "evaluation_steps" in tables:  # From a bundled config, it left a study's share as it was.
        share = planned[0].config.monitoring.evaluation_share
        tables |= {"evaluation_share": share} if share and file.bundled_name else {}
    for name, table in envs.items():
        own = flatten({key: value for key, value in table.items() if key not in STUDY_KEYS})
        of_the_study = {key: table[key] for key in table if key in STUDY_KEYS - asked.keys()}
        tables["envs"][name] = _written(under_flags(own)) | of_the_study
    for name, arm in arms.items():
        sweep = {
            key: [_importable(key, each) for each in candidates]
            for key, candidates in arm.sweep_beside(flags).items()
        }
        tables["arms"][name] = _written(under_flags(arm.settings)) | (
            {"sweep": sweep} if sweep else {}
        )
    # Only a flag keeps a setting of the learner from being tuned.
    tuned = flatten(study.get("sweep", {})) or (USUALLY_TUNED if study.get("tune_learner") else ())
    pinned = [_flag(name, flags[name]) for name in tuned if name in flags]
    command = " ".join([f"compare-agents --config {RECIPE}", *pinned])
    written = recorded({name: each for name, each in tables.items() if each != {}})
    return Recipe(command, written, _of_swept_policies(file, arms))


def _of_swept_policies(file: ConfigFile, arms: Mapping[str, Arm]) -> list[str]:
    """A swept policy takes the settings of the config's arm of its name, and those have changed."""
    again = dataclasses.replace(file, arms=dict(arms))
    return [
        f"The sweep's {name_of(policy)} had the settings {recorded(first)}. Here it will not."
        for arm in arms.values()
        for policy in arm.sweep.get("policy", ())
        if (first := file.arm_for(policy).settings) != again.arm_for(policy).settings
    ]


def recipe_for_existing(paths: Sequence[Path], tag: str, study: Study) -> Recipe:
    """No `paths` stand for a DataFrame. A report may be sent on, so it names no private folder."""
    judging = ("metric", "judge", "baseline", "margin", "window", "threshold")
    chosen = {
        name: value for name in judging if (value := getattr(study, name)) not in (None, "", ())
    }
    names = [quoted(path.name if path.is_absolute() else path) for path in paths]
    words = [
        "compare-agents",
        *names,
        *([f"--tag {quoted(tag)}"] if tag else []),
        "--config",
        RECIPE,
    ]
    command = " ".join(words) if paths else f'rl_dropout.compare("{RECIPE}", scores=frame)'
    return Recipe(command.replace("\n", " "), {"study": recorded(chosen)})


def _written(settings: Table) -> Table:
    return {name: _importable(name, value) for name, value in settings.items()}


def _importable(setting: str, value: Any) -> Any:
    """A class or a function as module:name, where that finds it again."""
    module, name = getattr(value, "__module__", ""), name_of(value)
    is_found = module != "__main__" and getattr(sys.modules.get(module), name, None) is value
    return (
        f"{module}:{name}" if setting in CODE_SETTINGS and is_found and callable(value) else value
    )


def _flag(name: str, value: Any) -> str:
    flag = name.replace("_", "-")
    if isinstance(value, bool):
        return f"--{flag}" if value else f"--no-{flag}"
    values: Iterable[Any] = value if isinstance(value, list | tuple) else [value]
    return " ".join([f"--{flag}", *(quoted(str(recorded(each))) for each in values)])
