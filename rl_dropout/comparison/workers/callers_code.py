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
from rl_dropout.config.digests import Code, Member, digest_of

Values = dict[Member, tuple[str, bytes]]  # Each one's digest and pickle.

_OF_A_FUNCTION = ("__code__", "__defaults__", "__kwdefaults__", "__dict__")


class _Source(NamedTuple):
    file: str
    folders: list[str] | None  # Of a package.
    text: bytes


@dataclass(frozen=True)
class CallersCode:
    values: Values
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
                for member, (digest, value) in self.values.items():
                    importlib.import_module(member.module)
                    if digest_of(member.value(), ".".join(member))[0] != digest:
                        _take_over(member, *pickle.loads(value))
                for spec in map(pickle.loads, self.env_specs):
                    gymnasium.registry[spec.id] = spec
                yield
        finally:
            sys.meta_path.remove(finder)
            user_modules.forget(sys.modules.keys() - before)


def pickled_values(code: Code, known: Values | None = None) -> Values:
    """Of one that cannot be pickled, the worker keeps its own."""
    values = dict(known or {})
    for member, digest in code.members.items():
        if member in values:
            continue
        with contextlib.suppress(Exception):
            function = _function_in(member)
            parts = [getattr(function, part) for part in _OF_A_FUNCTION] if function else None
            values[member] = digest, cloudpickle.dumps((None if parts else member.value(), parts))
    return values


def callers_code(values: Values, env_id: str) -> CallersCode:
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
                specs.append(cloudpickle.dumps(_portable(env)))
    return CallersCode(values, sources, specs)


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


def _take_over(member: Member, value: Any, function_parts: list[Any] | None) -> None:
    if function_parts is None:
        setattr(*member.owner_and_name(), value)
    else:
        for name, part in zip(_OF_A_FUNCTION, function_parts, strict=True):
            setattr(_function_in(member), name, part)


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
