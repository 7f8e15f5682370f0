"""One run of a study, as a worker carries it out."""

import json
import time
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium

from rl_dropout.config.precedence import read_config
from rl_dropout.config.tree import PLACEMENT, Config, differences
from rl_dropout.errors import UserError
from rl_dropout.storage.folder import CHECKPOINT, CONFIG, SUMMARY
from rl_dropout.training import session as runs
from rl_dropout.training.run import Diverged

REPORT_SECONDS = 0.25
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")


@dataclass(frozen=True)
class Job:
    arm: str
    config: Config
    folder: Path
    env_spec: Any  # A worker has not seen what a notebook or a script registered.

    @classmethod
    def create(cls, arm: str, config: Config, folder: Path) -> "Job":
        spec = gymnasium.registry.get(config.env) if isinstance(config.env, str) else None
        return cls(arm, config, folder, spec)

    def check_folder(self) -> None:
        """Refuse to keep or continue a run that was made with other settings."""
        if (self.folder / CONFIG).exists():
            found = Config().replace(**read_config(self.folder / CONFIG).settings)
            for name, (theirs, ours) in differences(found, self.config).items():
                if name not in PLACEMENT:
                    raise UserError(
                        f"{self.folder} holds a run with {name} = {theirs!r}, but the study now "
                        f"needs {ours!r}. Move {self.folder.parent} away, or use another --out."
                    )

    @property
    def is_finished(self) -> bool:
        try:
            return bool(json.loads((self.folder / SUMMARY).read_bytes())["finished"])
        except (OSError, ValueError, KeyError):
            return False


class Failure(NamedTuple):
    status: str  # "failed" or "diverged"
    cause: str
    traceback: str = ""

    @classmethod
    def of(cls, error: Exception) -> "Failure":
        cause = str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
        status = "diverged" if isinstance(error, Diverged) else "failed"
        return cls(status, " ".join(cause.split()), "".join(traceback.format_exception(error)))


def carry_out(
    job: Job, folder: Path, should_stop: Callable[[], bool]
) -> Iterator[tuple[float, int]]:
    """Start or continue the job in `folder`. Now and then, yield its share done and its saves."""
    if job.env_spec:
        gymnasium.registry.setdefault(job.env_spec.id, job.env_spec)
    if (folder / CHECKPOINT).exists():
        opening = runs.resume(folder, job.config.flat())
    else:
        opening = runs.start([job.config], [folder])
    with opening as training:
        report_at = 0.0
        for _ in training:
            if (now := time.monotonic()) > report_at:
                report_at = now + REPORT_SECONDS
                yield float(training.runs[0].share_done), training.saves
                if should_stop():
                    break
