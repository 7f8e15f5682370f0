"""The run folder: its names, its lock and its CSV files."""

import contextlib
import csv
import itertools
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import filelock
import numpy as np
from numpy.typing import NDArray

from rl_dropout.errors import UserError
from rl_dropout.files import make_writable_folder, write_text

CONFIG, CHECKPOINT, BEST, SUMMARY = "config.toml", "checkpoint.pt", "best.pt", "summary.json"
METRICS, EPISODES, EVALUATIONS, FIGURE = (
    "metrics.csv",
    "episodes.csv",
    "evaluations.csv",
    "reward.png",
)
RUN_FILES = (CHECKPOINT, CONFIG, BEST, SUMMARY, METRICS, EPISODES, EVALUATIONS, FIGURE)
ERROR = "error.txt"  # Its first line is "failed: CAUSE" or "diverged: CAUSE".
STUDY = "study.json"  # Marks a comparison's folder.

Columns = dict[str, NDArray[np.float64]]


def slug(text: str) -> str:
    """`text` as a name that is safe in a path on any system."""
    return re.sub(r"[^\w.=+-]+", "-", text).strip(".-")[:60] or "run"


def new_folder(name: str) -> Path:
    """Create `runs/NAME`, or `runs/NAME-2` and so on if that is taken."""
    make_writable_folder(Path("runs"))
    for number in itertools.count(1):
        folder = Path("runs", slug(name) + (f"-{number}" if number > 1 else ""))
        with contextlib.suppress(FileExistsError):
            folder.mkdir()
            break
    return folder


def require_no_run(folder: Path) -> None:
    taken = [name for name in (*RUN_FILES, STUDY) if os.path.lexists(folder / name)]
    if taken:
        advice = f", or continue it with --resume {folder}" if CHECKPOINT in taken else ""
        what = "a run" if CHECKPOINT in taken else f"a {taken[0]}"
        raise UserError(f"{folder} already holds {what}. Choose another --out{advice}.")


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Be the folder's only writer. The system frees the lock however the process ends."""
    make_writable_folder(folder)
    lock = filelock.FileLock(folder / ".lock")
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise UserError(
            f"Another process is writing to {folder}. Stop it or wait for it."
        ) from None
    try:
        yield
    finally:
        lock.release()


def write_failure(folder: Path, status: str, cause: str, details: str = "") -> None:
    folder.mkdir(parents=True, exist_ok=True)
    write_text(folder / ERROR, f"{status}: {cause}\n{details}")


class Log:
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
