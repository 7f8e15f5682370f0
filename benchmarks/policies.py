"""Each policy's time for a step with its default settings, as a multiple of ε-greedy's.

Usage: python benchmarks/policies.py [ROUNDS]
"""

import contextlib
import statistics
import sys

from timing import config_of, ours, rates_in_turns

from rl_dropout.learning.policies import POLICIES

PROBLEMS = {
    "CartPole": {"env": "CartPole-v1"},
    "MountainCar": {"env": "MountainCar-v0"},
    "Deep Sea 20": {"env": "rl_dropout/DeepSea-v0", "env_kwargs": {"size": 20}},
}


def microseconds(settings: dict, rounds: int) -> dict[str, float]:
    """A mean, as an explorer plays in some rounds and not in others."""
    with contextlib.ExitStack() as closing:
        runs = {name: ours(closing, config_of(policy=name, **settings), 1000) for name in POLICIES}
        rates = rates_in_turns(runs, rounds)
    return {name: 1e6 / statistics.harmonic_mean(rates[name]) for name in rates}


def main(rounds: int = 10) -> None:
    columns = [microseconds(settings, rounds) for settings in PROBLEMS.values()]
    print("| Policy |", *(f"{name} |" for name in PROBLEMS))
    print("| A step of ε-greedy |", *(f"{each['epsilon-greedy']:.0f} µs |" for each in columns))
    for policy in POLICIES:
        ratios = (each[policy] / each["epsilon-greedy"] for each in columns)
        print(f"| `{policy}` |", *(f"{ratio:.1f} |" for ratio in ratios))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
