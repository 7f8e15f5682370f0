"""A study's folder: what its arms were asked to be, and the runs that edits have outdated."""

import json
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from rl_dropout.errors import UserError
from rl_dropout.files import make_writable_folder, write_text, writing_to
from rl_dropout.storage.folder import numbered, slug
from rl_dropout.storage.run_folder import BEST, CONFIG, RUN_FILES, STUDY
from rl_dropout.storage.upgrades import FORMAT, upgraded

REPORT, RESULTS, CURVES = "report.md", "results.csv", "curves.png"
WINNER, COVERAGE, OVERVIEW = "winner.toml", "coverage.png", "overview.png"
PAPER_CURVES, CURVE_POINTS, PAPER_TABLE = "curves.pdf", "curves.csv", "table.tex"
GAPS, DIAGNOSTICS, RECORDING = "gaps.csv", "diagnostics.png", "recording.webp"
PAGE, RECIPE = "report.html", "study.toml"
TUNING, SET_ASIDE, FLOOR = "tuning", "set-aside", "random-floor"
LEARNER = "learner"  # Starts the folder of a shared candidate, among an arm's tuning runs.
UNREPORTED = {TUNING, SET_ASIDE, FLOOR}  # Their runs belong to no arm.
OUTPUTS: tuple[str, ...] = (REPORT, RESULTS, CURVES, WINNER, COVERAGE, OVERVIEW)
OUTPUTS += (PAPER_CURVES, CURVE_POINTS, PAPER_TABLE, GAPS, DIAGNOSTICS, BEST, PAGE, RECORDING)

SavedArms = dict[str, dict[str, Any]]


def arm_folders(names: Sequence[str]) -> list[str]:
    """A safe folder for each arm, distinct even where case is ignored."""
    taken, folders = {*UNREPORTED, *OUTPUTS, STUDY, RECIPE}, []
    for name in names:
        folder = next(option for option in numbered(slug(name)) if option.casefold() not in taken)
        taken.add(folder.casefold())
        folders.append(folder)
    return folders


def read_arms(out: Path) -> SavedArms:
    """Empty for a folder that is free to hold a study."""
    if not (out / STUDY).exists():
        for name in (*RUN_FILES, *OUTPUTS):
            if os.path.lexists(out / name):
                raise UserError(
                    f"{out} holds a {name} that is not a study's. Choose another --out."
                )
        return {}
    try:
        return dict(upgraded("study", json.loads((out / STUDY).read_bytes()), out / STUDY)["arms"])
    except UserError:
        raise
    except (AttributeError, KeyError, RecursionError, TypeError, ValueError) as error:
        raise UserError(f"{out / STUDY} is damaged. Choose another --out.") from error


def write_arms(out: Path, arms: SavedArms) -> None:
    make_writable_folder(out)
    write_text(out / STUDY, json.dumps({"format": FORMAT, "arms": arms}, indent=2) + "\n")


def holds_runs(out: Path) -> bool:
    return any(out.glob(f"*/{CONFIG}"))


def set_aside(out: Path, folders: Iterable[str | Path]) -> tuple[int, Path]:
    """Move folders of the study, undeleted. Returns how many runs they held, and where to."""
    options = (out / SET_ASIDE / name for name in numbered("version"))
    target = next(option for option in options if not option.exists())
    for folder in folders:
        # The names come from study.json, which anyone could have written.
        if (out / folder).exists() and out.resolve() in (out / folder).resolve().parents:
            with writing_to(out / folder):
                (target / folder).parent.mkdir(parents=True, exist_ok=True)
                (out / folder).rename(target / folder)
    return count_runs(target), target


def count_runs(out: Path) -> int:
    places = [set(path.relative_to(out).parts) for path in out.rglob(CONFIG)]
    return sum(not place & {SET_ASIDE, FLOOR} for place in places)
