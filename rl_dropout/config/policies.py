"""From the setting `policy` to its class, and to an object for one run."""

import copy
from typing import Any

from rl_dropout.config.tree import Config
from rl_dropout.config.user_code import checked_arguments, loaded, name_of, parameters_taken
from rl_dropout.errors import UserError
from rl_dropout.learning.policies import POLICIES, Policy


def find_policy(setting: Any) -> Any:
    """The class, or the object, behind the `policy` setting."""
    source = loaded("policy", setting)
    source = POLICIES[source] if isinstance(setting, str) and setting in POLICIES else source
    if not issubclass(source if isinstance(source, type) else type(source), Policy):
        raise UserError(f"{name_of(setting)} must be a subclass of rl_dropout.Policy.")
    return source


def lineage(policy: Any) -> list[str]:
    """The names of its class and then of each ancestor, as the `policy` setting spells them."""
    source, built_in = find_policy(policy), {kind: name for name, kind in POLICIES.items()}
    kinds = (source if isinstance(source, type) else type(source)).__mro__
    names = []
    for kind in kinds:
        names.append(built_in.get(kind, f"{kind.__module__}:{kind.__qualname__}"))
        if kind in built_in:  # `count` descends from `epsilon-greedy`, but is its own policy.
            break
    return names


def q_model_of(config: Config) -> Any:
    """As a setting gives one: by a built-in name, as module:Class, or as a class."""
    chosen = config.model.q_model
    return find_policy(config.policy).q_model if chosen == "auto" else chosen


def make_policy(config: Config) -> Policy:
    """A new policy object for one run."""
    source, name = find_policy(config.policy), name_of(config.policy)
    given = config.policy_kwargs
    if given and not isinstance(source, type):
        raise UserError(f"policy_kwargs cannot reach {name}. Pass its class, and not an object.")
    arguments = checked_arguments("policy_kwargs", given, name, parameters_taken(source, given))
    try:
        policy: Policy = source(**arguments) if isinstance(source, type) else copy.deepcopy(source)
    except (TypeError, ValueError) as error:
        raise UserError(f"Cannot make the policy {name}: {error}.") from error
    if type(policy).act is Policy.act:
        raise UserError(f"{name} needs a method act(self, q, step, rng).")
    vars(policy)["settings"] = config.exploration  # Works on a frozen dataclass too.
    return policy
