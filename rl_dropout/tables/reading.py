"""Reading a file or a DataFrame as a `Sheet`."""

import array
import bz2
import csv
import gzip
import io
import json
import lzma
import os
import re
import zipfile
import zlib
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from rl_dropout.errors import UserError, import_extra, unknown
from rl_dropout.files import decoded, expanded
from rl_dropout.tables.cells import DECIMALS, MAX_CATEGORIES, decimal_shown, number
from rl_dropout.tables.layout import Layout
from rl_dropout.tables.sheet import Name, Sheet, named
from rl_dropout.tables.workbook import read_workbook

FEWEST_TERMS = 10  # With fewer numbers above it, a row may be their sum by chance.
CELLS_AT_ONCE = 500_000
_SEPARATOR = "\x1f"
_SUMMARY = re.compile(r"((grand )?totals?|sum|mean|average):?", re.IGNORECASE)
_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_UNREADABLE = (OSError, EOFError, RuntimeError, lzma.LZMAError, zipfile.BadZipFile, zlib.error)


class Limits(NamedTuple):
    lines: int = 5_000_000
    size: int = 1 << 30

    def require(self, path: Path, lines: int, size: int) -> None:
        if lines > self.lines or size > self.size:
            raise UserError(
                f"{path} is over the limit of {self.lines:,} lines or {self.size >> 20:,} MiB. "
                "Pass a sample of its rows."
            )


def read_sheet(
    data: Any, target: Name | None, decimal: str | None = None, limits: Limits | None = None
) -> Sheet:
    """From a path, a DataFrame or a list of rows. `target` is as for `Layout`."""
    if decimal not in (None, *DECIMALS):
        raise unknown("decimal", decimal, DECIMALS)
    if isinstance(data, pd.DataFrame | list):
        return _of_frame(pd.DataFrame(data), decimal)
    if not isinstance(data, str | os.PathLike):
        raise UserError(
            f"data must be a file's path or a pandas DataFrame, not {type(data).__name__}."
        )
    path, limits = expanded(data), limits or Limits()
    try:
        if path.suffix.lower() == ".parquet":
            return _of_frame(_parquet(path, limits), decimal)
        if {".jsonl", ".ndjson", ".json"} & {suffix.lower() for suffix in path.suffixes[-2:]}:
            return _of_frame(_json_lines(path, limits), decimal)
        if path.suffix.lower() == ".xlsx":
            with zipfile.ZipFile(path) as archive:
                limits.require(path, 0, sum(part.file_size for part in archive.infolist()))
            sheet = read_workbook(path, target, decimal)
        else:
            sheet = _parsed(str(path), *_body(path, target, decimal, limits))
    except _UNREADABLE as error:
        cause = getattr(error, "strerror", None) or error
        raise UserError(f"Cannot read {path}: {cause}.") from error
    _refuse_summary(sheet)
    return sheet


def _of_frame(frame: pd.DataFrame, decimal: str | None) -> Sheet:
    """An index that has a name is a column."""
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    return Sheet.of(frame.reset_index(levels) if levels else frame, decimal)


def _parquet(path: Path, limits: Limits) -> pd.DataFrame:
    parquet = import_extra("pyarrow.parquet", "tables")
    try:
        limits.require(path, parquet.read_metadata(path).num_rows, path.stat().st_size)
        return pd.read_parquet(path)
    except UserError:
        raise
    except ValueError as error:
        raise OSError(str(error).partition("\n")[0][:200]) from error


def _json_lines(path: Path, limits: Limits) -> pd.DataFrame:
    rows = []
    for place, line in enumerate(_text(path, limits).split("\n"), 1):
        try:
            if line.strip():
                rows.append({**json.loads(line)})
        except (TypeError, ValueError):
            raise OSError(f"line {place:,} is not one JSON object") from None
    return pd.DataFrame(rows)


def _text(path: Path, limits: Limits) -> str:
    with _opened(path) as file:
        content = file.read(limits.size + 1)
    limits.require(path, max(content.count(b"\n"), content.count(b"\r")), len(content))
    text = decoded(content).replace("\ufeff", "").removesuffix("\x1a")
    if "\0" in text[:10_000]:
        raise UserError(f"{path} is not a text file. Save it as CSV.")
    return re.sub(r"\r*\n|\r", "\n", text) if "\r" in text else text


def _opened(path: Path) -> IO[bytes]:
    if path.suffix.lower() != ".zip":
        file: IO[bytes] = _OPENERS.get(path.suffix.lower(), open)(path, "rb")
        return file
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not re.search("/$|__MACOSX", name)]
        if len(names) != 1:
            raise UserError(f"{path} holds {len(names)} files. Unpack it, and name one.")
        return archive.open(names[0])


def _body(
    path: Path, target: Name | None, decimal: str | None, limits: Limits
) -> tuple[IO[bytes], Any, list[str], list[list[str]], str]:
    """Its rows alone, so that no stray quote can make pandas swallow some, and its text can go."""
    layout = Layout(str(path), _text(path, limits), target)
    body, lines = io.BytesIO(), array.array("i")
    for line, row in layout.rows():
        body.write(f"{_SEPARATOR.join(row)}\n".encode())
        lines.append(line)
    if not lines:
        raise UserError(f"{path} has names, and no rows.")
    body.seek(0)
    cells = (cell for row in layout.sample for cell in row)
    decimal = decimal or decimal_shown(cells, has_semicolons=layout.delimiter == ";")
    return body, np.array(lines), named(layout.names), layout.sample, decimal


def _parsed(
    source: str, body: IO[bytes], lines: Any, names: list[str], sample: list[Any], decimal: str
) -> Sheet:
    """Cells stay as written, but for plain numbers that are too many to be categories."""
    mark = "," if decimal == "comma" else "."
    plain = re.compile(rf"|NA|-?(0|[1-9]\d*)([{mark}]\d+)?([eE][+-]?\d+)?")
    samples = dict(enumerate(zip(*sample, strict=True)))
    varied = {index for index, cells in samples.items() if len(set(cells)) > MAX_CATEGORIES}
    amounts = {index for index in varied if decimal and all(map(plain.fullmatch, samples[index]))}
    texts = {index: str for index in range(len(names)) if index not in amounts}
    few = texts.keys() - varied  # As categories, ids and timestamps would take far more memory.
    chunks = pd.read_csv(
        body,
        sep=_SEPARATOR,
        quoting=csv.QUOTE_NONE,
        header=None,
        decimal=mark,
        dtype=texts,
        keep_default_na=False,
        na_values={index: ["", "NA"] for index in amounts},
        skip_blank_lines=False,
        low_memory=False,
        chunksize=max(CELLS_AT_ONCE // len(names), 1000),
    )
    parts = [chunk.astype(dict.fromkeys(few, "category")) for chunk in chunks]
    columns = {}
    for index in range(len(names)):
        pieces = [part.pop(index) for part in parts]
        columns[index] = union_categoricals(pieces) if index in few else pd.concat(pieces).array
    return Sheet(pd.DataFrame(columns, lines, copy=False), names, decimal, source)


def _refuse_summary(sheet: Sheet) -> None:
    """A closing total would pass for a row."""
    for index, last in enumerate(sheet.frame.iloc[-1].tolist()):
        column, total = sheet.frame.iloc[:, index], number(last, sheet.decimal or "point")
        is_summary = _SUMMARY.fullmatch(str(last).strip()) and (column == last).sum() == 1
        if total and np.isfinite(total):
            if column.dtype.kind not in "if":
                column = column.map(lambda cell: number(cell, sheet.decimal or "point"))
            above = np.nan_to_num(column.to_numpy(float)[:-1])
            stands_out = np.count_nonzero(above) >= FEWEST_TERMS and abs(total) > abs(above).max()
            is_summary = stands_out and np.isclose(above.sum(), total, rtol=1e-3)
        if is_summary:
            raise UserError(f"{sheet.place(-1)}: {last!r} looks like a summary. Remove the line.")
