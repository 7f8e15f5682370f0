"""`diagnostics.png`: what each policy logged as it trained, to show why it won or lost."""

import math
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from rl_dropout import figures
from rl_dropout.comparison.analysis import Analysis
from rl_dropout.comparison.report.attribution import marked
from rl_dropout.comparison.report.panels import style
from rl_dropout.comparison.statistics import Doubles
from rl_dropout.envs.tasks import task_named
from rl_dropout.storage.logs import ACTION, CORE_COLUMNS, INFO, SOURCE, Columns
from rl_dropout.storage.stored_run import StoredRun
from rl_dropout.storage.study_folder import DIAGNOSTICS

if TYPE_CHECKING:
    from matplotlib.axes import Axes

POINTS, COLUMNS, MOST_PANELS = 40, 3, 24
_DRAWN_ELSEWHERE = {*CORE_COLUMNS, "coverage", "regret"}
_TITLES = {
    "q_value": "Q-value of the action taken",
    "q_spread": "Deviation of sampled Q-values",
    "episode_length": "Episode length",
    "explorer_share": "Explorer's share of the steps",
    "return_share": "Share that returns to the best reward",
    "loss": "TD loss",
    "success": "Share of episodes that succeed",
}


def write_diagnostics(analysis: Analysis, env: str, out: Path) -> None:
    logs = [run.metrics for runs in analysis.whole.values() for run in runs]
    logged = dict.fromkeys(name for log in logs for name in log if np.isfinite(log[name]).any())
    actions = [name for name in logged if name.startswith(ACTION)]
    names = [name for name in _TITLES if name in logged]
    names += [name for name in logged if name not in {*names, *actions, *_DRAWN_ELSEWHERE}]
    names = [name for name in names if _tells(logs, name)][: MOST_PANELS - 1]
    counters = task_named(analysis.configs[analysis.baseline].env).counters
    rows = math.ceil((len(names) + 1) / COLUMNS)
    figure = figures.new_figure(11, 1 + 2.4 * rows)
    figure.suptitle(
        figures.plain(f"{env}: what each policy logged at each step, as a mean of seeds"), wrap=True
    )
    first, *panels = figure.subplots(rows, COLUMNS, squeeze=False).flat
    _draw_actions(first, analysis, actions)
    for axes in panels[len(names) :]:
        axes.remove()
    for axes, name in zip(panels, names, strict=False):
        is_total = name.startswith(INFO) or name in counters
        title = f"{name.removeprefix(INFO)}, a step" if is_total else _TITLES.get(name, name)
        title = title.replace(SOURCE, "Reward from: ")
        axes.set_title(figures.plain(title), loc="left", fontsize="medium")
        for index, runs in enumerate(analysis.whole.values()):
            steps, means = _smoothed(runs, name, is_total)
            means = means.astype(np.float32)  # Or a constant's rounding errors would fill the axis.
            axes.plot(steps, means, marker="." if len(steps) == 1 else "", **style(index))
        figures.tidy(axes)
        figures.step_axis(axes, name, analysis.longest, burn_in=0)
    lines = [first.plot([], [], **style(index))[0] for index in range(len(analysis.arms))]
    labels = [figures.plain(marked(arm, analysis)) for arm in analysis.arms]
    figure.legend(lines, labels, loc="outside lower center", ncols=4, frameon=False)
    figures.save(figure, out / DIAGNOSTICS)


def _tells(logs: list[Columns], name: str) -> bool:
    """Not if it has one value throughout, in every run that has it."""
    values = np.concatenate([log[name] for log in logs if name in log]).astype(np.float32)
    return bool(np.nanmax(values) > np.nanmin(values))


def _smoothed(runs: list[StoredRun], name: str, is_total: bool) -> tuple[Doubles, Doubles]:
    """Each point is the mean of the runs' means over a stretch of steps."""
    edges = np.linspace(0, max((run.steps for run in runs), default=0) + 1, POINTS + 1)
    sums, counts = np.zeros((2, POINTS))
    for run in [run for run in runs if name in run.metrics]:
        steps, values = run.metrics["step"], run.metrics[name]
        if is_total:
            values = np.diff([0, *np.nan_to_num(values)]) / np.diff([0, *steps])
        known = np.isfinite(values)
        rows = np.histogram(steps[known], edges)[0]
        sums += np.histogram(steps[known], edges, weights=values[known])[0] / np.maximum(rows, 1)
        counts += rows > 0
    return edges[1:][counts > 0], sums[counts > 0] / counts[counts > 0]


def _draw_actions(axes: "Axes", analysis: Analysis, columns: list[str]) -> None:
    axes.set_title("Actions' shares, in the last quarter", loc="left", fontsize="medium")
    arms = len(analysis.arms)
    for index, runs in enumerate(analysis.whole.values()):
        quarters = [_smoothed(runs, name, is_total=False)[1] for name in columns]
        shares = [each[len(each) * 3 // 4 :].mean() if len(each) else 0 for each in quarters]
        places = np.arange(len(columns)) + 0.8 * (index + 0.5 - arms / 2) / arms
        axes.bar(places, shares, 0.8 / arms, color=style(index)["color"])
    labels = [name.removeprefix(ACTION) for name in columns]
    for names in map(str.splitlines, analysis.facts("actions")):
        if len(names) == len(labels):
            labels = [figures.plain(name[:15]) for name in names]
            axes.tick_params(axis="x", labelrotation=45 if len(names) > 3 else 0)
    axes.set_xticks(range(len(columns)), labels)
    figures.tidy(axes)
