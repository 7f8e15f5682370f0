"""Digests of the user's code as it is in memory, which are the same from one process to the next.

A digest covers all that a setting can reach by value: classes, functions, the globals that those
name, and data. It stops at installed libraries. Modules that are imported only as a run goes on
cannot be reached from here, so a run also records the source of all that it imported.
"""

import contextlib
import copyreg
import dis
import functools
import hashlib
import inspect
import os
import random
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from types import CellType, CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from rl_dropout.config.identity import ENV_DATA, METHOD, REGISTRATION, revisions
from rl_dropout.config.policies import q_model_of
from rl_dropout.config.tree import CODE_SETTINGS, TABLES, Config
from rl_dropout.config.user_code import find_env, is_object, leaves, loaded
from rl_dropout.config.user_modules import file_digest, is_library, is_users
from rl_dropout.envs.task import Task
from rl_dropout.errors import UserError
from rl_dropout.files import expanded

_DEEPEST = 100
# Each run seeds these, so their state is not code. By id: the module, and the name there.
GLOBAL_GENERATORS = {
    id(getattr(module, name)): (module, name)
    for module, name in ((random, "_inst"), (np.random.mtrand, "_rand"))
}


class Member(NamedTuple):
    """A global of one of the user's modules, or an attribute of a class in one."""

    module: str
    path: str

    def owner_and_name(self) -> tuple[Any, str]:
        *classes, name = self.path.split(".")
        return functools.reduce(getattr, classes, sys.modules[self.module]), name

    def value(self) -> Any:
        owner, name = self.owner_and_name()
        return vars(owner).get(name)


@dataclass
class Code:
    digests: dict[str, str] = field(default_factory=dict)  # For the settings that hold any.
    members: dict[Member, str] = field(default_factory=dict)  # All that those reach.
    unchecked: set[str] = field(default_factory=set)  # What has no value that can be read.


def code_of(config: Config) -> Code:
    code = Code(revisions(config))
    for setting in CODE_SETTINGS if config.is_dqn else ("env", "fixed", "learner"):
        code = _including(code, setting, _held_by(config, setting))
    return code


def with_environment(code: Code, config: Config, task: Task) -> Code:
    """With what only making the environment shows: how it was registered, and its data."""
    if spec := gymnasium.registry.get(getattr(task.env.unwrapped.spec, "id", "")):
        arguments = [spec.kwargs, spec.max_episode_steps, spec.additional_wrappers]
        code = _including(code, REGISTRATION, arguments)
        if not isinstance(find_env(config.env), str):
            code = _including(code, "env", _users_maker(spec.id))
    return Code(code.digests | _data_digest(config, task), code.members, code.unchecked)


def require_same_data(planned: Code, config: Config, task: Task) -> None:
    if planned.digests.get(ENV_DATA) != _data_digest(config, task).get(ENV_DATA):
        raise UserError("A file that it reads is not as it was when the study began. Run it again.")


def _data_digest(config: Config, task: Task) -> dict[str, str]:
    data = task.data_digest or _file_digests(config.env_kwargs)
    data += _file_digests([config.policy_kwargs, config.bonus_kwargs, config.evaluation_env_kwargs])
    data += _file_digests(config.learner_kwargs)
    return {ENV_DATA: f"{METHOD}:{data}"} if data else {}


def _including(code: Code, setting: str, values: list[Any]) -> Code:
    if not values:
        return code
    found, members, unchecked = digest_of(values, setting)
    waiting, reached = list(members), {}
    for member in waiting:
        if member not in reached:
            reached[member], members, lost = digest_of(member.value(), ".".join(member))
            waiting += members
            unchecked |= lost
    whole = _hashed([code.digests.get(setting), found, sorted(reached.items())])
    digests = code.digests | {setting: f"{METHOD}:{whole}"}
    return Code(digests, reached | code.members, code.unchecked | unchecked)


class DigestsBeforeUse:
    """Our use of their code may fill a cache or move a generator, which is no edit."""

    def __init__(self) -> None:
        # For a setting or a member with its digest after a use: the digest from before.
        self._earlier: dict[tuple[Any, str], str] = {}

    @contextlib.contextmanager
    def of(self, config: Config) -> Iterator[Code]:
        """The config's code, for a use that lasts as long as this context."""
        code = code_of(config)
        code.digests, code.members = self._as_found(code.digests), self._as_found(code.members)
        try:
            yield code
        finally:
            after = code_of(config)
            found: dict[Any, str] = {**code.digests, **code.members}
            for name, digest in [*after.digests.items(), *after.members.items()]:
                self._earlier[name, digest] = found.get(name, digest)

    def _as_found(self, digests: dict[Any, str]) -> dict[Any, str]:
        return {name: self._earlier.get((name, now), now) for name, now in digests.items()}


def _held_by(config: Config, setting: str) -> list[Any]:
    """The user's objects in a setting and in its table of arguments."""
    flat = config.flat() | {"q_model": q_model_of(config)}  # A policy may name its own.
    value = find_env(flat[setting]) if setting == "env" else loaded(setting, flat[setting])
    held = [] if isinstance(value, str) else [value]
    if setting == "env" and isinstance(value, str):
        held = _users_maker(value)
    arguments = [flat[table] for table, owner in TABLES.items() if owner == setting]
    return held + [leaf for leaf in leaves(arguments) if is_object(leaf)]


def _users_maker(env: str) -> list[Any]:
    """What makes the environment of this id, and the module that registers it, if the user's."""
    module, _, name = env.rpartition(":")
    found: list[Any] = [module] if is_users(module) else []
    for spec in list(gymnasium.registry.values()):
        if name in (spec.id, spec.name):
            maker: Any = spec.entry_point
            if isinstance(maker, str):
                with contextlib.suppress(Exception):  # Making it will report the trouble.
                    maker = gymnasium.envs.registration.load_env_creator(maker)
            if not isinstance(maker, str) and not is_library(getattr(maker, "__module__", "")):
                found.append(maker)
    return found


def _file_digests(value: Any) -> str:
    """Of the files that it names, at any depth."""
    if isinstance(value, dict):
        return _file_digests([value[key] for key in sorted(value, key=str)])
    if isinstance(value, list | tuple):
        return "".join(map(_file_digests, value))
    if isinstance(value, str | os.PathLike) and os.fspath(value):
        return file_digest(expanded(value))
    return ""


def digest_of(value: Any, name: str) -> tuple[str, list[Member], set[str]]:
    """Its own digest; the members that it refers to; and what in it cannot be read."""
    members: list[Member] = []
    unchecked = set()
    seen: dict[int, tuple[int, Any]] = {}  # Holding each value keeps its id from being used again.

    def traits(value: Any, depth: int) -> Any:
        if value is None or type(value) in (bool, int, float, complex, str, bytes):
            return value
        if isinstance(value, Member):
            members.append(value)
            return tuple(value)
        if isinstance(value, set | frozenset):
            return sorted(repr(traits(item, depth + 1)) for item in value)
        if id(value) in seen and not isinstance(value, tuple):
            return "again", seen[id(value)][0]
        seen[id(value)] = len(seen), value
        try:
            if depth > _DEEPEST:
                raise RecursionError
            parts = _parts(value, name)
        except Exception:  # It cannot be pickled, as a lock or a connection cannot.
            unchecked.add(f"a {type(value).__name__} in {name}")
            parts = []
        return [type(value).__name__, *[traits(part, depth + 1) for part in parts]]

    return _hashed(traits(value, 0)), members, unchecked


def _hashed(traits: Any) -> str:
    return hashlib.sha256(repr(traits).encode()).hexdigest()[:8]


def _parts(value: Any, place: str) -> Iterable[Any]:
    """What it is made of. `place` is the member that holds it."""
    if id(value) in GLOBAL_GENERATORS:
        return []
    if type(value) in (list, tuple):
        return list(value)
    if type(value) in (dict, MappingProxyType):
        return list(value.items())
    if isinstance(value, np.ndarray) and value.dtype != object:
        return [str(value.dtype), value.shape, hashlib.sha256(value.tobytes()).digest()]
    if isinstance(value, ModuleType):
        names = _own_names(value) if is_users(value.__name__) else []
        return [value.__name__, *(Member(value.__name__, name) for name in names)]
    if isinstance(value, CodeType):
        return [value.co_code, value.co_names, value.co_consts]
    if inspect.isclass(value) or isinstance(value, FunctionType):
        return _definition(value, place)
    if isinstance(value, property):
        return [value.fget, value.fset]
    if isinstance(value, functools.cached_property):
        return [value.func]
    if hasattr(type(value), "__torch_function__"):  # Its pickle holds an address.
        return [str(value.dtype), value.detach().cpu().double().numpy()]
    if isinstance(value, gymnasium.Space):  # Each run seeds its generator.
        return [{key: part for key, part in vars(value).items() if key != "_np_random"}]
    if is_library(type(value).__module__) and "__wrapped__" in dir(
        value
    ):  # A static, cached or jitted function.
        return [value.__wrapped__]
    reduce = copyreg.dispatch_table.get(type(value))
    pickled = reduce(value) if reduce else value.__reduce_ex__(4)
    if isinstance(pickled, str):
        return [pickled]
    return [list(part) if isinstance(part, Iterator) else part for part in pickled]


def _definition(value: Any, place: str) -> list[Any]:
    """A class or a function. One that can be imported is described only in its own place."""
    module, name = value.__module__, value.__qualname__
    is_importable = module != "__main__" and _found_by_name(module, name) is value
    if is_importable and not is_users(module):
        return [name]
    if is_importable and place != f"{module}.{name}":
        return [Member(module, name)]
    if isinstance(value, FunctionType):
        cells = [cell.cell_contents for cell in value.__closure__ or () if cell != CellType()]
        arguments = [value.__defaults__, value.__kwdefaults__]
        return [value.__code__, arguments, vars(value), cells, _globals(value)]
    if is_importable:
        return [value.__bases__, *(Member(module, f"{name}.{own}") for own in _own_names(value))]
    return [value.__bases__, {own: vars(value)[own] for own in _own_names(value)}]


def _found_by_name(module: str, name: str) -> Any:
    found: Any = sys.modules.get(module)
    for part in name.split("."):
        found = getattr(found, part, None)
    return found


def _own_names(owner: Any) -> list[str]:
    """Without Python's bookkeeping."""
    return [
        name
        for name, value in sorted(vars(owner).items())
        if name != "_abc_impl" and (inspect.isfunction(value) or not name.startswith("__"))
    ]


def _globals(function: FunctionType) -> list[Any]:
    """Those that it reads, and the user's modules that it imports."""
    codes, known = [function.__code__], function.__globals__
    module = known.get("__name__", "")
    if is_library(module):
        return []
    for code in codes:
        codes += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    steps = [step for code in codes for step in dis.get_instructions(code)]
    read = {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    imported = {step.argval for step in steps if step.opname == "IMPORT_NAME"}
    modules = [sys.modules[name] for name in sorted(filter(is_users, imported))]
    is_importable = is_users(module) and vars(sys.modules[module]) is known
    names = sorted(read & known.keys())
    return [*modules, *(Member(module, name) if is_importable else known[name] for name in names)]
