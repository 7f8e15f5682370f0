"""Choosing the learner that all arms share, on seeds that are not reported."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rl_dropout.comparison.analysis import Analysis
from rl_dropout.comparison.decision import merit
from rl_dropout.comparison.plan import PlannedArm, combinations
from rl_dropout.comparison.preflight import Preflight, RunPlan
from rl_dropout.comparison.report.blocks import Rows
from rl_dropout.comparison.report.tables import described, number, told_apart
from rl_dropout.comparison.settings import Study
from rl_dropout.comparison.statistics import Doubles, probability_of_improvement
from rl_dropout.comparison.tuning import FIRST_TUNING_SEED
from rl_dropout.comparison.workers.dispatch import Dispatcher
from rl_dropout.config.layers import Level, Table
from rl_dropout.storage.logs import LOG_EVERY
from rl_dropout.storage.run_folder import RunFolder
from rl_dropout.storage.stored_run import StoredRun
from rl_dropout.storage.study_folder import LEARNER, TUNING

CLEAR_LEAD = 0.85  # The chance of improvement from which one arm leads another under a candidate.

USUALLY_TUNED = ("gamma", "n_step", "learning_rate", "history")

Scores = dict[str, Doubles]  # Under one candidate: each arm's, where more is better.


class Round(NamedTuple):
    candidates: int
    steps: int
    seeds: int


@dataclass(frozen=True)
class TunedLearner:
    choice: Table = dataclasses.field(default_factory=dict)
    table: Rows = ()
    notes: Sequence[str] = ()


def _learners(arms: Sequence[PlannedArm]) -> list[PlannedArm]:
    return [arm for arm in arms if arm.config.is_dqn]


def candidates_of(arms: Sequence[PlannedArm], study: Study) -> list[Table]:
    """The study's own, or else the learner as it is and six others. Flags are left as they are."""
    if not (learners := _learners(arms)):
        return []
    resolved = learners[0].resolved
    fixed = {name for name, source in resolved.sources.items() if source.level == Level.FLAGS}
    if study.sweep or not study.tune_learner:
        return combinations({k: v for k, v in study.sweep.items() if k not in fixed}, "the study")
    learning = resolved.config.learning
    rate = learning.learning_rate
    others: dict[str, list[float]] = {
        "gamma": [gamma for gamma in (0.99, 0.9, 0.7) if gamma != learning.gamma][:2],
        "n_step": [3 if learning.n_step == 1 else 1],
        "learning_rate": [float(f"{rate * factor:.1g}") for factor in (3, 1 / 3)],
        "history": [4 if resolved.config.model.history == 1 else 1],
    }
    usual = {name: resolved.config.flat()[name] for name in USUALLY_TUNED if name not in fixed}
    return [usual, *(usual | {name: value} for name in usual for value in others[name])]


def rounds_of(arms: Sequence[PlannedArm], study: Study) -> list[Round]:
    """Seven candidates on three seeds cost 9.9 whole runs of each arm, unless some tie."""
    count, config = len(candidates_of(arms, study)), arms[0].config
    steps, seeds = study.tuning_steps or config.steps, study.tuning_seeds
    if not count:
        return []
    if not study.tune_learner:
        return [Round(count, steps, seeds)]
    if config.until_solved or config.max_episodes:  # A part of its steps may be the whole run.
        return [Round(count, steps, math.ceil(seeds / 3))]
    # Each ends on a row of the log, so that extending a run leaves its score as it was.
    fifth, half = (min(steps, LOG_EVERY * math.ceil(steps / n / LOG_EVERY)) for n in (5, 2))
    return [
        Round(count, fifth, seeds),
        Round(min(count, max(2, count // 2)), half, seeds),
        Round(min(count, max(2, math.ceil(count / 4))), steps, seeds),
    ]


def with_learner(arm: PlannedArm, choice: Table) -> PlannedArm:
    """The arm's own sweep comes after the study's, and so overrides it."""
    shared = {name: value for name, value in choice.items() if name not in arm.sweep}
    return arm.changed(lambda resolved: resolved.changed(**shared)) if arm.config.is_dqn else arm


def tune_learner(
    arms: Sequence[PlannedArm],
    study: Study,
    preflight: Preflight,
    dispatcher: Dispatcher,
    out: Path,
) -> TunedLearner:
    arms, candidates, rounds = _learners(arms), candidates_of(arms, study), rounds_of(arms, study)
    fixed = sorted(study.sweep.keys() - {name for choice in candidates for name in choice})
    notes = [f"The sweep of {name} was left out, as a flag or argument sets it." for name in fixed]
    if not candidates:
        return TunedLearner(notes=notes)
    trials = {
        (index, arm.name): (
            dataclasses.replace(
                preflight.plan_of(arm.config.replace(**choice)), tuned=frozenset(choice)
            ),
            out / TUNING / arm.folder / f"{LEARNER}-{index + 1}",
        )
        for index, choice in enumerate(candidates)
        for arm in arms
    }
    left = list(range(len(candidates)))
    latest: dict[int, tuple[str, Scores]] = {}  # For each candidate: what it was last judged on.
    direction = dict.fromkeys(left, 1)
    for this in rounds:
        left = _going_on(left, this.candidates, latest, keeps_usual=not study.sweep)
        groups = {
            f"{index}/{arm}": (_reaching(plan, folder, this, rounds[-1]), folder)
            for (index, arm), (plan, folder) in trials.items()
            if index in left
        }
        offsets = range(FIRST_TUNING_SEED, FIRST_TUNING_SEED + this.seeds)
        runs, moved = dispatcher.run(groups, offsets, out, "tuning the learner")
        notes += moved
        analysis = Analysis(
            runs, dataclasses.replace(study, baseline="") if this is rounds[-1] else Study()
        )
        for index in left:
            names = {arm.name: f"{index}/{arm.name}" for arm in arms}
            if this is rounds[-1]:
                metric = analysis.for_tuning.metric
                direction[index] = metric.direction
                scores = {arm: analysis.for_tuning.by_seed[name] for arm, name in names.items()}
                latest[index] = analysis.scope.fill(metric.heading), scores
            else:
                scores = {
                    arm: _early(runs[name], analysis.curve, this) for arm, name in names.items()
                }
                latest[index] = f"Reward in steps {this.steps * 3 // 4:,} to {this.steps:,}", scores
        left = ranked({index: latest[index][1] for index in sorted(left)})

    table = [["Learner", "Judged on", *(arm.name for arm in arms), ""]]
    for index, (measure, scores) in sorted(latest.items()):
        cells = [_cell(direction[index] * merit(each)[0]) for each in scores.values()]
        table.append(
            [told_apart(candidates)[index], measure, *cells, "chosen" * (index == left[0])]
        )
    if len(left) > 1 and len({str(latest[index][1]) for index in left}) == 1:
        notes.append("The last candidates for the learner scored the same, so the first was taken.")
    notes += _dependence(candidates, {index: each[1] for index, each in latest.items()}, left[0])
    return TunedLearner(candidates[left[0]], table, notes)


def _going_on(
    best_first: list[int], places: int, latest: dict[int, tuple[str, Scores]], keeps_usual: bool
) -> list[int]:
    """The usual learner stays, so that no early luck can make things worse. So does any tie."""
    if keeps_usual:
        best_first = [0, *(index for index in best_first if index)]
    kept = best_first[:places]
    cut_off = {_total(latest[index][1]) for index in kept[-1:] if index in latest}
    return kept + [index for index in best_first[places:] if _total(latest[index][1]) in cut_off]


def _total(scores: Scores) -> float:
    return float(np.concatenate(list(scores.values())).sum())


def ranked(candidates: dict[int, Scores]) -> list[int]:
    """By the mean over all arms' runs. One without a score counts as the worst that has one."""
    every = np.array([np.concatenate(list(scores.values())) for scores in candidates.values()])
    is_known = np.isfinite(every)
    worst = every[is_known].min() if is_known.any() else 0
    means, known = np.where(is_known, every, worst).mean(axis=1), is_known.sum(axis=1)
    standing = dict(zip(candidates, zip(-means, -known, strict=True), strict=True))
    return sorted(candidates, key=standing.__getitem__)


def _reaching(plan: RunPlan, folder: Path, this: Round, last: Round) -> RunPlan:
    """A study that is run again finds runs that have gone further, and must leave them so."""
    begun = [run for run in map(RunFolder, folder.glob("seed-*")) if run.has_begun]
    steps = min(max([this.steps, *(run.read_config().steps for run in begun)]), last.steps)
    if steps == last.steps:
        return plan.unreported(steps=steps, evaluate_every=0)
    return plan.unreported(steps=steps, evaluate_every=0, evaluation_steps=0)


def _early(runs: list[StoredRun], curve: str, this: Round) -> Doubles:
    """From the log alone, which stays the same when a run is extended."""
    window = 0.75 * this.steps, this.steps
    return np.array(
        [-math.inf if run.failure else run.mean_between(curve, *window) for run in runs]
    )


def _cell(score: float) -> str:
    return number(score) if math.isfinite(score) else "n/a"


def _dependence(candidates: list[Table], scores: dict[int, Scores], chosen: int) -> list[str]:
    def leader(index: int) -> str:
        return max(scores[index], key=lambda arm: merit(scores[index][arm]))

    first, reversals = leader(chosen), []
    for index in sorted(scores):
        other = leader(index)
        if probability_of_improvement(scores[index][other], scores[index][first]) >= CLEAR_LEAD:
            reversals.append(f"{other} leads with {described(candidates[index])}")
    if not reversals:
        return []
    return [
        f"The leader depends on the learner. On the tuning seeds, {first} leads with the chosen "
        f"one, but {'; '.join(reversals)}."
    ]
