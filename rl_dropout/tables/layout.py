"""Finding the table in a file's text: its delimiter, its header, and what is only a note."""

import csv
import itertools
import logging
import re
import statistics
from collections.abc import Iterator

from rl_dropout.errors import UserError, unknown
from rl_dropout.tables.cells import GAPS, is_number
from rl_dropout.tables.sheet import Name

DELIMITERS = ("\t", ";", "|", ",", " ")  # In order of preference.
SAMPLE_LINES, SAMPLE_LETTERS = 2000, 500_000
# A line goes on through a whole cell in quotes. A quote that stands alone is a ditto mark.
_LINE = re.compile(r'(?:[^"\n]++|(?<![^,;|\t\n])"(?![,;|\t\n])(?:[^"]++|"")*+"(?![^,;|\t\n])|")++')
_COMMENT = re.compile(r"\s*(#(?![A-Z/0]+[!?]|N/A)|%|//)")  # But not a spreadsheet's #DIV/0!.
_REMARK = re.compile(r"^([-+\d.eE,;\s]*\d)\s+#\s.*")  # After a row of numbers.
_UNIT = re.compile(r"-|%|\(.*\)|\[.*\]")
_VALUE = re.compile(r"([A-Z]{1,2}\$)?\W*\d.*|#.+[!?]")  # Also a spoilt one: 3 kg, or #REF!.

Row = list[str]

logger = logging.getLogger(__name__)


def cells_of(line: str, delimiter: str) -> Row:
    if "# " in line:
        line = _REMARK.sub(r"\1", line)
    if delimiter == " ":
        line = " ".join(line.split())
    if '"' not in line:
        return line.split(delimiter)
    line = line[: csv.field_size_limit()].replace("\n", " ")
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))


def _regularity(lines: list[str], delimiter: str) -> tuple[int, float]:
    """How many lines have the usual number of cells, and then the share that are numbers."""
    rows = [row for line in lines if len(row := cells_of(line, delimiter)) > 1]
    if not rows:
        return 0, 0
    widths, last = list(map(len, rows)), [cell for row in rows[-10:] for cell in row]
    return widths.count(statistics.mode(widths)), statistics.mean(map(is_number, last))


class Layout:
    """`target` is a column that must be there. If it has a name, that shows where the header is."""

    def __init__(self, source: str, text: str, target: Name | None) -> None:
        self._source, self._text = source, text
        filled = (line for line in _LINE.finditer(text) if line[0].strip(' \t,;|"'))
        head = list(itertools.islice(filled, SAMPLE_LINES))
        head = head[:10] + [line for line in head[10:] if line.start() < SAMPLE_LETTERS]
        lines = [line[0] for line in head]
        self.delimiter = max(DELIMITERS, key=lambda mark: _regularity(lines, mark))
        rows = [self._words(line) for line in lines]
        plain = [row for row, line in zip(rows, lines, strict=True) if not _COMMENT.match(line)]
        if not (widths := [len(row) for row in plain or rows if len(row) > 1]):
            raise UserError(f"{source} is not a table: it has no rows of two or more cells.")
        self.width = statistics.mode(reversed(widths))
        whole = [row for row in plain or rows if len(row) == self.width]
        self._numeric = [
            index
            for index, column in enumerate(zip(*whole[-100:], strict=True))
            if sum(map(is_number, column)) * 2 >= max(sum(map(bool, column)), 1)
        ]
        header: int | None
        if isinstance(target, str):
            header, start = self._by_name(rows, target)
        else:
            header, start = self._by_look(rows, lines, is_by_position=target is not None)
        self.sample = [row for row in rows[start:] if len(row) == self.width]
        self.names = self._names(None if header is None else rows[header])
        self._header_line = None if header is None else lines[header]
        self._start = head[start].start() if start < len(head) else len(text)
        self._stop = self._end_of_rows(reach=100 * max(map(len, lines)))
        for line, row in zip(head[:start], rows, strict=False):
            if not isinstance(target, str) and self._has_digits(row):
                self._say_skipped(line)

    def _words(self, line: str) -> Row:
        """NumPy writes its header as a comment."""
        comment = _COMMENT.match(line)
        cells = cells_of(line[comment.end() :] if comment else line, self.delimiter)
        return [cell.strip() for cell in cells]

    def _is_full(self, row: Row) -> bool:
        return self.width - 1 <= len(row) <= self.width + 1 and (
            sum(map(bool, row)) >= max(self.width / 2, 2)
        )

    def _has_digits(self, row: Row) -> bool:
        cells = [row[index] for index in self._numeric if index < len(row)]
        return bool(cells) and all(re.search(r"\d", cell) for cell in cells)

    def _has_values(self, row: Row) -> bool:
        """Whether it is meant as a row of the table, sound or not."""
        cells = [row[index] for index in self._numeric if index < len(row)]
        return any(map(is_number, cells)) or all(
            _VALUE.fullmatch(cell) or cell.lower() in GAPS for cell in cells
        )

    def _by_name(self, rows: list[Row], target: str) -> tuple[int, int]:
        full = [index for index, row in enumerate(rows[:100]) if self._is_full(row)]
        for index in full:
            if target.casefold() in map(str.casefold, rows[index]):
                return index, index + 1
        error = unknown(f"column in {self._source}:", target, rows[full[0] if full else 0][:50])
        raise UserError(
            f"{error} Without a header, give its position: 1 is the first, -1 the last."
        )

    def _by_look(
        self, rows: list[Row], lines: list[str], is_by_position: bool
    ) -> tuple[int | None, int]:
        """The header is the last full line above the values, but for one of units."""
        is_data = [
            self._is_full(row) and self._has_values(row) and not _COMMENT.match(line)
            for row, line in zip(rows, lines, strict=True)
        ]
        # A title may hold a number too, but a header then stands between it and the rest.
        start = next((at for at in range(len(rows)) if all(is_data[at : at + 2])), 0)
        for at in range(start):
            if (
                is_data[at]
                and len(rows[at]) == self.width
                and not any(
                    self._is_full(row) and not _COMMENT.match(line)
                    for row, line in zip(rows[at + 1 : start], lines[at + 1 : start], strict=True)
                )
            ):
                start = at
                break
        first, later = rows[start], [row for row in rows[start + 1 :] if len(row) == self.width]
        numbered = [cell for cell in first if cell]
        is_numbered = is_by_position and numbered == list(map(str, range(len(numbered))))
        recurs = any(cell in others for cell, *others in zip(first, *later, strict=False))
        if is_numbered or not (self._numeric or recurs):
            return start, start + 1
        above = [at for at in range(start) if self._is_full(rows[at])]
        above = [at for at in above if not any(map(_UNIT.fullmatch, rows[at]))]
        plain = [at for at in above if not _COMMENT.match(lines[at])]
        return (plain or above)[-1] if above else None, start

    def _names(self, header: Row | None) -> Row:
        if header is None:
            return [f"column {number + 1}" for number in range(self.width)]
        if len(header) < self.width:  # R names no column for its rows' names.
            ends_in_delimiters = not any(row[-1] for row in self.sample)
            return [*header, ""] if ends_in_delimiters else ["", *header]
        if any(header[self.width :]):
            raise UserError(f"{self._source} has {len(header)} names above {self.width} columns.")
        return header[: self.width]

    def _end_of_rows(self, reach: int) -> int:
        tail = list(_LINE.finditer(self._text, max(self._start, len(self._text) - reach)))
        while tail[1:]:
            row = self._words(tail[-1][0])
            is_short = len(row) < self.width - 1 or sum(map(bool, row)) < 2
            if not is_short and (self._has_values(row) or any(map(is_number, row))):
                break
            self._say_skipped(tail.pop())
        return tail[-1].end() if tail else 0

    def _say_skipped(self, line: re.Match[str]) -> None:
        if re.search(r"\w", line[0]):
            number = self._text.count("\n", 0, line.start()) + 1
            logger.info("Taking line %d as text, not as a row of %s.", number, self._source)

    def rows(self) -> Iterator[tuple[int, Row]]:
        """Each with its line's number."""
        text, number, counted = self._text, 1, 0
        for match in _LINE.finditer(text, self._start, self._stop):
            number, counted = number + text.count("\n", counted, match.start()), match.start()
            if not (line := match[0]).strip(' \t,;|"') or line == self._header_line:
                continue
            row = cells_of(line, self.delimiter)
            if comment := _COMMENT.match(line):
                is_cell = line[comment.end() :][:1] != " " and 0 not in self._numeric
                if not is_cell or len(row) != self.width:
                    logger.info("Taking line %d of %s as a comment.", number, self._source)
                    continue
            if len(row) != self.width:
                raise UserError(
                    f"{self._source}, line {number}: it has {len(row)} cells, and most have "
                    f"{self.width}."
                )
            yield number, row
