"""Between an environment's actions and a network's outputs. Each combination is one output."""

import itertools
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete

from rl_dropout.agent.action_spaces import (
    Description,
    assembled,
    describe_actions,
    is_one_choice,
    leaves,
    levels_of,
    width,
)
from rl_dropout.agent.masks import by_names, checked_mask, unfit_mask
from rl_dropout.errors import UserError
from rl_dropout.learning.types import Array, Mask
from rl_dropout.tables.cells import is_number
from rl_dropout.tables.eligibility import index_of

_AMBIGUOUS = (
    "These actions have as many options as combinations, and a flat mask is read as the options "
    "of each choice in turn. To leave no doubt, give a tuple with one mask for each choice."
)


class Actions:
    """One discrete choice at a step."""

    def __init__(
        self, space: Description, bins: Sequence[int] = (), names: Sequence[str] = ()
    ) -> None:
        self.space, self._names, self._levels = space, list(names), levels_of(space, bins)
        self._is_numbered = bool(names) and all(map(is_number, names))
        self._leaves = [leaf for leaf, _ in leaves(space)]
        self.is_binary: bool = space.get("is_binary", False)
        self._is_continuous = np.array(
            [leaf["kind"] == "box" for leaf in self._leaves for _ in range(width(leaf))]
        )
        sizes = np.array([len(each) for each in self._levels])
        choices = np.indices(sizes.tolist()).reshape(len(sizes), -1)
        self.count: int = choices.shape[1]
        self.every: Mask = np.ones(self.count, bool)
        # By output: its action, and the places in a mask of options that must all allow it.
        self.rows: Array = np.column_stack(list(map(np.take, self._levels, choices)))
        self._options: list[int] = sizes[~self._is_continuous].tolist()
        self.places: Array = choices[~self._is_continuous].T + np.cumsum([0, *self._options])[:-1]
        if not self._options:
            self._options, self.places = [self.count], np.arange(self.count)[:, None]
        self.mask_width, self._first = sum(self._options), int(self.rows[0, 0])

    @property
    def grid(self) -> str:
        """In words, if there is one."""
        shown = [
            f"[{', '.join(f'{level:.4g}' for level in each)}]"
            if len(each) < 10
            else f"[{len(each)} levels from {each[0]:.4g} to {each[-1]:.4g}]"
            for each in itertools.compress(self._levels, self._is_continuous)
        ]
        grid = f"The continuous actions lie on the grid {' by '.join(shown)}"
        return f"{grid}: {self.count:,} actions in all. action_bins changes it." if shown else ""

    def action(self, index: int, exact: Array | None = None) -> Any:
        """As the environment takes it. A fixed rule's `exact` row may lie off the grid."""
        return index + self._first

    def batches(self) -> list[Array]:
        """For each leaf of the space: every action, and then one that is none of them."""
        ends, batches = np.cumsum([width(leaf) for leaf in self._leaves]), []
        for leaf, rows in zip(self._leaves, np.split(self.rows, ends[:-1], axis=1), strict=True):
            is_float = np.dtype(leaf.get("dtype", int)).kind == "f"
            rows = np.vstack([rows, rows[0] - (np.nan if is_float else 1)])
            dtype = leaf["dtype"] if is_float else np.int64
            batches.append(rows.reshape(len(rows), *leaf.get("shape", ())).astype(dtype))
        return batches

    def names(self) -> list[str]:
        return self._names or list(map(self.name_of, self.rows))

    def name_of(self, row: Array) -> str:
        return f"action {row[0]:.0f}"

    def checked(self, action: Any, subject: str, clips: bool = False) -> tuple[int, Array | None]:
        """The nearest output, and the action's own row if there is a grid for it to miss."""
        is_plain = type(self) is Actions and isinstance(action, int | np.integer)
        if is_plain and 0 <= int(action) - self._first < self.count:  # A rule asks on every step.
            return int(action) - self._first, None
        row, low, high = self._row_of(action), self.rows[0], self.rows[-1]
        if clips:
            # Logs often hold actions a little beyond the bounds. Far ones are in other units.
            is_near = np.abs(row - row.clip(low, high)) <= high - low
            row = np.where(self._is_continuous & is_near, row.clip(low, high), row)
        if not ((low <= row) & (row <= high) & (self._is_continuous | (row == row.round()))).all():
            named = f": {', '.join(self._names)}" if self._names else ""
            first, last = (_plain(self.action(index)) for index in (0, self.count - 1))
            raise UserError(f"{subject} {action!r}, but the actions are {first} to {last}{named}.")
        nearest = int(np.abs(self.rows - row).sum(axis=1).argmin())
        return nearest, row if self._is_continuous.any() else None

    def _row_of(self, action: Any) -> Array:
        """NaN if it does not have the form of an action."""
        if isinstance(action, str):
            action = self._names.index(action) if action in self._names else None
        try:
            parts = [_numbers(leaf, part) for leaf, part in leaves(self.space, action)]
        except (ValueError, TypeError, LookupError):
            return np.full(len(self._levels), np.nan)
        return np.concatenate(parts, dtype=float)

    def legal(self, mask: Any, may_be_empty: bool) -> Mask | None:
        if self._names and not (isinstance(mask, np.ndarray) and mask.dtype == bool):
            mask = by_names(mask, self._names)
        return checked_mask(mask, self.count, may_be_empty)

    def named(self, action: Any) -> Any:
        """Where a table's actions are numbered, a number is a name, and not a position."""
        if not (self._is_numbered and isinstance(action, int | float | np.number)):
            return action
        return self._names[index_of(action, self._names)]

    def allowed_by(self, flat: Array) -> Mask:
        """As in Gymnasium, a choice with no legal option takes its first."""
        if self.is_binary and 2 * len(flat) == self.mask_width:
            flat = _options_of_switches(flat)
        if len(flat) != self.mask_width:  # It is over whole combinations.
            return np.asarray(flat != 0)
        allowed = (flat != 0)[self.places]
        is_fallback = ~allowed.any(axis=0) & (self.places == self.places[0])
        return np.asarray((allowed | is_fallback).all(axis=1) & flat.any())


class Combinations(Actions):
    """Several choices at once, or continuous ones on a grid. The last changes fastest."""

    def action(self, index: int, exact: Array | None = None) -> Any:
        numbers = iter((self.rows[index] if exact is None else exact).tolist())

        def next_part(leaf: Description) -> Any:
            if "shape" not in leaf:
                return int(next(numbers))
            return np.fromiter(numbers, leaf["dtype"], width(leaf)).reshape(leaf["shape"])

        return assembled(self.space, next_part)

    def name_of(self, row: Array) -> str:
        shown = (f"{value:.0f}" if value.is_integer() else f"{value:.3g}" for value in row)
        return ("" if self.is_binary else " ").join(shown)

    def legal(self, mask: Any, may_be_empty: bool) -> Mask | None:
        things = f"the choices' options, which number {self._options}, or the {self.count} actions"
        try:
            parts = self._mask_parts(mask)
        except UserError:
            raise
        except (ValueError, TypeError, LookupError) as error:
            raise unfit_mask(mask, f"{things} ({error})") from error
        flat, lengths = np.concatenate(parts), [len(part) for part in parts]
        is_joined = len(parts) in (1, len(flat))
        is_whole = len(flat) == self.count != self.mask_width and not isinstance(mask, tuple)
        fits = is_whole or lengths == self._options or (is_joined and len(flat) == self.mask_width)
        if not (fits and {0, 1} >= set(flat.tolist())):
            raise unfit_mask(mask, things)
        if is_joined and self.count == self.mask_width and len(self._options) > 1:
            warnings.warn(_AMBIGUOUS, stacklevel=2)
        return checked_mask(self.allowed_by(flat), self.count, may_be_empty)

    def _mask_parts(self, mask: Any) -> list[Array]:
        """A mask that follows the space, as Gymnasium's do, has None for a part that is free."""
        is_by_part = isinstance(mask, Mapping) or (
            isinstance(mask, tuple | list) and not all(map(np.isscalar, mask))
        )
        has_parts = self.space["kind"] == "parts" and is_by_part
        if has_parts and isinstance(mask, Mapping):
            boxes = [key for key, part in self.space["parts"].items() if part["kind"] == "box"]
            mask = {**dict.fromkeys(boxes), **mask}
        parts = []
        for leaf, given in leaves(self.space, mask) if has_parts else [(self.space, mask)]:
            if given is None:
                parts += [np.ones(size) for size in leaf.get("sizes", ())]
            elif leaf.get("is_binary") and len(np.hstack(_flattened(given))) == width(leaf):
                parts += list(_checked_switches(np.hstack(_flattened(given))).reshape(-1, 2))
            else:
                parts += _flattened(given)
        return parts or [self.every]


class Unlisted(Actions):
    """Another library's learner takes any action that is not one choice, so none is listed."""

    def __init__(self) -> None:
        super().__init__(describe_actions(Discrete(1)))

    def action(self, index: int, exact: Array | None = None) -> Any:
        return exact

    def checked(self, action: Any, subject: str, clips: bool = False) -> tuple[int, Array | None]:
        return 0, action

    def legal(self, mask: Any, may_be_empty: bool) -> Mask | None:
        raise UserError(
            "Another library's learner can be held to a mask only for one discrete choice. If the "
            "environment allows any action, set action_masks = false for this arm."
        )


def _numbers(leaf: Description, part: Any) -> Array:
    numbers = np.ravel(part.tolist() if hasattr(part, "tolist") else part)
    if numbers.dtype.kind not in "biuf" or len(numbers) != width(leaf):
        raise ValueError("it does not fit")
    is_float = np.dtype(leaf.get("dtype", int)).kind == "f"
    if leaf["kind"] == "box" and not is_float and (numbers != numbers.round()).any():
        raise ValueError("it is not whole")
    return numbers.astype(leaf["dtype"]) if is_float else numbers


def _plain(action: Any) -> Any:
    if isinstance(action, dict):
        return {key: _plain(part) for key, part in action.items()}
    return tuple(map(_plain, action)) if isinstance(action, tuple) else np.array(action).tolist()


def _flattened(mask: Any) -> list[Array]:
    if isinstance(mask, tuple | list) and len(mask):
        return [part for each in mask for part in _flattened(each)]
    return [np.ravel(mask)]


def _checked_switches(codes: Array) -> Array:
    if codes.dtype == bool:
        raise UserError(
            "A mask with one boolean for each switch is ambiguous. Give numbers, as Gymnasium "
            "does: 0 keeps a switch off, 1 keeps it on, and 2 leaves it free."
        )
    if not {0, 1, 2} >= set(codes.tolist()):
        raise ValueError("a switch takes 0, 1 or 2")
    return _options_of_switches(codes)


def _options_of_switches(codes: Array) -> Array:
    """0 or 1 fixes a switch, and 2 leaves it free."""
    return np.column_stack([codes != 1, codes != 0]).ravel()


def actions_of(space: Description, bins: Sequence[int], names: Sequence[str] = ()) -> Actions:
    return Actions(space, names=names) if is_one_choice(space) else Combinations(space, bins)
