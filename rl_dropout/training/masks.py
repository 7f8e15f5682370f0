"""Reading which actions are legal, in any of the three ways that environments say so."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from rl_dropout.agents.types import Mask
from rl_dropout.envs.task import Env
from rl_dropout.errors import UserError

KEY, METHOD = "action_mask", "action_masks"
_WAY_OUT = "To ignore masks, pass --no-action-masks."


def checked_mask(given: Any, n_actions: int, may_be_empty: bool = False) -> Mask | None:
    """A new array of booleans. None for an empty mask, where that is allowed."""
    values = np.asarray(given)
    mask: Mask = values.astype(bool).ravel()
    if len(mask) != n_actions or (values.dtype != bool and (values.ravel() != mask).any()):
        raise UserError(
            f"An action mask must hold a 0 or 1 for each of the {n_actions} actions, not "
            f"{str(given)[:80]}. {_WAY_OUT}"
        )
    if np.count_nonzero(mask):
        return mask
    if may_be_empty:
        return None
    raise UserError(
        "The action mask is empty, but the episode has not ended. End it there, or keep one "
        f"action legal. {_WAY_OUT}"
    )


def mask_in(observation: Any) -> Any:
    return observation.get(KEY) if isinstance(observation, Mapping) else None


class MaskReader:
    def __init__(self, env: Env, n_actions: int) -> None:
        self._n_actions = n_actions
        space = env.observation_space
        self._is_observed = isinstance(space, spaces.Dict) and KEY in space.spaces
        self._method = env.get_wrapper_attr(METHOD) if env.has_wrapper_attr(METHOD) else None
        self._env = env
        self.is_only_in_info = not self._is_observed and self._method is None

    def read(self, observation: Any, info: Mapping[str, Any], is_last: bool) -> Mask | None:
        given = info.get(KEY)
        if given is None and self._is_observed:
            given = observation[KEY]
        if given is None and self._method is not None:
            given = self._method() if callable(self._method) else self._env.get_wrapper_attr(METHOD)
        return None if given is None else checked_mask(given, self._n_actions, is_last)
