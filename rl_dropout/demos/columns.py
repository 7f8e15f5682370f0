"""Reading two columns of numbers from a text file, however it was saved."""

import logging
import re
import statistics
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rl_dropout.delimited import (
    COMMENT,
    MISSING,
    PLAIN,
    SUMMARY,
    cells_of,
    either_way,
    is_number,
    numbers,
    read_lines,
)
from rl_dropout.errors import UserError, unknown

MAX_BYTES = 8 << 20
MAX_LINES = 100_000
MAX_MAGNITUDE = 1e100
# In order of preference. A comma comes last because it may be a decimal mark.
DELIMITERS = ("\t", ";", "|", " ", ",")
_UNIT = re.compile(r"-|%|\(.*\)|\[.*\]")
# A number with something stuck to it (5%, $4, US$4, 3 kg), or a spreadsheet's error.
_SPOILT = re.compile(r"([A-Z]{1,2}\$)?\W*\d.*|#.+[!?]")


class Columns(NamedTuple):
    x: NDArray[np.float64]
    y: NDArray[np.float64]
    names: Sequence[str] = ("x", "y")


class _Row(NamedTuple):
    line: int
    cells: list[str]
    comment: bool

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""

    def numeric(self) -> set[int]:
        return {column for column, text in enumerate(self.cells) if is_number(text)}

    def is_spoilt(self, columns: Iterable[int]) -> bool:
        """Whether these cells are values gone wrong or missing, and so not names."""
        cells = [self.cell(column) for column in columns]
        return all(cells) and all(_SPOILT.fullmatch(c) or c.lower() in MISSING for c in cells)


def read_columns(
    path: Path, wanted: Sequence[str] | None = None, decimal: str | None = None
) -> Columns:
    """Titles, comments, blank rows and closing notes are skipped. Anything doubtful is refused."""
    lines = read_lines(path, MAX_BYTES, MAX_LINES)
    sample = lines[:: 1 + len(lines) // 500]
    delimiter = max(DELIMITERS, key=lambda mark: sum(map(_is_data, _split(sample, mark))))
    rows = _split(lines, delimiter)
    if not any(map(_is_data, rows)):
        example = f"Line {lines[-1][0]} reads {lines[-1][1][:60]!r}. " if lines else ""
        raise UserError(f"{path} has no line with two numbers. {example}Give x and y on each line.")

    header, body = _divide(rows)
    columns = _choose(path, header, body, wanted)
    _refuse_summary(path, body)
    points = []
    for row in body:
        if any(row.cell(column).lower() in MISSING for column in columns):
            logging.getLogger(__name__).info("Skipping line %d: a value is missing.", row.line)
        else:
            points.append(row)
    x, y = _values(path, points, columns, decimal, delimiter).reshape(-1, 2).T
    if len(set(x)) < 2:
        raise UserError(f"{path} has too few points. Give at least two different values of x.")
    names = [header.cell(column) or axis for column, axis in zip(columns, "xy", strict=True)]
    return Columns(x, y, tuple(names))


def _split(lines: Sequence[tuple[int, str]], delimiter: str) -> list[_Row]:
    rows = []
    for number, line in lines:
        comment = COMMENT.match(line)
        text = line[comment.end() :] if comment else line
        text = re.sub(r"(?<=\d)\s+#\s.*", "", text.translate(PLAIN))
        cells = cells_of(text, delimiter)
        if any(cells := [cell.strip() for cell in cells]):
            rows.append(_Row(number, cells, bool(comment)))
    return rows


def _is_data(row: _Row) -> bool:
    return not row.comment and len(row.numeric()) >= 2


def _divide(rows: list[_Row]) -> tuple[_Row, list[_Row]]:
    """The header, which may be empty, and the rows that are meant as data, sound or not."""
    numeric = [row.numeric() if not row.comment else set() for row in rows]
    data = [index for index, columns in enumerate(numeric) if len(columns) >= 2]
    usual = statistics.mode(frozenset(numeric[index]) for index in data)
    # A title can hold numbers too ("1958 to 2001"), but seldom in the same columns.
    start = next(index for index in data if numeric[index] >= usual)
    meant = [
        not row.comment and bool(columns & usual or row.is_spoilt(usual))
        for row, columns in zip(rows, numeric, strict=True)
    ]
    while start and meant[start - 1]:
        start -= 1
    stop = len(meant) - meant[::-1].index(True)
    for row in rows[:start] + rows[stop:]:
        if not row.comment and all(re.search(r"\d", row.cell(column)) for column in usual):
            logging.getLogger(__name__).info("Taking line %d as text, not as a point.", row.line)
    # np.savetxt writes the header as a comment. A row of units may follow the names.
    headers = [row for row in rows[:start] if all(map(row.cell, sorted(usual)[1:]))]
    headers = [row for row in headers if len(row.cells) <= len(rows[start].cells) + 1]
    headers = [row for row in headers if not any(map(_UNIT.fullmatch, row.cells))]
    plain = [row for row in headers if not row.comment]
    header = (plain or headers or [_Row(0, [], False)])[-1]
    return header, [
        row for row in rows[start:stop] if not row.comment and row.cells != header.cells
    ]


def _choose(path: Path, header: _Row, body: list[_Row], wanted: Sequence[str] | None) -> list[int]:
    numeric = sorted(statistics.mode(frozenset(row.numeric()) for row in body if _is_data(row)))
    if wanted:
        known = {str(column + 1): column for column in numeric}
        known |= {header.cell(column): column for column in numeric if header.cell(column)}
        for name in wanted:
            if name not in known:
                raise unknown("column of numbers", name, known)
        return [known[name] for name in wanted]
    if len(numeric) == 3 and numeric[0] == 0 and header.cells and not header.cell(0):
        del numeric[0]  # The unnamed row numbers that pandas and R write.
    if len(numeric) > 2:
        raise UserError(
            f"{path}, line {body[0].line}: there are {len(numeric)} columns of numbers. Choose x "
            f"and y by name or position, as in --columns {numeric[0] + 1} {numeric[1] + 1}."
        )
    for row in body:
        # "1,5,2" is not the point (1, 5).
        if stray := {column for column in row.numeric() if column > numeric[1]}:
            raise UserError(
                f"{path}, line {row.line}: {row.cells[min(stray)]!r} is one number too many. "
                f"Remove it, or pass --columns {numeric[0] + 1} {numeric[1] + 1}."
            )
    backwards = [header.cell(column).lower() for column in numeric] == ["y", "x"]
    return numeric[::-1] if backwards else numeric


def _refuse_summary(path: Path, body: list[_Row]) -> None:
    """A closing total would pass for a point where its label stands in a column of text."""
    *others, last = body
    for column, text in enumerate(last.cells):
        if SUMMARY.fullmatch(text) and all(row.cell(column) != text for row in others):
            raise UserError(
                f"{path}, line {last.line}: {text!r} looks like a summary, not a point. "
                "Remove the line, or start it with #."
            )


def _values(
    path: Path, rows: list[_Row], columns: list[int], decimal: str | None, delimiter: str
) -> NDArray[np.float64]:
    """Every cell under one decimal mark: the one given, or the one that reads the most cells."""
    cells = [(row.line, row.cell(column)) for row in rows for column in columns]
    values, mark, doubtful = numbers([text for _, text in cells], decimal, delimiter)
    for (line, text), value in zip(cells, values, strict=True):
        if not abs(value) <= MAX_MAGNITUDE:
            fault = f"not a number with a decimal {mark}" if np.isnan(value) else "too large"
            raise UserError(
                f"{path}, line {line}: {text[:40]!r} is {fault}. "
                "Correct it, or start the line with #."
            )
    if doubtful is not None:
        line, text = cells[doubtful]
        raise UserError(
            f"{path}, line {line}: {either_way(text)} Pass --decimal point or --decimal comma."
        )
    return values
