"""Whole training steps on one core and on a GPU, to find where `--device auto` should change over.

Usage: python benchmarks/devices.py [ROUNDS]
"""

import contextlib
import statistics
import sys

from timing import Pictures, config_of, ours, rates_in_turns

CARTPOLE = {"env": "CartPole-v1", "policy": "epsilon-greedy"}
PICTURES = {"env": Pictures, "policy": "epsilon-greedy", "replay_size": 5000}
SETTINGS = {
    "CartPole": CARTPOLE,
    "CartPole, 256-256": CARTPOLE | {"hidden": [256, 256]},
    "CartPole, 512-512": CARTPOLE | {"hidden": [512, 512]},
    "CartPole, 1024-1024": CARTPOLE | {"hidden": [1024, 1024]},
    "CartPole, coin-flips": CARTPOLE | {"policy": "deep-thompson"},
    "A picture of 28 × 28 × 3": PICTURES,
    "A picture of 4 × 84 × 84": PICTURES | {"env_kwargs": {"shape": [4, 84, 84]}},
}


def main(rounds: int = 3) -> None:
    print("| Setting | CPU, steps a second | CUDA | CUDA ÷ CPU |\n|---|---|---|---|")
    for name, settings in SETTINGS.items():
        with contextlib.ExitStack() as closing:
            contestants = {
                device: ours(closing, config_of(device=device, **settings), 300)
                for device in ("cpu", "cuda")
            }
            cpu, cuda = map(statistics.median, rates_in_turns(contestants, rounds).values())
        print(f"| {name} | {cpu:,.0f} | {cuda:,.0f} | {cuda / cpu:.2f} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
