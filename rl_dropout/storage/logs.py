"""A run's CSV files, and their mirror in TensorBoard."""

import contextlib
import csv
import io
import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rl_dropout.errors import UserError, WriteFailed
from rl_dropout.files import decoded, write_text
from rl_dropout.storage.events import Board, shown_steps

METRICS, EPISODES, EVALUATIONS = "metrics.csv", "episodes.csv", "evaluations.csv"
CORE_COLUMNS = ["step", "average_reward", "episode_return", "total_reward"]
ACTION, INFO = "action_share/", "info/"  # Start the columns of each action, and each tracked key.
SOURCE = "reward_from/"  # The same for each source of the reward,
UNUSABLE = "unusable/"  # and for the steps on which a tracked key was no number.
MOST_ACTIONS = 20  # Of more, only the commonest one's share is logged.
LOG_EVERY = 100
WINDOW = 1000  # Steps behind `average_reward` and `episode_return`.

Columns = dict[str, NDArray[np.float64]]
Row = Mapping[str, float | None]

logger = logging.getLogger(__name__)


def tracked_column(key: str, curve: str) -> str:
    """For the greedy policy's mean of a key of `info`, taken as this curve takes the reward."""
    return f"greedy_per_{'episode' if curve == 'episode_return' else 'step'}/{key}"


class Logs:
    """Opening them cuts them back to `step`. A row may bring a new column at any time."""

    def __init__(
        self, folder: Path, step: int, total: int, counters: Iterable[str], actions: Sequence[str]
    ) -> None:
        """TensorBoard shows the `actions` by these names."""
        self._folder = folder
        tags = {name: f"items/{name}" for name in counters}
        tags[f"{ACTION}commonest"] = "share_of_actions/the commonest"
        tags |= {f"{ACTION}{n}": f"share_of_actions/{name}" for n, name in enumerate(actions)}
        headers = {
            METRICS: CORE_COLUMNS,
            EPISODES: ["step", "return", "length"],
            EVALUATIONS: ["step", "greedy_average_reward", "greedy_episode_return"],
        }
        last_steps = {METRICS: step - step % LOG_EVERY, EPISODES: step, EVALUATIONS: step}
        self._files = {
            name: _CsvLog(folder / name, header, last_steps[name])
            for name, header in headers.items()
        }
        self._shown_steps = shown_steps(total, LOG_EVERY)
        self.board = Board(folder, "run", tags)
        for name in (METRICS, EVALUATIONS):
            columns = read_log(folder / name)
            for values in zip(*columns.values(), strict=True):
                self._show(name, dict(zip(columns, values, strict=True)))
        if lost := step // LOG_EVERY - len(self.history()["step"]):
            logger.warning(
                "%s lacks %d of this run's rows. Comparisons will give no score over those steps.",
                *(folder / METRICS, lost),
            )

    def history(self) -> Columns:
        self.flush(to_disk=False)
        return read_log(self._folder / METRICS)

    def write_metrics(self, row: Row) -> None:
        self._write(METRICS, row)

    def write_episode(self, row: Row) -> None:
        self._write(EPISODES, row)

    def write_evaluation(self, row: Row) -> None:
        self._write(EVALUATIONS, row)

    def _write(self, name: str, row: Row) -> None:
        try:
            self._files[name].write(row)
            self._show(name, row)
        except OSError as error:
            raise WriteFailed(f"Cannot write to {self._folder}: {error.strerror}.") from error

    def _show(self, name: str, row: Row) -> None:
        step = int(row["step"] or 0)
        is_shown = step in self._shown_steps or step < LOG_EVERY
        if name == EVALUATIONS or (name == METRICS and is_shown):
            self.board.row(step, row)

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
        self._path = path
        try:
            rows = [row for row in _read_rows(path) if int(row["step"]) <= step]
        except FileNotFoundError:
            rows = []
        except (KeyError, ValueError):
            raise UserError(f"{path} has been edited. Restore or remove it to resume.") from None
        self._start(header, rows)

    def _start(self, header: Sequence[str], rows: list[dict[str, str]]) -> None:
        self._header = dict.fromkeys([*header, *(rows[0] if rows else ())])
        text = io.StringIO()
        writer = csv.DictWriter(text, self._header, lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
        write_text(self._path, text.getvalue())
        self._file = self._path.open("a", encoding="utf-8", newline="")

    def write(self, row: Row) -> None:
        if not row.keys() <= self._header.keys():
            self._file.close()
            self._start([*self._header, *row], _read_rows(self._path))
        self._file.write(",".join([_cell(row.get(name)) for name in self._header]) + "\n")

    def flush(self, to_disk: bool) -> None:
        self._file.flush()
        if to_disk:
            os.fsync(self._file.fileno())

    def close(self) -> None:
        with contextlib.suppress(OSError):  # Whatever a checkpoint needs was flushed before it.
            self._file.close()


def _cell(value: float | None) -> str:
    if value is None:
        return ""
    return str(value) if isinstance(value, int) else f"{value:.10g}"


def _read_table(path: Path) -> list[list[str]]:
    text = decoded(path.read_bytes())
    table = [row for row in csv.reader(text.splitlines(), skipinitialspace=True) if any(row)]
    # An editor may leave the last line without its end. A crash may leave only part of it.
    if len(table) > 1 and not text.endswith(("\n", "\r")):
        try:
            np.reshape([float(cell or "nan") for cell in table[-1]], len(table[0]))
        except ValueError:
            table.pop()
    return table


def _read_rows(path: Path) -> list[dict[str, str]]:
    table = _read_table(path)
    return [dict(zip(table[0], row, strict=False)) for row in table[1:]]


def read_log(path: Path) -> Columns:
    """Columns by name, with NaN for an empty cell."""
    try:
        header, *rows = _read_table(path)
        cells = np.array([[float(cell or "nan") for cell in row] for row in rows])
        return dict(zip(header, cells.reshape(len(rows), len(header)).T, strict=True))
    except (OSError, ValueError) as error:
        raise UserError(f"Cannot read {path} as a run's log: {error}.") from error
