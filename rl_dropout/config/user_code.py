"""Settings that are code: `module:name` strings, and Python objects that TOML cannot hold."""

import copy
import importlib
import inspect
import os
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import gymnasium
import numpy as np

from rl_dropout.errors import UserError

_MARK = "<python "
_NONE = f"{_MARK}None>"


def import_module(name: str) -> ModuleType:
    """Import a user's module. Unlike `python -m`, a command does not search the working folder."""
    if name != "rl_dropout" and (folder := str(Path.cwd())) not in sys.path:
        sys.path.append(folder)
    if not all(part.isidentifier() for part in name.split(".")):
        raise UserError(
            f"{name!r} is not a module name. Write my_file:Name, without .py or slashes."
        )
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        advice = "Install it, or run from the folder that holds it."
        if name.endswith(".py"):
            advice = "Leave out the .py."
        raise UserError(f"Cannot import {name!r}: {error}. {advice}") from error


def import_object(reference: str) -> Any:
    module, _, name = reference.partition(":")
    found = import_module(module)
    if not hasattr(found, name):
        raise UserError(f"The module {module!r} has no {name!r}. Write it as module:Name.")
    return getattr(found, name)


def names_module(value: Any) -> bool:
    """This package is exempt: it is loaded already, so nothing is imported for it."""
    return isinstance(value, str) and ":" in value and not value.startswith((_MARK, "rl_dropout:"))


def is_object(value: Any) -> bool:
    """Whether TOML can hold only its name."""
    record = recorded(value)
    return value is not None and isinstance(record, str) and record.startswith(_MARK)


def loaded(setting: str, value: Any) -> Any:
    """The object that a setting holds or names."""
    require_present(setting, value)
    return import_object(value) if isinstance(value, str) and ":" in value else value


def find_env(setting: Any) -> Any:
    """A Gymnasium id, or the function that makes the environment."""
    require_present("env", setting)
    if not names_module(setting):
        return setting
    module, _, name = setting.partition(":")
    function = getattr(import_module(module), name, None)
    is_an_id = any(spec.name == name for spec in gymnasium.registry.values())
    return function if callable(function) and not is_an_id else setting


def parameters_taken(part: Any, offered: Iterable[str] = ()) -> list[str]:
    """The names that a class's constructor takes. One with **kwargs takes all that are offered."""
    if not isinstance(part, type):
        return []
    parameters = inspect.signature(part).parameters.values()
    names = [
        each.name for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    ]
    return (
        [*names, *offered] if any(each.kind == each.VAR_KEYWORD for each in parameters) else names
    )


def checked_arguments(
    table: str, given: dict[str, Any], name: str, taken: list[str]
) -> dict[str, Any]:
    """A copy of a table of arguments, so that no run can change another's."""
    require_present(table, given)
    if strangers := given.keys() - taken:
        raise UserError(
            f"{table} has {min(strangers)!r}, which {name} does not take. "
            f"It takes: {', '.join(taken) or 'none'}."
        )
    return copy.deepcopy(given)


def name_of(value: Any) -> str:
    """A short name for a policy, environment or network, however it was given."""
    if isinstance(value, str):
        return re.sub(rf"^{_MARK}(.*)>$", r"\1", value)
    return str(getattr(value, "__name__", type(value).__name__))


def short_name(value: Any) -> str:
    """Without its module or namespace."""
    return name_of(value).rpartition(":")[2].rpartition("/")[2]


def recorded(value: Any) -> Any:
    """`value` in types that TOML can hold. Any other object is recorded by its name."""
    if isinstance(value, np.generic):
        return recorded(value.item())
    if isinstance(value, dict) and all(type(key) is str for key in value):
        return {key: recorded(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [recorded(item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if type(value) in (str, int, float, bool):
        return value
    if value is None:
        return _NONE
    return f"{_MARK}{name_of(value)}>"


def restored(value: Any) -> Any:
    """Undo `recorded`, as far as that is possible."""
    if isinstance(value, dict):
        return {key: restored(item) for key, item in value.items()}
    if isinstance(value, list):
        return [restored(item) for item in value]
    return None if isinstance(value, str) and value == _NONE else value


def leaves(value: Any) -> Iterator[Any]:
    """The values inside the tables and lists that TOML can hold."""
    is_table = isinstance(value, dict) and all(type(key) is str for key in value)
    if is_table or isinstance(value, list | tuple):
        for item in value.values() if is_table else value:
            yield from leaves(item)
    else:
        yield value


def require_present(setting: str, value: Any) -> None:
    """Refuse a setting that holds only the name of a Python object."""
    for leaf in leaves(value):
        if isinstance(leaf, str) and leaf.startswith(_MARK):
            raise UserError(
                f"This run's {setting} was a Python object ({name_of(leaf)}), which is saved by "
                f"name only. Pass it again from Python, as {setting}=..."
            )
