"""Regression in one dimension, on x sin x or on the user's own two columns."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from rl_dropout.demos import curve_window
from rl_dropout.demos.bands import Band
from rl_dropout.demos.columns import read_columns
from rl_dropout.demos.curve_model import CurveModel
from rl_dropout.demos.output import Save, progress
from rl_dropout.display import require_display
from rl_dropout.errors import UserError

HEADLESS_STEPS = 30_000
STEPS_BETWEEN_UPDATES = 500
PASSES = 500


def run(
    save: Save,
    *,
    data: Path | None,
    columns: Sequence[str] | None,
    decimal: str | None,
    headless: bool,
    steps: int | None,
    seed: int,
) -> None:
    model = CurveModel(read_columns(data, columns, decimal) if data else None, seed)
    if not headless and _has_display():
        curve_window.show(model, steps)
    else:
        steps = steps or HEADLESS_STEPS
        with progress("Training", steps) as advance:
            while more := min(STEPS_BETWEEN_UPDATES, steps - model.steps):
                model.train(more)
                advance(more)

    x, y, names = model.points
    band, at_points = model.band(model.grid, PASSES), model.band(x, PASSES)
    scores = {
        "rmse": at_points.rmse(y),
        "coverage": at_points.coverage(y),
        "noise_deviation": model.y_scale.unit / model.tau() ** 0.5,
    }
    print(
        f"{len(x):,} points: RMSE {scores['rmse']:.3g}, "
        f"{scores['coverage']:.0%} within two standard deviations"
    )
    fit = {"x": model.grid, "mean": band.mean, "deviation": band.deviation}
    numbers = {
        "steps": model.steps,
        **scores,
        "columns": names,
        "points": np.column_stack([x, y]).tolist(),
        "fit": {name: values.tolist() for name, values in fit.items()},
    }
    save(numbers, _figure(model, band))


def _has_display() -> bool:
    try:
        require_display("Running as with --headless.")
    except UserError as notice:
        logging.getLogger(__name__).info("%s", notice)
        return False
    return True


def _figure(model: CurveModel, band: Band) -> Figure:
    figure = Figure(figsize=(6.5, 3.8))
    axes = figure.subplots()
    x, y, names = model.points
    band.draw(axes, model.grid)
    one_pass = model.y_scale.to_data(model.draw_function())
    axes.plot(model.grid, one_pass, color="black", linewidth=0.7, label="One pass")
    size, crowded = 4 if len(x) < 200 else 2, len(x) > 5000
    axes.plot(x, y, "o", color="black", markersize=size, rasterized=crowded, label="Data")
    x_label, y_label = (name if len(name) <= 60 else f"{name[:59]}…" for name in names)
    axes.set(xlabel=x_label, ylabel=y_label, xlim=model.grid[[0, -1]], ylim=model.y_limits)
    figure.legend(loc="outside upper center", ncols=3)
    return figure
