"""Which column says whose row it is, which says when, and which are no inputs for looking so."""

import re
import warnings
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from rl_dropout.envs.table.payments import Array
from rl_dropout.errors import UserError
from rl_dropout.tables.cells import MAX_CATEGORIES, TEXT_GAPS
from rl_dropout.tables.sheet import Name, Sheet

Role = Name | Literal[False] | None  # A column; that there is none; or that it is to be found.

FEWEST_IDS = 20  # With fewer values, a column is one of categories, whatever its name.
_PEOPLE = "user|customer|cust|client|visitor|member|account|person|patient|player|subscriber"
_ID = re.compile(
    rf"(?i:(^|[\W_]|{_PEOPLE}|session|order|item|product|device)(u{{1,2}}|gu)?id"
    rf"|^({_PEOPLE})[\W_]?(|no|nr|number|key|code|hash|name))$|[a-z]I[dD]$"
)
_DATE = re.compile(
    r"\d{4}([./-])\d\d?\1\d|\d\d?([./ -])(\d\d?|[A-Za-z]{3,9})\2\d\d"
    r"|[A-Za-z]{3,9}\.? \d\d?,? \d{4}"
)
_CLOCK = re.compile(r"(?i)time|date|day|epoch|(^|[\W_])(ts|dt|at)$")
# Of a spreadsheet's days, dates as 20240131, and seconds, milliseconds and so on since 1970.
_CLOCK_RANGES = [
    (36_500, 60_000),
    (1.9e7, 2.1e7),
    *((1e9 * 1000**n, 4e9 * 1000**n) for n in range(4)),
]


class Roles(NamedTuple):
    unit: int | None  # Positions of columns.
    time: int | None
    left_out: list[int]  # Other ids, dates and free text, which say nothing of a new row.


def find_roles(
    sheet: Sheet, columns: list[int], ignored: set[int], unit: Role, time: Role
) -> tuple[Roles, list[str]]:
    """And any questions for the user. An `ignored` column is no input, but still ties rows."""
    rows = len(sheet.frame)
    counts = {at: _count(sheet.frame.iloc[:, at]) for at in columns}
    columns = [at for at in columns if counts[at]]
    dates = [at for at in columns if _holds_dates(sheet, at)]
    others = [at for at in columns if at not in dates]
    most = min(MAX_CATEGORIES, rows / 2)
    named = [at for at in others if _ID.search(sheet.names[at])]
    varied = [at for at in others if counts[at] > (FEWEST_IDS if at in ignored else most)]
    texts = [at for at in varied if not sheet.holds_numbers(at)]

    def repeating(options: list[int]) -> list[int]:
        known = {at: _is_known(sheet.frame.iloc[:, at]).sum() for at in options}
        return [at for at in options if FEWEST_IDS <= counts[at] < known[at]]

    options = {
        "unit": (unit, repeating(named) or repeating(texts), "say whose row it is"),
        "time": (time, [at for at in dates if counts[at] > 1], "say when a decision was made"),
    }
    chosen, questions = list[int | None](), []
    for role, (given, found, purpose) in options.items():
        if given is None and len(found) > 1:
            names = [sheet.names[at] for at in found]
            questions.append(
                f"Any of the columns {names} could {purpose}. Name the one that does, as "
                f'"{role}": "{names[0]}", or give "{role}": false.'
            )
        if given is None:
            chosen.append(found[0] if found else None)
        else:
            chosen.append(None if given is False else sheet.position(given))
    useless = {*dates, *(at for at in {*named, *texts} if counts[at] > most)}
    return Roles(chosen[0], chosen[1], sorted(useless - ignored - set(chosen))), questions


def _count(series: Any) -> int:
    """Of its different values, without gaps. It is 0 for lists and the like."""
    try:
        return int(series[_is_known(series)].nunique())
    except TypeError:
        return 0


def _is_known(series: Any) -> Any:
    is_text = series.dtype.kind == "O"
    spellings = [form(gap) for gap in TEXT_GAPS for form in (str, str.upper, str.capitalize)]
    return series.notna() & ~series.isin(spellings) if is_text else series.notna()


def _holds_dates(sheet: Sheet, at: int) -> bool:
    series = sheet.frame.iloc[:, at]
    if series.dtype.kind == "M":
        return True
    sample = series[_is_known(series)].iloc[:200].astype(object)
    if sum(bool(_DATE.match(str(cell).strip())) for cell in sample) > len(sample) / 2:
        return True
    numbers = pd.to_numeric(sample, errors="coerce")
    is_clock = any(numbers.between(*each).all() for each in _CLOCK_RANGES)
    return is_clock and bool(_CLOCK.search(sheet.names[at]))


def units_of(sheet: Sheet, at: int | None) -> Array:
    """By row, the first row of its unit. A row without an id is a unit of its own."""
    units = np.arange(len(sheet.frame))
    if at is not None:
        series = sheet.frame.iloc[:, at]
        known = np.flatnonzero(_is_known(series) & ~series.isin(sheet.gaps))
        codes = series.iloc[known].factorize()[0]
        units[known] = known[np.unique(codes, return_index=True)[1]][codes]
    return units


def ranks_in_time(sheet: Sheet, at: int) -> Array:
    """By row, from 0 for the oldest. A file's order within one date means nothing."""
    moments = _moments(sheet, at)
    if (is_gap := pd.isna(moments)).any():
        row = int(is_gap.argmax())
        raise UserError(
            f"{sheet.place(row)}: {sheet.names[at]!r} has {sheet.frame.iloc[row, at]!r}, which is "
            'no time like its others. Write times as 2025-01-31 14:30, or give "time": false.'
        )
    order = np.lexsort([np.random.default_rng(0).random(len(moments)), moments])
    return np.asarray(order.argsort())


def _moments(sheet: Sheet, at: int) -> Array:
    series = sheet.frame.iloc[:, at]
    if series.dtype.kind == "M":
        return _as_dates(series, None)
    if not _DATE.match(first := str(series.iloc[0]).strip()) and sheet.holds_numbers(at):
        return sheet.numbers(at).values
    forms = {"ISO8601"}
    if not re.match(r"\d{4}-", first):
        with warnings.catch_warnings(action="ignore"):  # It says which way it had to read one.
            ways = [False] if re.match(r"\d{4}", first) else [False, True]
            forms = {guess_datetime_format(first, dayfirst=way) or "mixed" for way in ways}
    readings = [_as_dates(series, form) for form in sorted(forms)]
    whole = [each for each in readings if not np.isnat(each).any()]
    if (
        len(whole) > 1
        and (whole[0].argsort(kind="stable") != whole[1].argsort(kind="stable")).any()
    ):
        raise UserError(
            f"In the column {sheet.names[at]!r}, {first!r} could have its day or its month first. "
            "Write dates as 2025-01-31."
        )
    return np.asarray(min(readings, key=lambda each: np.isnat(each).sum()))


def _as_dates(series: Any, form: str | None) -> Array:
    """A part at a time, as pandas makes an object of each cell."""
    parts = (series.iloc[at : at + 100_000].to_numpy() for at in range(0, len(series), 100_000))
    read = (pd.to_datetime(part, format=form, utc=True, errors="coerce") for part in parts)
    return np.concatenate([moments.tz_localize(None) for moments in read])
