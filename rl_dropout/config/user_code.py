"""Settings that are code: `module:name` strings, and Python objects that TOML cannot hold."""

import importlib
import json
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from rl_dropout.config.digests import fingerprint
from rl_dropout.errors import UserError

_MARK = "<python "
_NONE = f"{_MARK}None>"


def import_module(name: str) -> ModuleType:
    """Import a user's module. Unlike `python -m`, a command does not search the working folder."""
    if (folder := str(Path.cwd())) not in sys.path:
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
    return isinstance(value, str) and ":" in value and not value.startswith(_MARK)


def name_of(value: Any) -> str:
    """A short name for a policy, environment or network, however it was given."""
    if isinstance(value, str):
        return re.sub(rf"^{_MARK}(.*) #\w+>$", r"\1", value)
    return str(getattr(value, "__name__", type(value).__name__))


def recorded(value: Any) -> Any:
    """`value` in types that TOML can hold. Any other object is recorded by name and digest."""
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
    return f"{_MARK}{name_of(value)} #{fingerprint(value)}>"


def without_digests(record: Any) -> str:
    return re.sub(r" #\w{8}>", ">", json.dumps(record, sort_keys=True))


def restored(value: Any) -> Any:
    """Undo `recorded`, as far as that is possible."""
    if isinstance(value, dict):
        return {key: restored(item) for key, item in value.items()}
    if isinstance(value, list):
        return [restored(item) for item in value]
    return None if isinstance(value, str) and value == _NONE else value


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    else:
        yield value


def require_present(setting: str, value: Any) -> None:
    """Refuse a setting that holds only the name of a Python object."""
    for leaf in _leaves(value):
        if isinstance(leaf, str) and leaf.startswith(_MARK):
            raise UserError(
                f"This run's {setting} was a Python object ({name_of(leaf)}), which is saved by "
                f"name only. Pass it again from Python, as {setting}=..."
            )
