"""What a study costs on two cores: against bare processes, and as its runs pile up.

Usage: python benchmarks/study.py [SEEDS [STEPS [MANY_RUNS]]]
"""

import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

import rl_dropout
from rl_dropout.comparison.workers.starting import ONE_THREAD

POLICIES = ["thompson", "epsilon-greedy"]
BARE = """
import sys, rl_dropout
half, seeds, steps, out, *policies = sys.argv[1:]
for seed in range(int(seeds)):
    policy = policies[(seed + int(half)) % 2]
    settings = dict(policy=policy, seed=seed, steps=int(steps), device="cpu")
    rl_dropout.train(out=f"{out}/{policy}-{seed}", progress=False, **settings)
"""


def study(out: str, seeds: int, steps: int) -> None:
    rl_dropout.compare(
        policies=POLICIES, seeds=seeds, steps=steps, workers=2, out=out, progress=False
    )


def bare(out: str, seeds: int, steps: int) -> None:
    """The same runs, with no report. Each process alternates the policies, whose costs differ."""

    def train(half: int) -> None:
        command = [sys.executable, "-c", BARE, *map(str, (half, seeds, steps)), out, *POLICIES]
        subprocess.run(command, env=os.environ | ONE_THREAD, check=True)

    with ThreadPoolExecutor(2) as threads:
        list(threads.map(train, range(2)))


def overhead(seeds: int, steps: int) -> None:
    times: dict[object, list[float]] = {study: [], bare: []}
    for contestant in (study, bare, bare, study):  # This order cancels a drift in speed.
        with tempfile.TemporaryDirectory() as out:
            started = time.perf_counter()
            contestant(out, seeds, steps)
            times[contestant].append(time.perf_counter() - started)
    pooled, alone = statistics.mean(times[study]), statistics.mean(times[bare])
    print(
        f"2 policies × {seeds} seeds × {steps:,} steps: {pooled:.0f} s with the report, "
        f"against {alone:.0f} s in two bare processes ({pooled / alone:.2f}×)."
    )


def level(runs: int, steps: int = 5000) -> None:
    """Compares the last tenth of the runs with the second: the first includes start-up."""
    samples, this = [], psutil.Process()
    with tempfile.TemporaryDirectory() as out, ThreadPoolExecutor(1) as thread:
        running = thread.submit(study, out, runs // 2, steps)
        while not running.done():
            with contextlib.suppress(psutil.NoSuchProcess):
                memory = sum(process.memory_info().rss for process in [this, *this.children()])
                samples.append((time.time(), memory / 1e6))
            time.sleep(0.25)
        running.result()
        ends = sorted(path.stat().st_mtime for path in Path(out).glob("*/*/summary.json"))
    tenth = runs // 10
    spans = [(ends[last - tenth], ends[last]) for last in (2 * tenth - 1, runs - 1)]
    early, late = ((end - start) / tenth for start, end in spans)
    low, high = (max(mb for at, mb in samples if start <= at <= end) for start, end in spans)
    print(
        f"Over {runs} runs of {steps:,} steps: from {early:.2f} to {late:.2f} s a run "
        f"({late / early:.2f}×), and from {low:,.0f} to {high:,.0f} MB ({high / low:.2f}×)."
    )


def main(seeds: int = 10, steps: int = 50_000, many_runs: int = 200) -> None:
    with tempfile.TemporaryDirectory() as out:
        study(out, 1, 1100)  # Compiles, and loads what the report needs.
    overhead(seeds, steps)
    level(many_runs)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
