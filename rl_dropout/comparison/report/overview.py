"""The report of a study over several tasks."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from rl_dropout.comparison.analysis import Analysis
from rl_dropout.comparison.decision import merit
from rl_dropout.comparison.evidence import Evidence
from rl_dropout.comparison.normalised_scores import NormalisedScores
from rl_dropout.comparison.question import Question
from rl_dropout.comparison.recipe import Recipe
from rl_dropout.comparison.report.attribution import attribution, with_explorers
from rl_dropout.comparison.report.blocks import (
    Block,
    Items,
    Picture,
    Report,
    Rows,
    Section,
    Table,
    Text,
    opening,
)
from rl_dropout.comparison.report.curves import write_curves_by_task
from rl_dropout.comparison.report.latex import latex
from rl_dropout.comparison.report.markup import listed, write_csv
from rl_dropout.comparison.report.overview_figure import Column, draw_overview
from rl_dropout.comparison.report.publish import Answer, Comparison, seeds_in_words
from rl_dropout.comparison.report.recommendation import advice_of, challenger, move_for
from rl_dropout.comparison.report.render import write_report
from rl_dropout.comparison.report.tables import GAP_COLUMNS, number, with_interval
from rl_dropout.comparison.report.verdict import (
    AT_THE_END,
    BY_SCORE,
    FINAL_POLICY,
    WHILE_LEARNING,
    headline,
)
from rl_dropout.comparison.statistics import Doubles, Estimate, stratified_interval, widened
from rl_dropout.files import write_text
from rl_dropout.storage.study_folder import GAPS, OVERVIEW, PAPER_TABLE, REPORT, RESULTS

_NO_DECISION = "No decision"
_LABELS = {
    "exploring": WHILE_LEARNING,
    "greedy": FINAL_POLICY,
    "final": AT_THE_END,
    "score": BY_SCORE,
}
_METHOD = (
    "Each task's deciding metric is normalised, so that random play is 0 and the task's reference "
    "score is 1. If random play has no score, or beats the leader, the worst run is 0."
    " Where a goal is raced to, the score is a speed, and never is 0. Figures are "
    "interquartile means over seeds, and overall over tasks too, with 95% intervals from "
    "resampling within each task (Agarwal et al. 2021). The overall decision compares runs "
    "only within each task, and a winner must beat every other policy. It speaks of these tasks, "
    "and not of others."
)


def _estimate(tasks: Doubles, limits: tuple[float, float]) -> Estimate:
    """From [tasks, seeds]."""
    known, centre = [scores[~np.isnan(scores)] for scores in tasks], merit(tasks)[0]
    ends = np.clip(stratified_interval(known), *limits).tolist()
    return Estimate(centre if math.isfinite(centre) else math.nan, *ends)


def _overall_questions(
    analyses: Mapping[str, Evidence], references: Mapping[str, float | None]
) -> dict[str, NormalisedScores]:
    """By metric, with the one that decides first. That may differ from task to task."""
    deciding = {task: each.deciding for task, each in analyses.items()}
    learning = {task: each.while_learning for task, each in analyses.items()}
    has_curves = any(question.metric.name != "score" for question in learning.values())
    questions = {"exploring" if has_curves else "score": learning}
    if final := {task: each.final for task, each in analyses.items() if each.final}:
        questions[next(iter(final.values())).metric.name] = final
    names = {next(iter(each.questions)) for each in analyses.values()}
    same = [name for name, tasks in questions.items() if _are_the_same(tasks, deciding)]
    first = same[0] if same else names.pop() if len(names) == 1 else "overall"
    ordered = {first: deciding} | questions
    return {name: NormalisedScores(tasks, references) for name, tasks in ordered.items()}


def _are_the_same(ours: Mapping[str, Question], theirs: Mapping[str, Question]) -> bool:
    return all(ours.get(task) is theirs[task] for task in theirs)


def publish_overview(
    analyses: Mapping[str, Evidence],
    references: Mapping[str, float | None],
    comparisons: Mapping[str, Comparison],
    out: Path,
    recipe: Recipe,
    notes: Sequence[str] = (),
) -> Comparison:
    questions = _overall_questions(analyses, references)
    overall = next(iter(questions.values()))
    decision, columns = overall.decision, _columns(overall)
    labels = {name: _LABELS.get(name, "By each task's metric") for name in questions}
    found = [f"{labels[name]}, overall. {_answer(each)}" for name, each in questions.items()]
    summary = [["Policy", *(f"{labels[name]}, normalised" for name in questions)]]
    for arm in decision.ranking:
        known = [
            _estimate(each.scores(arm), each.limits()) if each.scales else None
            for each in questions.values()
        ]
        summary.append([arm, *(with_interval(each, 2) if each else "n/a" for each in known)])
    tasks = list(analyses.values())
    of_runs = [each for each in tasks if isinstance(each, Analysis)]
    credits, summary = attribution(of_runs), with_explorers(summary, tasks)
    by_task = {task: each.verdict.splitlines()[0] for task, each in comparisons.items()}
    notes = [*notes, *_cautions(overall)]
    notes += [f"{task}: {note}" for task, each in comparisons.items() for note in each.notes]
    results = [{"env": task} | row for task, each in comparisons.items() for row in each.results]
    table = with_explorers(_table(columns, decision.ranking), tasks)
    each_task = {
        f"{task}: {each.advice}": f"{each.folder.name}/{REPORT}"
        for task, each in comparisons.items()
    }
    advice, gains = _what_to_do(questions, tasks[0])
    gains.append(
        f"This rests on {len(overall.scales)} of {len(tasks)} tasks, with {seeds_in_words(*tasks)} "
        "of each policy. Random play scores 0, and a good policy 1."
    )
    draw_overview(columns, tasks[0], out / OVERVIEW)
    by_each_task: list[Block] = [Items([*each_task], links=each_task), Table(_transposed(table))]
    sections = [
        opening(advice, gains, found, credits, notes),
        Section("Results", [Table(summary), Picture(out / OVERVIEW, "Normalised scores.")]),
        Section("Each task", [*by_each_task, *write_curves_by_task(analyses, out)]),
        Section("Scales", [Table(_scales(overall, analyses))], is_folded=True),
        Section("Method", [Text(_METHOD)], is_folded=True),
        recipe.section(),
    ]
    report = Report(f"Comparison over {len(comparisons)} tasks", sections)
    write_report(report, out)
    write_text(out / PAPER_TABLE, latex(_for_a_paper(table), _METHOD))
    write_csv(out / RESULTS, results)
    verdict = "\n".join([*found, *credits, *(f"{task}: {line}" for task, line in by_task.items())])
    answers = {name: Answer(q.decision.kind, q.decision.best) for name, q in questions.items()}
    gaps = [{"env": task} | row for task, each in comparisons.items() for row in each.gaps]
    write_csv(out / GAPS, gaps, ("env", *GAP_COLUMNS))
    return Comparison(
        out, verdict, table, results, notes, summary, answers, gaps, advice, report=report
    )


def _transposed(table: Rows) -> Rows:
    """A row for each task, as there may be many."""
    header, *body = zip(*table, strict=True)
    return [["Task", *header[1:]], *body]


def _for_a_paper(table: Rows) -> Rows:
    """The ends of the overall interval get a row each, so that more arms fit side by side."""
    header, *body = _transposed(table)
    if body and body[-1][0] == "Explorer":
        body[-1] = ["Explorer's steps by graph", *(text.partition(" ")[0] for text in body[-1][1:])]
    if not (body and all("[" in text for text in body[0][1:])):
        return [header, *body]
    parts = [text.rstrip("]").replace(" [", ", ").split(", ") for text in body[0][1:]]
    overall = zip(("Overall", "95% from", "95% to"), *parts, strict=True)
    return [header, *overall, *body[1:]]


def _what_to_do(
    questions: Mapping[str, NormalisedScores], first: Evidence
) -> tuple[str, list[str]]:
    """The advice, and the gaps behind it."""
    baseline, moves, gains = first.baseline, {}, []
    deciding = next(iter(questions.values())).decision
    for name, overall in list(questions.items())[: None if first.study.metric == "auto" else 1]:
        decision = overall.decision
        if _answer(overall).startswith(_NO_DECISION):
            continue
        arm, gap = challenger(decision, baseline, deciding), Estimate(math.nan)
        if overall.scales and arm and baseline in decision.ranking:
            gap = _gap(overall, arm, baseline)
            when = _LABELS.get(name, "Overall")
            gains.append(f"{when}, {arm} against {baseline}: {with_interval(gap, 2, sign='+')}.")
        seeds = overall.scores(decision.ranking[0]).shape[1]
        moves[name] = move_for(decision, baseline, seeds, gap, deciding)
    if not moves:
        return f"Keep {baseline} for now: these tasks give no overall answer.", []
    return advice_of(moves), [" ".join(gains)]


def _gap(overall: NormalisedScores, arm: str, baseline: str) -> Estimate:
    """Its interval is as if the two arms had met different seeds."""
    ours, theirs = (_estimate(overall.scores(a), (-math.inf, math.inf)) for a in (arm, baseline))
    gap = ours.centre - theirs.centre
    margin = math.hypot(ours.high - ours.centre, theirs.high - theirs.centre)
    return widened(
        Estimate(gap, gap - margin, gap + margin),
        overall.row_error(arm, baseline) / len(overall.scales),
    )


def _columns(overall: NormalisedScores) -> list[Column]:
    decision = overall.decision
    arms = decision.ranking
    if not overall.scales:
        return []
    columns = [
        Column(
            "Overall",
            {arm: _estimate(overall.scores(arm), overall.limits()) for arm in arms},
            decision.best,
        )
    ]
    for task in overall.scales:
        estimates = {
            arm: _estimate(overall.normalised(task, arm)[None], overall.limits(task))
            for arm in arms
        }
        columns.append(Column(task, estimates, overall.tasks[task].decision.best))
    return columns


def _answer(overall: NormalisedScores) -> str:
    decision = overall.decision
    unscored = [arm for arm in decision.best if np.isnan(overall.scores(arm)).all(axis=1).any()]
    if overall.scales and unscored:
        return f"{_NO_DECISION}: on some task, no run of {listed(unscored)} has a score."
    if overall.scales:
        is_of_runs = all(question.shares_seeds for question in overall.tasks.values())
        text = headline(decision, overall.scores(decision.ranking[0]).shape[1], is_of_runs)
        if left_out := overall.left_out:
            text += f" That leaves out {listed(left_out)}, with no score on some task."
        return text
    has_none = decision.kind == "nothing learned"
    return headline(decision, 0) if has_none else f"{_NO_DECISION}: no task has a scale."


def _cautions(overall: NormalisedScores) -> list[str]:
    notes = []
    if left_out := [task for task in overall.tasks if task not in overall.scales]:
        notes.append(
            "Left out of the overall score, as nothing was learned or none is ahead: "
            f"{', '.join(left_out)}."
        )
    if relative := [task for task, scale in overall.scales.items() if scale.is_best_arm]:
        notes.append(f"With no reference score, the best policy is 1 on: {', '.join(relative)}.")
    return notes


def _table(columns: list[Column], arms: list[str]) -> Rows:
    rows = [["Arm", *(column.title for column in columns)]]
    for arm in arms:
        overall = [with_interval(column.estimates[arm], 2) for column in columns[:1]]
        tasks = [f"{column.estimates[arm].centre:z.2f}" for column in columns[1:]]
        rows.append([arm, *overall, *tasks])
    return rows


def _scales(overall: NormalisedScores, analyses: Mapping[str, Evidence]) -> Rows:
    rows = [["Task", "Metric", "0 is", "1 is", "Which is"]]
    for task, (zero, one, is_best_arm) in overall.scales.items():
        analysis = analyses[task]
        metric = analysis.scope.fill(analysis.metric.in_words)
        ends = (
            "never" if analysis.metric.goal else number(analysis.metric.direction * zero),
            number(analysis.metric.direction * one),
        )
        rows.append([task, metric, *ends, "the best policy's" if is_best_arm else "the reference"])
    return rows
