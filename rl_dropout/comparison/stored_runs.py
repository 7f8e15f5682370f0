"""Comparing runs that already exist."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rl_dropout.comparison.plan import TUNING_FOLDER
from rl_dropout.comparison.records import Record
from rl_dropout.config.precedence import read_config
from rl_dropout.config.tree import PLACEMENT, Config
from rl_dropout.config.user_code import name_of, recorded
from rl_dropout.errors import UserError
from rl_dropout.files import PathLike
from rl_dropout.storage.folder import CONFIG, METRICS

# Runs that differ only in these are seeds of one arm.
_INCIDENTAL = PLACEMENT | {"seed", "steps", "evaluate_every", "evaluation_steps"}


def _run_folders(source: PathLike) -> list[Path]:
    root = Path(source).expanduser()
    found = [path.parent for path in sorted(root.rglob(METRICS)) if (path.parent / CONFIG).exists()]
    found = [folder for folder in found if TUNING_FOLDER not in folder.relative_to(root).parts]
    if not found:
        raise UserError(
            f"There is no run in {root}: a run's folder has a {CONFIG} and a {METRICS}. "
            "To compare policies by name, use --policies."
        )
    return found


def gather(sources: Sequence[PathLike]) -> tuple[dict[str, list[Record]], list[str]]:
    """The runs in and under `sources`, grouped by their settings; and notes on any left out."""
    groups: dict[str, dict[int, Record]] = {}
    notes = []
    for folder in (folder for source in sources for folder in _run_folders(source)):
        run = Record.read(Config().replace(**read_config(folder / CONFIG).settings), folder)
        settings = {k: v for k, v in recorded(run.config.flat()).items() if k not in _INCIDENTAL}
        settings["race"] = run.summary.get("race", False)  # Sharing the items changes the task.
        seeds = groups.setdefault(json.dumps(settings, sort_keys=True), {})
        if twin := seeds.get(run.config.seed):
            run, twin = (run, twin) if run.steps > twin.steps else (twin, run)
            notes.append(
                f"{twin.folder} is left out: it has the settings and seed of {run.folder}."
            )
        seeds[run.config.seed] = run

    every: list[dict[str, Any]] = [json.loads(key) for key in groups]
    envs = sorted({name_of(settings["env"]).rpartition(":")[2] for settings in every})
    if len(envs) > 1:
        raise UserError(
            f"These runs are from different environments ({', '.join(envs)}), so their rewards "
            "cannot be compared. List the runs of one."
        )
    arms = {}
    for settings, seeds in zip(every, groups.values(), strict=True):
        siblings = [
            other for other in every if name_of(other["policy"]) == name_of(settings["policy"])
        ]
        distinctive = [k for k in settings if any(other[k] != settings[k] for other in siblings)]
        name = " ".join([name_of(settings["policy"]), *(f"{k}={settings[k]}" for k in distinctive)])
        if len(distinctive) > 3:  # The report lists them all; a legend cannot.
            name = f"{name_of(settings['policy'])} #{siblings.index(settings) + 1}"
        arms[name] = list(seeds.values())
    return arms, notes
