"""`rl_dropout/Table-v0`: each row of a table is one decision."""

import functools
import logging
import os
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, cast

import gymnasium
import numpy as np
from gymnasium import spaces

from rl_dropout.envs.base import Observation
from rl_dropout.envs.table.reading import Column, Name, from_file, from_frame, position_of, tidy
from rl_dropout.envs.task import Env, Info, Task
from rl_dropout.errors import UserError, unknown
from rl_dropout.files import expanded

MAX_ACTIONS = MAX_CATEGORIES = 500
MANY_CATEGORIES = 50
FEWEST_ROWS, HELD_OUT_EVERY = 10, 5

logger = logging.getLogger(__name__)


class TableEnv(gymnasium.Env[Observation, Any]):
    """A row is drawn, the agent picks an action, and it sees only that action's reward.

    Observation: the row's numbers, and its categories one-hot. `features` names them.
    Actions: the label's values in sorted order, or the reward columns. `actions` names them.
    Info: `regret`, which is what the row's best action would have paid more.

    Args:
        data: a text file, which may be compressed, or a DataFrame.
        label: the column that holds the right action. That action pays 1, and the others 0.
        rewards: instead, a column for each action with what it pays.
        ignore: columns to leave out, such as ids.
        decimal: "point" or "comma", if a file is ambiguous.
    """

    def __init__(
        self,
        data: Any = None,
        label: Name | None = None,
        rewards: Sequence[Name] | None = None,
        ignore: Sequence[Name] | None = None,
        decimal: str | None = None,
    ) -> None:
        if data is None or (label is None) == (rewards is None):
            raise UserError(
                "A table needs data, and either label or rewards: "
                '{"data": "offers.csv", "label": "chosen"}.'
            )
        if rewards is not None and (isinstance(rewards, str | int) or len(rewards) < 2):
            raise UserError("rewards must list two or more columns, one for each action.")
        if decimal not in (None, "point", "comma"):
            raise unknown("decimal", decimal, ("point", "comma"))
        wanted = [label] if label is not None else list(rewards or ())
        columns = _columns_of(data, wanted[0], label is not None, decimal)
        names = [column.name for column in columns]
        targets = [position_of(name, names) for name in wanted]
        if len(set(targets)) < len(targets):
            raise UserError(f"rewards names a column twice: {[names[i] for i in targets]}.")
        ignore = [ignore] if isinstance(ignore, str | int) else list(ignore or ())
        left_out = {*targets, *(position_of(name, names) for name in ignore)}
        self._set_payments([_sound(columns[index]) for index in targets], label is not None)
        # pandas and R write their row numbers without a name.
        is_used = [name and name != "Unnamed: 0" for name in names]
        self._set_features([c for i, c in enumerate(columns) if i not in left_out and is_used[i]])
        self.action_space = spaces.Discrete(len(self.actions))
        self.observation_space = spaces.Box(-np.inf, np.inf, (len(self.features),), np.float32)
        self._rows, self._row = self._training_rows, 0

    def _set_payments(self, targets: list[Column], is_label: bool) -> None:
        values = np.column_stack([column.values for column in targets])
        rows = np.flatnonzero(np.isfinite(values).all(axis=1))
        if is_label:
            [label] = targets
            self.actions = list(label.categories or ())
            if not 2 <= len(self.actions) <= MAX_ACTIONS:
                raise UserError(
                    f"The label {label.name!r} has {len(self.actions):,} different values. It "
                    f"needs from 2 to {MAX_ACTIONS}, as each is an action."
                )
            right, one_hot = label.values, np.eye(len(self.actions))
            self._payments: Callable[[int], Any] = lambda row: one_hot[int(right[row])]
        else:
            for column in targets:
                if column.categories is not None:
                    raise UserError(f"The rewards in {column.name!r} are not numbers.")
            self.actions = [column.name for column in targets]
            self._payments = values.__getitem__
        if len(rows) < FEWEST_ROWS:
            raise UserError(
                f"Only {len(rows)} rows have all of {self.actions}. Give {FEWEST_ROWS} or more."
            )
        if len(rows) < len(values):
            _say_once(
                f"Rows without a label or a reward are left out: {len(values) - len(rows):,}."
            )
        # The same for every seed, so that no run trains on a row that any is scored on.
        rows = np.random.default_rng(0).permutation(rows)
        self._test_rows, self._training_rows = np.split(rows, [len(rows) // HELD_OUT_EVERY])

    def _set_features(self, columns: list[Column]) -> None:
        for column in columns:
            _refuse_ids(_sound(column))
        numeric = [column for column in columns if column.categories is None]
        nominal = [column for column in columns if column.categories is not None]
        numeric = [
            column for column in numeric if np.isfinite(column.values[self._training_rows]).any()
        ]
        gapped = [column for column in numeric if np.isnan(column.values).any()]
        self._columns = numeric + nominal
        self._medians = np.array([np.nanmedian(c.values[self._training_rows]) for c in numeric])
        self._gapped = [[c.name for c in numeric].index(column.name) for column in gapped]
        self.features = [c.name for c in numeric] + [f"{c.name} is missing" for c in gapped]
        starts = []
        for column in nominal:
            starts.append(len(self.features))
            self.features += [f"{column.name} = {each}" for each in column.categories or ()]
        if not self.features:
            raise UserError("The table has no column left to choose an action by.")
        self._starts = np.array(starts, int)
        self._cells = np.column_stack([column.values for column in self._columns])

    def _encoded(self, cells: Any) -> Observation:
        """A missing number is the median, with a flag. A missing category is none of them."""
        numbers, codes = cells[: len(self._medians)], cells[len(self._medians) :]
        is_missing, is_known = np.isnan(numbers), ~np.isnan(codes)
        observation = np.zeros(len(self.features), np.float32)
        flags = is_missing[self._gapped]
        observation[: len(numbers)] = np.where(is_missing, self._medians, numbers)
        observation[len(numbers) : len(numbers) + len(flags)] = flags
        observation[self._starts[is_known] + codes[is_known].astype(int)] = 1
        return observation

    def observation_of(self, row: Mapping[str, Any]) -> Observation:
        """For a new row, by its columns' names. None is a gap, and so is a new category."""
        given = {str(name): value for name, value in row.items()}
        for column in self._columns:
            if column.name not in given:
                raise UserError(f"The row has no {column.name!r}. Give None for a gap.")
        return self._encoded(np.array([_cell(c, given[c.name]) for c in self._columns], float))

    def hold_out(self, trained_in: "TableEnv") -> None:
        """Draw only rows that training never sees: a fifth, or all of another table."""
        if (self.features, self.actions) != (trained_in.features, trained_in.actions):
            ours, theirs = ({*env.features, *env.actions} for env in (self, trained_in))
            difference = ", ".join(sorted(ours ^ theirs)[:10]) or "their order"
            raise UserError(
                "A table to evaluate on needs the same columns, categories and actions as the one "
                f"to train on. These differ in {difference}."
            )
        self._rows, self._medians = self._test_rows, trained_in._medians
        if not np.array_equal(self._cells, trained_in._cells, equal_nan=True):
            self._rows = np.concatenate([self._test_rows, self._training_rows])

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Observation, Info]:
        super().reset(seed=seed)
        self._row = self._rows[self.np_random.integers(len(self._rows))]
        self._observation = self._encoded(self._cells[self._row])
        return self._observation.copy(), {}

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, Info]:
        if action not in range(len(self.actions)):
            raise UserError(f"An action must be from 0 to {len(self.actions) - 1}, not {action!r}.")
        payments = self._payments(self._row).tolist()
        info = {"regret": max(payments) - payments[action]}
        return self._observation.copy(), payments[action], True, False, info


def _columns_of(data: Any, target: Name, is_label: bool, decimal: str | None) -> list[Column]:
    if isinstance(data, str | os.PathLike):
        return from_file(expanded(data), target, is_label, decimal)
    if not hasattr(data, "columns"):
        raise UserError(
            f"data must be a file's path or a pandas DataFrame, not {type(data).__name__}."
        )
    return from_frame(data, target if is_label else None)


def _cell(column: Column, value: Any) -> float:
    text = tidy(value)
    if value is None or text in ("", "nan", "<NA>"):
        return np.nan
    if column.categories is None:
        try:
            return float(value)
        except (TypeError, ValueError):
            raise UserError(f"{column.name!r} must be a number, not {value!r}.") from None
    if text in column.categories:
        return column.categories.index(text)
    spellings = [_spelling(each) for each in column.categories]
    if _spelling(text) in spellings:
        return spellings.index(_spelling(text))
    _say_once(f"A row's {column.name!r} is none of the table's values, so it counts as a gap.")
    return np.nan


def _spelling(text: str) -> str:
    """The same for "Gift" and "gift.", and for "1" and "1.0"."""
    return re.sub(r"\.0*$", "", unicodedata.normalize("NFKC", text).casefold())


def _sound(column: Column) -> Column:
    trouble = column.trouble
    if (np.abs(column.values) > 1e30).any():
        trouble = "holds a number that is infinite or too large. Correct that"
    spellings: dict[str, str] = {}
    for text in column.categories or ():
        other = spellings.setdefault(_spelling(text), text)
        if other != text:
            _say_once(f"The column {column.name!r} has {other!r} and {text!r}. They count as two.")
            break
    if trouble:
        raise UserError(f'The column {column.name!r} {trouble}, or list it under "ignore".')
    return column


def _refuse_ids(column: Column) -> None:
    """They teach nothing about a new row, and in a sorted table they give the answer away."""
    values, rows = column.values, len(column.values)
    if column.categories is not None:
        count = len(column.categories)
        is_ids = count > min(MAX_CATEGORIES, rows / 2)
    else:
        count = len(np.unique(values))
        is_named = re.search(r"(^|[\W_])(?i:id)$|[a-z]I[dD]$", column.name) and count > rows / 2
        is_ids = bool(is_named) or (count == rows == np.ptp(values) + 1 and (values % 1 == 0).all())
    if is_ids:
        raise UserError(
            f"The column {column.name!r} looks like ids, dates or free text: it has {count:,} "
            f'different values in {rows:,} rows. Leave it out with "ignore": ["{column.name}"].'
        )
    if column.categories is not None and count > MANY_CATEGORIES:
        _say_once(
            f"The column {column.name!r} is read as {count} categories, each an input of its own. "
            'If they are dates or names, leave it out with "ignore".'
        )


@functools.cache
def _say_once(notice: str) -> None:
    logger.warning(notice)


class TableTask(Task):
    id_prefixes = ("rl_dropout/Table",)
    modules = ("rl_dropout.envs.table",)
    metric = "regret"
    policies = ("linear-ucb", "linear-thompson", "neural-linear", "thompson")
    holds_out = True
    # Nothing follows a step, and each one that explores is regretted.
    defaults: ClassVar = {
        "steps": 5000,
        "gamma": 0.0,
        "n_step": 1,
        "double_q": False,
        "target_update_every": 0,
        "burn_in": 20,
        "learning_starts": 20,
        "update_every": 1,
        "batch_size": 64,
        "epsilon_end": 0.01,
        "epsilon_decay_steps": 100,
        "temperature_decay_steps": 1000,
        "dropout": 0.2,
    }

    def hold_out(self, trained_in: Env) -> None:
        cast(TableEnv, self.env.unwrapped).hold_out(cast(TableEnv, trained_in.unwrapped))
