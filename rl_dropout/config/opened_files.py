"""Noticing the files that a run's environment, or other code of the user's, opens by itself."""

import contextlib
import functools
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from types import FrameType
from typing import Any

from rl_dropout.config.user_modules import file_digest, is_installed, is_library
from rl_dropout.files import bundled, expanded

# Whoever is nearest on the stack decides. Above these is the environment,
_THE_WORLD = ("rl_dropout.envs", "rl_dropout.training.environments", "rl_dropout.training.worlds")
# and above these is work of our own.
_OURS = ("rl_dropout.training", "rl_dropout.viewer", "rl_dropout.config", "importlib", "numba")
# The bundled maps and tables have digests of their own, which their tasks give.
_BUNDLED = [path for suffix in (".toml", ".csv") for path in bundled("envs", suffix).values()]
_NOT_DATA = (*map(Path, ("/proc", "/sys", "/dev")), Path(__file__).parents[1], *_BUNDLED)

_watching: list[tuple[dict[str, str], set[str]]] = []


@contextlib.contextmanager
def files_read() -> Iterator[dict[str, str]]:
    """Fills with each one's digest, as it was first read. One that is also written is no input."""
    _add_hook()
    _watching.append(({}, set()))
    try:
        yield _watching[-1][0]
    finally:
        _watching.pop()


@functools.cache  # A hook cannot be removed.
def _add_hook() -> None:
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open" or not _watching or isinstance(arguments[0], int):
        return
    if not _is_for_the_user(sys._getframe().f_back):
        return
    path = Path(os.path.abspath(os.fsdecode(arguments[0])))  # noqa: PTH100 (a link may be moved)
    if is_installed(str(path)) or any(map(path.is_relative_to, _NOT_DATA)):
        return
    name = _portable(path)
    for read, written in _watching:
        if arguments[2] & (os.O_WRONLY | os.O_CREAT):
            written.add(name)
            read.pop(name, None)
        elif name not in read and name not in written and not path.is_dir():
            read[name] = file_digest(path)


def _portable(path: Path) -> str:
    """So a copy of the project checks its own files, and a shared run names no private folder."""
    for start, folder in ((".", Path.cwd()), ("~", expanded("~"))):
        if path.is_relative_to(folder):
            return f"{start}/{path.relative_to(folder).as_posix()}"
    is_nearby = path.parts[:2] == Path.cwd().parts[:2]
    return (Path(os.path.relpath(path)) if is_nearby else path).as_posix()


def _is_for_the_user(frame: FrameType | None) -> bool:
    while frame:
        module = str(frame.f_globals.get("__name__"))
        if module.startswith(_THE_WORLD) or not is_library(module):
            return True
        if module.startswith(_OURS):
            return False
        frame = frame.f_back
    return False
