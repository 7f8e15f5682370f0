"""A comparison's tables, as rows of plain text."""

import math
from typing import Any

import numpy as np

from rl_dropout.comparison.analysis import Analysis
from rl_dropout.comparison.metrics import Metric
from rl_dropout.comparison.report.markup import Rows
from rl_dropout.comparison.statistics import (
    Doubles,
    interquartile_mean,
    interval,
    probability_of_improvement,
)
from rl_dropout.config.tree import PLACEMENT
from rl_dropout.config.user_code import name_of, recorded


def estimate(values: Doubles) -> str:
    if not len(values):
        return "n/a"
    centre = interquartile_mean(values)
    digits = 3 if abs(centre) < 10 else 1
    if cut_off := np.isinf(values).sum():
        known = f"{centre:,.{digits}f}" if math.isfinite(centre) else "n/a"
        return f"{known} ({cut_off}/{len(values)} never ended)"
    low, high = interval(values)
    margin = f" ± {(high - low) / 2:,.{digits}f}" if len(values) > 1 else ""
    return f"{centre:,.{digits}f}{margin}"


def censored_median(values: Doubles, goal: str) -> str:
    if not len(values):
        return "n/a"
    median = np.median(values)
    reached = f"{np.isfinite(values).sum()}/{len(values)}"
    return f"{median:,.0f} ({reached})" if math.isfinite(median) else f"not {goal} ({reached})"


def summary_table(analysis: Analysis) -> Rows:
    def cell(arm: str, metric: Metric) -> str:
        values = analysis.figures(arm, metric)
        return censored_median(values, metric.goal) if metric.goal else estimate(values)

    # Of the metrics that count up to a goal, the task's own says enough.
    counting = [metric for metric in analysis.metrics if metric.goal]
    metrics = [m for m in analysis.metrics if m not in counting[:-1] or m == analysis.metric]
    rows = [["Arm", "Runs", *(analysis.scope.fill(m.heading) for m in metrics), "Seconds a run"]]
    for arm, runs in analysis.arms.items():
        whole = analysis.whole[arm]
        count = str(len(runs)) if len(whole) == len(runs) else f"{len(whole)} of {len(runs)}"
        times = [run.summary["seconds"] for run in whole if "seconds" in run.summary]
        seconds = f"{np.median(times):,.1f}" if times else "n/a"
        rows.append([arm, count, *(cell(arm, metric) for metric in metrics), seconds])
    return rows


def improvement_table(analysis: Analysis) -> Rows:
    scores = {arm: analysis.scores(arm) for arm in analysis.arms}

    def cell(ours: str, theirs: str) -> str:
        is_known = ours != theirs and len(scores[ours]) and len(scores[theirs])
        return f"{probability_of_improvement(scores[ours], scores[theirs]):.2f}" if is_known else ""

    return [["", *scores], *([ours, *(cell(ours, theirs) for theirs in scores)] for ours in scores)]


def differences_table(analysis: Analysis) -> Rows:
    firsts = [runs[0] for runs in analysis.arms.values()]
    rows = [["Setting", *analysis.arms]]
    for name in firsts[0].config.flat():
        values = [name_of(str(recorded(run.config.flat()[name]))) for run in firsts]
        digests = [run.provenance.code.get(name, "") for run in firsts]
        if len(set(values)) == 1 and len(set(digests) - {""}) > 1:  # One name, and other code.
            values = [f"{value} #{digest}" for value, digest in zip(values, digests, strict=True)]
        if len(set(values)) > 1 and name not in PLACEMENT | {"seed"}:
            rows.append([name, *values])
    return rows


def result_rows(analysis: Analysis) -> list[dict[str, Any]]:
    rows = []
    for arm, runs in analysis.arms.items():
        for run in runs:
            status, cause, _ = run.failure or ("ok", "", "")
            row: dict[str, Any] = {"arm": arm, "seed": run.config.seed, "status": status}
            figures = {metric.name: analysis.figure(run, metric) for metric in analysis.metrics}
            figures |= {name: float(run.summary.get(name, "nan")) for name in ("steps", "seconds")}
            row |= {name: v if math.isfinite(v) else None for name, v in figures.items()}
            rows.append(row | {"folder": str(run.folder), "error": cause})
    return rows
