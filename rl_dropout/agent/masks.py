"""Which actions are legal."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rl_dropout.errors import UserError
from rl_dropout.learning.types import Mask
from rl_dropout.tables.eligibility import index_of

KEY = "action_mask"  # In an observation, or in `info`.
_WAY_OUT = "To ignore masks, pass --no-action-masks."


def checked_mask(given: Any, n_actions: int, may_be_empty: bool = False) -> Mask | None:
    """A new array of booleans. None for an empty mask, where that is allowed."""
    values = np.asarray(given)
    mask: Mask = values.astype(bool).ravel()
    if len(mask) != n_actions or (values.dtype != bool and (values.ravel() != mask).any()):
        raise unfit_mask(given, f"the {n_actions} actions")
    if np.count_nonzero(mask):
        return mask
    if may_be_empty:
        return None
    raise UserError(
        "The action mask is empty, but the episode has not ended. End it there, or keep one "
        f"action legal. {_WAY_OUT}"
    )


def by_names(mask: Any, actions: Sequence[str]) -> Any:
    """A mask that names a table's actions becomes one by position. What it omits is illegal."""
    is_by_position = hasattr(mask, "iloc") and mask.index.tolist() == list(range(len(actions)))
    if isinstance(mask, Mapping) or (hasattr(mask, "iloc") and not is_by_position):
        given = dict(mask.items())
    else:
        names = mask.split("|") if isinstance(mask, str) else mask
        names = list(names) if isinstance(names, set | frozenset) else np.ravel(names).tolist()
        are_flags = len(names) == len(actions) and all(each in (0, 1) for each in names)
        if are_flags or not (isinstance(mask, set) or any(isinstance(n, str) for n in names)):
            return mask
        given = dict.fromkeys(names, True)
    flags = {index_of(name, actions): flag for name, flag in given.items()}
    return [flags.get(index, False) for index in range(len(actions))]


def observed(observation: Any, space: dict[str, Any], widths: tuple[int, int]) -> Any:
    """The mask inside an observation, or a batch of them. Of stacked frames, it is the newest."""
    shape = np.shape(space["parts"][KEY].get("bounds"))
    is_stacked = len(shape) == 2 and shape[0] > 1 and shape[1] in widths
    return observation[KEY][..., -1, :] if is_stacked else observation[KEY]


def unfit_mask(given: Any, things: str) -> UserError:
    return UserError(
        f"An action mask must hold a 0 or 1 for each of {things}, not {str(given)[:80]}. {_WAY_OUT}"
    )
