"""Telling one version of the user's code from another, from one process to the next.

A pickle's bytes would differ between processes. So what can be imported is judged by its source,
and what lives in a notebook or a function by its bytecode and the values that it refers to.
"""

import dis
import enum
import functools
import hashlib
import inspect
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import PurePath
from types import CodeType, FunctionType
from typing import Any

import gymnasium
import numpy as np

from rl_dropout.config.precedence import policy_defaults
from rl_dropout.config.source_digests import EVERYTHING, SIDE_EFFECTS, Use, is_users, source_digest
from rl_dropout.config.tree import CODE_SETTINGS, TABLES, Config
from rl_dropout.config.user_code import is_object, leaves, names_module, q_model_of
from rl_dropout.errors import UserError

ENV_DATA = "env_data"  # Beside the settings' digests: that of the files that the environment reads.

_MUTATORS = {"append", "extend", "add", "update", "setdefault", "pop", "clear", "insert"}
_CLASS_BOOKKEEPING = {"__dict__", "__doc__", "__module__", "__weakref__", "__slotnames__"}
_CLASS_BOOKKEEPING |= {"__annotations__", "__firstlineno__", "__dataclass_fields__", "_abc_impl"}
_DEEPEST = 40


@dataclass(frozen=True)
class Code:
    digests: dict[str, str]  # By setting, for those that hold any of the user's code.
    sources: dict[Use, str]  # The files' part in those, which a worker can check on its own disk.

    def require_same_files(self, found: "Code") -> None:
        sources = self.sources.items()
        edited = [use.module for use, was in sources if source_digest(use, as_loaded=True) != was]
        if self.digests.get(ENV_DATA) != found.digests.get(ENV_DATA):
            edited.append("A file that the environment reads")
        if edited:
            raise UserError(
                f"{edited[0]} is not as it was when the study began. Run the study again."
            )


def code_of(config: Config, env_data: str, as_loaded: bool) -> Code:
    flat, walk, digests = config.flat(), _Walk(as_loaded), {}
    for name in CODE_SETTINGS:
        arguments = [leaves(flat[table]) for table, owner in TABLES.items() if owner == name]
        objects = [leaf for found in arguments for leaf in found if is_object(leaf)]
        walk.seen.clear()
        if name == "q_model":  # A policy may name its own.
            flat[name] = q_model_of(config)
        if traits := [*walk.setting(name, flat[name]), *walk.each(objects, 0)]:
            if name == "policy":  # What this process has loaded of them may be out of date.
                traits += walk.traits(policy_defaults(config.policy), 0)
            digests[name] = hashlib.sha256(repr(traits).encode()).hexdigest()[:8]
    if env_data:
        digests[ENV_DATA] = env_data
    return Code(digests, walk.sources)


class _Walk:
    def __init__(self, as_loaded: bool) -> None:
        self.as_loaded = as_loaded
        self.sources: dict[Use, str] = {}
        self.seen: dict[int, Any] = {}  # Holding each value keeps its id from being used again.

    def setting(self, name: str, value: Any) -> Iterator[Any]:
        if not isinstance(value, str):
            yield from self.traits(value, 0)
        elif name == "env":
            yield from self._registered(value)
        elif names_module(value):
            yield self._source(*value.split(":", 1))

    def _registered(self, env: str) -> Iterator[Any]:
        module, _, env_id = env.rpartition(":")
        if module and is_users(module):
            yield self._source(module, SIDE_EFFECTS)
            return
        spec = gymnasium.registry.get(env_id)
        if spec is None:
            return
        if not isinstance(spec.entry_point, str):
            yield from self.traits(spec.entry_point, 0)
        elif spec.entry_point.startswith("__main__:"):
            yield from self.traits(
                gymnasium.envs.registration.load_env_creator(spec.entry_point), 0
            )
        elif is_users(spec.entry_point.partition(":")[0]):
            yield self._source(*spec.entry_point.split(":", 1))
        else:
            return
        yield from self.traits([spec.kwargs, spec.max_episode_steps], 0)

    def _source(self, module: str, name: str) -> str:
        use = Use(module, name)
        self.sources[use] = source_digest(use, self.as_loaded)
        return self.sources[use]

    def each(self, values: Any, depth: int) -> Iterator[Any]:
        for value in values:
            yield from self.traits(value, depth + 1)

    def traits(self, value: Any, depth: int) -> Iterator[Any]:
        plain = str | bytes | int | float | complex | range | np.generic | enum.Enum | PurePath
        if value is None or isinstance(value, plain | gymnasium.Space):
            yield repr(value)
        elif hasattr(type(value), "detach"):  # A tensor.
            yield from self.traits(value.detach().cpu().double().numpy(), depth)
        elif isinstance(value, np.ndarray) and value.dtype != object:
            yield value.shape, hashlib.sha256(value.tobytes()).digest()
        elif inspect.ismodule(value):
            yield is_users(value.__name__) and self._source(value.__name__, EVERYTHING)
        elif _is_importable(value):
            yield value.__qualname__
            if is_users(value.__module__):
                yield self._source(value.__module__, value.__qualname__.partition(".")[0])
        elif isinstance(value, set | frozenset):
            yield sorted(repr(list(self.traits(item, depth + 1))) for item in value)
        elif depth < _DEEPEST and (isinstance(value, tuple) or id(value) not in self.seen):
            self.seen[id(value)] = value
            yield type(value).__name__
            if isinstance(value, CodeType):
                imported = [op.argval for op in dis.Bytecode(value) if op.opname == "IMPORT_NAME"]
                yield [self._source(name, EVERYTHING) for name in imported if is_users(name)]
            yield from self.each(_parts(value), depth)


def _is_importable(value: Any) -> bool:
    """Whether a worker would import it, and not be sent its code."""
    if not (inspect.isclass(value) or inspect.isroutine(value)) or inspect.ismethod(value):
        return False
    found: Any = sys.modules.get(getattr(value, "__module__", "__main__"))
    if found is None or found.__name__ == "__main__":
        return False
    if not is_users(found.__name__):
        return not isinstance(value, FunctionType) or "<locals>" not in value.__qualname__
    for part in value.__qualname__.split("."):
        found = getattr(found, part, None)
    return found is value


def _parts(value: Any) -> list[Any]:
    if isinstance(value, list | tuple | np.ndarray):
        return list(value)
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, CodeType):
        return [value.co_code, value.co_names, value.co_consts]
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, property):
        return [value.fget, value.fset]
    if inspect.ismethod(value):
        return [value.__func__, value.__self__]
    if isinstance(value, FunctionType):
        return [value.__code__, value.__defaults__, value.__kwdefaults__, *_referred_to(value)]
    if inspect.isclass(value):
        names = sorted(vars(value).keys() - _CLASS_BOOKKEEPING)
        return [*value.__bases__, *((name, vars(value)[name]) for name in names)]
    if hasattr(value, "__wrapped__"):  # A static method, or a cached function.
        return [value.__wrapped__]
    attributes = dict(getattr(value, "__dict__", {}))
    if type(value).__module__ == "logging":
        return []
    return [type(value), attributes]


def _referred_to(function: FunctionType) -> list[Any]:
    """The globals and closure values that it reads. Those that it changes are only its tallies."""
    known = function.__globals__.copy()
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            known[name] = cell.cell_contents
        except ValueError:  # Not yet assigned.
            known.pop(name, None)
    read, changed, codes = set(), set(), [function.__code__]
    for code in codes:
        codes += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
        steps = list(dis.Bytecode(code))
        for at, step in enumerate(steps):
            if step.opname in ("STORE_GLOBAL", "STORE_DEREF"):
                changed.add(step.argval)
            elif step.opname in ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF") and step.argval in known:
                read.add(step.argval)
                if isinstance(known[step.argval], list | dict | set) and _mutates(steps[at + 1 :]):
                    changed.add(step.argval)
    return [known[name] for name in sorted(read - changed)]


def _mutates(following: list[dis.Instruction]) -> bool:
    """After a container is loaded: `.append(...)`, `[key] = ...` or `[key] += ...`."""
    names = [step.opname for step in following[1:3]]
    is_call = following[0].opname in ("LOAD_METHOD", "LOAD_ATTR")
    is_assignment = names[:1] == ["STORE_SUBSCR"] or names == ["COPY", "COPY"]
    return following[0].argval in _MUTATORS if is_call else is_assignment
