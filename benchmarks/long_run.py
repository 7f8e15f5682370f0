"""Speed and memory over ten times the default steps, against the first tenth with a full replay.

Usage: python benchmarks/long_run.py [STEPS]
"""

import itertools
import sys
import tempfile
import time
from collections import deque
from pathlib import Path

import psutil

from rl_dropout import Config
from rl_dropout.training import training


def main(steps: int = 2_000_000) -> None:
    print("| Steps | Steps a second | Ratio | Memory, MB | Ratio |\n|---|---|---|---|---|")
    with (
        tempfile.TemporaryDirectory() as folder,
        training.start([Config(steps=steps, device="cpu")], [Path(folder)]) as run,
    ):
        stream, first = iter(run), None
        for tenth in range(1, 11):
            started = time.perf_counter()
            deque(itertools.islice(stream, steps // 10), maxlen=0)
            rate = steps // 10 / (time.perf_counter() - started)
            memory = psutil.Process().memory_info().rss / 1e6
            first = first or (rate, memory)
            print(
                f"| {tenth * steps // 10:,} | {rate:,.0f} | {rate / first[0]:.2f} "
                f"| {memory:,.0f} | {memory / first[1]:.3f} |",
                flush=True,
            )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
