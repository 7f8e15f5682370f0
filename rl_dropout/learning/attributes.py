"""Saving the attributes of a user's policy, bonus or rule, so that a resumed run gets them back."""

import inspect
from collections import OrderedDict, deque
from typing import Any

import numpy as np

# Keys that no attribute can have: those that are lost, and those that are saved by their own state.
LOST, _NESTED = "lost attributes", "nested attributes"
_GIVEN_BY_THE_RUN = ("spec", "settings", "_since_reward", "_tally", "_runs_cells")


def attributes(part: Any) -> dict[str, Any]:
    slots = [name for kind in type(part).__mro__ for name in getattr(kind, "__slots__", ())]
    state = {}
    for name in (*getattr(part, "__dict__", ()), *slots):
        value: Any = getattr(part, name, None)
        if hasattr(value, "state_dict"):  # A torch module or optimiser.
            state[name] = value.state_dict()
        elif isinstance(value, np.random.Generator):
            state[name] = value.bit_generator.state
        elif not (name in _GIVEN_BY_THE_RUN or name.startswith("__") or inspect.isroutine(value)):
            state[name] = dict(value) if isinstance(value, dict) else value
    return state


def savable_attributes(part: Any) -> dict[str, Any]:
    """Those that a checkpoint would give back as they are, and the names of the others."""
    state = attributes(part)
    lost = [name for name, value in state.items() if not _is_plain(value)]
    nested = [name for name in state if _has_own_state(getattr(part, name, None))]
    kept = {name: value for name, value in state.items() if name not in lost}
    return kept | {key: names for key, names in ((LOST, lost), (_NESTED, nested)) if names}


def _has_own_state(value: Any) -> bool:
    return hasattr(value, "state_dict") or isinstance(value, np.random.Generator)


def _is_plain(value: Any) -> bool:
    if type(value) in (dict, OrderedDict):
        return all(map(_is_plain, [*value, *value.values()]))
    if type(value) in (list, tuple, set, deque):
        return all(map(_is_plain, value))
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in "biuf"
    is_tensor = hasattr(value, "is_leaf")  # Importing torch here would slow --help.
    return is_tensor or type(value) in (type(None), bool, int, float, str, bytes)


def restore_attributes(part: Any, state: dict[str, Any]) -> None:
    """The names of any that it could not put back are left in its attribute `LOST`."""
    missing = [
        name for name in state.get(_NESTED, ()) if not _has_own_state(getattr(part, name, None))
    ]
    if missing:  # It makes them only later, so there is nothing to load their state into.
        state = state | {LOST: [*state.get(LOST, ()), *missing]}
    for name, saved in state.items():
        value: Any = getattr(part, name, None)
        if name == _NESTED or name in missing:
            continue
        if isinstance(value, np.random.Generator):
            value.bit_generator.state = saved
        elif isinstance(value, dict) and isinstance(saved, dict):  # A Counter must stay one.
            value.clear()
            dict.update(value, saved)
        elif getattr(value, "requires_grad", False):  # An optimiser holds this very tensor.
            value.data.copy_(saved)
        elif hasattr(value, "load_state_dict"):
            value.load_state_dict(saved)
        else:
            object.__setattr__(part, name, saved)  # Works on a frozen dataclass too.
