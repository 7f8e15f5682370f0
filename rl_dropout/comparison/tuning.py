"""Choosing each arm's candidate, on seeds that are not reported."""

import dataclasses
import math
from collections.abc import Sequence
from numbers import Real
from pathlib import Path

from rl_dropout.comparison.analysis import Analysis
from rl_dropout.comparison.plan import Candidate, PlannedArm
from rl_dropout.comparison.preflight import RunPlan
from rl_dropout.comparison.report.blocks import Rows
from rl_dropout.comparison.report.tables import cell, told_apart
from rl_dropout.comparison.settings import Study
from rl_dropout.comparison.workers.dispatch import Dispatcher
from rl_dropout.config.identity import differences
from rl_dropout.errors import UserError
from rl_dropout.storage.study_folder import TUNING

MAX_TUNING_RUNS = 10_000
FIRST_TUNING_SEED = 1_000_000  # Counted from the study's seed, far past any that is reported.


def tune(
    arms: Sequence[PlannedArm],
    ready: dict[str, list[RunPlan]],
    study: Study,
    dispatcher: Dispatcher,
    out: Path,
) -> tuple[dict[str, RunPlan], Rows, list[str]]:
    """What each arm trains with, the table of all candidates, and cautions."""
    chosen = {name: options[0] for name, options in ready.items()}
    swept = [arm for arm in arms if arm.candidates]
    if not swept:
        return chosen, (), []
    groups = {}
    for arm in swept:
        for trial, each in zip(_trials(arm), ready[arm.name], strict=True):
            if study.tuning_steps and "steps" not in arm.sweep:
                each = each.with_settings(steps=study.tuning_steps)
            groups[trial] = each.unreported(), out / TUNING / trial
    offsets = range(FIRST_TUNING_SEED, FIRST_TUNING_SEED + study.tuning_seeds)
    runs, notes = dispatcher.run(groups, offsets, out, "tuning")

    rows = [["Arm", "Candidate", "Deciding metric on the tuning seeds", ""]]
    edges = []
    for arm in swept:
        trials = _trials(arm)
        question = Analysis({trial: runs[trial] for trial in trials}, study).for_tuning
        best = question.best_arm()
        varied = frozenset(key for each in arm.configs for key in differences(arm.configs[0], each))
        plan = ready[arm.name][trials.index(best)]
        chosen[arm.name] = dataclasses.replace(plan, tuned=plan.tuned | varied)
        edges += _at_edges(arm, arm.candidates[trials.index(best)])
        if len(trials) > 1 and len({tuple(question.scores(trial)) for trial in trials}) == 1:
            notes.append(f"All candidates of {arm.name} scored the same, so the first was taken.")
        names = told_apart([candidate.choice for candidate in arm.candidates])
        for trial, name in zip(trials, names, strict=True):
            rows.append([arm.name, name, cell(question, trial), "chosen" * (trial == best)])
            for run in runs[trial]:
                if run.failure:
                    status, cause, _ = run.failure
                    notes.append(f"The tuning run {run.folder} {status}: {cause}")
    if edges:
        notes.append(f"Tuned to the edge of a sweep, so better may lie beyond: {'; '.join(edges)}.")
    if len({len(arm.configs) for arm in arms if not arm.config.is_fixed}) > 1:
        budgets = ", ".join(f"{arm.name} {len(arm.configs)}" for arm in arms)
        notes.append(f"The policies had unequal numbers of candidates to tune: {budgets}.")
    return chosen, rows, notes


def require_bounded(arms: Sequence[PlannedArm], study: Study) -> None:
    shared = math.prod(map(len, study.sweep.values())) if study.sweep else 0
    runs = study.tuning_seeds * sum(len(arm.candidates) + shared for arm in arms)
    if runs > MAX_TUNING_RUNS:
        raise UserError(
            f"These sweeps need {runs:,} runs, and the limit is {MAX_TUNING_RUNS:,}. "
            "List fewer candidates, or lower --tuning-seeds."
        )


def _at_edges(arm: PlannedArm, winner: Candidate) -> list[str]:
    edges = []
    for name, value in winner.choice.items():
        options = arm.sweep.get(name, [])
        are_numbers = all(isinstance(each, Real) and not isinstance(each, bool) for each in options)
        # Nothing lies below 0.
        if (
            are_numbers
            and len(set(options)) > 1
            and value
            and value in (min(options), max(options))
        ):
            edges.append(f"{arm.name}, {name} = {value}")
    return edges


def _trials(arm: PlannedArm) -> list[str]:
    return [f"{arm.folder}/candidate-{number + 1}" for number in range(len(arm.candidates))]
