"""One run of a study, as a worker carries it out."""

import dataclasses
import pickle
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from rl_dropout.comparison.preflight import RunPlan
from rl_dropout.comparison.workers.callers_code import dumps
from rl_dropout.config.identity import differences
from rl_dropout.config.tree import Config
from rl_dropout.storage.run_folder import RunFolder
from rl_dropout.training import start_or_resume

REPORT_SECONDS = 0.25

Progress = Iterator[tuple[float, int]]  # Now and then: the share done, and the saves so far.


@dataclass(frozen=True)
class Job:
    arm: str
    plan: RunPlan
    folder: RunFolder

    @property
    def config(self) -> Config:
        return self.plan.config

    @property
    def is_done(self) -> bool:
        """A run that finished with fewer steps, or another evaluation, has more to do."""
        return self.folder.is_finished and not differences(self.folder.read_config(), self.config)

    def packed(self) -> bytes:
        """In two layers, as the user's code must be in place before the job can be read."""
        bare = dataclasses.replace(self, plan=dataclasses.replace(self.plan, sent=None))
        return pickle.dumps((self.plan.sent, dumps(bare)))


def carry_out_packed(
    payload: bytes, folder: RunFolder | None, should_stop: Callable[[], bool]
) -> Progress:
    """In a worker. Without a `folder`, in the job's own."""
    code, packed = pickle.loads(payload)
    with code.installed():
        job = pickle.loads(packed)
        yield from carry_out(job, folder or job.folder, should_stop)


def carry_out(job: Job, folder: RunFolder, should_stop: Callable[[], bool]) -> Progress:
    """Start or continue the job in `folder`."""
    if folder.can_resume:
        opened = start_or_resume.resume(folder, job.config.flat(), planned=job.plan.code)
    else:
        opened = start_or_resume.start([job.config], [folder.path], planned=job.plan.code)
    with opened as session:
        session.draws_figures, report_at = job.plan.is_reported, 0.0
        for _ in session:
            if (now := time.monotonic()) > report_at:
                report_at = now + REPORT_SECONDS
                yield float(session.lead.share_done), session.saves
                if should_stop():
                    break
