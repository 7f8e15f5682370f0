"""The reasons to doubt a verdict."""

import math
from collections import defaultdict

import numpy as np

from rl_dropout.comparison.analysis import Analysis
from rl_dropout.comparison.floor import FEW
from rl_dropout.comparison.metrics import METRICS
from rl_dropout.comparison.report.advice import advice, is_rising
from rl_dropout.comparison.report.tables import number
from rl_dropout.config.identity import LEARNER
from rl_dropout.envs.task import BEST_ACTION
from rl_dropout.storage.stored_run import StoredRun

HIGH_EPSILON = 0.2


def cautions(analysis: Analysis) -> list[str]:
    notes, seeds_by_caution = [], defaultdict(list)
    for arm, runs in analysis.arms.items():
        for run in runs:
            if run.failure:
                text = f"{run.failure.status}: {run.failure.cause}"
                seeds_by_caution[arm, text].append(str(run.config.seed))
            elif trouble := _trouble(analysis, run):
                notes.append(f"{arm}, seed {run.config.seed} ({run.folder}), {trouble}")
            for caution in run.provenance.cautions:
                seeds_by_caution[arm, caution].append(str(run.config.seed))
    for (arm, caution), seeds in seeds_by_caution.items():
        notes.append(f"{arm}, {'seeds' if seeds[1:] else 'seed'} {', '.join(seeds)}: {caution}")
    if analysis.shorter:
        notes.append(
            f"Training's figures cover the first {analysis.scope.last_step:,} steps of "
            "every run. Final policies come from each run's own end."
        )
    if analysis.metric.goal == "solved" and math.isfinite(analysis.scope.last_episode):
        notes.append(f"Only the first {analysis.scope.last_episode:,} episodes of each run count.")
    if analysis.study.window and analysis.scope.window != analysis.study.window:
        notes.append("The runs end before the study's window does, so it is cut to fit them.")
    if not analysis.shares_an_environment:
        notes.insert(
            0, "The policies use different environments, so their rewards may not be comparable."
        )
    if len({analysis.arms[arm][0].provenance.code.get(LEARNER) for arm in analysis.dqns}) > 1:
        notes.append(
            "The policies had different revisions of the learner, so the test is not fair."
        )
    doubts = (
        _of_the_rows,
        _of_the_floor,
        _of_the_leader,
        _of_no_success,
        _below_random_play,
        _still_rising,
        _still_mostly_random,
        _of_the_cells,
        _of_summed_bonuses,
    )
    return notes + [note for doubt in doubts if (note := doubt(analysis))]


def facts(analysis: Analysis) -> list[str]:
    """How the problem was read, which a user should check."""
    return analysis.facts("inputs") + analysis.facts("split") + analysis.facts("action_grid")


def best_action_in_words(analysis: Analysis) -> str:
    best = " or ".join(map(repr, analysis.facts("best_action")))
    if others := analysis.facts("next_best_actions"):
        return f"takes the first that is allowed of {best}, {others[0]}"
    return f"always takes {best}"


def _of_the_rows(analysis: Analysis) -> str:
    notes = []
    has_it = any(config.fixed == BEST_ACTION for config in analysis.configs.values())
    if has_it and analysis.facts("best_action"):
        notes += [f"{BEST_ACTION} {best_action_in_words(analysis)}."]
    if analysis.facts("inputs") and analysis.scope.last_step < analysis.longest:
        notes.append(
            f"Training's figures cover its first {analysis.scope.last_step:,} steps, as rows or "
            "their units then come again. The final policies learned from "
            f"{'every training row' if analysis.is_of_a_log else 'all steps'}."
        )
    return " ".join(notes)


def _of_the_floor(analysis: Analysis) -> str:
    random = analysis.random
    if not analysis.floors:
        return ""
    if not (floor := analysis.floors["curve"]):
        why = "ended no episode" if random else "is not among these runs"
        if random and random.failure:
            why = f"failed ({random.failure.cause})"
        return f"Random play {why}, so it is not known whether any policy has learned."
    if floor.count < FEW and analysis.curve == "episode_return" and floor.least < floor.reach:
        return (
            f"Random play ended few episodes ({floor.count}), so its level is rough. A policy "
            f"counts as having learned only above {number(floor.reach)}."
        )
    return ""


def _of_the_leader(analysis: Analysis) -> str:
    question = analysis.deciding
    leader = question.decision.ranking[0]
    if not (question.learned and len(question.scores(leader))) or leader in question.learned:
        return ""
    gain = 0 if question.random is None else question.figure(leader) - question.random
    if question.metric.direction * gain <= 0:
        return f"The leader, {leader}, does no better than random play."
    return (
        f"The leader, {leader}, is ahead of random play, but varies too much for that to be sure."
    )


def _of_no_success(analysis: Analysis) -> str:
    success = METRICS["success"]
    if success.name not in analysis.metrics:
        return ""
    shares = np.concatenate([analysis.figures(arm, success) for arm in analysis.arms])
    if not len(shares) or shares.any():
        return ""
    return (
        "No run's final greedy policy ever succeeded, so the policies differ only in how they fail."
    )


def _of_summed_bonuses(analysis: Analysis) -> str:
    settings = {arm: analysis.arms[arm][0].config.exploration for arm in analysis.dqns}
    summed = [arm for arm, each in settings.items() if each.bonus != "none" and not each.explorer]
    if not summed:
        return ""
    return (
        f"With explorer = false, a bonus is added to the rewards of {', '.join(summed)}. "
        "So the greedy policy that is scored seeks the bonus too."
    )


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
    if analysis.metric.goal or not analysis.deciding.learned:
        return ""
    if not (rising := [arm for arm in analysis.arms if is_rising(analysis, arm)]):
        return ""
    return f"Still rising at the end: {', '.join(rising)}. More --steps could change the order."


def _below_random_play(analysis: Analysis) -> str:
    notes: list[str] = []
    hopeless: list[str] = []
    for question in analysis.questions.values():
        if not (floor := analysis.floor_under(question.metric)):
            continue
        scores = {arm: question.scores(arm) for arm in analysis.arms}
        below = [a for a in scores if len(scores[a]) and np.mean(scores[a] < floor.least) > 0.75]
        if below:
            level = number(question.metric.direction * floor.level)
            words = analysis.scope.fill(question.metric.in_words)
            notes.append(f"Below random play ({level}) in {words}: {', '.join(below)}.")
        hopeless += [arm for arm in below if arm not in {*question.learned, *hopeless}]
    tips = advice(analysis, hopeless) if analysis.deciding.learned else ""  # Or the verdict has.
    return " ".join([*notes, tips]).strip()


def _of_the_cells(analysis: Analysis) -> str:
    if analysis.metric.unit != "cells" or analysis.coverage_tells:
        return ""
    return (
        "Coverage says nothing of a policy here: resets find the cells, nearly every step is in a "
        "new one, or there is only one. Give the environment map_axes and map_position()."
    )


def _trouble(analysis: Analysis, run: StoredRun) -> str:
    figure, troubles = analysis.figure(run, analysis.metric), []
    if len(lost := run.lost_steps):
        troubles.append(f"has no log of steps {lost[0]:,.0f} to {lost[-1]:,.0f}")
    if any(run is other for other in analysis.shorter):
        if run.steps < analysis.longest:
            troubles.append(f"is shorter: {run.steps:,} of {analysis.longest:,} steps")
        else:
            troubles.append("has not finished")
    if math.isnan(figure) and run.can_judge(analysis.metric.is_evaluated):
        has_none = analysis.curve == "episode_return" and not len(run.episodes["step"])
        troubles.append("ended no episode, so " * has_none + "lacks the deciding metric")
    if math.isinf(figure) and not analysis.metric.goal:
        troubles.append("never ended an episode that was costing reward, and ranks last")
    return "; ".join(troubles) + "." if troubles else ""
