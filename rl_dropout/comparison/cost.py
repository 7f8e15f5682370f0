"""The most steps of the environment that a study can take."""

from collections.abc import Sequence
from typing import NamedTuple

from rl_dropout.comparison.floor import SHARE, random_steps
from rl_dropout.comparison.learner_tuning import rounds_of
from rl_dropout.comparison.plan import PlannedArm
from rl_dropout.comparison.replays import MOST_REPLAYS, steps_for
from rl_dropout.comparison.settings import Study
from rl_dropout.config.tree import Config
from rl_dropout.training.evaluation import PROBE_STEPS, most_steps


class Cost(NamedTuple):
    training: int
    tuning: int
    evaluation: int
    random_play: int

    def __str__(self) -> str:
        parts = [
            f"{steps:,} in {name.replace('_', ' ')}"
            for name, steps in self._asdict().items()
            if steps
        ]
        return f"{sum(self):,} steps of the environment: {', '.join(parts)}"


def cost_of(arms: Sequence[PlannedArm], study: Study, time_limit: int) -> Cost:
    """`time_limit` is as for `most_steps`."""
    training = tuning = evaluation = 0
    seeds = study.looks[-1]
    for arm in arms:
        longest = max(arm.configs, key=lambda config: config.steps)
        training += seeds * longest.steps
        evaluation += seeds * _evaluation(longest, time_limit)
        trials = [
            (config.replace(steps=study.tuning_steps or config.steps), study.tuning_seeds)
            for config in (arm.configs if arm.candidates else ())
        ]
        if (rounds := rounds_of(arms, study)) and arm.config.is_dqn:
            # Candidates that tie all go on, so all may run to the end.
            config = arm.config.replace(steps=rounds[-1].steps, evaluate_every=0)
            trials.append((config, rounds[0].candidates * rounds[0].seeds))
        for config, runs in trials:
            tuning += runs * config.steps
            evaluation += runs * _evaluation(config, time_limit)
    evaluation += max(
        most_steps(config.monitoring, seeds * config.steps, config.steps, time_limit)
        for arm in arms
        for config in arm.configs
    )  # The best agent is scored again.
    if arms[1:]:
        evaluation += MOST_REPLAYS * max(
            steps_for(config) for arm in arms for config in arm.configs
        )
    config, runs = arms[0].config, len(arms) * study.looks[0]
    random = random_steps(config, runs, study.metric == "coverage")
    random = max(random, int(SHARE * runs * config.steps))
    sizes = max(len(study.sizes), 1)
    return Cost(*(sizes * part for part in (training, tuning, evaluation, random)))


def _evaluation(config: Config, time_limit: int) -> int:
    monitoring, steps = config.monitoring, config.steps
    if not monitoring.evaluation_steps:
        return 0
    total = most_steps(monitoring, steps, steps, time_limit) + 3 * PROBE_STEPS
    if (period := monitoring.evaluate_every) and config.is_dqn:
        total += steps // period * most_steps(monitoring, period, steps, time_limit)
    return total
