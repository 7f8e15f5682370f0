"""The memory and cores that this process may use."""

import atexit
import contextlib
import gc
import itertools
import math
import os
from pathlib import Path

import psutil

_CGROUP, _MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
# In cgroup v2 and v1: the file with the limit, and the entry of memory.stat that is in use.
_MEMORY_LIMITS = {"memory.max": "anon", "memory.limit_in_bytes": "total_rss"}
_CPU_LIMITS = (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"])


def collect_rarely() -> None:
    """For a process of our own. Importing torch and SciPy would set off hundreds of collections."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)  # The last one would take a second.


def _control_groups() -> list[Path]:
    """This process's, and all above them. A container, SLURM or systemd may limit any."""
    groups = []
    with contextlib.suppress(OSError):  # Only Linux has them.
        for line in _MEMBERSHIP.read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            own = Path(name.lstrip("/"))
            groups += [_CGROUP / controllers / group for group in (own, *own.parents)]
    return groups


def free_memory() -> float:
    """In bytes."""
    free = [psutil.virtual_memory().available]
    for group, (file, used) in itertools.product(_control_groups(), _MEMORY_LIMITS.items()):
        with contextlib.suppress(OSError, ValueError, KeyError):  # No such limit.
            usage = dict(map(str.split, (group / "memory.stat").read_text().splitlines()))
            free.append(int((group / file).read_text()) - int(usage[used]))
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        if (limit := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            free.append(limit - process.memory_info().vms)
    return float(min(free))


def cores() -> int:
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    for group, files in itertools.product(_control_groups(), _CPU_LIMITS):
        with contextlib.suppress(OSError, ValueError):
            quota, period = map(int, " ".join((group / file).read_text() for file in files).split())
            if quota > 0:
                count = min(count or 1, math.ceil(quota / period))
    return count or 1
