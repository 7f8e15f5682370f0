"""Whether the run in a job's folder is that job's run."""

import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from rl_dropout.comparison.workers.jobs import Job
from rl_dropout.config.identity import changed_code, changed_modules, obstacles
from rl_dropout.config.user_modules import source_digests
from rl_dropout.errors import UserError
from rl_dropout.storage.run_folder import Provenance, RunFolder
from rl_dropout.storage.stored_run import StoredRun


def why_outdated(job: Job) -> str:
    """Why the folder's run cannot be this job's, if it cannot. Other settings are refused."""
    folder = job.folder
    if not folder.has_begun:
        return ""
    before, provenance = folder.read_config(), folder.read_provenance()
    found = obstacles(before, job.config)
    if found.keys() & job.plan.tuned:
        return "their sweep now has another winner"
    for name, (theirs, ours) in found.items():
        raise UserError(
            f"{folder.path} holds a run with {name} = {theirs!r}, but the study now needs "
            f"{ours!r}. Move {folder.path.parent} away, or use another --out."
        )
    if edited := changed_modules(provenance.modules, source_digests(provenance.modules)):
        return f"{', '.join(edited)} has been edited"
    if changes := changed_code(provenance.code, job.plan.code.digests):
        return "other code had trained them" if any(changes.values()) else "they did not repeat"
    if before.steps < job.config.steps and not job.plan.resumes_exactly:
        return "a wrapper's statistics keep them from being extended exactly"
    return "" if folder.can_resume or job.is_done else "they have no checkpoint"


def settle_doubts(jobs: Sequence[Job], run: Callable[[list[Job]], None]) -> None:
    """Where digests cannot tell whether the code is the same, one run is repeated to find out.

    If it gives the same log, it and its like are recorded as runs of the present code.
    """
    alike: dict[str, list[tuple[StoredRun, Job]]] = {}
    for job in jobs:
        if job.folder.has_begun and not obstacles(job.folder.read_config(), job.config):
            stored = StoredRun.read(job.folder.path)
            changes = changed_code(stored.provenance.code, job.plan.code.digests)
            if changes and not any(changes.values()) and stored.steps:
                alike.setdefault(f"{job.arm} {stored.provenance.code}", []).append((stored, job))
    for group in alike.values():
        stored, job = max(group, key=lambda pair: pair[0].steps)
        with tempfile.TemporaryDirectory() as scratch:
            plan = job.plan.unreported(steps=stored.steps, evaluation_steps=0)
            run([Job(job.arm, plan, RunFolder(Path(scratch)))])
            again = StoredRun.read(Path(scratch), plan.config)
        if _has_same_log(stored, again):
            code, modules = again.provenance.code, again.provenance.modules
            for stored, job in group:
                job.folder.write_provenance(Provenance(code, stored.provenance.cautions, modules))


def _has_same_log(old: StoredRun, new: StoredRun) -> bool:
    if new.steps != old.steps:
        return False
    for name in old.metrics.keys() & new.metrics.keys():
        known = ~np.isnan(old.metrics[name])
        # Processors differ in their last bits.
        if not np.allclose(old.metrics[name][known], new.metrics[name][known], rtol=1e-3):
            return False
    return True
