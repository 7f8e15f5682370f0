"""Comparing scores from elsewhere, and writing the report."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rl_dropout.comparison.recipe import Recipe
from rl_dropout.comparison.report import tables
from rl_dropout.comparison.report.overview import publish_overview
from rl_dropout.comparison.report.publish import (
    Comparison,
    leading_sections,
    seeds_in_words,
    write_comparison,
)
from rl_dropout.comparison.report.verdict import Verdict, answers, gaps_of, what_to_do
from rl_dropout.comparison.scores.analysis import ScoreAnalysis
from rl_dropout.comparison.scores.curve import Curve
from rl_dropout.comparison.settings import Study
from rl_dropout.errors import UserError
from rl_dropout.files import make_writable_folder
from rl_dropout.storage.study_folder import arm_folders

MOST_POLICIES, MOST_TASKS = 50, 200
_METHOD = (
    "A run's figure is the mean of its scores, in which every step counts alike. The seeds of "
    "different policies are not paired. A winner must beat every other policy, at a level of 5%."
)


def analysed(curves: list[Curve], study: Study) -> dict[str, ScoreAnalysis]:
    """By task."""
    policies = list(dict.fromkeys(each.policy for each in curves))
    tasks = list(dict.fromkeys(each.task for each in curves))
    if len(policies) > MOST_POLICIES or len(tasks) > MOST_TASKS:
        raise UserError(
            f"These scores have {len(policies):,} policies and {len(tasks):,} tasks. The limits "
            f"are {MOST_POLICIES} and {MOST_TASKS}."
        )
    return {
        task: ScoreAnalysis([each for each in curves if each.task == task], policies, study)
        for task in tasks
    }


def publish_scores(
    analyses: dict[str, ScoreAnalysis], notes: list[str], out: Path, recipe: Recipe
) -> Comparison:
    if len(tasks := list(analyses)) == 1:
        return _publish(analyses[tasks[0]], tasks[0], notes, out, recipe)
    comparisons = {
        task: _publish(analyses[task], task, [], out / folder, recipe)
        for task, folder in zip(tasks, arm_folders(tasks), strict=True)
    }
    return publish_overview(analyses, dict.fromkeys(tasks), comparisons, out, recipe, notes)


def _publish(
    analysis: ScoreAnalysis, task: str, notes: Sequence[str], out: Path, recipe: Recipe
) -> Comparison:
    make_writable_folder(out)
    found = Verdict(answers(analysis), gaps_of(analysis))
    title, table = (
        task or "these scores",
        tables.questions_table(analysis, analysis.questions.values()),
    )
    table[0][0] = "Policy"
    notes, results = [*notes, *_cautions(analysis)], _result_rows(analysis)
    gaps, advice = tables.gap_rows(analysis, analysis.questions.values()), what_to_do(analysis)
    comparison = Comparison(out, str(found), table, results, notes, table, gaps=gaps, advice=advice)
    basis = f"This rests on the scores of {seeds_in_words(analysis)} of each policy."
    sections = leading_sections(comparison, analysis, title, found, notes, basis)
    return write_comparison(comparison, analysis, title, sections, _METHOD, recipe)


def _cautions(analysis: ScoreAnalysis) -> list[str]:
    notes, last = [], analysis.scope.last_step
    if last < analysis.longest:
        runs = [run for runs in analysis.arms.values() for run in runs]
        run = next(each for each in runs if each.steps is not None and int(each.steps[-1]) == last)
        notes.append(
            f"Runs are cut to the shortest, at step {last:,} of up to {analysis.longest:,}. That "
            f"is {run.policy}, {run.seed if '/' in run.seed else f'seed {run.seed}'}."
        )
    if lone := [arm for arm, runs in analysis.arms.items() if len(runs) == 1]:
        notes.append(
            f"One seed says nothing of its luck, however many episodes: {', '.join(lone)}."
        )
    return notes


def _result_rows(analysis: ScoreAnalysis) -> list[dict[str, Any]]:
    return [
        {"arm": arm, "seed": run.seed, "status": "ok"}
        | {
            name: float(question.metric.direction * question.by_seed[arm][index])
            for name, question in analysis.questions.items()
        }
        for arm, runs in analysis.arms.items()
        for index, run in enumerate(runs)
    ]
