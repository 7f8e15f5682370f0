"""Whether a study fits in this machine's memory and on its disk."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from rl_dropout.comparison.workers.jobs import Job
from rl_dropout.errors import UserError
from rl_dropout.resources import free_memory

PROCESS_BYTES = 400e6  # A worker with torch and numba loaded.


def workers_that_fit(memory_of_a_run: float, wanted: int) -> int:
    needed, free = PROCESS_BYTES + memory_of_a_run, 0.9 * free_memory()
    if needed > free:
        raise UserError(
            f"A run of this study needs about {needed / 1e9:,.1f} GB of memory, and "
            f"{free / 1e9:,.1f} GB can be used. Lower --replay-size."
        )
    return min(wanted, int(free // needed))


def require_disk(jobs: Sequence[Job], slots: int, out: Path) -> None:
    """Each run keeps a checkpoint, and one that is being written has two."""
    sizes = sorted((job.plan.disk for job in jobs if not job.folder.can_resume), reverse=True)
    needed, free = sum(sizes) + sum(sizes[:slots]), shutil.disk_usage(out).free
    if needed > free:
        raise UserError(
            f"The checkpoints of these {len(sizes)} runs need about {needed / 1e9:,.1f} GB, and "
            f"{out} has {free / 1e9:,.1f} GB free. Lower --replay-size or --seeds, or use another "
            "--out."
        )
