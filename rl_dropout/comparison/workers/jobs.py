"""One run of a study, as a worker carries it out."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import gymnasium

from rl_dropout.config.digests import Code
from rl_dropout.config.tree import Config
from rl_dropout.storage.run_folder import RunFolder
from rl_dropout.training import opening

REPORT_SECONDS = 0.25
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")


@dataclass(frozen=True)
class Job:
    arm: str
    config: Config
    code: Code
    folder: RunFolder
    env_spec: Any  # A worker has not seen what a notebook or a script registered.

    @classmethod
    def create(cls, arm: str, config: Config, code: Code, folder: RunFolder) -> "Job":
        spec = gymnasium.registry.get(config.env) if isinstance(config.env, str) else None
        return cls(arm, config, code, folder, spec)


def carry_out(
    job: Job, folder: RunFolder, should_stop: Callable[[], bool]
) -> Iterator[tuple[float, int]]:
    """Start or continue the job in `folder`. Now and then, yield its share done and its saves."""
    if job.env_spec:
        gymnasium.registry.setdefault(job.env_spec.id, job.env_spec)
    if folder.can_resume:
        opened = opening.resume(folder, job.config.flat(), planned=job.code)
    else:
        opened = opening.start([job.config], [folder.path], planned=job.code)
    with opened as session:
        report_at = 0.0
        for _ in session:
            if (now := time.monotonic()) > report_at:
                report_at = now + REPORT_SECONDS
                yield float(session.lead.share_done), session.saves
                if should_stop():
                    break
