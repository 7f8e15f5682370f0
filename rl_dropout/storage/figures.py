"""Learning curves on a logarithmic step axis."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rl_dropout.files import replacing
from rl_dropout.palette import COLOURS
from rl_dropout.storage.folder import EVALUATIONS, FIGURE, METRICS
from rl_dropout.storage.logs import read_log

if TYPE_CHECKING:
    from matplotlib.axes import Axes

CURVE_LABELS = {
    "average_reward": "Average reward (last 1,000 steps)",
    "episode_return": "Episode return",
}


def plain(text: str) -> str:
    """Keep matplotlib from reading a user's text as mathematics, or as a hidden label."""
    return text.replace("$", r"\$").replace("_", "\N{ZERO WIDTH SPACE}_", text.startswith("_"))


def new_axes(title: str, x_label: str, y_label: str) -> "Axes":
    from matplotlib.figure import Figure  # Slow to import, and not needed until a run ends.

    axes = Figure(figsize=(8, 4.6), dpi=120, layout="constrained").subplots()
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.set_title(plain(title), loc="left")
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="0.9")
    axes.set_axisbelow(True)
    return axes


def curve_axes(title: str, curve: str, steps: int, burn_in: int) -> "Axes":
    axes = new_axes(title, "Steps", CURVE_LABELS[curve])
    axes.set(xscale="log", xlim=(100, steps) if steps > 200 else (min(steps / 2, 100), 200))
    if burn_in > 100:
        axes.axvspan(100, burn_in, color="0.5", alpha=0.15, linewidth=0, label="random burn-in")
    return axes


def save(axes: "Axes", path: Path) -> None:
    figure = axes.get_figure(root=True)
    assert figure
    if labels := axes.get_legend_handles_labels()[1]:
        columns = max(1, min(len(labels), 100 // (max(map(len, labels)) + 8)))
        figure.legend(loc="outside lower center", ncols=columns, frameon=False)
    with replacing(path) as file:
        figure.savefig(file, format="png")


def draw_run(
    folder: Path, title: str, curve: str, summary: Mapping[str, Any], burn_in: int
) -> None:
    """The logged rows, and the summary's figures at the last step."""
    last = summary["steps"]
    axes = curve_axes(title, curve, max(last, 1), burn_in)
    for label, log, column, colour in (
        ("exploring", METRICS, curve, COLOURS[0]),
        ("greedy", EVALUATIONS, f"greedy_{curve}", COLOURS[2]),
    ):
        rows = read_log(folder / log)
        points = dict(zip(rows["step"], rows[column], strict=True))
        if summary.get(column) is not None:
            points[last] = summary[column]
        steps = [step for step in points if np.isfinite(points[step])]
        if steps:
            style = "-" if log == METRICS and len(steps) > 1 else "o"
            heights = [points[step] for step in steps]
            axes.plot(steps, heights, style, color=colour, clip_on=False, label=label)
    save(axes, folder / FIGURE)
