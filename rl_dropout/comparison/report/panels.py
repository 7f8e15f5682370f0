"""Drawing the arms' curves and scores, in panels that any figure can hold."""

import itertools
import math
import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from rl_dropout import figures
from rl_dropout.comparison.evidence import Band, Evidence
from rl_dropout.comparison.question import Question
from rl_dropout.comparison.report.attribution import marked
from rl_dropout.comparison.report.tables import RANDOM_PLAY
from rl_dropout.palette import COLOURS

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure, SubFigure

MOST_IN_ONE_PANEL = 8
MOST_WITH_SEEDS = 4  # Arms in a panel. The single seeds of more would hide their curves.
WIDE_RANGE = 30  # Costs that span this factor get a logarithmic axis.
_DASHES = (
    "-",
    "--",
    ":",
    "-.",
    *((0, each) for each in [(8, 1), (3, 1, 1, 1, 1, 1), (2, 3), (6, 2, 2, 2)]),
)
RANDOM_PLAYS_LINE: dict[str, Any] = {
    "color": "0.3",
    "lw": 0.7,
    "dashes": (1, 3),
    "label": RANDOM_PLAY,
}
BANDS_TITLE = "Training: interquartile mean and 95% band"


def style(index: int) -> dict[str, Any]:
    """Each of the first eight has its own dashes, so they stay apart in grey."""
    return {"color": COLOURS[index % len(COLOURS)], "linestyle": _DASHES[index % len(_DASHES)]}


def panel_rows(analysis: Evidence, columns: int) -> int:
    arms = len(analysis.names)
    return 1 if arms <= MOST_IN_ONE_PANEL else math.ceil(arms / columns)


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
        axes.axvline(question.random, **RANDOM_PLAYS_LINE)
    names = [_wrapped(analysis, arm) for arm in analysis.names]
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.grid(False, axis="y")


def _scale(values: ArrayLike) -> dict[str, Any]:
    """Early or random play may cost thousands of times more, which would flatten all else."""
    costs = -np.asarray(values, float)
    is_wide = len(costs) and 0 < WIDE_RANGE * costs.min() < costs.max()
    return {"value": "symlog", "linthresh": costs.min() / 10} if is_wide else {"value": "linear"}


def bands_to_draw(analysis: Evidence, curve: str) -> dict[str, Band]:
    return analysis.bands if curve == analysis.curve else analysis.bands_of(curve)


def draw_bands(
    figure: "Figure | SubFigure",
    analysis: Evidence,
    curve: str,
    columns: int,
    title: str = BANDS_TITLE,
    seeds: bool = True,
) -> None:
    """A few arms share a panel. Of more, each has its own, with the others in grey behind it."""
    bands = bands_to_draw(analysis, curve)
    if len(analysis.names) <= MOST_IN_ONE_PANEL:
        panels = [figure.subplots()]
        draw_together(panels[0], analysis, bands, curve, title, seeds)
    else:
        panels = _panel_for_each(figure, analysis, bands, columns)
        figure.suptitle(figures.plain(title), fontsize="medium")
        figure.supylabel(figures.CURVE_LABELS[curve])
    finish_axes(panels, analysis, bands, curve)
    add_legend(figure, *panels[0].get_legend_handles_labels())


def draw_together(
    axes: "Axes", analysis: Evidence, bands: dict[str, Band], curve: str, title: str, seeds: bool
) -> None:
    seeds = seeds and len(bands) <= MOST_WITH_SEEDS
    axes.set(xlabel="Steps", ylabel=figures.CURVE_LABELS[curve])
    axes.set_title(figures.plain(title), loc="left", fontsize="medium")
    for index, arm in enumerate(analysis.names):
        if arm in bands:
            _draw_band(axes, bands[arm], figures.plain(marked(arm, analysis)), style(index), seeds)


def finish_axes(
    panels: list["Axes"], analysis: Evidence, bands: dict[str, Band], curve: str
) -> None:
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
            axes.axhline(floor.level, **RANDOM_PLAYS_LINE)
    if curve == "regret" and (uniform := analysis.floor("regret")):
        for axes in panels:  # It climbs far above the rest, and must not squash them.
            axes.set_ylim(0, axes.get_ylim()[1])
            end = analysis.scope.shortest, -uniform.level
            axes.axline((0, 0), end, **RANDOM_PLAYS_LINE)


def add_legend(figure: "Figure | SubFigure", handles: Sequence[Any], labels: Sequence[str]) -> None:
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
