"""What random play earns: the floor under a study. A run's burn-in is random play."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from rl_dropout.comparison.metrics import METRICS, Metric
from rl_dropout.comparison.statistics import Doubles
from rl_dropout.config.tree import RANDOM, Config
from rl_dropout.envs.task import LOGGED
from rl_dropout.envs.tasks import task_named
from rl_dropout.storage.stored_run import StoredRun

FEWEST_STEPS, STEPS, MOST_STEPS = 500, 20_000, 200_000  # Between the last two, a tenth of a run.
SHARE = 0.1  # Of the steps of all the study's runs, at most.
DOUBT = 0.01  # The chance that is left of its true level lying above `reach`.
FEW = 20  # With fewer episodes, or blocks of steps, its level is rough.


def bounds(samples: Doubles) -> tuple[float, float]:
    """Three standard errors around their mean, within their range."""
    error = 3 * samples.std(ddof=1) / math.sqrt(len(samples)) if len(samples) > 1 else 0
    mean, rounding = samples.mean(), 1e-6 * abs(samples.mean())
    low, high = max(mean - error, samples.min()), min(mean + error, samples.max())
    return float(low - rounding), float(high + rounding)


@dataclass(frozen=True)
class Floor:
    level: float
    least: float  # The least and the most that its true level could be, by what it met,
    most: float
    reach: float  # and the most if it has missed some luck.
    count: int  # Of the episodes, or blocks of steps, behind it.

    @classmethod
    def of(cls, samples: Doubles, best: float) -> "Floor | None":
        """`best` is the best outcome known. Random play may have such luck, and not have met it."""
        if not len(samples):
            return None
        least, most = bounds(samples)
        unmet = 1 - DOUBT ** (1 / len(samples))  # An outcome this common could have been missed.
        return cls(
            float(samples.mean()), least, most, most + unmet * max(best - most, 0), len(samples)
        )

    def is_passed_by(self, scores: Doubles) -> bool:
        """By all of an arm's runs, or by their mean beyond its error."""
        scores = scores[np.isfinite(scores)]
        if len(scores) < (1 if self.count >= FEW else 2):  # A lone score may be luck as well.
            return False
        error = scores.std() / math.sqrt(max(len(scores) - 1, 1))
        return bool(max(scores.min(), scores.mean() - 2 * error) > self.reach)

    def is_passed_within(self, samples: Doubles) -> bool:
        """By the episodes of one run."""
        return len(samples) > 2 and bounds(samples)[0] > self.reach


def has_learned(
    runs: Sequence[StoredRun],
    figures: Callable[[Metric], Doubles],
    metric: Metric,
    floors: Mapping[str, Floor | None],
    curve: str,
) -> bool:
    """Of one arm's runs and their figures. `floors` are by unit."""

    def passes(floor: Floor | None, column: str, metrics: Sequence[str]) -> bool:
        last_quarters = (run.samples(column, 0.75 * run.steps, run.steps) for run in runs)
        return (
            floor is None
            or any(map(floor.is_passed_within, last_quarters))
            or any(floor.is_passed_by(figures(METRICS[name])) for name in metrics)
        )

    if metric.goal and not np.isfinite(figures(metric)).any():
        return False
    if metric.unit in ("cells", "info") or metric.goal == "solved":
        return True
    earns_more = passes(floors.get("curve"), curve, ["exploring", "final", "greedy"])
    if metric.unit != "success":
        return earns_more
    # Without a time limit, random play too may always arrive. Only the return can then tell.
    floor = floors.get("success")
    is_easy = floor is not None and floor.level > 0.5
    return passes(floor, "success", ["success"]) or (is_easy and earns_more)


def random_steps(config: Config, runs: int, is_whole: bool) -> int:
    """Its length in a study of this many runs. `is_whole` makes it as long as one of them."""
    if is_whole:
        return config.steps
    if LOGGED in task_named(config.env).references(config.env_kwargs):
        return min(config.steps, FEWEST_STEPS)  # A log has no floor. This only shows its `info`.
    enough = min(max(STEPS, config.steps // 10), MOST_STEPS)
    return min(enough, max(int(SHARE * runs * config.steps), min(config.steps, FEWEST_STEPS)))


def steps_for_more_episodes(played: StoredRun, study_steps: int) -> int:
    """If it ended few episodes, a second run may have the rest of random play's share."""
    has_few = 0 < len(played.samples("episode_return", 0, played.steps)) < FEW
    return int(SHARE * study_steps) - played.steps if has_few else 0


def random_play(config: Config, steps: int) -> Config:
    kept = [
        "env",
        "env_kwargs",
        "seed",
        "max_episodes",
        "until_solved",
        "action_masks",
        "action_bins",
        "preprocess",
        "track",
    ]
    world = {name: config.flat()[name] for name in kept}
    return Config().replace(fixed=RANDOM, steps=steps, evaluation_steps=0, **world)


def floor_of(
    runs: Sequence[StoredRun], column: str, best: float, factor: float = 1
) -> Floor | None:
    """Of a column of `StoredRun.samples`, times `factor`. Runs of a seed share a burn-in."""
    distinct = {run.config.seed: run for run in sorted(runs, key=_random_steps) if not run.failure}
    samples = [run.samples(column, 0, _random_steps(run)) for run in distinct.values()]
    return Floor.of(factor * np.concatenate([[], *samples]), best)


def _random_steps(run: StoredRun) -> int:
    return run.steps if run.config.fixed == RANDOM else run.config.burn_in
