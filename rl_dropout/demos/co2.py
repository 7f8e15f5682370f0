"""Extrapolating the CO2 concentration at Mauna Loa."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rl_dropout.demos.columns import Columns, read_columns
from rl_dropout.demos.output import Save
from rl_dropout.demos.series import TITLES, Series, Settings, compare
from rl_dropout.errors import import_extra

FIRST_UNSEEN_YEAR = 1980


def run(
    save: Save,
    *,
    data: Path | None,
    columns: Sequence[str] | None,
    decimal: str | None,
    **settings: Any,
) -> None:
    if data is None:
        series = mauna_loa()
    else:
        seen = read_columns(data, columns, decimal)
        series = Series(seen, seen.x.max() + np.ptp(seen.x) * np.linspace(0, 1, 200), None)
    compare(save, series, list(TITLES), Settings(**settings))


def mauna_loa() -> Series:
    """Monthly means of the weekly record of 1958 to 2001, by Keeling and Whorf."""
    weekly = import_extra("statsmodels.datasets.co2", "demos").load().data["co2"]
    monthly = weekly.resample("MS").mean().dropna()
    years = (monthly.index.year + (monthly.index.month - 0.5) / 12).to_numpy()
    ppm, seen = monthly.to_numpy(), years < FIRST_UNSEEN_YEAR
    return Series(Columns(years[seen], ppm[seen], ("Year", "CO₂ (ppm)")), years[~seen], ppm[~seen])
