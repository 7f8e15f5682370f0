"""`coverage.png`: how much each arm has seen, and where it went."""

import math
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from rl_dropout import figures
from rl_dropout.comparison.analysis import Analysis
from rl_dropout.comparison.report.panels import draw_bands, panel_rows
from rl_dropout.comparison.statistics import Doubles
from rl_dropout.storage.study_folder import COVERAGE
from rl_dropout.storage.visits import Visits

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import SubFigure

MAPS_IN_A_ROW = 6
EARLY_SHARE = 1 / 8


def write_coverage(analysis: Analysis, env: str, out: Path) -> None:
    """There is no picture where the runs have no coverage, or where it says nothing."""
    if not analysis.coverage_tells:
        (out / COVERAGE).unlink(missing_ok=True)
        return
    visits = _visits_by_arm(analysis)
    curves_height = max(4, 0.8 + 1.6 * panel_rows(analysis, MAPS_IN_A_ROW))
    maps_height = (
        0.8 + 2.1 * _maps_for_each(visits) * math.ceil(len(visits) / MAPS_IN_A_ROW) if visits else 0
    )
    width = max(8, 2.1 * min(len(analysis.arms), MAPS_IN_A_ROW))
    figure = figures.new_figure(width, curves_height + maps_height)
    heights = [curves_height, maps_height] if visits else [1]
    parts = figure.subfigures(len(heights), height_ratios=heights, squeeze=False)[:, 0]
    figure.suptitle(figures.plain(f"{env}: distinct cells visited"), wrap=True)
    draw_bands(parts[0], analysis, "coverage", MAPS_IN_A_ROW)
    if visits:
        _draw_maps(parts[1], visits, _early_and_late(analysis, visits))
    figures.save(figure, out / COVERAGE)


def _visits_by_arm(analysis: Analysis) -> dict[str, list[Visits]]:
    """Empty unless all are on one map, and have a step in common."""
    read = {
        arm: [each for run in runs if (each := run.visits())]
        for arm, runs in analysis.whole.items()
    }
    every = [each for visits in read.values() for each in visits]
    if not every or not analysis.shares_an_environment or not _common_steps(every):
        return {}
    is_one_map = all((each.x, each.y) == (every[0].x, every[0].y) for each in every)
    return {arm: visits for arm, visits in read.items() if visits and is_one_map}


def _maps_for_each(visits: dict[str, list[Visits]]) -> int:
    """Early, late, and the explorers' own cells if any has found some."""
    return 2 + any(runs[0].cells.size for runs in visits.values())


def _draw_cells(axes: "Axes", visits: Visits) -> None:
    from matplotlib import colormaps

    # Neighbours were mostly founded in turn, and so get different colours.
    colours = colormaps["tab20"](visits.cells * 7 % 20)
    colours[visits.cells < 0] = 0
    extent = visits.x.low, visits.x.high, visits.y.low, visits.y.high
    axes.imshow(colours, extent=extent, origin="lower", aspect="auto")
    axes.set_title("its cells, first seed", fontsize="medium")
    axes.set_facecolor("0.95")


def _common_steps(visits: list[Visits]) -> list[int]:
    return sorted(set.intersection(*(set(each.steps.tolist()) for each in visits)))


def _early_and_late(analysis: Analysis, visits: dict[str, list[Visits]]) -> tuple[int, int]:
    """Early is after the burn-in if it can be, as until then all arms are the same."""
    *earlier, late = _common_steps([each for runs in visits.values() for each in runs])
    options = [step for step in earlier if step > 1.5 * analysis.burn_in] or earlier[-1:] or [late]
    return min(options, key=lambda step: abs(math.log(step / (EARLY_SHARE * late)))), late


def _mean_counts(visits: list[Visits], step: int) -> Doubles:
    counts = [each.counts[each.steps.tolist().index(step)] for each in visits]
    return np.array(counts, float).mean(axis=0)  # type: ignore[no-any-return]


def _draw_maps(
    figure: "SubFigure", visits: dict[str, list[Visits]], steps: tuple[int, int]
) -> None:
    from matplotlib.colors import LogNorm

    first = next(iter(visits.values()))[0]
    x, y = first.x, first.y
    counts = {(arm, step): _mean_counts(visits[arm], step) for arm in visits for step in steps}
    most = max(each.max() for each in counts.values())
    scale = LogNorm(1 / max(map(len, visits.values())), max(most, 2))
    columns = min(len(visits), MAPS_IN_A_ROW)
    depth = _maps_for_each(visits)
    rows = depth * math.ceil(len(visits) / columns)
    grid = figure.subplots(rows, columns, sharex=True, sharey=True, squeeze=False)
    for index, arm in enumerate(visits):
        block, column = divmod(index, columns)
        if visits[arm][0].cells.size:
            _draw_cells(grid[depth * block + 2, column], visits[arm][0])
        for axes, step in zip(grid[depth * block :, column], steps, strict=False):
            extent = x.low, x.high, y.low, y.high
            image = axes.imshow(
                counts[arm, step], norm=scale, extent=extent, origin="lower", aspect="auto"
            )
            for ends in first.lines:
                axes.plot(*np.reshape(ends, (2, 2)).T, color="black", linewidth=1)
            axes.set_title(
                figures.plain(f"{textwrap.fill(arm, 22)}\nby step {step:,}"), fontsize="medium"
            )
            axes.set_facecolor("0.95")
            axes.locator_params(steps=[1, 2, 5, 10])  # No 2.5 among whole cells.
    for axes in grid.flat:
        axes.set_visible(bool(axes.images))
    grid[0, 0].set(
        xlim=(x.low, x.high), ylim=(y.high, y.low) if first.y_grows_down else (y.low, y.high)
    )
    figure.supxlabel(figures.plain(x.name))
    figure.supylabel(figures.plain(y.name))
    figure.colorbar(image, ax=grid, label="Visits, mean over seeds (grey is never)", aspect=40)
