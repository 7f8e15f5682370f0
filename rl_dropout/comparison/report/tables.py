"""A comparison's tables, as rows of plain text."""

import functools
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from rl_dropout.comparison.analysis import Analysis
from rl_dropout.comparison.evidence import Evidence
from rl_dropout.comparison.question import Question
from rl_dropout.comparison.report.attribution import with_explorers
from rl_dropout.comparison.report.blocks import Rows
from rl_dropout.comparison.statistics import Doubles, Estimate, probability_of_improvement
from rl_dropout.config.identity import LEARNER, PLACEMENT
from rl_dropout.config.layers import Table
from rl_dropout.config.tree import SETTINGS
from rl_dropout.config.user_code import name_of, recorded
from rl_dropout.storage.stored_run import StoredRun

RANDOM_PLAY = "random play"
GAP_COLUMNS = ("arm", "metric", "gap", "low", "high")


def digits_for(*values: float) -> int:
    """Decimals that show the largest of these to about four figures."""
    largest = max((abs(value) for value in values if math.isfinite(value)), default=0)
    if largest >= 10:
        return 1 if largest < 1000 else 0
    return 3 if largest >= 0.1 or largest < 1e-12 else 2 - math.floor(math.log10(largest))


def digits_for_gaps(gaps: Iterable[Estimate]) -> int:
    """Enough for the smallest, so that none is rounded away. An exact tie needs none."""
    sizes = [np.nanmax(np.abs(gap)) for gap in gaps]
    return max((digits_for(size) for size in sizes if size > 1e-6 * max(sizes)), default=3)


def number(value: float) -> str:
    return with_interval(Estimate(value))


def _shown(value: Any) -> str:
    if not isinstance(value, functools.partial):
        return name_of(str(recorded(value)))
    keywords = [f"{name}={_shown(each)}" for name, each in value.keywords.items()]
    return f"{name_of(value.func)}({', '.join([*map(_shown, value.args), *keywords])})"


def described(choice: Table) -> str:
    return ", ".join(f"{key} = {_shown(value)}" for key, value in choice.items())


def told_apart(choices: Sequence[Table]) -> list[str]:
    """Those that read alike, as lambdas do, get their place in the sweep."""
    texts = list(map(described, choices))
    return [f"{t} (number {n})" if texts.count(t) > 1 else t for n, t in enumerate(texts, 1)]


def with_interval(estimate: Estimate, digits: int | None = None, sign: str = "") -> str:
    digits = digits_for(*estimate) if digits is None else digits
    centre, low, high = (f"{value:{sign}z,.{digits}f}" for value in estimate)
    return centre if math.isnan(estimate.low) else f"{centre} [{low}, {high}]"


def censored_median(values: Doubles, goal: str) -> str:
    if not len(values):
        return "n/a"
    median = np.median(values)
    reached = f"{np.isfinite(values).sum()}/{len(values)}"
    return f"{median:,.0f} ({reached})" if math.isfinite(median) else f"not {goal} ({reached})"


def cell(question: Question, arm: str, digits: int | None = None) -> str:
    scores, metric, estimate = question.scores(arm), question.metric, question.estimate(arm)
    if metric.goal and question.study.judge == "ranks":
        return censored_median(-scores, metric.goal)
    if arm in question.row_errors.unjudged:
        return "the data cannot judge it"
    text = with_interval(estimate, digits) if math.isfinite(estimate.centre) else "n/a"
    if lost := np.isinf(scores).sum():
        return f"{text} ({lost}/{len(scores)} failed or never ended)"
    if metric.unit == "regret" and question.random and len(scores):
        return f"{text} ({estimate.centre / question.random:.1%} of random)"
    return text


def questions_table(analysis: Evidence, questions: Iterable[Question]) -> list[list[str]]:
    """A row for each arm, and then one for random play. A column has one number of decimals."""
    columns = [["Arm", *analysis.names, RANDOM_PLAY], ["Runs"]]
    for whole, every in map(analysis.runs_of, analysis.names):
        columns[1].append(str(whole) if whole == every else f"{whole} of {every}")
    columns[1].append("")
    for question in questions:
        digits = digits_for(*question.estimate(question.decision.ranking[0]))
        random = "" if question.random is None else with_interval(Estimate(question.random), digits)
        cells = [cell(question, arm, digits) for arm in analysis.names]
        columns.append([analysis.scope.fill(question.metric.heading), *cells, random])
    rows = list(map(list, zip(*columns, strict=True)))
    return with_explorers(rows if any(rows[-1][1:]) else rows[:-1], [analysis])


def answers_table(analysis: Analysis) -> Rows:
    """Narrow enough for a terminal."""
    rows = questions_table(analysis, analysis.questions.values())
    rows[0][0] = "Policy"  # To a reader of bandits, an arm is an action.
    for key in analysis.tracked:
        pair = [analysis.ask(m) for m in analysis.metrics.values() if m.key == key]
        rows[0].append(f"{key}:\nlearning, final" if pair[1:] else key)
        for row, arm in zip(rows[1:], analysis.arms, strict=False):
            figures = [question.figure(arm) for question in pair]
            row.append(", ".join(number(f) if math.isfinite(f) else "n/a" for f in figures))
    if analysis.contenders:
        rows[0].append("Steps;\nseconds")
        for row, runs in zip(rows[1:], analysis.whole.values(), strict=False):
            row.append(f"{_usual(runs, 'steps', 0)}; {_usual(runs, 'seconds', 1)}")
    return [row + [""] * (len(rows[0]) - len(row)) for row in rows]


def paper_table(analysis: Evidence) -> tuple[Rows, set[tuple[int, int]]]:
    """With the row and column of each leader, and of the arms that are as good."""

    def leads(question: Question, arm: str) -> bool:
        decision = question.decision
        if decision.kind == "undecided":
            return question.figure(arm) == question.figure(decision.ranking[0])
        return decision.kind != "nothing learned" and arm in decision.best

    questions = analysis.questions.values()
    rows = questions_table(analysis, questions)
    rows[0][0] = "Policy"
    if rows[0][-1] == "Explorer":  # Under the name, where there is room.
        under = ["", *(row[-1] and f"\n({row[-1]})".replace("yes", "explorer") for row in rows[1:])]
        rows = [[row[0] + text, *row[1:-1]] for row, text in zip(rows, under, strict=True)]
    if has_equal_runs := len({row[1] for row in rows[1:]} - {""}) == 1:  # The caption says it.
        rows = [[name, *cells] for name, _, *cells in rows]
    best = {
        (row, column)
        for column, question in enumerate(questions, 1 if has_equal_runs else 2)
        for row, arm in enumerate(analysis.names, 1)
        if leads(question, arm)
    }
    return rows, best


def full_table(analysis: Analysis) -> Rows:
    # Of the metrics that count up to a goal, the task's own says enough.
    counting = [metric for metric in analysis.metrics.values() if metric.goal]
    shown = [m for m in analysis.metrics.values() if m not in counting[:-1] or m == analysis.metric]
    shown = [m for m in shown if m.unit != "cells" or analysis.coverage_tells]
    rows, seconds = questions_table(analysis, map(analysis.ask, shown)), ["Seconds a run"]
    seconds += [_usual(runs, "seconds", 1) for runs in analysis.whole.values()]
    return [[*row, text] for row, text in zip(rows, seconds, strict=False)]


def _usual(runs: Sequence[StoredRun], name: str, digits: int) -> str:
    known = [run.summary[name] for run in runs if name in run.summary]
    return f"{np.median(known):,.{digits}f}" if known else "n/a"


def gap_rows(analysis: Evidence, questions: Iterable[Question]) -> list[dict[str, Any]]:
    """An unknown figure is None."""
    rows, by_name = [], {question.metric.name: question for question in questions}
    for arm in [arm for arm in analysis.names if arm != analysis.baseline]:
        for name, question in by_name.items():
            gap = question.gap(arm, analysis.baseline)
            known = [value if math.isfinite(value) else None for value in gap]
            rows.append(dict(zip(GAP_COLUMNS, (arm, name, *known), strict=True)))
    return rows


def improvement_table(question: Question) -> Rows:
    scores = {arm: question.scores(arm) for arm in question.by_seed}

    def chance(ours: str, theirs: str) -> str:
        is_known = ours != theirs and len(scores[ours]) and len(scores[theirs])
        return f"{probability_of_improvement(scores[ours], scores[theirs]):.2f}" if is_known else ""

    return [
        ["", *scores],
        *([ours, *(chance(ours, theirs) for theirs in scores)] for ours in scores),
    ]


def differences_table(analysis: Analysis) -> Rows:
    firsts = {arm: runs[0] for arm, runs in analysis.arms.items()}
    rows = [["Setting", *firsts]]
    for name in [*(name for name in SETTINGS if name not in PLACEMENT | {"seed"}), LEARNER]:
        users = [arm for arm in firsts if name not in analysis.configs[arm].idle_settings]
        runs = {arm: firsts[arm] for arm in (analysis.dqns if name == LEARNER else users)}
        values = {arm: _shown(run.config.flat().get(name, "")) for arm, run in runs.items()}
        digests = {
            arm: run.provenance.code.get(name, "").partition(":")[2] for arm, run in runs.items()
        }
        if len(set(values.values())) == 1 and len(set(digests.values()) - {""}) > 1:
            values = {arm: f"{values[arm]} #{digests[arm]}" for arm in runs}  # Other code.
        if len(set(values.values())) > 1:
            rows.append([name, *(values.get(arm, "") for arm in firsts)])
    return rows


def result_rows(analysis: Analysis) -> list[dict[str, Any]]:
    rows = []
    for arm, runs in analysis.arms.items():
        for run in runs:
            status, cause, _ = run.failure or ("ok", "", "")
            row: dict[str, Any] = {"arm": arm, "seed": run.config.seed, "status": status}
            figures = {name: analysis.figure(run, each) for name, each in analysis.metrics.items()}
            figures |= {name: float(run.summary.get(name, "nan")) for name in ("steps", "seconds")}
            row |= {name: v if math.isfinite(v) else None for name, v in figures.items()}
            rows.append(row | {"folder": str(run.folder), "error": cause})
    return rows
