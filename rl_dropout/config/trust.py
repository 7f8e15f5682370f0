"""Whether to import the modules that a saved run names."""

import hashlib
import platform
from collections.abc import Container, Iterable
from pathlib import Path

from rl_dropout.config.tree import Config
from rl_dropout.config.user_code import name_of, names_module
from rl_dropout.errors import UserError

CODE_SETTINGS = ("env", "policy", "network")


def refuse_imports(
    config: Config, asked: Container[str], among: Iterable[str] = CODE_SETTINGS
) -> None:
    """Refuse to import what a saved config names and the user has not."""
    for name in among:
        value = config.flat()[name]
        if names_module(value) and name not in asked and not value.startswith("rl_dropout:"):
            raise UserError(
                f"This run's {name} is {value!r}, and importing that module runs its code. "
                "If you trust it, pass --trust (in Python, trust=True)."
            )


def origin(config: Config, out: Path) -> str:
    """Tells a run that was made here, whose modules its user named, from one that was copied in."""
    names = [name_of(config.flat()[name]) for name in CODE_SETTINGS]
    return hashlib.sha256(repr((platform.node(), out.stat().st_ino, names)).encode()).hexdigest()
