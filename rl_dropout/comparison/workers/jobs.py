"""One run of a study, as a worker carries it out."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import gymnasium

from rl_dropout.comparison.preflight import Checked
from rl_dropout.config.tree import Config
from rl_dropout.envs.tasks import task_named
from rl_dropout.storage.run_folder import RunFolder
from rl_dropout.training import opening

REPORT_SECONDS = 0.25
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")


@dataclass(frozen=True)
class Job:
    arm: str
    checked: Checked
    folder: RunFolder
    env_spec: Any  # A worker has not seen what a notebook or a script registered.

    @classmethod
    def create(cls, arm: str, checked: Checked, folder: RunFolder) -> "Job":
        env = checked.config.env
        return cls(
            arm, checked, folder, gymnasium.registry.get(env) if isinstance(env, str) else None
        )

    @property
    def config(self) -> Config:
        return self.checked.config

    @property
    def is_done(self) -> bool:
        """A run that finished with fewer steps has more to do."""
        return self.folder.is_finished and self.folder.read_config().steps == self.config.steps


def carry_out(
    job: Job, folder: RunFolder, should_stop: Callable[[], bool]
) -> Iterator[tuple[float, int]]:
    """Start or continue the job in `folder`. Now and then, yield its share done and its saves."""
    if job.env_spec:
        task_named(job.config.env).register()  # Or a suite would seem to be registered already.
        gymnasium.registry.setdefault(job.env_spec.id, job.env_spec)
    if folder.can_resume:
        opened = opening.resume(folder, job.config.flat(), planned=job.checked.code)
    else:
        opened = opening.start([job.config], [folder.path], planned=job.checked.code)
    with opened as session:
        report_at = 0.0
        for _ in session:
            if (now := time.monotonic()) > report_at:
                report_at = now + REPORT_SECONDS
                yield float(session.lead.share_done), session.saves
                if should_stop():
                    break
