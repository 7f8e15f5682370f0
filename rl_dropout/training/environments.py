"""Making the environment that a config names."""

import contextlib
import copy
import math
import re
import warnings
from collections.abc import Iterator
from typing import Any

import gymnasium
import numpy as np

from rl_dropout.agent.encoding import Encoder, Normalisation
from rl_dropout.agent.masks import KEY
from rl_dropout.config.tree import Config
from rl_dropout.config.user_code import find_env, name_of, names_module, require_present
from rl_dropout.envs.task import Env, wrappers_of
from rl_dropout.envs.tasks import task_named, task_of
from rl_dropout.errors import OLD_API, UserError, unknown


def keeps_statistics(env: Env) -> bool:
    normalising = gymnasium.wrappers.NormalizeObservation | gymnasium.wrappers.NormalizeReward
    return any(isinstance(layer, normalising) for layer in wrappers_of(env))


def share_normalisation(env: Env, encoder: Encoder, keeps_learning: bool) -> None:
    """Give any NormalizeObservation the agent's statistics, and from then on the agent its."""
    layers = wrappers_of(env)
    for depth, layer in enumerate(layers):
        if isinstance(layer, gymnasium.wrappers.NormalizeObservation):
            if encoder.normalisation:  # Its weights suit those that it was trained with.
                vars(layer.obs_rms).update(copy.deepcopy(encoder.normalisation.moments))
                layer.update_running_mean = keeps_learning
            if keeps_learning or not encoder.normalisation:
                is_last = all(map(_keeps_observations, layers[:depth]))
                encoder.normalisation = Normalisation(vars(layer.obs_rms), layer.epsilon, is_last)
            encoder.normaliser = None
            return


def _keeps_observations(wrapper: Any) -> bool:
    """But for their shape, or for clipping the rare ones."""
    before, after = wrapper.env.observation_space.shape, wrapper.observation_space.shape
    if before is None or after is None or math.prod(before) != math.prod(after):
        return False
    usual = np.linspace(-3, 2, math.prod(before), dtype=np.float32)
    change = wrapper.observation if isinstance(wrapper, gymnasium.ObservationWrapper) else np.ravel
    return np.allclose(np.ravel(change(usual.reshape(before))), usual)


def counts_whole_games(env: Env) -> bool:
    """Whether a wrapper will report each return: Gymnasium's, or Stable-Baselines3's."""
    names = {type(layer).__name__ for layer in wrappers_of(env)}
    return bool(names & {"RecordEpisodeStatistics", "Monitor"})


def wrapper_cautions(env: Env, encoder: Encoder, is_resumed: bool) -> Iterator[str]:
    """For wrappers that hide a mask, or whose running statistics differ from run to run."""
    wrappers = gymnasium.wrappers
    kinds = [type(layer) for layer in wrappers_of(env)]
    if wrappers.NormalizeReward in kinds:
        inside = kinds[kinds.index(wrappers.NormalizeReward) :]
        if wrappers.RecordEpisodeStatistics not in inside:
            yield (
                "Its rewards are in the moving units of NormalizeReward, so its scores do not "
                "compare. Remove that wrapper, or put RecordEpisodeStatistics inside it."
            )
    parts = [getattr(layer.observation_space, "spaces", ()) for layer in wrappers_of(env)]
    has_mask = [isinstance(each, dict) and KEY in each for each in parts]
    if wrappers.FlattenObservation in kinds and any(has_mask) and not has_mask[0]:
        yield (
            f"FlattenObservation hides the observation's {KEY}, so that one is not obeyed. "
            "Remove the wrapper: a Dict needs none."
        )
    if is_resumed and keeps_statistics(env):
        yield "It was resumed, which a normalising wrapper keeps from being exact."
    if encoder.normalisation and not encoder.normalisation.is_last:
        yield (
            "A wrapper changes its observations after NormalizeObservation, so a loaded agent "
            "cannot take raw ones. Remove NormalizeObservation: the agent scales its own inputs."
        )


@contextlib.contextmanager
def exits_as_failures() -> Iterator[None]:
    try:
        yield
    except SystemExit as exit:
        error = UserError(
            f"The environment, or other code of yours, called sys.exit({exit.code!r})."
        )
        for note in getattr(exit, "__notes__", ()):
            error.add_note(note)
        raise error from exit


def make_env(config: Config, rendered: bool = False) -> Env:
    if not config.env:
        raise UserError("No environment is named. Give one with --env (in Python, env=...).")
    maker = find_env(config.env)
    require_present("env_kwargs", config.env_kwargs)
    kwargs = config.env_kwargs | ({"render_mode": "rgb_array"} if rendered else {})
    cannot_render = UserError(f"{name_of(config.env)} has no rgb_array render mode to watch it by.")
    task = task_named(config.env)
    task.register()
    if config.model.preprocess:
        kwargs = dict(task.arguments) | kwargs
    try:
        if isinstance(maker, str):
            # The checker would only warn of what the encoder copes with or refuses.
            options: dict[str, Any] = {"disable_env_checker": True} | kwargs
            with warnings.catch_warnings():  # This warning becomes `cannot_render`.
                warnings.filterwarnings("ignore", ".*not in the possible render_modes")
                env = gymnasium.make(maker, **options)
        else:
            env = maker(**kwargs)
    except (gymnasium.error.Error, ImportError) as error:
        name = name_of(config.env)
        alike = [known for known in gymnasium.registry if _bare(known) == _bare(name)]
        if alike and name not in alike and isinstance(error, gymnasium.error.NameNotFound):
            raise unknown("env", name, gymnasium.registry, alike[-1]) from error
        hint = " Its module has no function of that name either." if names_module(maker) else ""
        hint = hint if isinstance(error, gymnasium.error.NameNotFound) else ""
        raise UserError(f"Cannot make the environment {name!r}: {error}{hint}") from error
    except (TypeError, KeyError, ValueError, AssertionError) as error:
        if rendered and "'render_mode'" in str(error).partition(" was raised from")[0]:
            raise cannot_render from error
        if re.search("must inherit from the gymnasium.Env|Gym is incompatible", str(error)):
            raise UserError(f"{name_of(config.env)} is not a gymnasium.Env. {OLD_API}") from error
        if lacking := re.match(r".* missing \d+ required .*?: '[^ ]*'", str(error)):
            raise UserError(f"{lacking[0]}. Give its arguments with --env-kwargs.") from error
        if isinstance(error, UserError) or not config.env_kwargs:
            raise
        cause = str(error).partition(" was raised from")[0]
        raise UserError(
            f"{name_of(config.env)} does not accept the arguments {config.env_kwargs}: {cause}."
        ) from error
    if isinstance(env, gymnasium.vector.VectorEnv):
        raise UserError(
            "This is a vector environment, and a run steps a single one. Use gymnasium.make in "
            "place of make_vec. A study runs its seeds in parallel by itself."
        )
    if not isinstance(env, gymnasium.Env):
        if hasattr(env, "possible_agents"):
            raise UserError(
                f"{type(env).__name__} has several agents, as PettingZoo's games do, and a run has "
                "one. Write a gymnasium.Env around it that plays the others."
            )
        if hasattr(env, "step"):
            raise UserError(f"{type(env).__name__} is not a gymnasium.Env. {OLD_API}")
        raise UserError(f"The env function returned {env!r}, which is not a gymnasium.Env.")
    if rendered and "rgb_array" not in env.metadata.get("render_modes", ()):
        raise cannot_render
    task_of(env).start_run(config.fixed)
    return task_of(env).preprocessed(env) if config.model.preprocess else env


def _bare(env_id: str) -> str:
    """Without its namespace, version, capitals and punctuation."""
    return re.sub(r".*/|-v\d+$|[-_ ]", "", env_id).casefold()
