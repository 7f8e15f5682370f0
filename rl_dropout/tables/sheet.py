"""A table as it was given, and the one rule by which its columns are numbers or categories."""

import contextlib
import re
from collections.abc import Container, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rl_dropout.errors import UserError, unknown
from rl_dropout.tables.cells import DECIMALS, GAPS, TRUTHS, decimal_shown, number, tidy

LARGEST = 1e30
Name = str | int  # A column's, or its position from 1. The last is −1.


class Column(NamedTuple):
    name: str
    values: NDArray[Any]  # Numbers, or indices into `categories`. A gap is NaN.
    categories: list[str] | None = None
    decimal: str = "point"


@dataclass(frozen=True)
class Sheet:
    frame: Any  # A DataFrame. A file's has its lines' numbers for an index.
    names: list[str]
    decimal: str  # For a column that could be read either way. Empty if nothing tells.
    source: str = ""  # Its file, if it is one of text.
    gaps: frozenset[str] = frozenset()  # The user's spellings of a missing value, in lower case.
    advice: str = (
        'Correct it, or list it under "gaps", or the column under "categories" or "ignore"'
    )

    @classmethod
    def of(cls, frame: Any, decimal: str | None) -> "Sheet":
        texts = (cell for cell in frame.head(1000).to_numpy(object).flat if isinstance(cell, str))
        return cls(frame, named(frame.columns), decimal or decimal_shown(texts))

    def position(self, name: Name) -> int:
        """A number is a position only if no column has it for a name."""
        for spelt in (str, str.casefold):
            if (wanted := spelt(str(name))) in (names := list(map(spelt, self.names))):
                if names.count(wanted) > 1 or f"{wanted}.1" in names:
                    raise UserError(f"Several columns are named {name!r}. Give its position.")
                return names.index(wanted)
        if isinstance(name, int) and 0 < abs(name) <= len(self.names):
            return name - 1 if name > 0 else len(self.names) + name
        raise unknown("column", name, self.names[:50])

    def place(self, row: int) -> str:
        return f"{self.source}, line {self.frame.index[row]}" if self.source else f"Row {row}"

    def holds_numbers(self, index: int) -> bool:
        """Whether most of its different values are numbers. Leading zeros make them codes."""
        series = self.frame.iloc[:, index].infer_objects()
        if series.dtype.kind in "biuf" or (series.dtype == "category" and not self.source):
            return bool(series.dtype.kind in "biuf")
        sample = self._distinct(index)[0][:1000]
        cells = [cell for cell in sample if not self._is_gap(cell, GAPS)]
        if any(re.fullmatch(r"0\d+", tidy(cell)) for cell in cells):
            return False
        counts = [np.isfinite([number(cell, mark) for cell in cells]).sum() for mark in DECIMALS]
        return bool(max(counts) > len(cells) / 2)

    def numbers(self, index: int, gaps: Container[str] = GAPS, decimal: str = "") -> Column:
        series, name = self.frame.iloc[:, index], self.names[index]
        if series.dtype.kind in "biuf":
            column = Column(name, series.to_numpy(float, na_value=np.nan))
        else:
            cells, rows = self._distinct(index)
            is_gap = np.array([self._is_gap(cell, gaps) for cell in cells])
            decimal, values = self._read(cells, rows, is_gap, decimal or self.decimal)
            if len(odd := np.flatnonzero(np.isnan(values) & ~is_gap)):
                listed = ", ".join(repr(str(cells[each])[:40]) for each in odd[:5])
                raise UserError(
                    f"{self.place(int((rows == odd[0]).argmax()))}: the column {name!r} should "
                    f"hold numbers with a decimal {decimal}, but has {listed}. {self.advice}."
                )
            column = Column(name, np.where(is_gap, np.nan, values)[rows], decimal=decimal)
        if marks := [number(gap, "point") for gap in self.gaps]:  # Such as −999.
            column = column._replace(
                values=np.where(np.isin(column.values, marks), np.nan, column.values)
            )
        if (is_huge := np.abs(column.values) > LARGEST).any():
            raise UserError(f"{self.place(int(is_huge.argmax()))}: {name!r} is too large.")
        return column

    def require_no_gaps(self, column: Column) -> None:
        """In a log. Leaving those rows out could favour an action."""
        if (is_gap := np.isnan(column.values)).any():
            raise UserError(
                f"{self.place(int(is_gap.argmax()))}: {column.name!r} is missing (rows without it: "
                f"{is_gap.sum():,}). Fill them in, or remove them. A reward of nothing is 0."
            )

    def _read(
        self, cells: list[Any], rows: NDArray[Any], is_gap: NDArray[Any], usual: str
    ) -> tuple[str, NDArray[Any]]:
        """Under the decimal mark that reads the most cells."""
        readings = {}
        for mark in sorted(DECIMALS, key=lambda mark: mark != usual):
            values = readings[mark] = np.array([number(cell, mark) for cell in cells])
            for at in np.flatnonzero(np.isnan(values)):
                values[at] = TRUTHS.get(tidy(cells[at]).lower(), np.nan)
            if mark == usual and not np.isnan(values[~is_gap]).any():
                return mark, values
        point, comma = (np.where(is_gap, 0, readings[mark]) for mark in DECIMALS)
        if np.isfinite([point, comma]).all() and (point != comma).any():
            at = (point != comma).argmax()
            raise UserError(
                f"{self.place(int((rows == at).argmax()))}: {cells[at]!r} could be "
                f"{point[at]:g} or {comma[at]:g}. Say if the decimal is a point or a comma."
            )
        best = min(readings, key=lambda mark: np.isnan(readings[mark]).sum())
        return best, readings[best]

    def categories(self, index: int, gaps: Container[str] = ("",)) -> Column:
        cells, rows = self._distinct(index)
        texts = [tidy(cell) for cell in cells]
        categories = sorted({text for text in texts if not self._is_gap(text, gaps)})
        with contextlib.suppress(ValueError):  # So that 2 comes before 10.
            categories = sorted(categories, key=float)
        indices = {text: code for code, text in enumerate(categories)}
        codes = np.array([indices.get(text, np.nan) for text in texts], np.float32)
        return Column(self.names[index], codes[rows], categories)

    def _distinct(self, index: int) -> tuple[list[Any], NDArray[Any]]:
        """The different cells, and each row's index among them. The last is an empty one."""
        series = self.frame.iloc[:, index]
        try:
            # Whole numbers that a gap has made floats are whole again.
            rows, cells = (
                series.convert_dtypes() if series.dtype.kind == "f" else series
            ).factorize()
        except TypeError as error:
            raise UserError(f"The column {self.names[index]!r} holds lists or the like.") from error
        return [*cells.tolist(), ""], rows

    def _is_gap(self, cell: object, usual: Container[str]) -> bool:
        text = str(cell).strip().lower()
        return text in usual or text in self.gaps


def named(names: Sequence[object]) -> list[str]:
    """As pandas does it, so that a row that it has read fits."""
    seen: dict[str, int] = {}
    unique = []
    for position, given in enumerate(names):
        name = str(given) or f"Unnamed: {position}"
        unique.append(f"{name}.{seen[name]}" if name in seen else name)
        seen[name] = seen.get(name, 0) + 1
    return unique
