"""Speed and memory after ten times the default steps, against a run whose replay has just filled.

A machine's speed drifts over minutes, so the old run and a young one are timed in turns.
Usage: python benchmarks/long_run.py [POLICY]. With one, the world is a maze with noisy sensors.
"""

import contextlib
import itertools
import statistics
import sys
import tempfile
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path

import psutil
from timing import config_of

from rl_dropout.training import start_or_resume

ROUNDS, ROUND_STEPS = 20, 2000
SENSED = {
    "env": "rl_dropout.envs.sensors:sensed",
    "env_kwargs": {"world": "decoy_maze", "noises": 3, "mixed": True},
}


def seconds_for(run: Iterator[object], steps: int) -> float:
    started = time.perf_counter()
    deque(itertools.islice(run, steps), maxlen=0)
    return time.perf_counter() - started


def main(policy: str = "") -> None:
    config = config_of(policy=policy, **SENSED) if policy else config_of()
    steps, early_step = 1_000_000 if policy else 2_000_000, config.learning.replay_size + 10_000
    with tempfile.TemporaryDirectory() as out, contextlib.ExitStack() as closing:

        def filled(name: str) -> Iterator[object]:
            run = iter(closing.enter_context(start_or_resume.start([config], [Path(out, name)])))
            seconds_for(run, early_step)
            return run

        old, early = filled("old"), psutil.Process().memory_info().rss / 1e6
        seconds_for(old, steps - early_step)
        late, young = psutil.Process().memory_info().rss / 1e6, filled("young")
        speed = statistics.median(
            seconds_for(young, ROUND_STEPS) / seconds_for(old, ROUND_STEPS) for _ in range(ROUNDS)
        )
    print(
        f"At step {steps:,}, against step {early_step:,}: {speed:.2f}× the speed, "
        f"and {late:,.0f} MB against {early:,.0f} MB ({late / early:.2f}×)."
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
