"""Digests of the user's source files, as far as one name depends on them.

Editing one policy must not change the digest of another in the same file. So definitions that the
name cannot reach are left out, as are comments and docstrings. Every other statement counts.
"""

import ast
import functools
import hashlib
import importlib.machinery
import importlib.util
import re
import sys
import sysconfig
from collections.abc import Iterator
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import NamedTuple

EVERYTHING = "*"
SIDE_EFFECTS = ""

_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
_LOOKUPS_BY_TEXT = {"globals", "eval", "exec"}
_when_loaded: dict[str, tuple[ModuleSpec, bytes]] = {}


class Use(NamedTuple):
    module: str
    name: str  # Or EVERYTHING, or SIDE_EFFECTS.


def is_users(module: str) -> bool:
    """Whether the module is one that the user edits, and not an installed library."""
    spec = _find(module)
    if not spec or not spec.has_location or module.partition(".")[0] == "rl_dropout":
        return False
    path = Path(str(spec.origin))
    is_installed = {"site-packages", "dist-packages"} & set(path.parts)
    return not is_installed and not path.is_relative_to(sysconfig.get_path("stdlib"))


def source_digest(use: Use, as_loaded: bool) -> str:
    """`as_loaded` ignores edits that this process has not imported, as far as it can know."""
    package = use.module.partition(".")[0]
    waiting, seen, lines = [use], set(), set()
    while waiting:
        module, name = current = waiting.pop()
        if current in seen or not (module.partition(".")[0] == package or is_users(module)):
            continue
        seen.add(current)
        spec = _find(module)
        if not spec or not spec.has_location:
            continue
        source = _read(spec, as_loaded)
        try:
            text, uses = _reached(source, name, spec.parent or "")
        except (SyntaxError, ValueError):  # A compiled extension, or a file in mid-edit.
            text, uses = hashlib.sha256(source).hexdigest(), []
        if text:
            lines.add((module, text))
        waiting += uses
    return hashlib.sha256(repr(sorted(lines)).encode()).hexdigest()


def _find(module: str) -> ModuleSpec | None:
    """Without importing the module or its packages."""
    top, *inner = module.split(".")
    try:
        spec = importlib.util.find_spec(top)
    except (ImportError, ValueError):  # As for __main__.
        return None
    for part in inner:
        if not spec or not spec.submodule_search_locations:
            return None
        folders = list(spec.submodule_search_locations)
        found = importlib.machinery.PathFinder.find_spec(part, folders)
        if found:
            found.name = f"{spec.name}.{part}"
        spec = found
    return spec


def _read(spec: ModuleSpec, as_loaded: bool) -> bytes:
    path = Path(str(spec.origin))
    source = path.read_bytes() if path.is_file() else b""
    loaded = getattr(sys.modules.get(spec.name), "__spec__", None)
    if loaded is None:
        return source
    if spec.name not in _when_loaded or _when_loaded[spec.name][0] is not loaded:
        _when_loaded[spec.name] = loaded, source  # Reloading a module gives it a new spec.
    return _when_loaded[spec.name][1] if as_loaded else source


@functools.lru_cache(256)
def _reached(source: bytes, name: str, package: str) -> tuple[str, list[Use]]:
    """The statements that `name` depends on, and what they use of other modules."""
    statements = list(_statements(source))
    wanted = {name}
    while True:
        kept = [node for node in statements if _is_needed(node, wanted)]
        parts = [part for node in kept for part in ast.walk(node)]
        mentioned = wanted | {part.id for part in parts if isinstance(part, ast.Name)}
        if mentioned & _LOOKUPS_BY_TEXT:
            mentioned.add(EVERYTHING)
        if mentioned == wanted:
            break
        wanted = mentioned
    uses = [use for node in kept for use in _imports(node, package)]
    for node in statements:
        if isinstance(node, ast.Import | ast.ImportFrom):  # It runs, whether or not it is needed.
            uses += [Use(use.module, SIDE_EFFECTS) for use in _imports(node, package)]
    return "\n".join(map(ast.unparse, kept)), uses


def _statements(source: bytes) -> Iterator[ast.stmt]:
    """What importing the file runs, with one name to an import."""
    tree = ast.parse(source)
    for part in ast.walk(tree):
        if isinstance(part, ast.Module | _Definition) and ast.get_docstring(part) is not None:
            del part.body[0]
    for node in tree.body:
        if isinstance(node, ast.Import):
            yield from (ast.Import([alias]) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (ast.ImportFrom(node.module, [alias], node.level) for alias in node.names)
        elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'"):
            yield node


def _is_needed(node: ast.stmt, wanted: set[str]) -> bool:
    """A statement that only binds names is needed if one of them is wanted."""
    if EVERYTHING in wanted:
        return True
    if isinstance(node, _Definition):
        may_register = any("dataclass" not in ast.unparse(part) for part in node.decorator_list)
        return may_register or node.name in wanted
    if isinstance(node, ast.Import | ast.ImportFrom):
        [alias] = node.names
        return alias.name == "*" or (alias.asname or alias.name.partition(".")[0]) in wanted
    if isinstance(node, ast.Assign | ast.AnnAssign):
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        if any(isinstance(part, ast.Call) for part in ast.walk(node)):
            return True
        return any(not isinstance(target, ast.Name) or target.id in wanted for target in targets)
    return True


def _imports(node: ast.stmt, package: str) -> Iterator[Use]:
    """The imports in a statement, with the `module:Name` strings, such as entry points."""
    for part in ast.walk(node):
        if isinstance(part, ast.Import):
            for alias in part.names:
                pieces = alias.name.split(".")
                yield from (Use(".".join(pieces[: n + 1]), EVERYTHING) for n in range(len(pieces)))
        elif isinstance(part, ast.ImportFrom) and (package or not part.level):
            module = importlib.util.resolve_name("." * part.level + (part.module or ""), package)
            for alias in part.names:
                yield from (Use(module, alias.name), Use(f"{module}.{alias.name}", EVERYTHING))
        elif isinstance(part, ast.Constant) and re.fullmatch(r"[\w.]+:\w+", str(part.value)):
            yield Use(*str(part.value).split(":"))
