"""Each policy's time for a step with its default settings, against ε-greedy's.

Usage: python benchmarks/policies.py [ROUNDS]
"""

import contextlib
import statistics
import sys
from collections.abc import Iterable

from timing import Pictures, config_of, ours, rates_in_turns

from rl_dropout.learning.policies import POLICIES

PROBLEMS = {
    "CartPole": ({"env": "CartPole-v1", "epsilon_decay_steps": 0}, 1000),
    "Acrobot": ({"env": "Acrobot-v1", "epsilon_decay_steps": 0}, 1000),
    "Deep Sea 20": ({"name": "deep-sea", "env_kwargs": {"size": 20}}, 200),
}


ATARIS_INPUT = {"env": Pictures, "env_kwargs": {"shape": [4, 84, 84]}, "replay_size": 5000}
ATARIS_INPUT |= {"batch_size": 32, "learning_starts": 1000}


def microseconds(
    settings: dict, steps: int, rounds: int, policies: Iterable[str] = POLICIES
) -> dict[str, float]:
    with contextlib.ExitStack() as closing:
        runs = {name: ours(closing, config_of(policy=name, **settings), steps) for name in policies}
        return {
            name: 1e6 / statistics.median(r) for name, r in rates_in_turns(runs, rounds).items()
        }


def main(rounds: int = 9) -> None:
    columns = [microseconds(settings, steps, rounds) for settings, steps in PROBLEMS.values()]
    print("| Policy |", *(f"{name}, µs | × ε-greedy |" for name in PROBLEMS))
    print("|---" * (1 + 2 * len(PROBLEMS)) + "|")
    for policy in POLICIES:
        cells = [f"{t[policy]:,.0f} | {t[policy] / t['epsilon-greedy']:.1f} |" for t in columns]
        print(f"| `{policy}` |", *cells)
    bonuses = microseconds(ATARIS_INPUT, 100, rounds, ["epsilon-greedy", "count", "rnd"])
    for policy, time in bonuses.items():
        print(
            f"On Atari's input, {policy}: {time:,.0f} µs, {time / bonuses['epsilon-greedy']:.2f}×"
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
