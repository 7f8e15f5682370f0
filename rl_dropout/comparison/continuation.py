"""Going on with a study in a folder that already holds one.

An arm whose code was edited starts again. Any other keeps the settings that it began with: what the
user sets must agree with them, and a default that has changed since gives way.
"""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from rl_dropout.comparison.plan import Candidate, PlannedArm
from rl_dropout.config.identity import PLACEMENT, changed_code, differences, obstacles
from rl_dropout.config.layers import Level, Table
from rl_dropout.config.resolve import Resolved
from rl_dropout.config.tree import CODE_SETTINGS, TABLES, Config
from rl_dropout.config.user_code import recorded
from rl_dropout.errors import UserError

# Never taken from the folder, as they may name modules and files that the user has not.
_NEVER_ADOPTED = {*CODE_SETTINGS, *TABLES, "init_from"} - {"bonus_kwargs"}


def record_of(
    arm: PlannedArm, code: dict[str, str], config_name: str, has_old_looks: bool
) -> Table:
    """The arm as study.json holds it."""
    config = arm.resolved.config
    changes = [differences(config, candidate.resolved.config) for candidate in arm.candidates]
    return {
        "folder": arm.folder,
        "settings": {k: v for k, v in recorded(config.flat()).items() if k not in PLACEMENT},
        "sweep": recorded(arm.sweep),
        "candidates": [{name: value for name, (_, value) in each.items()} for each in changes],
        "code": code,
        "asked": sorted(arm.resolved.asked),
        "config": config_name,
        "has_old_looks": has_old_looks,
        "placement": {"backend": config.backend},
    }


def is_edited(arm: PlannedArm, code: dict[str, str], saved: Table) -> bool:
    """Its code is known to differ, or the `defaults` of a class of the user's do."""
    changes = differences(Config().replace(**saved["settings"]), arm.resolved.config)
    sources = [arm.resolved.sources[name] for name in changes.keys() - saved["asked"]]
    has_new_defaults = any(each.is_users and each.level == Level.PRESET for each in sources)
    return has_new_defaults or any(changed_code(saved["code"], code).values())


def as_begun(arm: PlannedArm, saved: Table, config_name: str, out: Path) -> PlannedArm:
    """The arm with the settings that it has in the folder."""

    def refusal(name: str, theirs: object, ours: object) -> UserError:
        return UserError(
            f"{out} holds a study in which {arm.name!r} has {name} = {theirs!r}, not {ours!r}. "
            "Use the same settings, or another --out."
        )

    def kept(resolved: Resolved, settings: Table) -> Resolved:
        before = Config().replace(**settings)
        changes = differences(before, resolved.config)
        blocking = obstacles(before, resolved.config)
        fixed = _NEVER_ADOPTED | set(saved["asked"])
        # Its new seeds use the backend of its old ones, unless the user moves it.
        older = {} if {"backend", "device"} & resolved.asked else dict(saved["placement"])
        for name, (theirs, ours) in changes.items():
            if name in resolved.asked:
                if name in blocking:
                    raise refusal(name, theirs, ours)
            elif name in fixed or saved["config"] not in (None, config_name):
                raise refusal(name, theirs, ours)
            else:
                older[name] = theirs
        return resolved.changed(**older)

    for name, ours in (("folder", arm.folder), ("sweep", recorded(arm.sweep))):
        if saved[name] != ours:
            raise refusal(name, saved[name], ours)
    candidates = [
        Candidate(candidate.choice, kept(candidate.resolved, saved["settings"] | changes))
        for candidate, changes in zip(arm.candidates, saved["candidates"], strict=True)
    ]
    resolved = kept(arm.resolved, saved["settings"])
    return dataclasses.replace(arm, resolved=resolved, candidates=candidates)


def with_defaults_of(peers: Sequence[PlannedArm], arm: PlannedArm) -> PlannedArm:
    """An arm that is new to the study gets its older defaults too, or the test would be unfair."""

    def is_shared_default(resolved: Resolved, name: str) -> bool:
        source = resolved.sources[name]
        return not source.is_users and (source.level <= Level.TASK or source.is_shared)

    older: Table = {}
    for peer in peers:
        for name, (_, value) in peer.resolved.departures.items():
            if is_shared_default(peer.resolved, name):
                older[name] = value

    def change(resolved: Resolved) -> Resolved:
        return resolved.changed(
            **{k: v for k, v in older.items() if is_shared_default(resolved, k)}
        )

    return arm.changed(change)
