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
from rl_dropout.training import run, start_or_resume

REPORT_SECONDS = 0.25

Report = Callable[[float], bool]  # Told the share done now and then, it says whether to stop.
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


def carry_out_packed(payload: bytes, folder: RunFolder | None, report: Report) -> Progress:
    """In a worker. Without a `folder`, in the job's own."""
    run.logger.disabled = True  # The verdict gives each caution once, with its arm and seeds.
    code, packed = pickle.loads(payload)
    with code.installed():
        job = pickle.loads(packed)
        yield from carry_out(job, folder or job.folder, report)


def carry_out(job: Job, folder: RunFolder, report: Report) -> Progress:
    """Start or continue the job in `folder`."""
    if folder.can_resume:
        opened = start_or_resume.resume(folder, job.config.flat(), planned=job.plan.code)
    else:
        opened = start_or_resume.start([job.config], [folder.path], planned=job.plan.code)
    with opened as session:
        session.draws_figures, report_at, is_stopped = job.plan.is_reported, 0.0, False

        def should_stop() -> bool:
            nonlocal report_at, is_stopped
            if (now := time.monotonic()) > report_at:
                report_at = now + REPORT_SECONDS
                is_stopped = report(float(session.lead.share_done))
            return is_stopped

        session.lend(should_stop)
        for _ in () if is_stopped else session:
            reported_at = report_at
            if should_stop():
                break
            if report_at != reported_at:
                yield float(session.lead.share_done), session.saves
