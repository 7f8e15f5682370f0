"""The reasons to doubt a verdict."""

import math
from collections import defaultdict

import numpy as np

from rl_dropout.comparison.analysis import Analysis
from rl_dropout.comparison.decision import merit
from rl_dropout.comparison.metrics import METRICS
from rl_dropout.comparison.report.tables import cell
from rl_dropout.storage.stored_run import StoredRun

RISE = 0.1  # Of the span of all the curves, from the third quarter of a run to the last.
HIGH_EPSILON = 0.2


def cautions(analysis: Analysis) -> list[str]:
    notes, seeds_by_caution = [], defaultdict(list)
    for arm, runs in analysis.arms.items():
        for run in runs:
            if trouble := _trouble(analysis, run):
                notes.append(f"{arm}, seed {run.config.seed} ({run.folder}), {trouble}")
            for caution in run.provenance.cautions:
                seeds_by_caution[arm, caution].append(str(run.config.seed))
    for (arm, caution), seeds in seeds_by_caution.items():
        notes.append(f"{arm}, {'seeds' if seeds[1:] else 'seed'} {', '.join(seeds)}: {caution}")
    if analysis.shorter:
        notes.append(
            f"Exploring and last quarter cover the first {analysis.scope.last_step:,} steps of "
            "every run. Greedy scores come from each run's own end."
        )
    if analysis.metric.goal == "solved" and math.isfinite(analysis.scope.last_episode):
        notes.append(f"Only the first {analysis.scope.last_episode:,} episodes of each run count.")
    if analysis.study.window and analysis.scope.window != analysis.study.window:
        notes.append("The runs end before the study's window does, so all their steps are used.")
    if not analysis.shares_an_environment:
        notes.append("The arms use different environments, so their rewards may not be comparable.")
    doubts = (
        _of_the_floor,
        _of_no_success,
        _still_rising,
        _still_mostly_random,
        _another_greedy_leader,
        _of_the_cells,
    )
    return notes + [note for doubt in doubts if (note := doubt(analysis))]


def _of_the_floor(analysis: Analysis) -> str:
    decision, random = analysis.decision, analysis.random
    if not analysis.shares_an_environment or decision.kind == "nothing learned":
        return ""
    if not analysis.floors["curve"]:
        why = "ended too few episodes" if random else "is not among these runs"
        if random and random.failure:
            why = f"failed ({random.failure.cause})"
        return f"Random play {why}, so it is not known whether any arm has learned."
    if not analysis.has_learned(decision.ranking[0]):
        return f"The leader, {decision.ranking[0]}, does no better than random play."
    return ""


def _of_no_success(analysis: Analysis) -> str:
    success = METRICS["success"]
    if success not in analysis.metrics:
        return ""
    shares = np.concatenate([analysis.figures(arm, success) for arm in analysis.arms])
    if not len(shares) or shares.any():
        return ""
    return "No run's final greedy policy ever succeeded, so the arms differ only in how they fail."


def _still_mostly_random(analysis: Analysis) -> str:
    """A schedule that was made for longer runs would lose here whatever its merits."""
    unfinished = []
    for arm, runs in analysis.whole.items():
        epsilons = list(runs[0].metrics.get("epsilon", [])) if runs else []
        if len(epsilons) > 1 and epsilons[-2] > epsilons[-1] > HIGH_EPSILON:
            unfinished.append(f"{arm} ({epsilons[-1]:.2f})")
    if not unfinished:
        return ""
    return (
        f"ε is still high and falling at the end: {', '.join(unfinished)}. For a fair test, "
        "lower --epsilon-decay-steps or raise --steps."
    )


def _still_rising(analysis: Analysis) -> str:
    heights = np.concatenate([[], *(band.middle for band in analysis.bands.values())])
    if analysis.metric.goal or not len(heights):
        return ""
    half, later, end = analysis.scope.shortest * np.array([0.5, 0.75, 1])

    def is_rising(runs: list[StoredRun]) -> bool:
        gains = [
            run.mean_between(analysis.curve, later, end)
            - run.mean_between(analysis.curve, half, later)
            for run in runs
        ]
        return merit(np.array(gains))[0] > RISE * float(np.ptp(heights))

    rising = [arm for arm, runs in analysis.whole.items() if is_rising(runs)]
    if not rising:
        return ""
    return f"Still rising at the end: {', '.join(rising)}. More --steps could change the order."


def _another_greedy_leader(analysis: Analysis) -> str:
    greedy, decision = METRICS["greedy"], analysis.decision
    if analysis.metric == greedy or decision.kind == "nothing learned":
        return ""
    scores = {arm: merit(analysis.figures(arm, greedy))[0] for arm in decision.ranking}
    leader, other = decision.ranking[0], max(scores, key=scores.__getitem__)
    margin = decision.margin if analysis.metric.unit == greedy.unit else 0
    if not scores[other] > scores[leader] + margin:
        return ""
    return (
        f"In the greedy score {other} leads, with {cell(analysis, other, greedy)} against "
        f"{leader}'s {cell(analysis, leader, greedy)}. If only the final agent matters to you, "
        "judge on --metric greedy."
    )


def _of_the_cells(analysis: Analysis) -> str:
    if analysis.metric.unit != "cells":
        return ""
    counts = np.concatenate([analysis.scores(arm) for arm in analysis.arms])
    if (counts > 0.9 * analysis.scope.shortest).all() or (counts <= 1).all():
        return (
            "Nearly every step is in a new cell, or all are in one, so coverage says little "
            "here. Give the environment map_axes and map_position()."
        )
    return ""


def _trouble(analysis: Analysis, run: StoredRun) -> str:
    if run.failure:
        return f"{run.failure.status}: {run.failure.cause}"
    figure, troubles = analysis.figure(run, analysis.metric), []
    if len(lost := run.lost_steps):
        troubles.append(f"has no log of steps {lost[0]:,.0f} to {lost[-1]:,.0f}")
    if any(run is other for other in analysis.shorter):
        if run.steps < analysis.longest:
            troubles.append(f"is shorter: {run.steps:,} of {analysis.longest:,} steps")
        else:
            troubles.append("has not finished")
    if math.isnan(figure):
        troubles.append("lacks the deciding metric, and is left out")
    if figure == -math.inf:
        troubles.append("never ended an episode that was costing reward, and ranks last")
    return "; ".join(troubles) + "." if troubles else ""
