"""What the default settings learn, on problems in many units. The same command again resumes.

Usage: python benchmarks/learning.py [--policies NAME ...] [--tasks NAME ...]
It needs the packages box2d, minigrid and minatar.
"""

import argparse
import sys
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium.wrappers import TransformObservation, TransformReward

import rl_dropout
from rl_dropout.comparison.statistics import interquartile_mean

sys.path.append(str(Path(__file__).parent.parent / "envs"))


def with_rewards(factor: float) -> gymnasium.Env:
    return TransformReward(gymnasium.make("CartPole-v1"), lambda reward: factor * reward)


def with_odd_features() -> gymnasium.Env:
    gains, shifts = np.array([0.001, 10_000, 100, 0.1]), np.array([5, -30_000, 1000, 0])
    space = gymnasium.spaces.Box(-np.inf, np.inf, (4,), np.float64)
    return TransformObservation(gymnasium.make("CartPole-v1"), lambda x: gains * x + shifts, space)


def task(env: object, steps: int, seeds: int, **arguments: float) -> dict:
    return {"env": env, "env_kwargs": arguments, "steps": steps, "seeds": seeds}


TASKS = {
    "cartpole": task("CartPole-v1", 50_000, 10),
    "huge-rewards": task(with_rewards, 50_000, 10, factor=5000),
    "tiny-rewards": task(with_rewards, 50_000, 10, factor=0.001),
    "odd-features": task(with_odd_features, 50_000, 10),
    "acrobot": task("Acrobot-v1", 50_000, 10),
    "taxi": task("Taxi-v4", 100_000, 5),
    "lander": task("LunarLander-v3", 100_000, 5),
    "doorkey": task("MiniGrid-DoorKey-5x5-v0", 50_000, 5),
    "breakout": task("MinAtar/Breakout-v1", 300_000, 5),
    "warehouse": task("warehouse:Warehouse-v0", 100_000, 5),
    "mountain-car": task("MountainCar-v0", 60_000, 10),
    "swing-up": task("rl_dropout/Swingup-v0", 200_000, 5),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--policies", nargs="+", default=["epsilon-greedy", "thompson"])
    parser.add_argument("--tasks", nargs="+", default=list(TASKS), choices=TASKS)
    parsed = parser.parse_args()
    print("| Task | Policy | Last quarter | Greedy | Each seed's greedy return |")
    for name in parsed.tasks:
        results = rl_dropout.compare(
            policies=parsed.policies,
            evaluate_every=0,
            evaluation_steps=5000,
            out=f"runs/learning/{name}",
            **TASKS[name],
        ).results
        for policy in parsed.policies:
            final, greedy = (
                np.array([row[metric] for row in results if row["arm"] == policy], float)
                for metric in ("final", "greedy")
            )
            middles = f"{interquartile_mean(final):.6g} | {interquartile_mean(greedy):.6g}"
            seeds = " ".join(f"{score:.4g}" for score in sorted(greedy))
            print(f"| {name} | {policy} | {middles} | {seeds} |", flush=True)


if __name__ == "__main__":
    main()
