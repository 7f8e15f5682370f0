"""Finding the files that ship with the project, reading TOML, and writing without loss."""

import contextlib
import logging
import os
import re
import shlex
import subprocess
import tempfile
import time
import tomllib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

from bs4.dammit import UnicodeDammit

from rl_dropout.errors import UserError, WriteFailed, unknown

PathLike = str | os.PathLike[str]

PARTIAL = ".rl-dropout-partial"
_WAITS = (0.01, 0.05, 0.2, 0.5, 1.0)
MAX_TOML_BYTES = 1_000_000
MAX_DEPTH = 50
TOO_DEEP = f"is nested more than {MAX_DEPTH} deep"
TOO_LARGE = "has a whole number of more than 64 bits"
# The parser's time and memory grow with the square of the number of parts in a dotted key.
_KEY_PART = r"""\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+"""
_LONG_KEY = re.compile(f"(?:{_KEY_PART}){{{MAX_DEPTH}}}")
# The last reads any bytes, so no two texts merge, and no detector that is installed gets to guess.
_ENCODINGS = ["utf-8", "cp1252", "latin-1"]
_LOOKALIKES = {"\xa0": "a no-break space", "“": "a curly quote", "”": "a curly quote"}


def bundled(folder: str, suffix: str) -> dict[str, Path]:
    """The files of `envs/`, `agents/` or `configs/` by name: the checkout's, else the wheel's."""
    package = Path(__file__).parent
    installed = package / "bundled"
    root = installed if installed.is_dir() else package.parent
    return {path.stem: path for path in sorted((root / folder).glob(f"*{suffix}"))}


def expanded(path: PathLike) -> Path:
    """A path as the user typed it, where the shell has left its ~ alone."""
    if not os.fspath(path):
        raise UserError("A path is empty. Give a name, or . for the working folder.")
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path's own raises for an unknown ~name)


def quoted(path: PathLike) -> str:
    """A path for a command that can be pasted into this system's shell."""
    text = os.fspath(path)
    return subprocess.list2cmdline([text]) if os.name == "nt" else shlex.quote(text)


def find(name_or_path: PathLike, folder: str, suffix: str, kind: str) -> Path:
    """A bundled file by its name, unless the user has a file or a run there; or else a path."""
    names, text = bundled(folder, suffix), os.fspath(name_or_path)
    path = expanded(text)
    if text in names:
        is_a_run = suffix == ".pt" and any(path.glob("*.pt"))
        return path if path.is_file() or is_a_run else names[text]
    if os.path.exists(path):  # noqa: PTH110 (Path.exists raises for a name that is too long)
        return path
    if path.suffix or len(path.parts) > 1:
        raise UserError(f"There is no {kind} at {text}.")
    raise unknown(kind, text, names)


def decoded(content: bytes) -> str:
    """Text as editors and spreadsheets save it: UTF-8, UTF-16 with its mark, or Windows-1252."""
    return UnicodeDammit(content, user_encodings=_ENCODINGS).unicode_markup or ""


def read_toml(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_TOML_BYTES + 1)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    if len(content) > MAX_TOML_BYTES:
        raise UserError(f"{path} is over 1 MB, which is too large for a TOML file of settings.")
    text = decoded(content).replace("\r\n", "\n").replace("\r", "\n")
    if _LONG_KEY.search(text):
        raise UserError(f"{path} {TOO_DEEP}.")
    try:
        return dict(parsed_within_limits(tomllib.loads, text, str(path)))
    except tomllib.TOMLDecodeError as error:
        odd = [name for letter, name in _LOOKALIKES.items() if letter in text]
        hint = f" It has {odd[0]}: type a plain one in its place." if odd else ""
        raise UserError(f"{path} is not valid TOML: {error}.{hint}") from error


def parsed_within_limits(parse: Callable[[str], Any], text: str, source: str) -> Any:
    """TOML or JSON that no later step can choke on. Errors of syntax pass through."""
    try:
        parsed = parse(text)
    except RecursionError:
        raise UserError(f"{source} {TOO_DEEP}.") from None
    except ValueError as error:
        if type(error) is not ValueError:
            raise
        raise UserError(f"{source} {TOO_LARGE}.") from None  # Python's limit on digits.
    level = [parsed]
    for _ in range(MAX_DEPTH):
        if any(isinstance(value, int) and value.bit_length() > 64 for value in level):
            raise UserError(f"{source} {TOO_LARGE}.")
        tables = [value.values() for value in level if isinstance(value, dict)]
        lists = [value for value in level if isinstance(value, list)]
        level = [item for items in [*tables, *lists] for item in items]
    if level:
        raise UserError(f"{source} {TOO_DEEP}.")
    return parsed


def make_writable_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise UserError(f"Cannot write to {folder}: {error.strerror}.") from error


@contextlib.contextmanager
def writing_to(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        # Windows cannot replace a file that a spreadsheet has open.
        is_held = isinstance(error, PermissionError)
        hint = " If another program has it open, close it and try again." if is_held else ""
        raise WriteFailed(f"Cannot write to {path}: {error.strerror or error}.{hint}") from error


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Write a file that is either whole or as it was before, whenever the process dies."""
    partial = path.with_name(f".{os.urandom(8).hex()}{PARTIAL}")  # Another writer has its own.
    try:
        with writing_to(path):
            with partial.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            _replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def _replace(partial: Path, path: Path) -> None:
    """Windows refuses while any reader has the file open, as a virus scanner briefly does."""
    for seconds in _WAITS:
        with contextlib.suppress(PermissionError):
            partial.replace(path)
            return
        time.sleep(seconds)
    partial.replace(path)


@contextlib.contextmanager
def unless_held() -> Iterator[None]:
    """For a file that will be written again. A reader that holds on to it must not end a run."""
    try:
        yield
    except WriteFailed as error:
        if not isinstance(error.__cause__, PermissionError):
            raise
        logging.getLogger(__name__).warning("%s The run goes on.", error)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode())
