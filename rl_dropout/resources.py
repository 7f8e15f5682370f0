"""The memory and cores that this process may use."""

import contextlib
import gc
import math
import os
from pathlib import Path

import psutil

_CGROUP = Path("/sys/fs/cgroup")  # Where a container's limits are.


def collect_rarely() -> None:
    """For a process of our own. Importing torch and SciPy would set off hundreds of collections."""
    gc.set_threshold(50_000)


def free_memory() -> float:
    """In bytes."""
    free = [psutil.virtual_memory().available]
    with contextlib.suppress(OSError, ValueError):  # No such limit.
        usage = dict(map(str.split, (_CGROUP / "memory.stat").read_text().splitlines()))
        free.append(int((_CGROUP / "memory.max").read_text()) - int(usage["anon"]))
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        if (limit := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            free.append(limit - process.memory_info().vms)
    return float(min(free))


def cores() -> int:
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    with contextlib.suppress(OSError, ValueError):
        quota, period = map(int, (_CGROUP / "cpu.max").read_text().split())
        count = min(count or 1, math.ceil(quota / period))
    return count or 1
