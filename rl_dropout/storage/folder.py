"""Folders of runs and studies: safe names, and the lock."""

import contextlib
import itertools
import os
import re
from collections.abc import Iterator
from pathlib import Path

import filelock
import psutil

from rl_dropout.errors import UserError
from rl_dropout.files import PARTIAL, make_writable_folder, write_text

_RESERVED_BY_WINDOWS = re.compile(r"con|prn|aux|nul|(com|lpt)[0-9¹²³]", re.IGNORECASE)


def slug(text: str) -> str:
    """`text` as a name that is safe in a path on any system."""
    name = re.sub(r"[^\w.=+-]+", "-", text).strip(".-")[:60].rstrip(".") or "run"
    return f"_{name}" if _RESERVED_BY_WINDOWS.fullmatch(name.partition(".")[0]) else name


def numbered(name: str) -> Iterator[str]:
    """NAME, NAME-2, NAME-3 and so on."""
    yield name
    yield from (f"{name}-{number}" for number in itertools.count(2))


def new_folder(name: str) -> Path:
    """Create `runs/NAME`, or `runs/NAME-2` and so on if that is taken."""
    make_writable_folder(Path("runs"))
    for option in numbered(slug(name)):
        with contextlib.suppress(FileExistsError):
            Path("runs", option).mkdir()
            break
    return Path("runs", option)


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Be the folder's only writer. The system frees the lock however the process ends."""
    make_writable_folder(folder)
    lock, holder = filelock.FileLock(folder / ".lock"), folder / ".lock-holder"
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise _in_use(folder, _id_in(holder)) from None
    except (NotImplementedError, OSError):  # This disk has no locks, so only the holder's id tells.
        if _is_held(holder):
            raise _in_use(folder, _id_in(holder)) from None
    try:
        for left_by_a_kill in folder.glob(f".*{PARTIAL}"):
            left_by_a_kill.unlink()
        write_text(holder, str(os.getpid()))
        yield
    finally:
        holder.unlink(missing_ok=True)
        lock.release()


def _id_in(holder: Path) -> int:
    with contextlib.suppress(OSError, ValueError):
        return int(holder.read_bytes())
    return 0


def _is_held(holder: Path) -> bool:
    """A process that began later only has the same id, as in a container that was restarted."""
    with contextlib.suppress(OSError, ValueError, psutil.Error):
        return bool(
            psutil.Process(int(holder.read_bytes())).create_time() <= holder.stat().st_mtime
        )
    return False


def _in_use(folder: Path, process: int) -> UserError:
    who = f"Another process (id {process})" if process else "Another process"
    return UserError(f"{who} is writing to {folder}. Stop it or wait for it.")
