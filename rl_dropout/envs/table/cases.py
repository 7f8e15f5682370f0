"""A table's rows as cases of a bandit: what is seen of each, and what its actions pay."""

import dataclasses
import functools
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rl_dropout.envs.table.logs import CONSTANT, ESTIMATE, Log, gives_reward_away, read_log
from rl_dropout.envs.table.payments import Array, Labels, Payments, Rewards
from rl_dropout.envs.table.roles import Role, Roles, find_roles, ranks_in_time, units_of
from rl_dropout.envs.table.split import Split, split_rows
from rl_dropout.errors import UserError
from rl_dropout.tables.cells import GAPS, MAX_CATEGORIES, TEXT_GAPS, spelling
from rl_dropout.tables.eligibility import allowed_in, columns_for, require_allowed
from rl_dropout.tables.learned_rows import LearnedRows
from rl_dropout.tables.reading import read_sheet
from rl_dropout.tables.schema import Amount, Categories, Floats, Schema, say_once
from rl_dropout.tables.sheet import Column, Name, Sheet

MANY_CATEGORIES = 50
FEWEST_ROWS = 10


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
    unit: Role
    time: Role
    eligible: tuple[Any, ...]  # Columns, or pairs of an action and its column.


@dataclass(frozen=True)
class Cases:
    sheet: Sheet
    schema: Schema
    cells: Floats  # [rows, inputs]
    payments: Payments
    allowed: Array | None  # [rows, actions], if the table says.
    roles: Roles
    split: Split
    left_out: list[str]  # Columns that give the reward away.

    @property
    def log(self) -> Log | None:
        return self.payments if isinstance(self.payments, Log) else None

    def read_by(self, schema: Schema) -> "Cases":
        """With the inputs of another table, and its own actions.

        A log that was served under limits may explore too little to show them again, so they hold.
        """
        own, log = self.schema, self.log
        limits = [limit for limit in own.limits if limit.feature in schema.features]
        if log and not own.eligible:
            limits += [each for each in schema.limits if each.action in own.actions]
        schema = dataclasses.replace(
            schema,
            actions=own.actions,
            eligible=own.eligible,
            limits=[*dict.fromkeys(limits)],
            checksum=own.checksum,
        )
        if schema == own:
            return self
        cells = schema.cells_of_sheet(self.sheet)
        if log:
            rows = slice(None) if self.split.ranks is None else self.split.held_out
            schema = schema.with_limits_lifted(cells[rows], log.taken[rows])
        return dataclasses.replace(self, schema=schema, cells=cells)

    def as_learned(self, rows: Array) -> LearnedRows:
        if log := self.log:
            return self.schema.as_learned(self.cells[rows], log.taken[rows], log.rewards[rows])
        return LearnedRows(self.schema.keys_of(self.cells[rows]), are_all=True)

    @functools.cached_property
    def rankings(self) -> tuple[Array, Array]:
        """The actions from the best: on the training rows, and on the held-out ones."""
        first, second = (
            np.argsort(-self.payments.means(rows, self.allowed), kind="stable")
            for rows in (self.split.training, self.split.held_out)
        )
        return first, second


def read_cases(data: Any, given: Arguments) -> Cases:
    targets = [name for name in (given.label, given.action, given.reward) if name is not None]
    targets += given.rewards
    sheet = read_sheet(data, targets[0], given.decimal)
    gaps = sorted({str(gap).strip().lower() for gap in given.gaps})
    sheet = dataclasses.replace(sheet, gaps=frozenset(gaps))
    if given.propensity not in (None, CONSTANT, ESTIMATE):
        targets.append(given.propensity)
    positions = [sheet.position(name) for name in targets]
    if len(set(positions)) < len(positions):
        raise UserError(f"A column is named twice: {[sheet.names[at] for at in positions]}.")
    payments = _payments(sheet, positions, given)
    log = payments if isinstance(payments, Log) else None
    eligible = columns_for(sheet, given.eligible, payments.actions)
    allowed = allowed_in(sheet, eligible, payments.actions) if eligible else None
    if log and allowed is not None:
        require_allowed(sheet, allowed, log.taken, log.actions)

    roles, columns = _roles_and_columns(
        sheet, {*positions, *map(sheet.names.index, eligible)}, given
    )
    ranks = None if roles.time is None else ranks_in_time(sheet, roles.time)
    split = split_rows(_known_rows(payments), units_of(sheet, roles.unit), ranks)
    columns = [each for each in columns if np.isfinite(each.values[split.training]).any()]
    left_out = [each.name for each in columns if log and gives_reward_away(each, log)]
    values = {each.name: each.values for each in columns if each.name not in left_out}
    inputs = [_input(each, split.training) for each in columns if each.name in values]
    amounts = [each for each in inputs if isinstance(each, Amount)]
    choices = [each for each in inputs if isinstance(each, Categories)]
    schema = Schema(amounts, choices, payments.actions, gaps, eligible=eligible)
    cells = np.empty((len(sheet.frame), len(inputs)), np.float32)
    for at, each in enumerate(schema.inputs):
        cells[:, at] = values.pop(each.name)
    del columns
    checksum = zlib.crc32(cells[split.training].tobytes())
    if log:
        for column in (log.taken, log.rewards):
            checksum = zlib.crc32(column[split.training].tobytes(), checksum)
        log.fit(schema, cells, split, allowed)
        action, reward = (sheet.names[at] for at in positions[:2])
        limits = [] if eligible else log.limits(schema, cells, split)
        schema = dataclasses.replace(schema, action=action, reward=reward, limits=limits)
    schema = dataclasses.replace(schema, checksum=checksum)
    return Cases(sheet, schema, cells, payments, allowed, roles, split, left_out)


def _roles_and_columns(
    sheet: Sheet, taken: set[int], given: Arguments
) -> tuple[Roles, list[Column]]:
    """And the columns that may be inputs. Whatever is wrong with them is said at once."""
    ignored, nominal = (
        set(map(sheet.position, names)) for names in (given.ignore, given.categories)
    )
    free = [at for at in range(len(sheet.names)) if at not in taken and not _is_index(sheet, at)]
    columns, faults = [], []
    may_have_role = [at for at in free if at not in nominal]
    roles, questions = find_roles(sheet, may_have_role, ignored, given.unit, given.time)
    for at in free:
        if at not in {*ignored, roles.unit, roles.time, *roles.left_out}:
            try:
                columns.append(_typed(sheet, at, at in nominal))
            except UserError as error:
                faults.append(str(error))
    if questions or faults:
        raise UserError(" ".join([*questions, *faults]))
    return roles, columns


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
    return read_log(sheet, actions, positions[1:], given.propensity)


def _known_rows(payments: Payments) -> Array:
    rows = np.flatnonzero(payments.is_known)
    if len(rows) < FEWEST_ROWS:
        raise UserError(
            f"Only {len(rows)} rows have all of {payments.actions}. Give {FEWEST_ROWS} or more."
        )
    if lacking := len(payments.is_known) - len(rows):
        say_once(f"Rows without a label or a reward are left out: {lacking:,}.")
    return rows


def _is_index(sheet: Sheet, at: int) -> bool:
    """The rows' own numbers or names, which pandas and R write without a heading."""
    return sheet.names[at] == "Unnamed: 0" and bool(sheet.frame.iloc[:, at].is_unique)


def _typed(sheet: Sheet, index: int, is_nominal: bool) -> Column:
    if not is_nominal and sheet.holds_numbers(index):
        column = sheet.numbers(index)
    else:  # A DataFrame says itself which of its texts are gaps.
        column = _spelt_once(sheet.categories(index, TEXT_GAPS if sheet.source else ("",)))
    _refuse_ids(column)
    return column


def _input(column: Column, training: Array) -> Amount | Categories:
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
        is_ids = count == rows == np.ptp(values) + 1 and (values % 1 == 0).all()
    if is_ids:
        raise UserError(
            f"The column {column.name!r} looks like ids: it has {count:,} "
            f'different values in {rows:,} rows. Leave it out with "ignore": ["{column.name}"].'
        )
    if column.categories is not None and count > MANY_CATEGORIES:
        say_once(
            f"The column {column.name!r} is read as {count} categories, each an input of its own. "
            'If they are names, leave it out with "ignore".'
        )
