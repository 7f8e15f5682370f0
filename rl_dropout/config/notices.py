"""Telling the user what became of their settings: each one's source, and any surprises."""

import dataclasses
import inspect
import json
from collections.abc import Iterable
from typing import Any

from rl_dropout.config.identity import differences
from rl_dropout.config.layers import Level
from rl_dropout.config.policies import make_policy, q_model_of
from rl_dropout.config.resolve import Resolved
from rl_dropout.config.tree import SETTINGS, Config
from rl_dropout.config.user_code import recorded
from rl_dropout.learning.build import model_settings_ignored
from rl_dropout.learning.settings import Exploration

_FOR_EVERY_RULE = {"burn_in", "bonus", "bonus_scale", "action_masks", "explorer", "plan"}
_RULE_SETTINGS = {field.name for field in dataclasses.fields(Exploration)} - _FOR_EVERY_RULE


def explanation(resolved: Resolved) -> str:
    """A line for each setting, with its value and its source."""
    lines = []
    for name, value in resolved.config.flat().items():
        assignment = f"{name} = {_shown(value)}"
        lines.append(f"{assignment:<44}  # {resolved.sources[name].name}")
    return "\n".join(lines)


def notices(resolved: Resolved) -> list[str]:
    """For a lone run."""
    policy = resolved.config.name
    return [*unused_notices(unused(resolved), policy), *override_notices(resolved, policy)]


def unused(resolved: Resolved) -> set[str]:
    """The settings that the user changed from the defaults, and that the policy ignores."""
    changed = differences(resolved.up_to(Level.PRESET), resolved.config)
    names = resolved.asked & changed.keys() & ignored_settings(resolved.config)
    # A run's own file lists every setting, used or not.
    whole = {layer.name for layer in resolved.layers if layer.settings.keys() == SETTINGS.keys()}
    return {name for name in names if resolved.sources[name].name not in whole}


def unused_notices(names: Iterable[str], subject: str) -> list[str]:
    return [f"--{name.replace('_', '-')} has no effect on {subject}." for name in sorted(names)]


def override_notices(resolved: Resolved, subject: str) -> list[str]:
    """Where a setting that was not written for this policy replaces a part of its preset."""
    presets = [layer for layer in resolved.layers if layer.level == Level.PRESET]
    changed = differences(resolved.up_to(Level.PRESET), resolved.config)
    by_source: dict[str, list[str]] = {}
    for name, (own, given) in changed.items():
        source = resolved.sources[name]
        if (
            source.is_shared
            and resolved.config.is_dqn
            and any(name in preset.settings for preset in presets)
        ):
            change = f"{name} = {_shown(given)}, not {_shown(own)}"
            by_source.setdefault(source.name, []).append(change)
    return [
        f"The preset of {subject} is overridden by {source}: {'; '.join(changes)}."
        for source, changes in by_source.items()
    ]


def _shown(value: Any) -> str:
    return json.dumps(recorded(value), ensure_ascii=False)


def ignored_settings(config: Config) -> set[str]:
    """From what the policy and its Q-model declare. One that declares nothing may read anything."""
    if not config.is_dqn:
        return set(config.idle_settings)
    policy = make_policy(config)
    exploration, model = config.exploration, config.model
    if exploration.explores_by_members:  # Their network is never the user's.
        model = dataclasses.replace(model, network="")
    ignored = model_settings_ignored(q_model_of(config), model) | config.idle_settings
    ignored |= {"bonus_scale"} if exploration.explorer else {"explorer_kwargs"}
    if not (exploration.explorer or exploration.redraw_in_loops):
        ignored.add("plan")
    if exploration.bonus == "none":
        ignored |= {"bonus_scale", "bonus_kwargs"}
    for ancestor in type(policy).__mro__:
        if "reads" in vars(ancestor):
            read = set(policy.reads)
            if "hold_mask" in read and config.exploration.hold_mask:
                read |= {"hold_steps", "redraw_in_loops"}
            return ignored | (_RULE_SETTINGS - read)
        if any(map(inspect.isfunction, vars(ancestor).values())):
            break
    return ignored
