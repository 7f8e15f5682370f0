"""The report of a study over several tasks."""

import math
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rl_dropout import figures
from rl_dropout.comparison.decision import Decision, merit
from rl_dropout.comparison.normalised_scores import NormalisedScores
from rl_dropout.comparison.report.markup import (
    Rows,
    escaped,
    latex,
    markdown,
    write_csv,
    write_report,
)
from rl_dropout.comparison.report.publish import Comparison
from rl_dropout.comparison.report.tables import number, with_interval
from rl_dropout.comparison.report.verdict import headline
from rl_dropout.comparison.statistics import Doubles, stratified_interval
from rl_dropout.files import write_text
from rl_dropout.palette import COLOURS
from rl_dropout.storage.study_folder import OVERVIEW, PAPER_TABLE, REPORT, RESULTS

PANELS_IN_A_ROW = 7
_METHOD = (
    "Each task's deciding metric is normalised, so that random play is 0 and the task's reference "
    "score is 1. Where a goal is raced to, the score is a speed, and never is 0. Figures are "
    "interquartile means over seeds, and overall over tasks too, with 95% intervals from "
    "resampling within each task (Agarwal et al. 2021). The overall decision compares runs "
    "only within each task, and a winner must beat every other arm. It speaks of these tasks, and "
    "not of others."
)


class Estimate(NamedTuple):
    centre: float
    low: float
    high: float

    @classmethod
    def of(cls, tasks: Doubles) -> "Estimate":
        """From [tasks, seeds]."""
        known = [scores[~np.isnan(scores)] for scores in tasks]
        centre = merit(tasks)[0]
        return cls(centre if math.isfinite(centre) else math.nan, *stratified_interval(known))


class Column(NamedTuple):
    title: str
    estimates: dict[str, Estimate]  # By arm, with the overall leader first.
    best: list[str]


def publish_overview(
    overall: NormalisedScores, comparisons: Mapping[str, Comparison], out: Path
) -> Comparison:
    decision = overall.decision()
    columns = _columns(overall, decision)
    found = _verdict(overall, decision, columns)
    by_task = {task: each.verdict.splitlines()[0] for task, each in comparisons.items()}
    notes = _cautions(overall)
    notes += [f"{task}: {note}" for task, each in comparisons.items() for note in each.notes]
    results = [{"env": task} | row for task, each in comparisons.items() for row in each.results]
    table = _table(columns, decision.ranking)
    sections = {
        "Each task": "\n".join(
            f"- [{escaped(task)}]({each.folder.name}/{REPORT}): {escaped(by_task[task])}"
            for task, each in comparisons.items()
        ),
        "Normalised scores": f"{markdown(table)}\n\n![Normalised scores]({OVERVIEW})",
        "Scales": markdown(_scales(overall)),
        "Method": _METHOD,
    }
    write_report(out / REPORT, f"Comparison over {len(comparisons)} tasks", found, notes, sections)
    write_text(out / PAPER_TABLE, latex(table, _METHOD))
    write_csv(out / RESULTS, results)
    _draw(columns, out / OVERVIEW)
    verdict = "\n".join([*found, *(f"{task}: {line}" for task, line in by_task.items())])
    return Comparison(out, verdict, table, results, notes, decision.kind, decision.best)


def _columns(overall: NormalisedScores, decision: Decision) -> list[Column]:
    arms = decision.ranking
    if not overall.scales:
        return []
    columns = [
        Column("Overall", {arm: Estimate.of(overall.scores(arm)) for arm in arms}, decision.best)
    ]
    for task in overall.scales:
        estimates = {arm: Estimate.of(overall.normalised(task, arm)[None]) for arm in arms}
        columns.append(Column(task, estimates, overall.tasks[task].decision.best))
    return columns


def _verdict(overall: NormalisedScores, decision: Decision, columns: list[Column]) -> list[str]:
    if not columns:
        has_none = decision.kind == "nothing learned"
        return [headline(decision, 0) if has_none else "No overall decision: no task has a scale."]
    two = {arm: columns[0].estimates[arm] for arm in decision.ranking[:2]}
    scores = ", and ".join(f"{arm} has {with_interval(*each)}" for arm, each in two.items())
    return [
        f"Overall. {headline(decision, overall.scores(decision.ranking[0]).shape[1])}",
        f"Where random play is 0 and a task's reference is 1: {scores}.",
    ]


def _cautions(overall: NormalisedScores) -> list[str]:
    notes = []
    if left_out := [task for task in overall.tasks if task not in overall.scales]:
        notes.append(
            "Left out of the overall score, as nothing was learned or there is no floor: "
            f"{', '.join(left_out)}."
        )
    if relative := [task for task, scale in overall.scales.items() if scale.is_best_arm]:
        notes.append(f"With no reference score, the best arm is 1 on: {', '.join(relative)}.")
    return notes


def _table(columns: list[Column], arms: list[str]) -> Rows:
    rows = [["Arm", *(column.title for column in columns)]]
    for arm in arms:
        overall = [with_interval(*column.estimates[arm]) for column in columns[:1]]
        tasks = [f"{column.estimates[arm].centre:z.2f}" for column in columns[1:]]
        rows.append([arm, *overall, *tasks])
    return rows


def _scales(overall: NormalisedScores) -> Rows:
    rows = [["Task", "Metric", "0 is", "1 is", "Which is"]]
    for task, (zero, one, is_best_arm) in overall.scales.items():
        analysis = overall.tasks[task]
        metric = analysis.scope.fill(analysis.metric.in_words)
        ends = (
            "never" if analysis.metric.goal else number(analysis.metric.direction * zero),
            number(analysis.metric.direction * one),
        )
        rows.append([task, metric, *ends, "the best arm's" if is_best_arm else "the reference"])
    return rows


def _draw(columns: list[Column], path: Path) -> None:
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
    panels[0].set_yticks(range(len(arms)), [figures.plain(arm) for arm in arms])
    panels[0].set_ylim(len(arms) - 0.5, -0.5)
    figure.supxlabel(
        "Score with its 95% interval: 0 is random play, and 1 the reference or else the best arm.\n"
        "A filled dot is the best, or cannot be told from it.",
        fontsize="medium",
    )
    figures.save(figure, path)
