"""What random play earns: the floor under a study. A run's burn-in is random play."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rl_dropout.comparison.statistics import Doubles
from rl_dropout.config.tree import Config
from rl_dropout.storage.logs import LOG_EVERY
from rl_dropout.storage.stored_run import StoredRun

STEPS, MOST_STEPS = 20_000, 200_000  # Between these, a tenth of a run.
BLOCKS, FEWEST_SAMPLES = 20, 2
NEVER = 2**62


@dataclass(frozen=True)
class Floor:
    level: float
    reach: float  # The most that the true level could be.
    luckiest: float  # The best single episode, or block of steps.

    @classmethod
    def of(cls, samples: Doubles) -> "Floor | None":
        if len(samples) < FEWEST_SAMPLES:
            return None
        level, error = samples.mean(), samples.std(ddof=1) / math.sqrt(len(samples))
        rounding = 1e-6 * abs(level)
        return cls(float(level), float(level + 3 * error + rounding), samples.max() + rounding)

    def is_passed_by(self, scores: Doubles) -> bool:
        """By all of an arm's runs, by their mean beyond its error, or by far in any one."""
        scores = scores[np.isfinite(scores)]
        if not len(scores):
            return False
        if scores.min() > self.reach or scores.max() > max(self.luckiest, self.reach):
            return True
        error = scores.std() / math.sqrt(max(len(scores) - 1, 1))
        return bool(scores.mean() - 2 * error > self.reach)


def random_play(config: Config, is_whole: bool) -> Config:
    """A run in the same environment that is all burn-in. `is_whole` makes it as long as others."""
    enough = min(max(STEPS, config.steps // 10), MOST_STEPS)
    steps = config.steps if is_whole else min(config.steps, enough)
    kept = (
        "env",
        "env_kwargs",
        "seed",
        "max_episodes",
        "until_solved",
        "action_masks",
        "preprocess",
    )
    idle = {"burn_in": NEVER, "learning_starts": NEVER, "replay_size": 1, "evaluation_steps": 0}
    small = {"policy": "greedy", "hidden": [1], "memory": False, "device": "cpu"}
    return Config().replace(steps=steps, **idle, **small, **{k: config.flat()[k] for k in kept})


def floor_of(runs: Sequence[StoredRun], column: str) -> Floor | None:
    """Of "episode_return", "average_reward" or "success". Runs of one seed share a burn-in."""
    by_burn_in = sorted(runs, key=lambda run: run.config.exploration.burn_in)
    distinct = {run.config.seed: run for run in by_burn_in if not run.failure}
    samples = [_samples(run, column) for run in distinct.values()]
    return Floor.of(np.concatenate([[], *samples]))


def _samples(run: StoredRun, column: str) -> Doubles:
    last = min(run.config.exploration.burn_in, run.steps)
    if column == "average_reward":
        length = LOG_EVERY * max(1, last // (BLOCKS * LOG_EVERY))
        starts = range(0, last - length + 1, length)
        means = np.array([run.mean_between(column, first, first + length) for first in starts])
        return np.compress(np.isfinite(means), means)
    if column == "success" and not run.records_success:
        return np.empty(0)
    episodes = run.episodes
    unknown = np.zeros(len(episodes["step"]))  # Some speak of success only when it happens.
    values = episodes["return"] if column == "episode_return" else episodes.get(column, unknown)
    return np.compress(episodes["step"] <= last, np.nan_to_num(values))
