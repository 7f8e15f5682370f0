"""A comparison's curves: for the screen, for a paper, as numbers, and in TensorBoard."""

import contextlib
import itertools
import math
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from rl_dropout import figures
from rl_dropout.comparison.evidence import Band, Evidence
from rl_dropout.comparison.question import Question
from rl_dropout.comparison.report.attribution import marked
from rl_dropout.comparison.report.blocks import Picture
from rl_dropout.comparison.report.markup import write_csv
from rl_dropout.comparison.report.tables import RANDOM_PLAY
from rl_dropout.files import writing_to
from rl_dropout.palette import COLOURS
from rl_dropout.storage.events import Board, tag_of
from rl_dropout.storage.study_folder import CURVE_POINTS, CURVES, PAPER_CURVES, arm_folders

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure, SubFigure

MOST_IN_ONE_PANEL = 8
MOST_WITH_SEEDS = 4  # Arms in a panel. The single seeds of more would hide their curves.
WIDE_RANGE = 30  # Costs that span this factor get a logarithmic axis.
COLUMN_INCHES, PAGE_INCHES, PHONE_INCHES = 3.3, 6.75, 4.6
TASKS_IN_A_ROW = 3
_DASHES = (
    "-",
    "--",
    ":",
    "-.",
    *((0, each) for each in [(8, 1), (3, 1, 1, 1, 1, 1), (2, 3), (6, 2, 2, 2)]),
)
_IN_PRINT: dict[Any, Any] = {
    "font.size": 7,
    "axes.titlesize": 7,
    "figure.labelsize": 7,
    "lines.linewidth": 1.1,
    "lines.markersize": 4,
}
_RANDOM_PLAY: dict[str, Any] = {"color": "0.3", "lw": 0.7, "dashes": (1, 3), "label": RANDOM_PLAY}
_BANDS = "Training: interquartile mean and 95% band"
_POINT_COLUMNS = ("arm", "step", "interquartile_mean", "low", "high")


def style(index: int) -> dict[str, Any]:
    """Each of the first eight has its own dashes, so they stay apart in grey."""
    return {"color": COLOURS[index % len(COLOURS)], "linestyle": _DASHES[index % len(_DASHES)]}


def panel_rows(analysis: Evidence, columns: int) -> int:
    arms = len(analysis.names)
    return 1 if arms <= MOST_IN_ONE_PANEL else math.ceil(arms / columns)


def _curve_of(analysis: Evidence) -> str:
    return {"regret": "regret", "cells": "coverage"}.get(analysis.metric.unit, analysis.curve)


def write_curves(analysis: Evidence, env: str, out: Path) -> Picture:
    import matplotlib

    curve, final, arms = _curve_of(analysis), analysis.of_agents, len(analysis.names)
    if final and not any(len(final.scores(arm)) for arm in analysis.names):
        final = None
    rows, has_curves = panel_rows(analysis, columns=3), bool(analysis.bands) or not final
    figure = figures.new_figure(8 if not (final and has_curves) else 11, max(4.8, 1 + 2 * rows))
    figure.suptitle(figures.plain(env))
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
    return Picture(out / CURVES, caption, panels)


def _narrow_curves(analysis: Evidence, title: str = "") -> bytes:
    rows = panel_rows(analysis, columns=2)
    height = 3.4 + 0.14 * len(analysis.names) if rows == 1 else 0.8 + 1.1 * rows
    figure = figures.new_figure(PHONE_INCHES, height)
    draw_bands(
        figure, analysis, _curve_of(analysis), columns=2, title=title or _BANDS, seeds=not title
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
            bands = _bands_of(analysis, curve)
            _draw_together(axes, analysis, bands, curve, textwrap.fill(task, 36), seeds=False)
            _finish([axes], analysis, bands, curve)
            axes.set_ylabel(axes.get_ylabel().partition(" (")[0])
        lines = [axes.plot([], [], **style(index))[0] for index in range(len(first.names))]
        labels = [figures.plain(marked(arm, first)) for arm in first.names]
        if any(each.floor("curve") for each in drawn.values()):
            lines, labels = [*lines, *axes.plot([], [], **_RANDOM_PLAY)], [*labels, RANDOM_PLAY]
        _legend(figure, lines, labels)
        for name in (PAPER_CURVES, CURVES):
            figures.save(figure, out / name)
    panels = [_narrow_curves(analysis, textwrap.fill(task, 44)) for task, analysis in drawn.items()]
    return [Picture(out / CURVES, "Training: interquartile means, with 95% bands.", panels)]


def _draw_both(parts: Any, analysis: Evidence, curve: str, final: Question | None) -> None:
    if curve:
        draw_bands(parts[0], analysis, curve, columns=3)
    if final:
        draw_scores(parts[-1].subplots(), analysis, final)


def draw_scores(axes: "Axes", analysis: Evidence, question: Question) -> None:
    """A row for each arm: a dot for each seed, over its figure and interval."""
    figures.tidy(axes)
    has_failures = any(np.isinf(question.scores(arm)).any() for arm in analysis.names)
    title = "Final policies" if question.metric.is_evaluated else "Each seed"
    title += " (× has no score)" * has_failures
    axes.set_title(title, loc="left", fontsize="medium")
    words = analysis.scope.fill(question.metric.in_words)
    axes.set_xlabel(figures.plain(words if question.metric.key else words.capitalize()))
    shown: list[float] = []
    for row, arm in enumerate(analysis.names):
        values, colour = question.metric.direction * question.scores(arm), style(row)["color"]
        places, known = row + 0.25 * np.linspace(-1, 1, len(values) + 2)[1:-1], np.isfinite(values)
        axes.plot(values[known], places[known], ".", color=colour)
        worst_side = np.full((~known).sum(), 0.01 if question.metric.direction > 0 else 0.99)
        axes.plot(
            worst_side, places[~known], "x", color=colour, transform=axes.get_yaxis_transform()
        )
        centre, low, high = question.estimate(arm)
        axes.fill_between([low, high], row - 0.3, row + 0.3, color=colour, alpha=0.18, linewidth=0)
        axes.plot([centre] * 2, [row - 0.3, row + 0.3], color=colour)
        shown += list(values[known])
    axes.set_xscale(**_scale(shown))
    if axes.get_xscale() == "linear":
        axes.locator_params(axis="x", nbins=4)
    axes.set_xlim(axes.get_xlim())  # Random play may lie far off, and must not squash the rest.
    if question.random is not None:
        axes.axvline(question.random, **_RANDOM_PLAY)
    names = [_wrapped(analysis, arm) for arm in analysis.names]
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.grid(False, axis="y")


def _scale(values: ArrayLike) -> dict[str, Any]:
    """Early or random play may cost thousands of times more, which would flatten all else."""
    costs = -np.asarray(values, float)
    is_wide = len(costs) and 0 < WIDE_RANGE * costs.min() < costs.max()
    return {"value": "symlog", "linthresh": costs.min() / 10} if is_wide else {"value": "linear"}


def _bands_of(analysis: Evidence, curve: str) -> dict[str, Band]:
    return analysis.bands if curve == analysis.curve else analysis.bands_of(curve)


def draw_bands(
    figure: "Figure | SubFigure",
    analysis: Evidence,
    curve: str,
    columns: int,
    title: str = _BANDS,
    seeds: bool = True,
) -> None:
    """A few arms share a panel. Of more, each has its own, with the others in grey behind it."""
    bands = _bands_of(analysis, curve)
    if len(analysis.names) <= MOST_IN_ONE_PANEL:
        panels = [figure.subplots()]
        _draw_together(panels[0], analysis, bands, curve, title, seeds)
    else:
        panels = _panel_for_each(figure, analysis, bands, columns)
        figure.suptitle(figures.plain(title), fontsize="medium")
        figure.supylabel(figures.CURVE_LABELS[curve])
    _finish(panels, analysis, bands, curve)
    _legend(figure, *panels[0].get_legend_handles_labels())


def _draw_together(
    axes: "Axes", analysis: Evidence, bands: dict[str, Band], curve: str, title: str, seeds: bool
) -> None:
    seeds = seeds and len(bands) <= MOST_WITH_SEEDS
    axes.set(xlabel="Steps", ylabel=figures.CURVE_LABELS[curve])
    axes.set_title(figures.plain(title), loc="left", fontsize="medium")
    for index, arm in enumerate(analysis.names):
        if arm in bands:
            _draw_band(axes, bands[arm], figures.plain(marked(arm, analysis)), style(index), seeds)


def _finish(panels: list["Axes"], analysis: Evidence, bands: dict[str, Band], curve: str) -> None:
    """The axes of panels that share them, and random play."""
    heights = np.concatenate([[], *(band.seeds.ravel() for band in bands.values())])
    panels[0].set_yscale(**_scale(heights))
    floor = analysis.floor("curve") if curve == analysis.curve else None
    ends = [int(band.steps[-1]) for band in bands.values() if len(band.steps)]
    last_step = max(ends, default=analysis.longest)
    for axes in panels:
        figures.tidy(axes)
        figures.step_axis(axes, curve if analysis.is_endless else "", last_step, analysis.burn_in)
        if floor:
            axes.axhline(floor.level, **_RANDOM_PLAY)
    if curve == "regret" and (uniform := analysis.floor("regret")):
        for axes in panels:  # It climbs far above the rest, and must not squash them.
            axes.set_ylim(0, axes.get_ylim()[1])
            end = analysis.scope.shortest, -uniform.level
            axes.axline((0, 0), end, **_RANDOM_PLAY)


def _legend(figure: "Figure | SubFigure", handles: Sequence[Any], labels: Sequence[str]) -> None:
    import matplotlib

    if labels:
        points = 72 * figure.bbox.width / figure.dpi
        letters_across = int(points / (0.53 * matplotlib.rcParams["font.size"]))
        side_by_side = min(max(letters_across // (max(map(len, labels)) + 9), 1), 4)
        figure.legend(
            handles,
            labels,
            loc="outside lower center",
            ncols=side_by_side,
            frameon=False,
            handlelength=2.8,
            columnspacing=1,
        )


def _panel_for_each(
    figure: "Figure | SubFigure", analysis: Evidence, bands: dict[str, Band], columns: int
) -> list["Axes"]:
    rows, arms = panel_rows(analysis, columns), len(analysis.names)
    grid = list(figure.subplots(rows, columns, sharex=True, sharey=True).flat)
    for unused in grid[arms:]:
        unused.remove()
    for lowest in grid[:arms][-columns:]:
        lowest.tick_params(labelbottom=True)
    for in_last_row in grid[-columns:arms]:
        in_last_row.set_xlabel("Steps")
    for axes, arm, colour in zip(grid, analysis.names, itertools.cycle(COLOURS), strict=False):
        axes.set_title(_wrapped(analysis, arm), loc="left", fontsize="medium", pad=2)
        for other in bands.values():
            axes.plot(other.steps, other.middle, color="0.8", linewidth=0.6)
        if arm in bands:
            _draw_band(axes, bands[arm], "", {"color": colour}, seeds=True)
    grid[0].plot([], [], color="0.8", linewidth=0.6, label="the others")
    return grid[:arms]


def _wrapped(analysis: Evidence, arm: str) -> str:
    return figures.plain(textwrap.fill(marked(arm, analysis), 18))


def _draw_band(axes: "Axes", band: Band, label: str, line: dict[str, Any], seeds: bool) -> None:
    if seeds:
        faint: dict[str, Any] = {
            "linewidth": 0.4,
            "alpha": 0.35,
            "zorder": 1.5,
            "gid": figures.BULKY,
        }
        axes.plot(band.steps, band.seeds.T, color=line["color"], **faint)
    axes.plot(
        band.steps, band.middle, label=label, marker="o" if len(band.steps) == 1 else "", **line
    )
    axes.fill_between(
        band.steps,
        band.low,
        band.high,
        color=line["color"],
        alpha=0.14,
        linewidth=0,
        gid=figures.BULKY,
    )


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
