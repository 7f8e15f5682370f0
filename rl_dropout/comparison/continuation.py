"""Going on with a study in a folder that already holds one.

An arm whose code was edited starts again. Any other keeps the settings that it began with: what the
user sets must agree with them, and a default that has changed since gives way. Only its steps
may grow.
"""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rl_dropout.comparison.plan import Candidate, PlannedArm
from rl_dropout.comparison.settings import Study
from rl_dropout.config.files import Table
from rl_dropout.config.precedence import policy_defaults
from rl_dropout.config.tree import CODE_SETTINGS, PLACEMENT, SETTINGS, TABLES, Config
from rl_dropout.config.user_code import recorded, restored
from rl_dropout.errors import UserError

# These decide which candidate of a sweep wins.
_DECIDING = ("tuning_seeds", "tuning_steps", "metric", "window", "threshold")
# Never taken from the folder, as they may name modules and files that the user has not.
_NEVER_ADOPTED = {*CODE_SETTINGS, *TABLES, "folder"}


def record_of(arm: PlannedArm, study: Study, code: dict[str, str], config_name: str) -> Table:
    """The arm as study.json holds it."""
    settings = _settings(arm.config)
    return {
        "folder": arm.folder,
        "settings": settings,
        "sweep": recorded(arm.sweep),
        "candidates": [
            {name: value for name, value in _settings(c.config).items() if value != settings[name]}
            for c in arm.candidates
        ],
        "tuning": {name: recorded(getattr(study, name)) for name in _DECIDING if arm.sweep},
        "code": code,
        "asked": sorted(arm.asked),
        "config": config_name,
        "placement": {"backend": arm.config.backend},
    }


def _settings(config: Config) -> Table:
    return {name: recorded(value) for name, value in config.flat().items() if name not in PLACEMENT}


def as_begun(arm: PlannedArm, now: Table, saved: Table, out: Path) -> tuple[PlannedArm, Table]:
    """The arm with the settings that it has in the folder, and those that overrode a default."""
    if "steps" in now["asked"] and now["settings"]["steps"] > saved["settings"]["steps"]:
        saved = saved | {"settings": saved["settings"] | {"steps": now["settings"]["steps"]}}
    fixed = _NEVER_ADOPTED | {*now["asked"], *saved["asked"], *_DECIDING}
    is_other_config = saved["config"] not in (None, now["config"])
    ours, theirs = _flat(now), _flat(saved)
    for name in [name for name in ours if name in theirs and ours[name] != theirs[name]]:
        if name in fixed or is_other_config:
            raise UserError(
                f"{out} holds a study in which {arm.name!r} has {name} = {theirs[name]!r}, "
                f"not {ours[name]!r}. Use the same settings, or another --out."
            )

    if now["sweep"] == saved["sweep"]:
        bases = arm.candidates
    else:
        bases = [Candidate(restored(choice), arm.config) for choice in saved["candidates"]]
    candidates = [
        Candidate(base.choice, _with(base.config, saved["settings"] | changes))
        for base, changes in zip(bases, saved["candidates"], strict=True)
    ]
    config, sweep = _with(arm.config, saved["settings"]), saved["sweep"]
    adopted = {name: v for name, v in saved["settings"].items() if v != now["settings"][name]}
    arm = dataclasses.replace(arm, config=config, sweep=sweep, candidates=candidates)
    # Its new seeds use the backend of its old ones, unless the user moves it.
    placement = {} if {"backend", "device"} & arm.asked else saved["placement"]
    return arm.changed(lambda config: config.replace(**placement)), adopted


def like_its_peers(
    arm: PlannedArm, adopted: Sequence[Table], peers: Sequence[Config]
) -> PlannedArm:
    """An arm that is new to the study gets the older defaults too, or the test would be unfair."""
    overridden = {name for table in adopted for name in table} - arm.asked
    shared = {}
    for name in overridden:
        values = [peer.flat()[name] for peer in peers if name not in policy_defaults(peer.policy)]
        if values and all(value == values[0] for value in values):
            shared[name] = values[0]

    def change(config: Config) -> Config:
        own = {*policy_defaults(config.policy), *arm.sweep}
        return config.replace(**{name: shared[name] for name in shared.keys() - own})

    return arm.changed(change)


def _flat(record: Table) -> Table:
    extras = {"folder": record["folder"], "sweep": record["sweep"]}
    return dict(record["settings"] | extras | record["tuning"])


def _with(config: Config, saved: dict[str, Any]) -> Config:
    names = (saved.keys() & SETTINGS.keys()) - _NEVER_ADOPTED
    return config.replace(**{name: saved[name] for name in names})
