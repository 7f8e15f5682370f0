"""Which exploration policy works on your problem, with error bars.

Importing this package registers the environments. Everything heavier loads on first use.
"""

import importlib
from typing import TYPE_CHECKING, Any

from rl_dropout.envs import register_environments
from rl_dropout.errors import UserError

if TYPE_CHECKING:
    from rl_dropout import uncertainty
    from rl_dropout.agent.agent import Agent
    from rl_dropout.agent.loading import load_agent
    from rl_dropout.comparison.compare import compare
    from rl_dropout.config.tree import Config
    from rl_dropout.learning.bonuses.base import Bonus
    from rl_dropout.learning.models.base import QModel
    from rl_dropout.learning.policies import Policy, QView, best_action
    from rl_dropout.training.train import train

__all__ = [
    "Agent",
    "Bonus",
    "Config",
    "Policy",
    "QModel",
    "QView",
    "UserError",
    "best_action",
    "compare",
    "load_agent",
    "train",
    "uncertainty",
]

register_environments()

_HOMES = {
    "Agent": "agent.agent",
    "Bonus": "learning.bonuses.base",
    "QModel": "learning.models.base",
    "Config": "config.tree",
    "Policy": "learning.policies",
    "QView": "learning.policies",
    "best_action": "learning.policies",
    "compare": "comparison.compare",
    "load_agent": "agent.loading",
    "train": "training.train",
}


def __getattr__(name: str) -> Any:
    if name == "uncertainty":
        return importlib.import_module(f"{__name__}.uncertainty")
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
