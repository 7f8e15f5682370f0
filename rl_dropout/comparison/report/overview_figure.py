"""`overview.png`: each arm's normalised score, overall and on each task."""

import math
import textwrap
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rl_dropout import figures
from rl_dropout.comparison.evidence import Evidence
from rl_dropout.comparison.report.attribution import marked
from rl_dropout.comparison.statistics import Estimate
from rl_dropout.palette import COLOURS

PANELS_IN_A_ROW = 7


class Column(NamedTuple):
    title: str
    estimates: dict[str, Estimate]  # By arm, with the overall leader first.
    best: list[str]


def draw_overview(columns: list[Column], analysis: Evidence, path: Path) -> None:
    if not columns:
        axes = figures.new_axes("No task could be normalised: see the report", "", "")
        axes.set_axis_off()
        figures.save_with_legend(axes, path)
        return
    arms, across = list(columns[0].estimates), min(len(columns), PANELS_IN_A_ROW)
    rows = math.ceil(len(columns) / across)
    figure = figures.new_figure(max(7.5, 1.6 + 1.6 * across), 0.7 + rows * (0.8 + 0.28 * len(arms)))
    panels = list(figure.subplots(rows, across, sharey=True, squeeze=False).flat)
    for axes in panels[len(columns) :]:
        axes.remove()
    for axes, column in zip(panels, columns, strict=False):
        figures.tidy(axes)
        title = figures.plain(textwrap.fill(column.title.rpartition("/")[2], 16))
        axes.set_title(title, fontweight="bold" if column is columns[0] else "normal")
        axes.axvspan(0, 1, color="0.95", zorder=0)
        for row, (arm, (centre, low, high)) in enumerate(column.estimates.items()):
            colour = COLOURS[0] if arm in column.best else "0.45"
            axes.plot([low, high], [row, row], color=colour)
            fill = colour if arm in column.best else "white"
            axes.plot(centre, row, "o", color=colour, markerfacecolor=fill)
        # The interval of two or three seeds can be so wide that it would squash the rest.
        centres = [0, 1, *(each.centre for each in column.estimates.values())]
        left, right = np.nanmin(centres), np.nanmax(centres)
        axes.set_xlim(left - 0.2 * (right - left), right + 0.2 * (right - left))
    panels[0].set_yticks(range(len(arms)), [figures.plain(marked(a, analysis)) for a in arms])
    panels[0].set_ylim(len(arms) - 0.5, -0.5)
    figure.supxlabel(
        "Score with its 95% interval: 0 is random play, and 1 the reference or else the best.\n"
        "A filled dot is the best, or cannot be told from it.",
        fontsize="medium",
    )
    figures.save(figure, path)
