"""A comparison's pictures: `curves.png`, and each arm's aggregate in TensorBoard."""

import contextlib
import math
from pathlib import Path
from typing import Any

from rl_dropout import figures
from rl_dropout.comparison.analysis import Analysis
from rl_dropout.palette import COLOURS
from rl_dropout.storage.events import Board, tag_of
from rl_dropout.storage.study_folder import CURVES, arm_folders


def style(index: int) -> dict[str, Any]:
    lap, colour = divmod(index, len(COLOURS))
    return {"color": COLOURS[colour], "linestyle": ("-", "--", ":", "-.")[lap % 4]}


def draw_curves(analysis: Analysis, env: str, out: Path) -> None:
    burn_in = min(runs[0].config.exploration.burn_in for runs in analysis.arms.values())
    has_bands = any(len(runs) > 1 for runs in analysis.whole.values())
    title = f"{env}: interquartile mean and 95% band" if has_bands else env
    axes = figures.curve_axes(title, analysis.curve, analysis.longest, burn_in)
    for index, arm in enumerate(analysis.arms):
        if band := analysis.bands.get(arm):
            seeds = len(analysis.whole[arm])
            label = figures.plain(f"{arm} ({seeds} {'seeds' if seeds > 1 else 'seed'})")
            axes.plot(band.steps, band.middle, label=label, **style(index))
    # The band of two or three seeds can be so wide that it would flatten the curves.
    bottom, top = axes.get_ylim()
    for index, arm in enumerate(analysis.arms):
        if band := analysis.bands.get(arm):
            colour = style(index)["color"]
            axes.fill_between(
                band.steps, band.low, band.high, color=colour, alpha=0.18, linewidth=0
            )
    room, (lowest, highest) = 0.15 * (top - bottom), axes.get_ylim()
    axes.set_ylim(max(lowest, bottom - room), min(highest, top + room))
    figures.save(axes, out / CURVES)


def log_bands(analysis: Analysis, out: Path) -> None:
    """The aggregate goes in the arm's folder, so TensorBoard lists it just above its seeds."""
    middle, low, high = (f"aggregate/{name}" for name in ("interquartile_mean", "low", "high"))
    for arm, folder in zip(analysis.arms, arm_folders(list(analysis.arms)), strict=True):
        if not (band := analysis.bands.get(arm)):
            continue
        with contextlib.closing(Board(out / folder)) as board:
            board.band(f"{tag_of(analysis.curve)}, with its 95% band", middle, low, high)
            for step, *values in zip(band.steps, band.middle, band.low, band.high, strict=True):
                board.row(int(step), {analysis.curve: values[0]})
                tagged = zip((middle, low, high), values, strict=True)
                board.scalars(int(step), {tag: v for tag, v in tagged if not math.isnan(v)})
