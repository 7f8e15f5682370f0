"""A table's rows as cases of a bandit: what is seen of each, and what its actions pay."""

import dataclasses
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rl_dropout.envs.table.logs import Log, gives_reward_away, read_log
from rl_dropout.envs.table.payments import Labels, Payments, Rewards
from rl_dropout.errors import UserError
from rl_dropout.tables.cells import GAPS, TEXT_GAPS, spelling
from rl_dropout.tables.reading import MAX_CATEGORIES, read_sheet
from rl_dropout.tables.schema import Amount, Categories, Floats, Schema, say_once
from rl_dropout.tables.sheet import Column, Name, Sheet

MANY_CATEGORIES = 50
FEWEST_ROWS, HELD_OUT_EVERY = 10, 5
_ID = re.compile(r"(?i:(^|[\W_]|user|customer|client|session|order|item|product)id)$|[a-z]I[dD]$")
_DATE = re.compile(r"\d{4}([./-])\d\d?\1\d|\d\d?([./ -])(\d\d?|[A-Za-z]{3})\2\d\d")


@dataclass(frozen=True)
class Arguments:
    """As `TableEnv` documents them."""

    label: Name | None
    rewards: tuple[Name, ...]
    action: Name | None
    reward: Name | None
    propensity: Name | None
    ignore: tuple[Name, ...]
    categories: tuple[Name, ...]
    gaps: tuple[Name, ...]
    decimal: str | None


@dataclass(frozen=True)
class Cases:
    sheet: Sheet
    schema: Schema
    cells: Floats  # [rows, inputs]
    payments: Payments
    training_rows: NDArray[Any]
    held_out_rows: NDArray[Any]
    left_out: list[str]  # Columns that give the reward away.

    def read_by(self, schema: Schema) -> "Cases":
        """With the inputs of another table, and its own actions."""
        schema = dataclasses.replace(schema, actions=self.schema.actions)
        if schema == self.schema:
            return self
        return dataclasses.replace(self, schema=schema, cells=schema.cells_of_sheet(self.sheet))


def read_cases(data: Any, given: Arguments) -> Cases:
    targets = [name for name in (given.label, given.action, given.reward) if name is not None]
    targets += given.rewards
    sheet = read_sheet(data, targets[0], given.decimal)
    gaps = sorted({str(gap).strip().lower() for gap in given.gaps})
    sheet = dataclasses.replace(sheet, gaps=frozenset(gaps))
    if given.propensity not in (None, "constant", "estimate"):
        targets.append(given.propensity)
    positions = [sheet.position(name) for name in targets]
    if len(set(positions)) < len(positions):
        raise UserError(f"A column is named twice: {[sheet.names[at] for at in positions]}.")
    payments = _payments(sheet, positions, given)
    held_out, training = _split(payments.is_known, payments.actions)

    unused = {*positions, *map(sheet.position, given.ignore)}
    nominal = set(map(sheet.position, given.categories))
    used = [at for at in range(len(sheet.names)) if at not in unused]
    inputs, values, left_out = [], {}, []
    for at in used:
        column = _typed(sheet, at, at in nominal)
        if column is None or not np.isfinite(column.values[training]).any():
            continue
        if isinstance(payments, Log) and gives_reward_away(column, payments):
            left_out.append(column.name)
        else:
            inputs.append(_input(column, training))
            values[column.name] = column.values.astype(np.float32)
    amounts = [each for each in inputs if isinstance(each, Amount)]
    choices = [each for each in inputs if isinstance(each, Categories)]
    names = [sheet.names[at] for at in positions[:2]] if isinstance(payments, Log) else []
    schema = Schema(amounts, choices, payments.actions, gaps, *names)
    cells = np.empty((len(sheet.frame), len(inputs)), np.float32)
    for at, each in enumerate(schema.inputs):
        cells[:, at] = values.pop(each.name)
    if isinstance(payments, Log):
        payments.fit(schema, cells, training)
    return Cases(sheet, schema, cells, payments, training, held_out, left_out)


def _payments(sheet: Sheet, positions: Sequence[int], given: Arguments) -> Payments:
    sheet = dataclasses.replace(sheet, advice='Correct it, or list it under "gaps"')
    if given.rewards:
        # A dash may be a gap or a 0.
        return Rewards([sheet.numbers(at, GAPS - {"-"}) for at in positions])
    actions = _spelt_once(sheet.categories(positions[0]))
    if not 2 <= (count := len(actions.categories or ())) <= MAX_CATEGORIES:
        raise UserError(
            f"The {'action' if given.label is None else 'label'} {actions.name!r} has {count:,} "
            f"different values. It needs from 2 to {MAX_CATEGORIES}, as each is an action."
        )
    for name in actions.categories or ():
        if name.lower() in TEXT_GAPS:
            say_once(f'{name!r} counts as an action. If it means a gap, list it under "gaps".')
    if given.label is not None:
        return Labels(actions)
    return read_log(sheet, actions, positions[1:], given.propensity == "estimate")


def _split(is_known: NDArray[Any], actions: list[str]) -> list[NDArray[Any]]:
    rows = np.flatnonzero(is_known)
    if len(rows) < FEWEST_ROWS:
        raise UserError(f"Only {len(rows)} rows have all of {actions}. Give {FEWEST_ROWS} or more.")
    if lacking := len(is_known) - len(rows):
        say_once(f"Rows without a label or a reward are left out: {lacking:,}.")
    # The same for every seed, so that no run trains on a row that any is scored on.
    return np.split(np.random.default_rng(0).permutation(rows), [len(rows) // HELD_OUT_EVERY])


def _typed(sheet: Sheet, index: int, is_nominal: bool) -> Column | None:
    """None for the rows' own numbers or names, which pandas and R write without a heading."""
    if sheet.names[index] == "Unnamed: 0" and sheet.frame.iloc[:, index].is_unique:
        return None
    if not is_nominal and sheet.holds_numbers(index):
        column = sheet.numbers(index)
    else:  # A DataFrame says itself which of its texts are gaps.
        column = _spelt_once(sheet.categories(index, TEXT_GAPS if sheet.source else ("",)))
    _refuse_ids(column)
    if not is_nominal:
        _refuse_dates(column)
    return column


def _input(column: Column, training: NDArray[Any]) -> Amount | Categories:
    if column.categories is not None:
        return Categories(column.name, column.categories)
    median, has_gaps = np.nanmedian(column.values[training]), np.isnan(column.values).any()
    return Amount(column.name, float(median), bool(has_gaps), column.decimal)


def _spelt_once(column: Column) -> Column:
    spellings: dict[str, str] = {}
    for text in (column.categories or [])[:MAX_CATEGORIES]:
        if (other := spellings.setdefault(spelling(text), text)) != text:
            say_once(f"The column {column.name!r} has {other!r} and {text!r}. They count as two.")
            break
    return column


def _refuse_ids(column: Column) -> None:
    """They teach nothing about a new row, and in a sorted table they give the answer away."""
    values, rows = column.values, len(column.values)
    if column.categories is not None:
        count = len(column.categories)
        is_ids = count > min(MAX_CATEGORIES, rows / 2)
    else:
        count = len(np.unique(values))
        is_counted = count == rows == np.ptp(values) + 1 and (values % 1 == 0).all()
        is_ids = is_counted or bool(
            _ID.search(column.name) and count > min(MAX_CATEGORIES, rows / 2)
        )
    if is_ids:
        raise UserError(
            f"The column {column.name!r} looks like ids, dates or free text: it has {count:,} "
            f'different values in {rows:,} rows. Leave it out with "ignore": ["{column.name}"].'
        )
    if column.categories is not None and count > MANY_CATEGORIES:
        say_once(
            f"The column {column.name!r} is read as {count} categories, each an input of its own. "
            'If they are names, leave it out with "ignore".'
        )


def _refuse_dates(column: Column) -> None:
    """Held-out rows share them, and would flatter a policy that no later row can use."""
    texts = column.categories or []
    if sum(bool(_DATE.match(text)) for text in texts) > len(texts) / 2:
        raise UserError(
            f"The column {column.name!r} looks like dates, which no later row will have. List it "
            'under "ignore", or under "categories" if its values do recur.'
        )
