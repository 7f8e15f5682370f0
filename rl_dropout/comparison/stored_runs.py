"""Grouping runs that already exist into arms."""

import json
from collections.abc import Sequence
from typing import Any

from rl_dropout.config.digests import ENV_DATA
from rl_dropout.config.tree import PLACEMENT
from rl_dropout.config.user_code import name_of, recorded
from rl_dropout.errors import UserError
from rl_dropout.files import PathLike, expanded
from rl_dropout.storage.run_folder import RunFolder
from rl_dropout.storage.stored_run import StoredRun, find_runs
from rl_dropout.storage.study_folder import FLOOR
from rl_dropout.storage.upgrades import UNRECORDED

# Runs that differ only in these are seeds of one arm.
_INCIDENTAL = PLACEMENT | {"seed", "steps", "evaluate_every", "evaluation_steps"}
_OF_THE_ENVIRONMENT = {"env": "its code", ENV_DATA: "its map or data"}


def gather(sources: Sequence[PathLike]) -> tuple[dict[str, list[StoredRun]], list[str]]:
    """The runs in and under `sources`, by their settings and code; and notes on any left out."""
    runs = [run for source in sources for run in find_runs(expanded(source))]
    notes = _require_one_environment(runs)
    groups: dict[str, dict[int, StoredRun]] = {}
    for run in runs:
        seeds = groups.setdefault(json.dumps(_identity(run), sort_keys=True), {})
        if twin := seeds.get(run.config.seed):
            run, twin = (run, twin) if _reach(run) > _reach(twin) else (twin, run)
            notes.append(
                f"{twin.folder} is left out: it has the settings and seed of {run.folder}."
            )
        seeds[run.config.seed] = run
    identities = [json.loads(key) for key in groups]
    names = [_arm_name(identity, identities) for identity in identities]
    return dict(zip(names, (list(seeds.values()) for seeds in groups.values()), strict=True)), notes


def stored_floor(sources: Sequence[PathLike], arms: dict[str, list[StoredRun]]) -> StoredRun | None:
    """The longest random play in these folders, of the environment that the arms had."""
    first, fitting = next(iter(arms.values()))[0], []
    for folder in [each for source in sources for each in expanded(source).glob(f"{FLOOR}/*/*")]:
        run = StoredRun.read(folder) if RunFolder(folder).is_finished else None
        if run and _world(run) == _world(first):
            fitting.append(run)
    return max(fitting, key=lambda run: run.steps, default=None)


def _world(run: StoredRun) -> list[Any]:
    code = [run.provenance.code.get(part) for part in _OF_THE_ENVIRONMENT]
    return [recorded(run.config.env), recorded(run.config.env_kwargs), *code]


def _identity(run: StoredRun) -> dict[str, Any]:
    settings = recorded(run.config.flat())
    code = [v for name, v in sorted(run.provenance.code.items()) if name not in _OF_THE_ENVIRONMENT]
    identity = {name: value for name, value in settings.items() if name not in _INCIDENTAL}
    # Sharing a world in a race changes the task.
    return identity | {"code": "-".join(code), "race": run.summary.get("race", False)}


def _reach(run: StoredRun) -> tuple[bool, int]:
    """A finished retry counts in place of a failure, but a shorter one does not hide it."""
    return run.is_finished, run.steps if not run.failure else 0


def _arm_name(identity: dict[str, Any], every: list[dict[str, Any]]) -> str:
    policy = name_of(identity["policy"])
    siblings = [other for other in every if name_of(other["policy"]) == policy]
    distinctive = [key for key in identity if any(o[key] != identity[key] for o in siblings)]
    if len(distinctive) > 3:  # The report lists them all; a legend cannot.
        return f"{policy} #{siblings.index(identity) + 1}"
    return " ".join([policy, *(f"{key}={identity[key]}" for key in distinctive)])


def _require_one_environment(runs: list[StoredRun]) -> list[str]:
    """Returns a note if that cannot be checked."""
    names = sorted({name_of(run.config.env).rpartition(":")[2] for run in runs})
    if len(names) > 1:
        raise UserError(
            f"These runs are from different environments ({', '.join(names)}), so their rewards "
            "cannot be compared. List the runs of one."
        )
    notes = []
    for part, in_words in _OF_THE_ENVIRONMENT.items():
        versions = {run.provenance.code.get(part, ""): run.folder for run in runs}
        known = [folder for digest, folder in versions.items() if not digest.startswith(UNRECORDED)]
        if len(known) > 1:
            raise UserError(
                f"These runs are from different environments: {in_words} changed between "
                f"{known[0]} and {known[1]}. List the runs of one."
            )
        if len(versions.keys() - {""}) > 1:
            notes.append(
                f"Some of these runs are too old to say whether the environment is the same in "
                f"{in_words}. If you have edited it since, they cannot be compared."
            )
    return notes
