"""The run folder: its names and its lock."""

import contextlib
import itertools
import os
import re
from collections.abc import Iterator
from pathlib import Path

import filelock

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
