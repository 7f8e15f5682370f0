"""Spreading jobs over a pool, under one progress display."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Protocol

from rl_dropout.comparison.workers.jobs import Failure, Job
from rl_dropout.storage.folder import write_failure
from rl_dropout.training.interrupts import Interrupted, deferred_signals
from rl_dropout.training.progress import progress_bar


class Pool(Protocol):
    slots: int

    def run(self, job: Job, report: Callable[[float], None]) -> Failure | None:
        """Carry out one job, reporting its share done. Up to `slots` threads call this at once."""

    def close(self) -> None:
        """Stop all work, so that every `run` returns."""


def run_jobs(jobs: Sequence[Job], pool: Pool, label: str, progress: bool) -> None:
    """Finish every job that is not finished yet. A failure is written to its folder."""
    for job in jobs:
        job.check_folder()
    waiting = [job for job in jobs if not job.is_finished]
    shares = dict.fromkeys((job.folder for job in waiting), 0.0)

    def attend(job: Job) -> Failure | None:
        outcome = pool.run(job, lambda share: shares.update({job.folder: share}))
        shares[job.folder] = 1.0
        return outcome

    kept = len(jobs) - len(waiting)
    with (
        deferred_signals() as stop,
        progress_bar(progress) as bar,
        ThreadPoolExecutor(pool.slots) as threads,
    ):
        task = bar.add_task("", total=len(jobs), completed=kept, status=label)
        futures = [threads.submit(attend, job) for job in waiting]
        try:
            while True:
                done = kept + sum(future.done() for future in futures)
                status = f"{label}: {done} of {len(jobs)} runs"
                bar.update(task, completed=kept + sum(shares.values()), status=status)
                if stop.signal_number:
                    message = "Stopped. Run the same command again to continue."
                    raise Interrupted(message, stop.signal_number)
                if done == len(jobs):
                    break
                time.sleep(0.1)
        except BaseException:
            pool.close()
            raise

    for job, future in zip(waiting, futures, strict=True):
        failure = future.result()
        if not job.is_finished:
            write_failure(job.folder, *failure or Failure("failed", "It stopped early."))
