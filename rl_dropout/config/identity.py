"""Whether two runs are the same run. Resuming, studies, workers and stored runs all ask here."""

import sys
from collections.abc import Mapping
from typing import Any

from rl_dropout.config.policies import lineage
from rl_dropout.config.tree import Config
from rl_dropout.config.user_code import recorded
from rl_dropout.learning.revisions import REVISION_OF

# Where and how safely a run is carried out. These never count.
PLACEMENT = frozenset({"device", "backend", "threads", "checkpoint_seconds"})
# How far a run goes, and how it is evaluated on the way. With others, it is still the same run.
EXTENT = frozenset(
    {"steps", "max_episodes", "evaluate_every", "evaluation_steps", "evaluation_share"}
)

# Beside the digests of settings: of the files that arguments name, and of an id's own arguments.
ENV_DATA, REGISTRATION = "env_data", "env_registration"
REVISIONS = LEARNER, POLICY = "learner_revision", "policy_revision"  # Of our own code.
METHOD = f"python-{sys.version_info.major}.{sys.version_info.minor}"  # Bytecode differs with it.

Digests = Mapping[str, str]  # By setting, each as METHOD:HASH.
Differences = dict[str, tuple[Any, Any]]


def differences(first: Config, second: Config) -> Differences:
    """The values that differ, as they are saved."""
    ours, theirs = recorded(first.flat()), recorded(second.flat())
    differing = [name for name in ours if name not in PLACEMENT and ours[name] != theirs[name]]
    return {name: (ours[name], theirs[name]) for name in differing}


def conflicts(first: Config, second: Config) -> Differences:
    """The differences that make them different runs, at any length."""
    idle = EXTENT | (first.idle_settings & second.idle_settings)
    return {name: pair for name, pair in differences(first, second).items() if name not in idle}


def revisions(config: Config) -> dict[str, str]:
    """Of the built-in algorithms that it uses, in the form of digests."""
    if not config.is_dqn:
        return {}
    exploration = config.exploration
    parts = [*lineage(config.policy), f"{recorded(exploration.bonus)} bonus"]
    parts += ["explorer"] if exploration.explorer else []
    listed = ", ".join(f"{part} {REVISION_OF[part]}" for part in parts if part in REVISION_OF)
    return {LEARNER: f"revision:{REVISION_OF['learner']}", POLICY: f"revision:{listed}"}


def obstacles(before: Config, now: Config) -> Differences:
    """What keeps a run that has reached its end under `before` from going on under `now`."""
    found = conflicts(before, now)
    if now.steps < before.steps:
        found["steps"] = before.steps, now.steps
    if now.max_episodes and not 0 < before.max_episodes <= now.max_episodes:
        found["max_episodes"] = before.max_episodes, now.max_episodes
    return found


def changed_code(before: Digests, now: Digests) -> dict[str, bool]:
    """The settings whose code or data may differ, each with whether that is certain.

    It is not where the digests were taken in different ways: by another format or another Python.
    """
    changes = {}
    for name in sorted(before.keys() | now.keys()):
        old_method, _, old = before.get(name, "").partition(":")
        new_method, _, new = now.get(name, "").partition(":")
        if old != new and (name != REGISTRATION or (old and new)):  # Older formats lack it.
            changes[name] = old_method == new_method or "" in (old_method, new_method)
    return changes


def changed_sources(before: Digests, now: Digests) -> list[str]:
    """Of the user's modules and files that both name, those that differ."""
    return sorted(name for name in before.keys() & now.keys() if before[name] != now[name])
