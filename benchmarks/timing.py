"""What the benchmarks of a step share: one core, whole runs, and rounds taken in turns.

Import this before torch or NumPy. A machine's speed drifts, so only ratios within a run mean much.
"""

import contextlib
import itertools
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "JAX_PLATFORMS": "cpu"}
if hasattr(os, "sched_setaffinity"):
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})

import gymnasium
import numpy as np

from rl_dropout import Config
from rl_dropout.config.resolve import resolve
from rl_dropout.storage.upgrades import read_config
from rl_dropout.training import start_or_resume

Round = Callable[[], int]  # Does some work, and returns the number of steps that it was worth.


class Pictures(gymnasium.Env):
    """Noise that is drawn beforehand, so that the environment costs nothing."""

    def __init__(self, shape: tuple[int, ...] = (28, 28, 3)) -> None:
        self.observation_space = gymnasium.spaces.Box(0, 255, tuple(shape), np.uint8)
        self.action_space, self._steps = gymnasium.spaces.Discrete(4), 0
        self._pictures = np.random.default_rng(0).integers(256, size=(50, *shape), dtype=np.uint8)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple:
        return self._pictures[0], {}

    def step(self, action: int) -> tuple:
        self._steps += 1
        at = self._steps % 50
        return self._pictures[at], float(action == at % 4), False, at == 0, {}


def config_of(name: str | None = None, **settings: Any) -> Config:
    """For a run without an end. Evaluation is not a step."""
    endless = {"steps": 10**8, "until_solved": False, "evaluation_steps": 0, "device": "cpu"}
    return resolve(read_config(name), endless | settings).config


def ours(closing: contextlib.ExitStack, config: Config, steps: int) -> Round:
    """What `train-agent` does, with its logs and checkpoints, from when learning has begun."""
    folder = Path(closing.enter_context(tempfile.TemporaryDirectory()))
    run = iter(closing.enter_context(start_or_resume.start([config], [folder])))

    def take(count: int) -> int:
        return sum(1 for _ in itertools.islice(run, count))

    take(max(config.learns_from, 1000))  # Until then, `count` is still placing its cells.
    return lambda: take(steps)


def rates_in_turns(contestants: dict[str, Round], rounds: int) -> dict[str, list[float]]:
    """Steps a second in each round, after one that warms up."""
    rates: dict[str, list[float]] = {name: [] for name in contestants}
    for _ in range(1 + rounds):
        for name, play_round in contestants.items():
            started = time.perf_counter()
            rates[name].append(play_round() / (time.perf_counter() - started))
    return {name: measured[1:] for name, measured in rates.items()}


def print_rates(rates: dict[str, list[float]], baseline: str) -> None:
    medians = {name: statistics.median(rates[name]) for name in rates}
    print(f"| | Steps a second | Slowest | Fastest | × {baseline} |\n|---|---|---|---|---|")
    for name in sorted(medians, key=medians.__getitem__):
        spread = f"{min(rates[name]):,.0f} | {max(rates[name]):,.0f}"
        ratio = medians[name] / medians[baseline]
        print(f"| {name} | {medians[name]:,.0f} | {spread} | {ratio:.1f} |")
