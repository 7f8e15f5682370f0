"""Running jobs in local processes.

`multiprocessing` would run an unguarded script again in each worker, and its pools, like loky's,
break as a whole when one worker dies.
"""

import contextlib
import os
import pickle
import subprocess
import threading
from collections.abc import Callable, Sequence

import torch

from rl_dropout.comparison.preflight import RunPlan
from rl_dropout.comparison.workers.jobs import Job
from rl_dropout.comparison.workers.process import GRACE_SECONDS
from rl_dropout.comparison.workers.starting import Worker, new_worker
from rl_dropout.errors import UserError
from rl_dropout.learning.devices import require_device
from rl_dropout.resources import free_memory
from rl_dropout.storage.run_folder import Failure

PROCESS_BYTES = 400e6  # A worker with torch and numba loaded.


def workers_that_fit(replay_bytes: float, wanted: int) -> int:
    needed = PROCESS_BYTES + 2 * replay_bytes  # Resuming holds the replay twice.
    if needed > (free := 0.9 * free_memory()):
        raise UserError(
            f"A run of this study needs about {needed / 1e9:,.1f} GB of memory, and "
            f"{free / 1e9:,.1f} GB can be used. Lower --replay-size."
        )
    return min(wanted, int(free // needed))


def _gpu_variable() -> str:
    """ROCm reads CUDA's variable too, but prefers its own."""
    is_set = torch.version.hip and "HIP_VISIBLE_DEVICES" in os.environ
    return "HIP_VISIBLE_DEVICES" if is_set else "CUDA_VISIBLE_DEVICES"


def gpus_for_workers(plans: Sequence[RunPlan], workers: int) -> list[str]:
    """One for each, in turns, if any run wants one. This process itself touches none."""
    if any(plan.wants_gpu for plan in plans) and torch.cuda.is_available():
        count = torch.cuda.device_count()
        visible = os.environ.get(_gpu_variable()) or ",".join(map(str, range(count)))
        return [visible.split(",")[worker % count].strip() for worker in range(workers)]
    for device in {plan.config.device for plan in plans} - {"auto"}:
        require_device(device)
    return []


class LocalPool:
    def __init__(self, workers: int, gpus: Sequence[str]) -> None:
        """`gpus` has one for each worker, or is empty."""
        self.slots, self._gpus = workers, list(gpus)
        self._idle: list[Worker] = []
        self._all: dict[Worker, list[str]] = {}  # Each with any GPU of its own.
        self._lock, self._is_closed = threading.Lock(), False

    def _take_worker(self) -> Worker | None:
        with self._lock:
            if self._is_closed:
                return None
            if self._idle:
                return self._idle.pop()
            gpu = {_gpu_variable(): self._gpus.pop(0)} if self._gpus else {}
            worker = new_worker(gpu)
            self._all[worker] = list(gpu.values())
            return worker

    def run(self, job: Job, report: Callable[[float], None]) -> Failure | None:
        payload = job.packed()
        if not (worker := self._take_worker()):
            return None
        assert worker.stdin and worker.stdout
        try:
            pickle.dump(payload, worker.stdin)
            worker.stdin.flush()
            while isinstance(message := pickle.load(worker.stdout), float):
                report(message)
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            status = worker.wait()
            with self._lock:
                self._gpus[:0] = self._all[worker]  # For the worker that replaces it.
            return Failure("failed", f"Its worker process ended with status {status}.")
        self._idle.append(worker)
        outcome: Failure | None = message
        return outcome

    def close(self) -> None:
        """Let every worker save and exit. One that hangs, or a second Ctrl-C, ends them at once."""
        with self._lock:
            self._is_closed = True
        try:
            for worker in self._all:
                with contextlib.suppress(OSError):
                    assert worker.stdin
                    worker.stdin.close()
            with contextlib.suppress(subprocess.TimeoutExpired):
                for worker in self._all:
                    worker.wait(GRACE_SECONDS)
        finally:
            for worker in self._all:
                worker.kill()
                worker.wait()
