"""How a table's rows become observations. It is inferred once, and saved with the agent."""

import dataclasses
import functools
import itertools
import logging
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from rl_dropout.errors import UserError
from rl_dropout.kernels.graph import keys_of
from rl_dropout.tables.cells import GAPS, TEXT_GAPS, TRUTHS, number, spelling, tidy
from rl_dropout.tables.learned_rows import LearnedRows, codes_of
from rl_dropout.tables.sheet import LARGEST, Sheet

Floats = NDArray[np.float32]
Mask = NDArray[np.bool_]

ROWS_AT_ONCE = 1024

logger = logging.getLogger(__name__)


@functools.cache
def say_once(notice: str) -> None:
    logger.warning(notice)


@dataclass(frozen=True)
class Amount:
    """A column of numbers. A gap is the median, with a flag if the table had any."""

    name: str
    median: float
    has_gaps: bool
    decimal: str

    def value_of(self, cell: object) -> float:
        value, text = number(cell, self.decimal), tidy(cell).lower()
        if math.isnan(value) and text not in GAPS and text not in TRUTHS:
            mark = ", or text with a decimal comma" if self.decimal == "comma" else ""
            raise UserError(f"{self.name!r} must be a number{mark}, not {cell!r}.")
        if abs(value) > LARGEST:
            raise UserError(f"{self.name!r} is too large: {cell!r}.")
        return TRUTHS.get(text, value)

    def values_in(self, sheet: Sheet, index: int) -> NDArray[Any]:
        return sheet.numbers(index, decimal=sheet.decimal or self.decimal).values


@dataclass(frozen=True)
class Categories:
    """A column of categories, one-hot. A gap is none of them, and so is a new one."""

    name: str
    categories: list[str]

    @functools.cached_property
    def _codes(self) -> tuple[dict[str, int], dict[str, int]]:
        exact = {text: code for code, text in enumerate(self.categories)}
        return exact, {spelling(text): code for text, code in exact.items()}

    def usual_spellings(self) -> dict[str, int]:
        """With their codes, for a reader that can only look text up. `value_of` knows more."""
        exact, alike = self._codes
        forms = (str.lower, str.upper, str.capitalize, "{}.0".format)
        known = {form(text): code for text, code in alike.items() for form in forms}
        return {text: code for text, code in known.items() if spelling(text) in alike} | exact

    def value_of(self, cell: object) -> float:
        if isinstance(cell, float) and math.isnan(cell) and "None" in self.categories:
            say_once(f"pandas reads None as NaN, so NaN in {self.name!r} counts as that category.")
            cell = "None"
        text, (exact, alike) = "" if cell is None else tidy(cell), self._codes
        code = exact[text] if text in exact else alike.get(spelling(text), math.nan)
        if math.isnan(code) and text.lower() not in TEXT_GAPS:
            say_once(f"A row's {self.name!r} is none of the table's values, so it counts as a gap.")
        return code

    def values_in(self, sheet: Sheet, index: int) -> NDArray[Any]:
        own = sheet.categories(index)
        is_from_pandas = not sheet.source and np.isnan(own.values).any()
        gap = math.nan if is_from_pandas else None
        codes = np.array([*map(self.value_of, [*(own.categories or ()), gap])])
        return codes.take(np.where(np.isnan(own.values), -1, own.values).astype(int))


@dataclass(frozen=True)
class Limit:
    """A log took this action only where this feature was from `low` to `high`."""

    action: str
    feature: str
    low: float
    high: float


@dataclass(frozen=True)
class Schema:
    amounts: list[Amount]
    choices: list[Categories]
    actions: list[str]
    gaps: list[str]  # The user's spellings of a missing value, in lower case.
    action: str = "action"  # The names of a log's columns.
    reward: str = "reward"
    # By column: the action that it allows, or "" if it lists them.
    eligible: dict[str, str] = dataclasses.field(default_factory=dict)
    limits: list[Limit] = dataclasses.field(default_factory=list)
    checksum: int = 0  # Of the training rows: their cells, and a log's actions and rewards.

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> "Schema":
        amounts = [Amount(**each) for each in saved["amounts"]]
        choices = [Categories(**each) for each in saved["choices"]]
        limits = [Limit(**each) for each in saved.get("limits", ())]
        return cls(**{**saved, "amounts": amounts, "choices": choices, "limits": limits})

    def as_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @property
    def inputs(self) -> list[Amount | Categories]:
        return [*self.amounts, *self.choices]

    @functools.cached_property
    def features(self) -> list[str]:
        """The observation's entries. Without any inputs, it has one that is always 0."""
        names = [each.name for each in self.amounts]
        names += [f"{each.name} is missing" for each in self.amounts if each.has_gaps]
        names += [f"{each.name} = {text}" for each in self.choices for text in each.categories]
        return names or ["nothing"]

    def __str__(self) -> str:
        inputs = [each.name for each in self.amounts]
        inputs += [f"{each.name} ({len(each.categories)} categories)" for each in self.choices]
        return f"Inputs: {_first(inputs) or 'none'}. Actions: {_first(self.actions)}."

    @functools.cached_property
    def bounds(self) -> Floats:
        """[2, actions, features]: the limits, as the lowest and the highest values."""
        bounds = np.full((2, len(self.actions), len(self.features)), np.inf, np.float32)
        bounds[0] *= -1
        for limit in self.limits:
            place = self.actions.index(limit.action), self.features.index(limit.feature)
            bounds[0][place] = max(bounds[0][place], limit.low)
            bounds[1][place] = min(bounds[1][place], limit.high)
        return bounds

    def within_limits(self, observation: Any, legal: Mask | None) -> Mask | None:
        """The legal actions that the log can vouch for here, unless that leaves none."""
        if not self.limits:
            return legal
        low, high = self.bounds
        within: Mask = ((low <= observation) & (observation <= high)).all(axis=1)
        within = within if legal is None else within & legal
        return within if within.any() else legal

    def with_limits_lifted(self, cells: Floats, actions: NDArray[Any]) -> "Schema":
        """Without those that these rows of a log show to be none."""
        if not self.limits:
            return self
        observations, kept = self.observation(cells), []
        for limit in self.limits:
            took = actions == self.actions.index(limit.action)
            values = observations[took, self.features.index(limit.feature)]
            if ((limit.low <= values) & (values <= limit.high)).all():
                kept.append(limit)
        return dataclasses.replace(self, limits=kept)

    def cells_of_row(self, row: Mapping[Any, Any]) -> Floats:
        """A value for each input: a number or a category's index, and NaN for a gap."""
        given, cells = {str(name): cell for name, cell in row.items()}, []
        for each in self.inputs:
            if each.name not in given:
                raise UserError(f"The row has no {each.name!r}. Give None for a gap.")
            cell = given[each.name]
            cells.append(math.nan if self.is_gap(cell) else each.value_of(cell))
        return np.array(cells, np.float32)

    def is_gap(self, cell: object) -> bool:
        """By the user's own spellings."""
        return bool(self.gaps) and spelling(tidy(cell)) in map(spelling, self.gaps)

    def cells_of_sheet(self, sheet: Sheet) -> Floats:
        """[rows, inputs], the same for a whole table."""
        sheet = dataclasses.replace(sheet, gaps=sheet.gaps.union(self.gaps))
        positions = {name: index for index, name in enumerate(sheet.names)}
        cells = np.empty((len(sheet.frame), len(self.inputs)), np.float32)
        for at, each in enumerate(self.inputs):
            if each.name not in positions:
                raise UserError(
                    f"The table has no column {each.name!r}, which the agent decides by."
                )
            cells[:, at] = each.values_in(sheet, positions[each.name])
        return cells

    @functools.cached_property
    def _arrays(self) -> tuple[NDArray[Any], ...]:
        """The amounts' medians, those with a flag for gaps, and each category's input and code."""
        medians = np.array([each.median for each in self.amounts], np.float32)
        flagged = np.flatnonzero([each.has_gaps for each in self.amounts])
        sizes = [len(each.categories) for each in self.choices]
        inputs = len(medians) + np.repeat(np.arange(len(sizes)), np.array(sizes, int))
        return medians, flagged, inputs, np.concatenate([[], *map(np.arange, sizes)])

    def observation(self, cells: Floats) -> Floats:
        """Of one row, or of [rows, inputs]."""
        if not self.inputs:
            return np.zeros((*cells.shape[:-1], 1), np.float32)
        medians, flagged, inputs, codes = self._arrays
        amounts = cells[..., : len(medians)]
        is_gap = np.isnan(amounts)
        numbers, one_hots = np.where(is_gap, medians, amounts), cells.take(inputs, -1) == codes
        return np.concatenate([numbers, is_gap.take(flagged, -1), one_hots], -1, dtype=np.float32)

    def observations(self, cells: Floats) -> Iterator[Floats]:
        """Of [rows, inputs], one at a time."""
        return itertools.chain.from_iterable(self._in_parts(cells))

    def keys_of(self, cells: Floats) -> NDArray[np.int64]:
        """A hash of each row's observation."""
        return np.concatenate(list(map(keys_of, self._in_parts(cells))))

    def _in_parts(self, cells: Floats) -> Iterator[Floats]:
        """One-hots are too wide to make all at once."""
        return map(self.observation, np.array_split(cells, 1 + len(cells) // ROWS_AT_ONCE))

    def as_learned(
        self, cells: Floats, actions: NDArray[Any], rewards: NDArray[Any]
    ) -> LearnedRows:
        codes = codes_of(self.actions)[actions]
        return LearnedRows(self.keys_of(cells), codes, rewards.astype(np.float32), are_all=True)


def _first(names: list[str]) -> str:
    return ", ".join(names[:40]) + (f" and {len(names) - 40:,} more" if names[40:] else "")


class RowSpace(spaces.Box):
    """A table's observations. An agent that is made for it takes its schema."""

    def __init__(self, schema: Schema) -> None:
        super().__init__(-np.inf, np.inf, (len(schema.features),), np.float32)
        self.schema = schema
