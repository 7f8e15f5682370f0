"""`rl_dropout.train`."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rl_dropout.config.precedence import read_config, resolve
from rl_dropout.config.tree import Config, flatten
from rl_dropout.errors import UserError
from rl_dropout.files import PathLike
from rl_dropout.storage.folder import CHECKPOINT
from rl_dropout.training import session as runs
from rl_dropout.training.progress import train_with_bar


@dataclass(frozen=True)
class Result:
    """A finished run. It can stand for its folder, as in `load_agent(result)`."""

    folder: Path
    config: Config
    summary: dict[str, Any]

    def __fspath__(self) -> str:
        return str(self.folder)


def train(
    config: PathLike | Config | None = None,
    *,
    out: PathLike | None = None,
    resume: PathLike | None = None,
    trust: bool = False,
    progress: bool = True,
    **settings: Any,
) -> Result:
    """Train one agent, and write its run folder.

    Args:
        config: a name from `configs/`, a TOML file or a `Config`. The default is `paper` on
            Forage and `general` elsewhere.
        out: the run's folder. The default is a new one under `runs/`.
        resume: a run to continue. Pass any Python objects among its settings again.
        trust: import the modules that a run from somewhere else names.
        progress: show a progress bar.
        settings: any setting by name, such as `policy="thompson"` or `gamma=0.9`. `env`,
            `policy` and `network` may also be Python objects.
    """
    with open_training(config, settings, out, resume, trust) as training:
        train_with_bar(training, progress)
    [run] = training.runs
    return Result(run.folder, run.config, training.summaries[0])


def open_training(
    config: PathLike | Config | None,
    settings: Mapping[str, Any],
    out: PathLike | None,
    resume: PathLike | None,
    trust: bool,
    rendered: bool = False,
) -> contextlib.AbstractContextManager[runs.Training]:
    file = read_config(config)
    folder = None if out is None else Path(out).expanduser()
    if resume is None:
        return runs.start([resolve(file, settings)], [folder], rendered)
    resumed = Path(resume).expanduser()
    resumed = resumed.parent if resumed.name == CHECKPOINT else resumed
    if folder and folder.resolve() != resumed.resolve():
        raise UserError("A run is resumed in its own folder. Leave out --out, or copy the folder.")
    return runs.resume(resumed, flatten(settings), file, trust, rendered)
