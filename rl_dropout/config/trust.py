"""Whether to import the modules that a saved run names."""

from collections.abc import Container, Iterable

from rl_dropout.config.tree import CODE_SETTINGS, Config
from rl_dropout.config.user_code import names_module
from rl_dropout.errors import UserError


def refuse_imports(
    config: Config, asked: Container[str], among: Iterable[str] = CODE_SETTINGS
) -> None:
    """Refuse to import what a saved config names and the user has not."""
    for name in among:
        value = config.flat()[name]
        if names_module(value) and name not in asked:
            raise UserError(
                f"This run's {name} is {value!r}, and importing that module runs its code. "
                "If you trust it, pass --trust (in Python, trust=True)."
            )
