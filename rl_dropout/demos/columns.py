"""Choosing two columns of numbers from a file."""

import dataclasses
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rl_dropout.errors import UserError
from rl_dropout.tables.reading import Limits, read_sheet
from rl_dropout.tables.sheet import Sheet

LIMITS = Limits(lines=100_000, size=8 << 20)


class Columns(NamedTuple):
    x: NDArray[np.float64]
    y: NDArray[np.float64]
    names: Sequence[str] = ("x", "y")


def read_columns(
    path: Path, wanted: Sequence[str] | None = None, decimal: str | None = None
) -> Columns:
    sheet = read_sheet(path, None, decimal, LIMITS)
    sheet = dataclasses.replace(sheet, advice="Correct it, or start the line with #")
    chosen = [sheet.position(int(name) if name.isdecimal() else name) for name in wanted or ()]
    columns = [sheet.numbers(index) for index in chosen or _only_two(sheet)]
    points = np.array([column.values for column in columns])
    is_missing = np.isnan(points).any(axis=0)
    for line in sheet.frame.index[is_missing]:
        logging.getLogger(__name__).info("Skipping line %d: a value is missing.", line)
    x, y = points[:, ~is_missing]
    if len(set(x)) < 2:
        raise UserError(f"{path} has too few points. Give at least two different values of x.")
    names = tuple(column.name for column in columns)
    return Columns(x, y, ("x", "y") if names[0].startswith("column ") else names)


def _only_two(sheet: Sheet) -> list[int]:
    numeric = [index for index in range(len(sheet.names)) if sheet.holds_numbers(index)]
    if len(sheet.names) == 2:
        numeric = [0, 1]
    elif len(numeric) == 3 and sheet.names[0] == "Unnamed: 0":  # The row numbers of pandas or R.
        del numeric[0]
    if len(numeric) != 2:
        raise UserError(
            f"{sheet.source} has {len(numeric)} columns of numbers. Choose x and y by name or "
            "position, as in --columns 1 2."
        )
    is_backwards = [sheet.names[index].lower() for index in numeric] == ["y", "x"]
    return numeric[::-1] if is_backwards else numeric
