"""A workbook's first visible sheet, as a person sees it. Its cells keep their types."""

import dataclasses
import itertools
from numbers import Real
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import pandas as pd

from rl_dropout.errors import UserError, import_extra, unknown
from rl_dropout.tables.sheet import Name, Sheet

Row = list[Any]


def read_workbook(path: Path, target: Name | None, decimal: str | None) -> Sheet:
    """Titles above the header and closing notes are skipped. `target` is as for `Layout`."""
    rows = {line: row for line, row in enumerate(_rows(path), 1) if _filled(row)}
    full = {line: row for line, row in rows.items() if len(_filled(row)) > 1}
    if len(full) < 2:
        raise UserError(f"{path} is not a table: it has no rows of two or more cells.")
    header, last = _header(path, full, target), max(full)
    body = {line: row for line, row in rows.items() if header < line <= last}
    frame = pd.DataFrame.from_dict(body, "index")
    names = full.get(header) or [f"column {at + 1}" for at in frame.columns]
    used = [at for at in frame.columns if frame[at].notna().any()]
    headings = ["" if names[at] is None else str(names[at]).strip() for at in used]
    sheet = Sheet.of(frame[used].set_axis(headings, axis=1), decimal)
    return dataclasses.replace(sheet, source=str(path))


def _filled(row: Row) -> Row:
    return [cell for cell in row if cell is not None]


def _header(path: Path, rows: dict[int, Row], target: Name | None) -> int:
    """Its line, or 0 if there is none."""
    head = dict(itertools.islice(rows.items(), 100))
    width = max(len(_filled(row)) for row in head.values())
    first = next(line for line, row in head.items() if len(_filled(row)) >= width - 1)
    if not isinstance(target, str):
        return first - 1 if any(isinstance(cell, Real) for cell in head[first]) else first
    for line, row in head.items():
        if target.casefold() in (str(cell).strip().casefold() for cell in row):
            return line
    raise unknown(f"column in {path}:", target, list(map(str, _filled(head[first]))))


def _rows(path: Path) -> list[Row]:
    shown, written = (_first_visible(path, data_only) for data_only in (True, False))
    rows = []
    for cells, sources in zip(shown.iter_rows(), written.iter_rows(), strict=False):
        for cell, source in zip(cells, sources, strict=False):
            if source.data_type == "f" and cell.value is None and cell.data_type != "str":
                raise UserError(
                    f"{path}, cell {cell.coordinate}: its formula has no value yet. Open the "
                    "workbook in a spreadsheet program, and save it."
                )
        rows.append(list(map(_as_seen, cells)))
    for merged in shown.merged_cells.ranges:
        for row in rows[merged.min_row : merged.max_row]:
            row[merged.min_col - 1] = rows[merged.min_row - 1][merged.min_col - 1]
    return rows


def _first_visible(path: Path, data_only: bool) -> Any:
    try:
        book = import_extra("openpyxl", "tables").load_workbook(path, data_only=data_only)
        return next(each for each in book.worksheets if each.sheet_state == "visible")
    except (KeyError, ParseError, StopIteration) as error:
        raise OSError("it is not a workbook") from error


def _as_seen(cell: Any) -> Any:
    if cell.data_type == "n" and cell.value is not None and "%" in cell.number_format:
        return f"{100 * cell.value:.12e}%"  # No decimal mark can misread this form.
    return None if cell.value == "" else cell.value
