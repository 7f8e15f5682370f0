"""Running jobs on a Ray cluster. Run folders travel as bytes, so no disk need be shared."""

import logging
import os
import socket
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch

from rl_dropout.comparison.workers.jobs import Job, carry_out_packed
from rl_dropout.errors import UserError, import_extra
from rl_dropout.storage.run_folder import Failure, RunFolder

ATTEMPTS = 4
LEAST_SLOTS = 32

Files = dict[str, bytes]


def _on_node(payload: bytes, files: Files) -> Iterator[float | Files | Failure]:
    """Yields progress, the folder after every checkpoint and at the end, and any failure."""
    with tempfile.TemporaryDirectory() as scratch:
        folder, sent_saves, failure = RunFolder(Path(scratch)), 0, None
        folder.unpack(files)
        try:
            for share, saves in carry_out_packed(payload, folder, lambda share: False):
                yield share if saves == sent_saves else folder.pack()
                sent_saves = saves
        except (Exception, SystemExit) as error:
            failure = Failure.of(error)
        yield folder.pack()
        if failure:
            yield failure


def _sees_cuda() -> bool:
    return torch.cuda.is_available()


class RayPool:
    def __init__(self, address: str, workers: int | None) -> None:
        os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
        self._ray = ray = import_extra("ray", "ray")
        meant = os.environ.get("RAY_ADDRESS", address) if address == "auto" else address
        if meant.startswith("ray://"):
            source = "--ray" if meant == address else "RAY_ADDRESS"
            raise UserError(f"Give the head node's host:port in {source}, not a ray:// address.")
        self._owns_connection = not ray.is_initialized()
        if self._owns_connection:
            _require_listener(address)
            try:
                ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
            except (ConnectionError, RuntimeError, ValueError) as error:
                raise UserError(f"Cannot join the Ray cluster at {address}: {error}") from error
        # Runs that wait in Ray's queue are what makes an autoscaling cluster grow.
        self.slots = workers or max(LEAST_SLOTS, int(ray.cluster_resources().get("CPU", 1)))
        # Ray's own retry would start from the first step; ours starts from the last checkpoint.
        self._task = ray.remote(num_cpus=1, max_retries=0)(_on_node)
        # A worker keeps its GPU's memory until it exits, and `options` cannot set max_calls.
        self._gpu_task = ray.remote(num_cpus=1, num_gpus=1, max_calls=1, max_retries=0)(_on_node)
        self._streams: list[Any] = []
        self._is_closed, self._asking = False, threading.Lock()
        self._has_cuda: bool | None = None

    def _has_usable_gpu(self) -> bool:
        """Ray also counts GPUs that are not CUDA's, as on Apple silicon."""
        with self._asking:
            if self._has_cuda is None and self._ray.cluster_resources().get("GPU"):
                asked = self._ray.remote(num_cpus=0, num_gpus=1, max_calls=1)(_sees_cuda)
                self._has_cuda = self._ray.get(asked.remote())
        return bool(self._has_cuda)

    def run(self, job: Job, report: Callable[[float], None]) -> Failure | None:
        has_gpu = job.plan.wants_gpu and self._has_usable_gpu()
        if job.config.device == "cuda" and not has_gpu:
            return Failure(
                "failed", "The Ray cluster has no GPU that torch can use. Use --device cpu."
            )
        task = self._gpu_task if has_gpu else self._task
        failure = None
        for _ in range(ATTEMPTS):
            if self._is_closed:
                break
            stream = task.remote(job.packed(), job.folder.pack())
            self._streams.append(stream)
            try:
                for message in map(self._ray.get, stream):
                    if isinstance(message, Failure):
                        return message
                    if isinstance(message, float):
                        report(message)
                    else:
                        job.folder.unpack(message)
                return None
            except self._ray.exceptions.RayError as error:
                failure = Failure.of(error)
            finally:
                self._streams.remove(stream)
        return failure

    def close(self) -> None:
        self._is_closed = True
        for stream in list(self._streams):
            self._ray.cancel(stream, force=True)
        deadline = time.monotonic() + 15
        while self._streams and time.monotonic() < deadline:  # Ray must outlive their readers.
            time.sleep(0.05)
        if self._owns_connection:
            self._ray.shutdown()


def _require_listener(address: str) -> None:
    """Ray would keep trying a wrong address for many minutes."""
    host, _, port = address.rpartition(":")
    if address in ("auto", "local"):
        return
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=5).close()
    except (OSError, ValueError, OverflowError) as error:
        raise UserError(
            f"No Ray cluster answers at {address!r}. Give the head node's host:port, or auto."
        ) from error
