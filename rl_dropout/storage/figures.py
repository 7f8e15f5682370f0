"""A run's own picture: its curve and its evaluations."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rl_dropout.figures import CURVE_LABELS, new_axes, save_with_legend, step_axis
from rl_dropout.palette import COLOURS
from rl_dropout.storage.logs import EVALUATIONS, METRICS, read_log
from rl_dropout.storage.run_folder import RunFolder


def draw_run(
    folder: RunFolder, title: str, curve: str, summary: Mapping[str, Any], burn_in: int
) -> None:
    """The logged rows, and the summary's figures at the last step."""
    last = summary["steps"]
    axes = new_axes(title, "Steps", CURVE_LABELS[curve])
    step_axis(axes, curve, last, burn_in)
    for label, log, column, colour in (
        ("exploring", METRICS, curve, COLOURS[0]),
        ("greedy", EVALUATIONS, f"greedy_{curve}", COLOURS[2]),
    ):
        rows = read_log(folder.path / log)
        points = dict(zip(rows["step"], rows[column], strict=True))
        if summary.get(column) is not None:
            points[last] = summary[column]
        steps = [step for step in points if np.isfinite(points[step])]
        if steps:
            style = "-" if log == METRICS and len(steps) > 1 else "o"
            heights = [points[step] for step in steps]
            axes.plot(steps, heights, style, color=colour, clip_on=False, label=label)
    save_with_legend(axes, folder.figure)
