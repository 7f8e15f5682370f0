"""Making the environment that a config names."""

import warnings
from typing import Any

import gymnasium

from rl_dropout.config.tree import Config
from rl_dropout.config.user_code import import_module, name_of, names_module, require_present
from rl_dropout.errors import UserError, unknown


def make_env(config: Config, rendered: bool = False) -> gymnasium.Env[Any, Any]:
    require_present("env", config.env)
    require_present("env_kwargs", config.env_kwargs)
    kwargs = config.env_kwargs | ({"render_mode": "rgb_array"} if rendered else {})
    cannot_render = UserError(f"{name_of(config.env)} has no rgb_array render mode to watch it by.")
    if names_module(config.env):
        import_module(config.env.partition(":")[0])
    try:
        if isinstance(config.env, str):
            # The checker would only warn of what the encoder copes with or refuses.
            options: dict[str, Any] = {"disable_env_checker": True} | kwargs
            with warnings.catch_warnings():  # This warning becomes `cannot_render`.
                warnings.filterwarnings("ignore", ".*not in the possible render_modes")
                env = gymnasium.make(config.env, **options)
        else:
            env = config.env(**kwargs)
    except (gymnasium.error.Error, ImportError) as error:
        name = name_of(config.env)
        if (ours := f"rl_dropout/{name}") in gymnasium.registry:
            raise unknown("env", name, gymnasium.registry, ours) from error
        raise UserError(f"Cannot make the environment {name!r}: {error}") from error
    except (TypeError, KeyError, ValueError, AssertionError) as error:
        if rendered and "'render_mode'" in str(error).partition(" was raised from")[0]:
            raise cannot_render from error
        if isinstance(error, UserError) or not config.env_kwargs:
            raise
        cause = str(error).partition(" was raised from")[0]
        raise UserError(
            f"{name_of(config.env)} does not accept the arguments {config.env_kwargs}: {cause}."
        ) from error
    if not isinstance(env, gymnasium.Env):
        raise UserError(f"The env function returned {env!r}, which is not a gymnasium.Env.")
    if rendered and "rgb_array" not in env.metadata.get("render_modes", ()):
        raise cannot_render
    return env
