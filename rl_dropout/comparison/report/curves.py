"""A comparison's curves: for the screen, for a paper, as numbers, and in TensorBoard."""

import contextlib
import math
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rl_dropout import figures
from rl_dropout.comparison.evidence import Evidence
from rl_dropout.comparison.question import Question
from rl_dropout.comparison.report.attribution import marked
from rl_dropout.comparison.report.blocks import Picture
from rl_dropout.comparison.report.markup import write_csv
from rl_dropout.comparison.report.panels import (
    BANDS_TITLE,
    RANDOM_PLAYS_LINE,
    add_legend,
    bands_to_draw,
    draw_bands,
    draw_scores,
    draw_together,
    finish_axes,
    panel_rows,
    style,
)
from rl_dropout.comparison.report.tables import RANDOM_PLAY
from rl_dropout.files import writing_to
from rl_dropout.storage.events import Board, tag_of
from rl_dropout.storage.logs import WINDOW
from rl_dropout.storage.study_folder import CURVE_POINTS, CURVES, PAPER_CURVES, arm_folders
from rl_dropout.training.listeners.tracker import FEWEST_EPISODES

COLUMN_INCHES, PAGE_INCHES, PHONE_INCHES = 3.3, 6.75, 4.6
TASKS_IN_A_ROW = 3
_IN_PRINT: dict[Any, Any] = {
    "font.size": 7,
    "axes.titlesize": 7,
    "figure.labelsize": 7,
    "lines.linewidth": 1.1,
    "lines.markersize": 4,
}
_LAGS = {
    "episode_return": f" Curves lag, as a point is the mean of the last {WINDOW:,} steps' "
    f"episodes, and of at least {FEWEST_EPISODES}."
}
_POINT_COLUMNS = ("arm", "step", "interquartile_mean", "low", "high")


def _curve_of(analysis: Evidence) -> str:
    return {"regret": "regret", "cells": "coverage"}.get(analysis.metric.unit, analysis.curve)


def write_curves(analysis: Evidence, env: str, out: Path) -> Picture:
    import matplotlib

    curve, final, arms = _curve_of(analysis), analysis.of_agents, len(analysis.names)
    if final and not any(len(final.scores(arm)) for arm in analysis.names):
        final = None
    rows, has_curves = panel_rows(analysis, columns=3), bool(analysis.bands) or not final
    figure = figures.new_figure(8 if not (final and has_curves) else 11, max(4.8, 1 + 2 * rows))
    figure.suptitle(figures.plain(env), wrap=True)
    parts = figure.subfigures(1, 2, width_ratios=[7, 4]) if final and has_curves else [figure]
    _draw_both(parts, analysis, curve if has_curves else "", final)
    figures.save(figure, out / CURVES)

    with matplotlib.rc_context(_IN_PRINT):
        curves_height = 2.5 + 0.16 * arms if rows == 1 else 0.6 + 0.9 * rows  # With its legend.
        heights = [curves_height] * has_curves + [0.6 + 0.22 * arms] * bool(final)
        figure = figures.new_figure(COLUMN_INCHES, sum(heights))
        parts = figure.subfigures(2, 1, height_ratios=heights) if heights[1:] else [figure]
        _draw_both(parts, analysis, curve if has_curves else "", final)
        figures.save(figure, out / PAPER_CURVES)

    points = [
        dict(zip(_POINT_COLUMNS, (arm, int(step), *heights), strict=True))
        for arm, band in analysis.bands_of(curve).items()
        for step, *heights in zip(band.steps, band.middle, band.low, band.high, strict=True)
    ]
    write_csv(out / CURVE_POINTS, points, _POINT_COLUMNS)

    panels = [_narrow_curves(analysis)] if has_curves else []
    if final:
        figure = figures.new_figure(PHONE_INCHES, 1 + 0.36 * arms)
        draw_scores(figure.subplots(), analysis, final)
        panels.append(figures.svg(figure))
    caption = "A shaded band is a 95% interval. A dot or a thin line is one seed."
    return Picture(out / CURVES, caption + _LAGS.get(curve, ""), panels)


def _narrow_curves(analysis: Evidence, title: str = "") -> bytes:
    rows = panel_rows(analysis, columns=2)
    height = 3.4 + 0.14 * len(analysis.names) if rows == 1 else 0.8 + 1.1 * rows
    figure = figures.new_figure(PHONE_INCHES, height)
    draw_bands(
        figure,
        analysis,
        _curve_of(analysis),
        columns=2,
        title=title or BANDS_TITLE,
        seeds=not title,
    )
    return figures.svg(figure)


def write_curves_by_task(analyses: Mapping[str, Evidence], out: Path) -> list[Picture]:
    """A panel for each task, as wide in all as a page. None if the scores have no steps."""
    import matplotlib

    if not (drawn := {task: each for task, each in analyses.items() if each.bands}):
        return []
    columns = min(len(drawn), TASKS_IN_A_ROW)
    rows, first = math.ceil(len(drawn) / columns), next(iter(drawn.values()))
    with matplotlib.rc_context(_IN_PRINT):
        figure = figures.new_figure(PAGE_INCHES, 0.6 + 1.7 * rows)
        figure.set_dpi(200)
        for number, (task, analysis) in enumerate(drawn.items(), 1):
            axes, curve = figure.add_subplot(rows, columns, number), _curve_of(analysis)
            bands = bands_to_draw(analysis, curve)
            draw_together(axes, analysis, bands, curve, textwrap.fill(task, 36), seeds=False)
            finish_axes([axes], analysis, bands, curve)
            axes.set_ylabel(axes.get_ylabel().partition(" (")[0])
        lines = [axes.plot([], [], **style(index))[0] for index in range(len(first.names))]
        labels = [figures.plain(marked(arm, first)) for arm in first.names]
        if any(each.floor("curve") for each in drawn.values()):
            lines, labels = (
                [*lines, *axes.plot([], [], **RANDOM_PLAYS_LINE)],
                [*labels, RANDOM_PLAY],
            )
        add_legend(figure, lines, labels)
        for name in (PAPER_CURVES, CURVES):
            figures.save(figure, out / name)
    panels = [_narrow_curves(analysis, textwrap.fill(task, 44)) for task, analysis in drawn.items()]
    caption = "Training: interquartile means, with 95% bands." + _LAGS.get(_curve_of(first), "")
    return [Picture(out / CURVES, caption, panels)]


def _draw_both(parts: Any, analysis: Evidence, curve: str, final: Question | None) -> None:
    if curve:
        draw_bands(parts[0], analysis, curve, columns=3)
    if final:
        draw_scores(parts[-1].subplots(), analysis, final)


def log_bands(analysis: Evidence, out: Path) -> None:
    """The aggregate goes in the arm's folder, so TensorBoard lists it just above its seeds."""
    middle, low, high = (f"over_seeds/{name}" for name in ("interquartile_mean", "low", "high"))
    for arm, folder in zip(analysis.names, arm_folders(analysis.names), strict=True):
        if not (band := analysis.bands.get(arm)):
            continue
        with writing_to(out), contextlib.closing(Board(out / folder, "policy")) as board:
            board.band(f"{tag_of(analysis.curve)}, with its 95% band", middle, low, high)
            for step, *values in zip(band.steps, band.middle, band.low, band.high, strict=True):
                board.row(int(step), {analysis.curve: values[0]})
                tagged = zip((middle, low, high), values, strict=True)
                board.scalars(int(step), {tag: v for tag, v in tagged if not math.isnan(v)})
