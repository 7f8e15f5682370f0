"""Scores from a file or a DataFrame: a row for each score, or a column for each policy."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from rl_dropout.comparison.scores.curve import Curve
from rl_dropout.comparison.statistics import Doubles
from rl_dropout.errors import UserError
from rl_dropout.tables.cells import spelling, tidy
from rl_dropout.tables.reading import read_sheet
from rl_dropout.tables.sheet import Sheet

_LAYOUTS = (
    "Give the columns policy, seed and score, with any step and task; or a column for each policy "
    "and a row for each seed"
)
_KEYS = ("task", "policy", "seed", "step")
# In a column for each policy, these are no policy.
_OF_SEEDS = re.compile(r"(seed|run|trial|rep|repeat|index|id)s?|unnamed: 0")
_OF_TIME = re.compile(r"(.*[ _])?((time)?step|episode|epoch|iteration|frame)s?")


def read_table(data: Any) -> tuple[list[Curve], list[str]]:
    """With notes on how it was read."""
    sheet = read_sheet(data, target=None)
    sheet = Sheet(
        sheet.frame, list(map(tidy, sheet.names)), sheet.decimal, sheet.source, advice=_LAYOUTS
    )
    places = {name.casefold(): index for index, name in enumerate(sheet.names)}
    if repeated := [name for name in places if f"{name}.1" in places]:
        raise UserError(f"Several columns are named {repeated[0]!r}. Give each a name of its own.")
    is_long = "policy" in places or "score" in places
    rows, notes = _long(sheet, places) if is_long else _wide(sheet, places)
    if rows.empty:
        raise UserError(f"There are no scores in {sheet.source or 'the table'}. {_LAYOUTS}.")
    curves = list(_curves(rows))
    if "step" not in rows and len(curves) < len(rows):
        notes.append("A seed's several rows are taken as episodes, and its score is their mean.")
    return curves, notes


def _long(sheet: Sheet, places: dict[str, int]) -> tuple[pd.DataFrame, list[str]]:
    if lacking := [name for name in ("policy", "seed", "score") if name not in places]:
        why = " Without it, episodes could pass for seeds." * (lacking[0] == "seed")
        raise UserError(f"The scores have no column {lacking[0]!r}.{why} {_LAYOUTS}.")
    columns = {name: _keys(sheet, places[name], name) for name in _KEYS if name in places}
    scores = sheet.numbers(places["score"]).values
    if np.isnan(scores).any():
        raise UserError(
            f"{sheet.place(int(np.isnan(scores).argmax()))}: the score is missing. If that run "
            "failed, give it a bad score, as leaving it out would flatter its policy."
        )
    rows = pd.DataFrame(columns | {"score": scores})
    others = [index for name, index in places.items() if name not in (*_KEYS, "score")]
    repeats = rows.duplicated(list(columns))
    for index in others if repeats.any() else ():
        _require_no_split(sheet, index, rows[list(columns)])
    return rows, []


def _require_no_split(sheet: Sheet, index: int, keys: pd.DataFrame) -> None:
    """A column that we do not read may hold the task, the step or a setting, under its own name."""
    cells, name = sheet.frame.iloc[:, index].astype(str).to_numpy(), sheet.names[index]
    splits = len(keys.assign(other=cells).drop_duplicates()) > len(keys.drop_duplicates())
    if splits and not re.fullmatch(r"episodes?|unnamed: 0", name.casefold()):
        raise UserError(
            f"A seed has several rows, which differ in {name!r}. Rename that column to task or "
            "step, or add it to the policy's name. If the rows are episodes, remove it."
        )


def _wide(sheet: Sheet, places: dict[str, int]) -> tuple[pd.DataFrame, list[str]]:
    seeds = [index for name, index in places.items() if _OF_SEEDS.fullmatch(name)]
    times = [index for name, index in places.items() if _OF_TIME.fullmatch(name)]
    if times and ("seed" not in places or times != [places.get("step")]):
        raise UserError(
            f"The column {sheet.names[times[0]]!r} shows that the rows are not seeds. {_LAYOUTS}."
        )
    keys = {name: _keys(sheet, places[name], name) for name in _KEYS if name in places}
    keys.setdefault("seed", _keys(sheet, seeds[-1], "") if seeds else np.arange(len(sheet.frame)))
    policies = [i for i in places.values() if i not in (*seeds, *times, places.get("task"))]
    policies = [index for index in policies if sheet.categories(index).categories]  # Not empty.
    if unnamed := [i for i in policies if re.fullmatch(r"Unnamed: \d+", sheet.names[i])]:
        raise UserError(f"Column {unnamed[0] + 1} of the scores has no name. {_LAYOUTS}.")
    columns = [{"policy": sheet.names[i], "score": sheet.numbers(i).values} for i in policies]
    rows = pd.concat(
        [pd.DataFrame(keys | each) for each in columns] or [pd.DataFrame({"score": []})]
    )
    notes = (
        [] if seeds else ["Each row is taken as a seed. If rows are episodes, add a column seed."]
    )
    if (is_gap := rows["score"].isna()).any():
        notes.append(
            f"Empty cells are taken as seeds that were not run, for "
            f"{', '.join(rows['policy'][is_gap].unique())}. If those runs failed, that flatters it."
        )
    return rows[~is_gap], notes


def _keys(sheet: Sheet, index: int, role: str) -> Any:
    column = sheet.numbers(index) if role == "step" else sheet.categories(index)
    if (is_gap := ~(column.values >= 0)).any():
        what = "is missing, or is below 0" if role == "step" else "is missing"
        raise UserError(f"{sheet.place(int(is_gap.argmax()))}: {column.name!r} {what}.")
    if column.categories is None:
        return column.values
    spelt: dict[str, str] = {}
    for name in column.categories:
        if (other := spelt.setdefault(spelling(name), name)) != name:
            raise UserError(f"{column.name!r} has both {other!r} and {name!r}. Spell them alike.")
    return pd.Categorical.from_codes(column.values.astype(int), column.categories)


def _curves(rows: pd.DataFrame) -> Iterator[Curve]:
    rows = rows if "task" in rows else rows.assign(task="")
    for key, run in rows.groupby(["task", "policy", "seed"], sort=False, observed=True):
        steps: Doubles | None = None
        if "step" in run:
            run = run.sort_values("step", kind="stable")
            steps = run["step"].to_numpy(float)
        task, policy, seed = map(str, key)
        yield Curve(task, policy, seed, run["score"].to_numpy(float), steps)
