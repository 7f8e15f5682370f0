"""Spreading jobs over a pool, under one progress display."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from rl_dropout.comparison.budget import require_disk
from rl_dropout.comparison.preflight import Checked
from rl_dropout.comparison.workers.jobs import Job
from rl_dropout.config.tree import differences
from rl_dropout.errors import UserError
from rl_dropout.storage.run_folder import Failure, RunFolder, changed_code
from rl_dropout.storage.stored_run import StoredRun
from rl_dropout.storage.study_folder import set_aside
from rl_dropout.training.interrupts import Interrupted, deferred_signals
from rl_dropout.training.progress import progress_bar


class Pool(Protocol):
    slots: int

    def run(self, job: Job, report: Callable[[float], None]) -> Failure | None:
        """Carry out one job, reporting its share done. Up to `slots` threads call this at once."""

    def close(self) -> None:
        """Stop all work, so that every `run` returns."""


@dataclass(frozen=True)
class Dispatcher:
    pool: Pool
    progress: bool

    def run(
        self, groups: dict[str, tuple[Checked, Path]], offsets: range, out: Path, label: str
    ) -> tuple[dict[str, list[StoredRun]], list[str]]:
        """Each group's runs, on its seed plus each offset; and a note on any set aside."""
        jobs = []
        for offset in offsets:  # Seed by seed, so that the arms meet the same load.
            for name, (checked, path) in groups.items():
                seed = checked.config.seed + offset
                folder = RunFolder(path / f"seed-{seed}")
                jobs.append(Job.create(name, checked.with_settings(seed=seed), folder))
        outdated = [job.folder.path.relative_to(out) for job in jobs if _is_outdated(job)]
        count, target = set_aside(out, outdated)
        note = f"Set {count} runs that other code had trained aside in {target}, and kept the rest."
        require_disk(jobs, self.pool.slots, out)
        _run_jobs(jobs, self.pool, label, self.progress)
        runs: dict[str, list[StoredRun]] = {name: [] for name in groups}
        for job in jobs:
            runs[job.arm].append(StoredRun.read(job.folder.path, job.config))
        return runs, [note] if count else []


def _is_outdated(job: Job) -> bool:
    """Whether the folder's run cannot be this job's. One with other settings is refused."""
    folder = job.folder
    if not folder.has_begun:
        return False
    for name, (theirs, ours) in differences(folder.read_config(), job.config).items():
        raise UserError(
            f"{folder.path} holds a run with {name} = {theirs!r}, but the study now needs "
            f"{ours!r}. Move {folder.path.parent} away, or use another --out."
        )
    provenance = folder.read_provenance()
    if changed_code(provenance.code, job.checked.code.digests):
        return True
    if provenance.code != job.checked.code.digests:
        folder.write_provenance(provenance.assuming(job.checked.code.digests))
    return not (folder.can_resume or folder.is_finished)


def _run_jobs(jobs: Sequence[Job], pool: Pool, label: str, progress: bool) -> None:
    """Finish every job that is not finished yet. A failure is written to its folder."""
    waiting = [job for job in jobs if not job.folder.is_finished]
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
        if not job.folder.is_finished:
            job.folder.write_failure(failure or Failure("failed", "It stopped early."))
