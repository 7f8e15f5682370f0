"""Learning curves on a logarithmic step axis."""

from pathlib import Path
from typing import TYPE_CHECKING

from rl_dropout.files import replacing

if TYPE_CHECKING:
    from matplotlib.axes import Axes

CURVE_LABELS = {
    "average_reward": "Average reward (last 1,000 steps)",
    "episode_return": "Episode return",
}


def plain(text: str) -> str:
    """Keep matplotlib from reading a user's text as mathematics, or as a hidden label."""
    escaped = text.replace("$", r"\$")
    return "\N{ZERO WIDTH SPACE}" + escaped if text.startswith("_") else escaped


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
    axes.set(xscale="log", xlim=(100, steps) if steps > 200 else (max(steps, 1) / 2, 200))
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
