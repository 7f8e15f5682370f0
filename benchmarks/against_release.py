"""This checkout against another, such as the last release, in turns.

Usage: python benchmarks/against_release.py FOLDER [--rounds N] [--part steps|study|compiling]
       python benchmarks/against_release.py FOLDER --hillstrom FILE [--rounds N]
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SETTINGS = {
    "`paper`, on Forage": {},
    "`general`, on CartPole": {"env": "CartPole-v1", "policy": "epsilon-greedy"},
    "`count`, on CartPole": {"env": "CartPole-v1", "policy": "count"},
    "`general`, on MinAtar Breakout": {"env": "MinAtar/Breakout-v1", "policy": "epsilon-greedy"},
    "a Q-model of one's own": {"env": "CartPole-v1", "q_model": "own_model:Gaussian"},
    "a 28 × 28 picture": {"env": "timing:Pictures", "policy": "epsilon-greedy"},
    "an 84 × 84 picture": {
        "env": "timing:Pictures",
        "env_kwargs": {"shape": [84, 84, 4]},
        "policy": "epsilon-greedy",
    },
}
# In a round. Others take 5,120.
TORCH_STEPS = {"a Q-model of one's own": 1024, "a 28 × 28 picture": 256, "an 84 × 84 picture": 64}
ROUNDS_ON_REQUEST = """
import contextlib, sys, time
from timing import config_of, ours
with contextlib.ExitStack() as closing:
    play_round = ours(closing, config_of(**{settings!r}), {steps})
    for _ in sys.stdin:
        started = time.perf_counter()
        play_round()
        print(time.perf_counter() - started, flush=True)
"""
COMMAND = "from rl_dropout.cli.{} import main; main()"
FIRST_STUDY = [
    *("--env", "rl_dropout/DeepSea-v0", "--env-kwargs", '{"size": 20}', "--workers", "2"),
    *("--policies", "epsilon-greedy", "count", "--steps", "12000", "--seeds", "5"),
]
FIRST_RUN = ["--env", "CartPole-v1", "--policy", "epsilon-greedy", "--steps", "1500"]


def using(checkout: Path) -> dict[str, str]:
    return os.environ | {"PYTHONPATH": f"{checkout}{os.pathsep}{Path(__file__).resolve().parent}"}


def report(name: str, seconds: list[list[float]]) -> None:
    """Each round has the other checkout's time, and then this one's."""
    ratios = [other / this for other, this in seconds]
    other, this = map(statistics.median, zip(*seconds, strict=True))
    print(
        f"{name}: {other:.3g} s against {this:.3g} s here, {statistics.median(ratios):.2f}× as "
        f"fast (from {min(ratios):.2f} to {max(ratios):.2f})",
        flush=True,
    )


def steps(checkouts: list[Path], rounds: int) -> None:
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}

    def time_round(run: subprocess.Popen) -> float:
        print(file=run.stdin)
        return float(run.stdout.readline())

    for name, settings in SETTINGS.items():
        count = TORCH_STEPS.get(name, 5120)
        command = [
            sys.executable,
            "-P",
            "-c",
            ROUNDS_ON_REQUEST.format(settings=settings, steps=count),
        ]
        runs = [subprocess.Popen(command, env=using(each), **pipes) for each in checkouts]
        seconds = [list(map(time_round, runs)) for _ in range(1 + rounds)]
        report(f"{count:,} steps of {name}", seconds[1:])
        for run in runs:
            run.communicate()


def time_command(checkout: Path, module: str, arguments: list[str], is_cold: bool = False) -> float:
    with tempfile.TemporaryDirectory() as folder:
        cache = {"NUMBA_CACHE_DIR": folder} if is_cold else {}
        started = time.perf_counter()
        subprocess.run(
            [sys.executable, "-c", COMMAND.format(module), *arguments],
            cwd=folder,
            env=using(checkout) | cache,
            capture_output=True,
            check=True,
        )
        return time.perf_counter() - started


def study(checkouts: list[Path], rounds: int) -> None:
    seconds = [
        [time_command(each, "compare", FIRST_STUDY) for each in checkouts]
        for _ in range(1 + rounds)
    ]
    report("A study of Deep Sea", seconds[1:])


def hillstrom(checkouts: list[Path], rounds: int, file: Path) -> None:
    """The default study of Hillstrom's e-mail log, on four seeds."""
    log = {"data": str(file.resolve()), "action": "segment", "reward": "visit"}
    log |= {"propensity": "constant", "ignore": ["conversion", "spend"]}
    flags = ["--env", "rl_dropout/Table-v0", "--env-kwargs", json.dumps(log), "--seeds", "4"]
    seconds = [[time_command(each, "compare", flags) for each in checkouts] for _ in range(rounds)]
    report("A study of Hillstrom's log", seconds)


def compiling(checkouts: list[Path], rounds: int) -> None:
    def extra_when_cold(checkout: Path) -> float:
        warm = min(time_command(checkout, "train", FIRST_RUN) for _ in range(2))
        return time_command(checkout, "train", FIRST_RUN, is_cold=True) - warm

    report("Compiling", [list(map(extra_when_cold, checkouts)) for _ in range(rounds)])


if __name__ == "__main__":
    parts = {part.__name__: part for part in (steps, study, compiling)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--part", choices=parts)
    parser.add_argument("--hillstrom", type=Path)
    parsed = parser.parse_args()
    both = [parsed.folder.resolve(), Path(__file__).resolve().parents[1]]
    if parsed.hillstrom:
        hillstrom(both, parsed.rounds, parsed.hillstrom)
    else:
        for name in [parsed.part] if parsed.part else parts:
            parts[name](both, parsed.rounds)
