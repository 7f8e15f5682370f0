"""The user's own modules, as against installed libraries, and their source as it was imported."""

import ast
import contextlib
import functools
import hashlib
import importlib.machinery
import importlib.util
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from importlib.machinery import ModuleSpec
from pathlib import Path

from rl_dropout.files import expanded

_first_seen: dict[str, tuple[ModuleSpec, bytes]] = {}  # Reloading a module gives it a new spec.
_imported_by_us: set[str] = set()
_not_users: dict[str, object] = {}  # There are thousands, too many to look at each time.


def is_users(module: str) -> bool:
    """Whether a module that has been imported is one that the user edits."""
    spec = getattr(sys.modules.get(module), "__dict__", {}).get("__spec__")
    if not (isinstance(spec, ModuleSpec) and spec.has_location and spec.name == module):
        return False
    return module.partition(".")[0] not in ("rl_dropout", "__main__") and not is_installed(
        str(spec.origin)
    )


def is_library(module: str) -> bool:
    return module in sys.modules and module != "__main__" and not is_users(module)


@functools.cache
def is_installed(file: str) -> bool:
    path = Path(file).resolve()
    if {"site-packages", "dist-packages"} & set(path.parts):
        return True
    if path.is_relative_to(Path(sysconfig.get_path("stdlib")).resolve()):
        return True
    return any(path.relative_to(root).as_posix() in _installed_in(root) for root in path.parents)


@functools.cache
def _installed_in(folder: Path) -> set[str]:
    """The files that pip has put there, as with `--target`."""
    records = [record.read_text("utf-8") for record in folder.glob("*.dist-info/RECORD")]
    return {line.partition(",")[0] for record in records for line in record.splitlines()}


def imported_modules() -> list[str]:
    new = {name: it for name, it in sys.modules.copy().items() if _not_users.get(name) is not it}
    users = sorted(filter(is_users, new))
    _not_users.update({name: new[name] for name in new.keys() - users})
    return users


def source_of(module: str) -> bytes:
    """As this process first saw it, if it is imported. Otherwise, as it would be imported now."""
    if not is_users(module):
        return _on_disk(_find(module))
    spec = sys.modules[module].__spec__
    assert spec
    if module not in _first_seen or _first_seen[module][0] is not spec:
        remember(spec, _on_disk(spec))
    return _first_seen[module][1]


def remember(spec: ModuleSpec, source: bytes) -> None:
    _first_seen[spec.name] = spec, source


def source_digests(names: Iterable[str]) -> dict[str, str]:
    """Of modules, and of files, whose names have a slash."""
    return {n: file_digest(expanded(n)) if "/" in n else _digest(source_of(n)) for n in names}


def file_digest(path: Path) -> str:
    """Empty if it is no file that can be read."""
    with contextlib.suppress(OSError, ValueError):
        if path.is_file():
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()[:12]
    return ""


def edited_since_import() -> list[str]:
    return [
        module
        for module in imported_modules()
        if _digest(source_of(module)) != _digest(_on_disk(sys.modules[module].__spec__))
    ]


@contextlib.contextmanager
def fresh_imports() -> Iterator[None]:
    """Modules that only we have imported are imported anew once any of them has been edited."""
    if _imported_by_us.intersection(edited_since_import()):
        forget(_imported_by_us)
        _imported_by_us.clear()
    before = set(imported_modules())
    _imported_by_us.intersection_update(before)
    try:
        yield
    finally:
        _imported_by_us.update(source_digests(set(imported_modules()) - before))


def forget(modules: Iterable[str]) -> None:
    for module in list(filter(is_users, modules)):
        file = str(sys.modules[module].__file__)
        if file.endswith(".py"):  # A compiled extension cannot be loaded twice.
            del sys.modules[module]
            package, _, name = module.rpartition(".")
            getattr(sys.modules.get(package), "__dict__", {}).pop(name, None)


def _on_disk(spec: ModuleSpec | None) -> bytes:
    path = Path(str(spec and spec.origin))
    return path.read_bytes() if path.is_file() else b""


@functools.lru_cache(1024)
def _digest(source: bytes) -> str:
    """Of the whole file, but for its comments and layout."""
    with contextlib.suppress(SyntaxError, ValueError):  # An extension, or a file in mid-edit.
        source = ast.unparse(ast.parse(source)).encode()
    return hashlib.sha256(source).hexdigest()[:8]


def _find(module: str) -> ModuleSpec | None:
    """Without importing it or its packages."""
    package, _, name = module.rpartition(".")
    if not package:
        return importlib.util.find_spec(name)
    folders = getattr(_find(package), "submodule_search_locations", None)
    return importlib.machinery.PathFinder.find_spec(name, list(folders)) if folders else None
