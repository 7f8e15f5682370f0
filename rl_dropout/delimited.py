"""Text files of rows and cells, however they were saved. The demos and the table both read here."""

import bz2
import csv
import gzip
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from rl_dropout.errors import UserError
from rl_dropout.files import decoded

MISSING = frozenset({"", "-", "?", "na", "n/a", "#n/a", "nan", "null", "none"})
COMMENT = re.compile(r"\s*(#(?![A-Z/0]+[!?]|N/A)|%|//)")  # But not a spreadsheet's #DIV/0!.
SUMMARY = re.compile(r"((grand )?totals?|sum|mean|average):?", re.IGNORECASE)
PLAIN = str.maketrans("−–\u2019\xa0\u202f\u2009", "--'   ")  # Typeset signs and spaces.
# A whole cell in quotes. A quote that stands alone is a ditto mark.
_QUOTED = re.compile(r'(?<![^,;|\t\n])"(?![,;|\t\n])(?:[^"]|"")*+"(?![^,;|\t\n])')
_NUMBER = {
    name: re.compile(
        rf"[+-]?(([1-9]\d{{0,2}}([{group} ']\d{{3}})+|\d+)([{mark}]\d+|\.)?|[{mark}]\d+)"
        r"([eE][+-]?\d+)?"
    )
    for name, mark, group in (("point", ".", ","), ("comma", ",", "."))
}
_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


def read_lines(path: Path, most_bytes: int, most_lines: int) -> list[tuple[int, str]]:
    """Those that are not blank, with their numbers. A break in a quoted cell becomes a space."""
    try:
        with _opened(path) as file:
            content = file.read(most_bytes + 1)
    except (OSError, EOFError, lzma.LZMAError, zipfile.BadZipFile, zlib.error) as error:
        raise UserError(
            f"Cannot read {path}: {getattr(error, 'strerror', None) or error}."
        ) from error
    if len(content) > most_bytes or content.count(b"\n") > most_lines:
        raise UserError(
            f"{path} is over the limit of {most_lines:,} lines or {most_bytes >> 20:,} MiB. "
            "Pass a sample of its rows."
        )
    text = decoded(content).replace("\ufeff", "").rstrip("\x1a\r\n")
    if "\0" in text[:10_000]:
        raise UserError(f"{path} is not a text file. Save it as CSV.")
    if "\r" in text:
        text = re.sub(r"\r*\n|\r", "\n", text)
    if '"' in text:
        text = _QUOTED.sub(lambda cell: cell[0].replace("\n", "\r"), text)
    lines, number = [], 1
    for line in text.split("\n"):
        if line.strip():
            lines.append((number, line.replace("\r", " ")))
        number += 1 + line.count("\r")
    return lines


def _opened(path: Path) -> IO[bytes]:
    if path.suffix.lower() != ".zip":
        file: IO[bytes] = _OPENERS.get(path.suffix.lower(), open)(path, "rb")
        return file
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not re.search("/$|__MACOSX", name)]
        if len(names) != 1:
            raise UserError(f"{path} holds {len(names)} files. Unpack it, and name one.")
        return archive.open(names[0])


def cells_of(line: str, delimiter: str) -> list[str]:
    """Of one line, so that a stray quote cannot swallow the lines after it."""
    if delimiter == " ":
        line = " ".join(line.split())
    if '"' not in line:
        return line.split(delimiter)
    reader: Iterator[list[str]] = csv.reader(
        [line[: csv.field_size_limit()]], delimiter=delimiter, skipinitialspace=True
    )
    return next(reader)


def is_number(text: str) -> bool:
    return any(pattern.fullmatch(text) for pattern in _NUMBER.values())


def numbers(
    cells: Sequence[str], decimal: str | None, delimiter: str
) -> tuple[NDArray[np.float64], str, int | None]:
    """Every cell under one decimal mark: the one given, or the one that reads the most cells.

    Gives NaN for what is no number; the mark; and a cell that could be read either way, if any.
    """
    readings = {
        mark: np.array([_number(text, mark) for text in cells])
        for mark in ([decimal] if decimal else _NUMBER)
    }
    mark = min(readings, key=lambda mark: np.isnan(readings[mark]).sum())
    if not decimal and np.isfinite(list(readings.values())).all():
        for index in np.flatnonzero(readings["point"] != readings["comma"]).tolist():
            # 1.234 is doubtful only where semicolons hint at a locale that groups with points.
            if "," in cells[index] or delimiter == ";":
                return readings[mark], mark, index
    return readings[mark], mark, None


def either_way(text: str) -> str:
    return f"{text!r} could be {_number(text, 'point'):g} or {_number(text, 'comma'):g}."


def _number(text: str, decimal: str) -> float:
    if not _NUMBER[decimal].fullmatch(text):
        return np.nan
    if decimal == "comma":
        text = text.replace(".", "").replace(",", ".")
    return float(re.sub("[, ']", "", text))
