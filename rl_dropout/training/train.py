"""`rl_dropout.train`."""

import contextlib
import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rl_dropout.config.precedence import resolve
from rl_dropout.config.tree import Config, flatten
from rl_dropout.config.unused import (
    changed_in_file,
    ignored_settings,
    lost_bonus_notices,
    unused_notices,
)
from rl_dropout.config.user_code import name_of
from rl_dropout.errors import UserError
from rl_dropout.files import PathLike, expanded
from rl_dropout.storage.run_folder import RunFolder
from rl_dropout.storage.upgrades import read_config
from rl_dropout.training import opening
from rl_dropout.training.progress import train_with_bar
from rl_dropout.training.session import Session

logger = logging.getLogger(__name__)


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
        config: a name from `configs/`, a TOML file or a `Config`. The default is the
            environment's own: `general` for most.
        out: the run's folder. The default is a new one under `runs/`.
        resume: a run to continue. Pass any Python objects among its settings again.
        trust: import the modules that a run from somewhere else names.
        progress: show a progress bar.
        settings: any setting by name, such as `policy="thompson"` or `gamma=0.9`. `env`,
            `policy` and `network` may also be Python objects.
    """
    with open_session(config, settings, out, resume, trust) as session:
        for notice in notices_of_unused(config, settings, session.lead.config):
            logger.warning(notice)
        train_with_bar(session, progress)
    return Result(session.lead.folder.path, session.lead.config, session.summaries[0])


def open_session(
    config: PathLike | Config | None,
    settings: Mapping[str, Any],
    out: PathLike | None,
    resume: PathLike | None,
    trust: bool,
    rendered: bool = False,
) -> contextlib.AbstractContextManager[Session]:
    file = read_config(config)
    path = None if out is None else expanded(out)
    if resume is None:
        return opening.start([resolve(file, settings)], [path], rendered)
    folder = RunFolder.to_resume(expanded(resume))
    if path and path.resolve() != folder.path.resolve():
        raise UserError("A run is resumed in its own folder. Leave out --out, or copy the folder.")
    return opening.resume(folder, flatten(settings), file, trust, rendered)


def notices_of_unused(
    source: PathLike | Config | None, settings: Mapping[str, Any], config: Config
) -> list[str]:
    file, given = read_config(source), flatten(settings)
    arm = file.arm_for(config.policy)
    asked = given | changed_in_file(file, config) | ({} if arm.is_bundled else arm.settings)
    unused = asked.keys() & ignored_settings(config)
    return unused_notices(unused, name_of(config.policy)) + lost_bonus_notices(config)
