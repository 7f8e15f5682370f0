"""Which actions a row allows, from a column that lists them, or from a column for each."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rl_dropout.errors import UserError, unknown
from rl_dropout.tables.cells import TRUTHS, number, spelling, tidy
from rl_dropout.tables.schema import Mask, say_once
from rl_dropout.tables.sheet import Sheet

Columns = Mapping[str, str]  # By column: the action that it allows, or "" if it lists them.


def columns_for(sheet: Sheet, given: Sequence[Any], actions: Sequence[str]) -> dict[str, str]:
    """`given` holds columns, or pairs of an action and its column."""
    columns = {}
    for each in given:
        action, column = each if isinstance(each, tuple) else (None, each)
        at = sheet.position(column)
        name = sheet.names[at]
        if action is not None:
            columns[name] = actions[index_of(action, actions)]
        elif fitting := [a for a in actions if f"_{_words(a)}_" in f"_{_words(name)}_"]:
            columns[name] = max(fitting, key=len)
        elif len(given) == 1:
            columns[name] = ""
        else:
            raise UserError(
                f"The column {name!r} is named after no action. Give eligible as a dict, with "
                "each action's column."
            )
    return columns


def _words(name: str) -> str:
    return re.sub(r"[\W_]+", "_", name.casefold())


def index_of(name: object, actions: Sequence[str]) -> int:
    if (text := tidy(name)) in actions:
        return actions.index(text)
    if (alike := spelling(text)) in (known := list(map(spelling, actions))):
        return known.index(alike)
    raise unknown("action", name, actions)


def allowed_for(row: Mapping[Any, Any], columns: Columns, actions: Sequence[str]) -> Mask:
    given = {str(name): cell for name, cell in row.items()}
    if lacking := [name for name in columns if name not in given]:
        raise UserError(f"The row has no {lacking[0]!r}, to say what is allowed. Or give a mask.")
    masks = [_allowed_by(given[name], name, action, actions) for name, action in columns.items()]
    return np.asarray(np.all(masks, axis=0))


def allowed_in(sheet: Sheet, columns: Columns, actions: Sequence[str]) -> Mask:
    """[rows, actions]"""
    allowed = np.ones((len(sheet.frame), len(actions)), bool)
    for name, action in columns.items():
        series = sheet.frame.iloc[:, sheet.position(name)]
        series = series.map(_as_text) if series.dtype == object else series
        rows, cells = series.factorize(use_na_sentinel=False)
        masks = []
        for code, cell in enumerate(cells):
            try:
                masks.append(_allowed_by(cell, name, action, actions))
            except UserError as error:
                raise UserError(f"{sheet.place(int((rows == code).argmax()))}: {error}") from None
        allowed &= np.array(masks)[rows]
    if not (has_any := allowed.any(axis=1)).all():
        raise UserError(f"{sheet.place(int(has_any.argmin()))}: none of {actions} is eligible.")
    return allowed


def _as_text(cell: Any) -> Any:
    return "|".join(map(str, cell)) if isinstance(cell, list | tuple | set | np.ndarray) else cell


def _allowed_by(cell: Any, column: str, action: str, actions: Sequence[str]) -> Mask:
    """A list may name actions that the table never has. An action without a column is free."""
    text = tidy(_as_text(cell))
    if not action:
        return _listed_in(text, column, actions)
    if (truth := TRUTHS.get(text.lower(), number(cell, "point"))) not in (0, 1):
        raise UserError(f"{column!r} must be 1 or 0, or yes or no, and not {cell!r}.")
    return np.array([each != action or truth == 1 for each in actions])


def _listed_in(text: str, column: str, actions: Sequence[str]) -> Mask:
    """An action's own name may hold a comma or a semicolon."""
    known, listed = list(map(spelling, actions)), set()
    for item in [text] if spelling(text) in known else text.split("|"):
        parts = [item] if spelling(_unquoted(item)) in known else re.split("[,;]", item)
        for name in filter(None, map(_unquoted, parts)):
            listed.add(spelling(name))
            if spelling(name) not in known:
                say_once(f"{column!r} lists {name!r}, which is no action here. Is it misspelt?")
    return np.array([each in listed for each in known])


def _unquoted(text: str) -> str:
    return text.strip(" []'\"")


def require_allowed(sheet: Sheet, allowed: Mask, taken: Any, actions: Sequence[str]) -> None:
    if not (is_allowed := allowed[np.arange(len(taken)), taken]).all():
        row = int(is_allowed.argmin())
        raise UserError(
            f"{sheet.place(row)}: it took {actions[taken[row]]!r}, which is not eligible."
        )
