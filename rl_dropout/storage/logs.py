"""A run's CSV files, and their mirror in TensorBoard."""

import contextlib
import csv
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rl_dropout.errors import UserError
from rl_dropout.files import write_text
from rl_dropout.storage.events import Board, shown_steps
from rl_dropout.storage.folder import EVALUATIONS, METRICS

LOG_EVERY = 100

Columns = dict[str, NDArray[np.float64]]
Row = Mapping[str, float | None]


class Logs:
    """Opening them cuts them back to `step`. `hidden` is a column that TensorBoard is spared."""

    def __init__(
        self, folder: Path, headers: Mapping[str, Sequence[str]], step: int, total: int, hidden: str
    ) -> None:
        self._files = {name: _CsvLog(folder / name, headers[name], step) for name in headers}
        self._shown_steps, self._hidden = shown_steps(total, LOG_EVERY), hidden
        self.board = Board(folder)
        for name in (METRICS, EVALUATIONS):
            columns = read_log(folder / name)
            for values in zip(*columns.values(), strict=True):
                self._show(name, dict(zip(columns, values, strict=True)))

    def write(self, name: str, row: Row) -> None:
        self._files[name].write(*row.values())
        self._show(name, row)

    def _show(self, name: str, row: Row) -> None:
        if name == EVALUATIONS or (name == METRICS and row["step"] in self._shown_steps):
            self.board.row(int(row["step"] or 0), {**row, self._hidden: None})

    def flush(self, to_disk: bool) -> None:
        for file in self._files.values():
            file.flush(to_disk)
        self.board.flush()

    def close(self) -> None:
        for file in self._files.values():
            file.close()
        self.board.close()


class _CsvLog:
    """A CSV file of numbers, whose first column is the step. Rows after `step` are dropped."""

    def __init__(self, path: Path, header: Sequence[str], step: int) -> None:
        lines = path.read_text("utf-8-sig").splitlines(keepends=True)[1:] if path.exists() else []
        try:
            # A line without its end was cut short by a crash.
            kept = [row for row in lines if row.endswith("\n") and int(row.split(",")[0]) <= step]
        except ValueError:
            raise UserError(f"{path} has been edited. Restore or remove it to resume.") from None
        write_text(path, ",".join(header) + "\n" + "".join(kept))
        self._file = path.open("a", encoding="utf-8", newline="")

    def write(self, *values: float | None) -> None:
        cells = (
            "" if value is None else str(value) if isinstance(value, int) else f"{value:.10g}"
            for value in values
        )
        self._file.write(",".join(cells) + "\n")

    def flush(self, to_disk: bool) -> None:
        self._file.flush()
        if to_disk:
            os.fsync(self._file.fileno())

    def close(self) -> None:
        with contextlib.suppress(OSError):  # Whatever a checkpoint needs was flushed before it.
            self._file.close()


def read_log(path: Path) -> Columns:
    """Columns by name, with NaN for an empty cell."""
    try:
        lines = path.read_text("utf-8-sig").splitlines(keepends=True)
        header, *rows = csv.reader(line for line in lines if line.strip() and line.endswith("\n"))
        cells = np.array([[float(cell or "nan") for cell in row] for row in rows])
        return dict(zip(header, cells.reshape(len(rows), len(header)).T, strict=True))
    except (OSError, ValueError) as error:
        raise UserError(f"Cannot read {path} as a run's log: {error}.") from error
