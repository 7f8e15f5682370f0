"""What to try when nothing was learned, from what the runs show."""

import math

import numpy as np

from rl_dropout.comparison.analysis import Analysis
from rl_dropout.config.files import ConfigFile
from rl_dropout.config.resolve import resolve
from rl_dropout.storage.stored_run import StoredRun

RISE = 0.1  # Of the span of all the curves. A smaller rise does not matter.


def advice(analysis: Analysis, arms: list[str]) -> str:
    """For these arms, which did no better than random play."""
    arms = [arm for arm in arms if arm in analysis.dqns]
    runs = [run for arm in arms for run in analysis.whole[arm]]
    if not runs:
        return ""
    if analysis.scope.shortest <= 2 * max(run.config.learns_from for run in runs):
        return "The burn-in took half of each run or more. Raise --steps, or lower --burn-in."
    tips = []
    if rising := [arm for arm in arms if is_rising(analysis, arm) or is_rising(analysis, arm, 0)]:
        tips.append(f"Some curves ({', '.join(rising)}) are still rising, so try more --steps.")
    usual_steps = resolve(ConfigFile(), {"env": runs[0].config.env}).config.steps
    if sameness := _sameness(analysis, runs):
        tips.append(sameness)
    elif not rising and analysis.longest < usual_steps:
        tips.append(f"These runs may be too short: the default is --steps {usual_steps}.")
    elif not (rising or analysis.learner):
        tips.append("No curve clearly rises, and the learner was never tuned. Try --tune-learner.")
    elif not rising:
        tips.append(
            "No curve clearly rises. Check that an observation holds what a good choice needs."
        )
    if any(run.summary.get("greedy_episode_return", 0) is None for run in runs):
        tips.append(
            "Some episodes never end. Give the environment a time limit (max_episode_steps)."
        )
    return " ".join(tips)


def is_rising(analysis: Analysis, arm: str, since: float = 0.5) -> bool:
    """Whether its last quarter clearly beats what came before, from the share `since` on."""
    heights = np.concatenate([[], *(band.middle for band in analysis.bands.values())])
    start, later, end = analysis.scope.shortest * np.array([since, 0.75, 1])
    before, after = (
        np.concatenate([[], *(run.samples(analysis.curve, *steps) for run in analysis.whole[arm])])
        for steps in ((start, later), (later, end))
    )
    if min(len(before), len(after)) < 2 or not len(heights):
        return False
    error = math.sqrt(sum(each.var(ddof=1) / len(each) for each in (before, after)))
    return bool(after.mean() - before.mean() > max(3 * error, RISE * np.ptp(heights)))


def _sameness(analysis: Analysis, runs: list[StoredRun]) -> str:
    """Advice for where nothing that any run did has mattered."""
    runs = [*runs, *filter(None, [analysis.random])]
    outcomes = np.concatenate([run.samples(analysis.curve, 0, run.steps) for run in runs])
    successes = np.concatenate([run.episodes.get("success", []) for run in runs])
    is_constant = len(outcomes) > 1 and np.allclose(outcomes, outcomes[0], rtol=1e-6, atol=0)
    explore = "a policy that explores deeply, such as count, or an easier task"
    if len(successes) and not np.nansum(successes):
        return f"No run ever succeeded. Try {explore}."
    if is_constant and not outcomes[0]:
        return f"No run ever found a reward. Try {explore}."
    if is_constant:
        return (
            f"Every run earned {outcomes[0]:g}, whatever it did. Check that the reward depends on "
            f"the actions. If a prize is hard to find, try {explore}."
        )
    return ""
