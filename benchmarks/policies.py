"""Each policy's time per step on Deep Sea, with the study's settings, against the ensemble's.

The rounds are interleaved, and each policy is reported by its median.
Usage: python benchmarks/policies.py [SIZE]
"""

import contextlib
import itertools
import statistics
import sys
import tempfile
import time
from collections import deque
from pathlib import Path

from rl_dropout.agents.policies import POLICIES
from rl_dropout.config.precedence import resolve
from rl_dropout.storage.upgrades import read_config
from rl_dropout.training import opening

ROUNDS, STEPS = 15, 300


def main(size: int = 20) -> None:
    settings = {"env_kwargs": {"size": size}, "until_solved": False, "device": "cpu"}
    times: dict[str, list[float]] = {policy: [] for policy in POLICIES}
    with tempfile.TemporaryDirectory() as out, contextlib.ExitStack() as closing:
        runs = {}
        for policy in POLICIES:
            config = resolve(read_config("deep-sea"), settings | {"policy": policy})
            runs[policy] = iter(closing.enter_context(opening.start([config], [Path(out, policy)])))
        for _, (policy, run) in itertools.product(range(1 + ROUNDS), runs.items()):
            started = time.perf_counter()
            deque(itertools.islice(run, STEPS), maxlen=0)
            times[policy].append(1000 * (time.perf_counter() - started) / STEPS)

    medians = {policy: statistics.median(times[policy][1:]) for policy in times}  # One warms up.
    print("| Policy | ms a step | × bootstrap |\n|---|---|---|")
    for policy, median in medians.items():
        print(f"| {policy} | {median:.2f} | {median / medians['bootstrap']:.2f} |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
