"""One run's folder: the names of its files, and reading and writing each."""

import contextlib
import dataclasses
import hashlib
import json
import os
import platform
import traceback
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from rl_dropout.config.files import read_config_file
from rl_dropout.config.identity import REVISIONS, changed_code
from rl_dropout.config.tree import CODE_SETTINGS, Config
from rl_dropout.config.user_code import name_of, names_module
from rl_dropout.config.user_modules import source_digests
from rl_dropout.errors import Diverged, UserError, advice_for
from rl_dropout.files import (
    PathLike,
    decoded,
    expanded,
    find,
    quoted,
    replacing,
    write_text,
    writing_to,
)
from rl_dropout.storage import checkpoint
from rl_dropout.storage.events import EVENT_FILES
from rl_dropout.storage.logs import EPISODES, EVALUATIONS, METRICS, read_log
from rl_dropout.storage.rows import ROWS
from rl_dropout.storage.upgrades import FORMAT, read_config, upgraded
from rl_dropout.storage.visits import VISITS

CONFIG, CHECKPOINT, BEST, SUMMARY = "config.toml", "checkpoint.pt", "best.pt", "summary.json"
PROVENANCE, FIGURE = "run.json", "reward.png"
LEARNER, BEST_LEARNER = "learner", "best-learner"  # Another library's. It may add a suffix.
ERROR = "error.txt"  # Its first line is "failed: CAUSE" or "diverged: CAUSE".
STUDY = "study.json"  # Marks a study's folder.
_LOGS = (METRICS, EPISODES, EVALUATIONS)
RUN_FILES = (CHECKPOINT, CONFIG, BEST, SUMMARY, *_LOGS, FIGURE, PROVENANCE, VISITS, ROWS)


class Failure(NamedTuple):
    status: str  # "failed" or "diverged"
    cause: str
    traceback: str = ""

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        cause = advice_for(error) or f"{type(error).__name__}: {error}"
        status = "diverged" if isinstance(error, Diverged) else "failed"
        return cls(status, " ".join(cause.split()), "".join(traceback.format_exception(error)))


@dataclass
class Provenance:
    """What a run's settings do not say of it."""

    code: dict[str, str]  # Digests by setting. Of code edited in mid-run, all, joined by "+".
    cautions: list[str] = field(default_factory=list)
    # Digests of all the user's modules that it imported, and of the files that it read.
    sources: dict[str, str] = field(default_factory=dict)

    def continue_with(self, code: dict[str, str]) -> list[str]:
        """Returns the cautions that this adds."""
        known = len(self.cautions)
        latest = {name: digests.rpartition("+")[2] for name, digests in self.code.items()}
        changes = changed_code(latest, code)
        changes.pop("init_from", None)  # That was needed only at the start.
        if changes.keys() & REVISIONS:
            self.cautions.append("It began under an earlier algorithm, and went on under this one.")
        for name in [name for name, is_certain in changes.items() if is_certain]:
            self.code[name] = f"{self.code.get(name, '')}+{code.get(name, '')}"
            if name not in REVISIONS:
                self.cautions.append(f"Its {name.replace('_', ' ')} was edited in mid-run.")
        for name, digest in source_digests(self.sources).items():
            if self.sources[name].rpartition("+")[2] != digest:
                self.sources[name] += f"+{digest}"
                self.cautions.append(f"{name} was edited in mid-run.")
        return self.cautions[known:]


def agent_file(source: PathLike) -> Path:
    """From a run's or a study's folder, a file, or a bundled agent's name."""
    path = find(source, "agents", ".pt", "run or agent")
    if (path / STUDY).exists():
        if not (path / BEST).exists():
            raise UserError(
                f"The study {path} has no {BEST}: a fixed policy or another library's learner "
                "ended best, no agent was scored, or it is of several tasks or an older version. "
                "Name the folder of a task or a run."
            )
        return path / BEST
    if (path / CONFIG).exists() and not (path / CHECKPOINT).exists():
        RunFolder(path).require_checkpoints()
    return path / CHECKPOINT if path.is_dir() else path


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @classmethod
    def to_resume(cls, path: Path) -> "RunFolder":
        """From a folder, or from its checkpoint."""
        folder = cls(path.parent if path.name == CHECKPOINT else path)
        if not (folder.can_resume or (folder.never_started and folder.has_begun)):
            folder.require_checkpoints()
            raise UserError(
                f"There is no run to resume at {folder.path}: give a folder with a {CHECKPOINT}."
            )
        return folder

    @property
    def checkpoint(self) -> Path:
        return self.path / CHECKPOINT

    @property
    def figure(self) -> Path:
        return self.path / FIGURE

    @property
    def can_resume(self) -> bool:
        return self.checkpoint.is_file()

    @property
    def has_begun(self) -> bool:
        return (self.path / CONFIG).exists()

    @property
    def is_finished(self) -> bool:
        with contextlib.suppress(UserError):
            return bool(self.read_summary().get("finished"))
        return False

    @property
    def never_started(self) -> bool:
        """It was stopped before its first checkpoint, which comes before its first step."""
        with contextlib.suppress(UserError):
            is_ours = self._read_json(PROVENANCE).keys() >= {"format", "code", "cautions"}
            has_results = any((self.path / name).exists() for name in (CHECKPOINT, BEST, SUMMARY))
            logs = [self.path / name for name in _LOGS if (self.path / name).exists()]
            return (
                is_ours and not has_results and not any(len(read_log(log)["step"]) for log in logs)
            )
        return False

    def require_checkpoints(self) -> None:
        if self.has_begun and (config := self.read_config()).has_own_learner:
            raise UserError(
                f"{self.path} is a run of {config.name}, which is no agent of ours and cannot be "
                f"resumed. If that has a save method, it wrote the file {LEARNER} there."
            )

    def require_no_run(self) -> None:
        if self.can_resume:
            raise UserError(
                f"{self.path} already holds a run. Choose another --out, or continue it with "
                f"--resume {quoted(self.path)}."
            )
        for name in (STUDY,) if self.never_started else (*RUN_FILES, STUDY):
            if os.path.lexists(self.path / name):
                raise UserError(f"{self.path} already holds a {name}. Choose another --out.")

    def is_from_here(self, origin: str, config: Config) -> bool:
        """Up to format 4, the host's name stood for the user. macOS changes it with the network."""
        return origin in (self.origin(config), self.origin(config, platform.node()))

    def origin(self, config: Config, user: str = "") -> str:
        """Tells a run that was made here, whose modules its user named, from a copied one."""
        values = [config.flat()[name] for name in CODE_SETTINGS]
        # Any other form would make strangers of the runs that exist.
        names = list(map(name_of, [*values[:3], *filter(names_module, values[3:])]))
        place = user or str(expanded("~")), self.path.stat().st_ino
        return hashlib.sha256(repr((*place, names)).encode()).hexdigest()

    def writing(self) -> contextlib.AbstractContextManager[None]:
        return writing_to(self.path)

    def begin(self, config: Config, provenance: Provenance) -> None:
        """Record what is about to run, and remove what said how it last ended."""
        self.write_provenance(provenance)
        with self.writing():
            write_text(self.path / CONFIG, config.toml())
            for outdated in (SUMMARY, ERROR):
                (self.path / outdated).unlink(missing_ok=True)

    def read_config(self) -> Config:
        return Config().replace(**read_config(self.path / CONFIG).settings)

    def write_provenance(self, provenance: Provenance) -> None:
        self._write_json(PROVENANCE, {"format": FORMAT} | dataclasses.asdict(provenance))

    def read_provenance(self) -> Provenance:
        content = self._read_json(PROVENANCE)
        if not content:
            world: dict[str, Any] = {}
            settings = Config().flat()
            if self.has_begun:
                settings |= read_config_file(self.path / CONFIG).settings
            with contextlib.suppress(UserError, KeyError):
                world = checkpoint.read(self.checkpoint)["training"]["world"] or {}
            content = {"format": 1, "settings": settings, "world": world}
        with checkpoint.interpreting(self.path / PROVENANCE):
            content = upgraded("run", content, self.path / PROVENANCE)
            return Provenance(
                dict(content["code"]), list(content["cautions"]), dict(content["sources"])
            )

    def write_checkpoint(self, content: dict[str, Any]) -> None:
        checkpoint.write(self.checkpoint, content)

    def write_best(self, content: dict[str, Any]) -> None:
        checkpoint.write(self.path / BEST, content)

    def read_best(self) -> dict[str, Any]:
        """Empty without a best.pt that can be read."""
        with contextlib.suppress(UserError):
            return checkpoint.read(self.path / BEST)
        return {}

    def write_summary(self, summary: dict[str, Any]) -> None:
        self._write_json(SUMMARY, summary)

    def read_summary(self) -> dict[str, Any]:
        """Empty for a run that was killed, or is still going."""
        return self._read_json(SUMMARY)

    def write_failure(self, failure: Failure) -> None:
        with self.writing():
            self.path.mkdir(parents=True, exist_ok=True)
            write_text(self.path / ERROR, "{}: {}\n{}".format(*failure))

    def read_failure(self) -> Failure | None:
        if not (self.path / ERROR).exists():
            return None
        first_line = decoded((self.path / ERROR).read_bytes()).partition("\n")[0]
        status, _, cause = first_line.partition(": ")
        return Failure(status, cause)

    def pack(self) -> dict[str, bytes]:
        """The files, to be sent to another machine."""
        return {file.name: file.read_bytes() for file in self.path.glob("[!.]*") if file.is_file()}

    def unpack(self, files: dict[str, bytes]) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        # A checkpoint needs the logs before it, and a summary says that all else is there.
        for name in sorted(files, key=lambda name: (name == SUMMARY, name == CHECKPOINT)):
            path, content = self.path / Path(name).name, files[name]
            if path.match(EVENT_FILES):  # TensorBoard holds it open. It only grows, or is emptied.
                with self.writing(), path.open("ab") as events:
                    events.write(content[events.tell() :])
                    events.truncate(len(content))
            else:
                with replacing(path) as file:
                    file.write(content)
        for outdated in {ERROR, SUMMARY} - files.keys():
            (self.path / outdated).unlink(missing_ok=True)

    def _write_json(self, name: str, content: dict[str, Any]) -> None:
        write_text(self.path / name, json.dumps(content, indent=2) + "\n")

    def _read_json(self, name: str) -> dict[str, Any]:
        try:
            return dict(json.loads((self.path / name).read_bytes()))
        except FileNotFoundError:
            return {}
        except (OSError, RecursionError, TypeError, ValueError) as error:
            raise UserError(f"Cannot read {self.path / name}: {error}.") from error
