"""Giving a worker the user's code as the caller has it in memory.

The worker imports the caller's copy of each module's source, so that its side effects happen as
usual. Then it takes over any value that differs, and the caller's registered environments.
"""

import contextlib
import dataclasses
import importlib
import importlib.abc
import importlib.util
import inspect
import io
import pickle
import sys
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle
import gymnasium

from rl_dropout.config import user_modules
from rl_dropout.config.digests import GLOBAL_GENERATORS, Code, Member, digest_of

_OF_A_FUNCTION = ("__code__", "__defaults__", "__kwdefaults__", "__dict__")


class _Source(NamedTuple):
    file: str
    folders: list[str] | None  # Of a package.
    text: bytes


@dataclass(frozen=True)
class CallersCode:
    digests: dict[Member, str]
    values: bytes  # In one pickle, so that members which are one object stay so.
    sources: dict[str, _Source]
    env_specs: list[bytes]

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        """Afterwards the modules are forgotten, so that no run can change the next."""
        finder, before = _SentModules(self.sources), set(sys.modules)
        sys.meta_path.insert(0, finder)
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", ".*Overriding environment")
                self._take_over_values()
                for spec in map(pickle.loads, self.env_specs):
                    gymnasium.registry[spec.id] = spec
                yield
        finally:
            sys.meta_path.remove(finder)
            user_modules.forget(sys.modules.keys() - before)

    def _take_over_values(self) -> None:
        for member in self.digests:
            importlib.import_module(member.module)
        own = {member: member.value() for member in self.digests}
        differing = {
            id(value)
            for member, value in own.items()
            if digest_of(value, ".".join(member))[0] != self.digests[member]
        }
        for member, content in (pickle.loads(self.values) if differing else {}).items():
            if id(own[member]) in differing:
                _take_over(member, *content)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        """A copy of the generator behind `from random import random` would ignore the seed."""
        if id(value) in GLOBAL_GENERATORS:
            return getattr, GLOBAL_GENERATORS[id(value)]
        return super().reducer_override(value)


def dumps(value: Any) -> bytes:
    _Pickler(file := io.BytesIO()).dump(value)
    return file.getvalue()


def callers_code(code: Code, env_id: str) -> CallersCode:
    """`env_id` is that of the environment that was made, if it has one."""
    sources = {}
    for module in user_modules.imported_modules():
        spec = sys.modules[module].__spec__
        if spec and spec.origin and spec.origin.endswith(".py"):
            folders = spec.submodule_search_locations
            text = user_modules.source_of(module)
            sources[module] = _Source(spec.origin, folders and list(folders), text)
    specs = []
    for env in list(gymnasium.registry.values()):
        # Another id's class could bring in modules that this run has no use for.
        if isinstance(env.entry_point, str) or env.id == env_id:
            with contextlib.suppress(Exception):
                specs.append(dumps(_portable(env)))
    values = {}
    for member in code.members:
        with contextlib.suppress(Exception):  # Of what cannot be pickled, the worker keeps its own.
            dumps(value := _content(member))
            values[member] = value
    digests = {member: code.members[member] for member in values}
    return CallersCode(digests, dumps(values), sources, specs)


def _portable(spec: Any) -> Any:
    """A worker's `__main__` is not the caller's."""
    if str(spec.entry_point).startswith("__main__:"):
        maker = gymnasium.envs.registration.load_env_creator(spec.entry_point)
        return dataclasses.replace(spec, entry_point=maker)
    return spec


def _function_in(member: Member) -> Any:
    """The function that was defined in this place, which a pickle would only name."""
    function = inspect.unwrap(member.value()) if callable(member.value()) else None
    is_here = inspect.isfunction(function) and function.__qualname__ == member.path
    return function if is_here and function.__module__ == member.module else None


def _content(member: Member) -> tuple[str, Any]:
    """Its kind, and what `_take_over` needs of it."""
    value = member.value()
    if function := _function_in(member):
        return "function", [getattr(function, part) for part in _OF_A_FUNCTION]
    if inspect.isclass(value) and (value.__module__, value.__qualname__) == member:
        return "class", set(vars(value))  # Its attributes are members of their own.
    return "value", value


def _take_over(member: Member, kind: str, content: Any) -> None:
    if kind == "function":
        for name, part in zip(_OF_A_FUNCTION, content, strict=True):
            setattr(_function_in(member), name, part)
    elif kind == "class":
        for name in vars(member.value()).keys() - content - {"__slotnames__"}:
            delattr(member.value(), name)
    else:
        setattr(*member.owner_and_name(), content)


class _SentModules(importlib.abc.SourceLoader):
    def __init__(self, sources: dict[str, _Source]) -> None:
        self._sources = sources

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        if name not in self._sources:
            return None
        file, folders, text = self._sources[name]
        spec = importlib.util.spec_from_file_location(
            name, file, loader=self, submodule_search_locations=folders
        )
        assert spec
        user_modules.remember(spec, text)
        return spec

    def get_filename(self, name: str) -> str:
        return self._sources[name].file

    def get_data(self, path: str) -> bytes:
        sent = [source.text for source in self._sources.values() if source.file == path]
        return sent[0] if sent else Path(path).read_bytes()
