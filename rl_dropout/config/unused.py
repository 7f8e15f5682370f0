"""Settings that the user gave, and that their policy ignores."""

import dataclasses
import inspect
from collections.abc import Iterable

from rl_dropout.agents.build import model_settings_ignored
from rl_dropout.agents.settings import Exploration
from rl_dropout.config.files import ConfigFile, Table
from rl_dropout.config.precedence import layered, policy_defaults
from rl_dropout.config.tree import SETTINGS, Config, differences
from rl_dropout.config.user_code import make_policy, name_of, q_model_of

_FOR_EVERY_RULE = {"burn_in", "bonus", "bonus_scale", "action_masks"}
_RULE_SETTINGS = {field.name for field in dataclasses.fields(Exploration)} - _FOR_EVERY_RULE


def ignored_settings(config: Config) -> set[str]:
    """From what the policy and its Q-model declare. One that declares nothing may read anything."""
    policy = make_policy(config)
    ignored = model_settings_ignored(q_model_of(config), config.model)
    if config.exploration.bonus == "none":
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


def changed_in_file(file: ConfigFile, config: Config) -> Table:
    """What a user's own file changes from the defaults. A run's config.toml lists everything."""
    if file.bundled_name or file.settings.keys() == SETTINGS.keys():
        return {}
    changed = differences(layered({"env": config.env, "policy": config.policy}), config)
    return {name: value for name, value in file.settings.items() if name in changed}


def unused_notices(names: Iterable[str], subject: str) -> list[str]:
    return [f"--{name.replace('_', '-')} has no effect on {subject}." for name in sorted(names)]


def lost_bonus_notices(config: Config) -> list[str]:
    """A config that lists every setting also lists `bonus`, and can switch a policy's own off."""
    if config.exploration.bonus == "none" != policy_defaults(config.policy).get("bonus", "none"):
        return [f'{name_of(config.policy)} runs without its bonus, as bonus is set to "none".']
    return []
