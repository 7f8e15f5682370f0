"""Default settings beyond the config `breadth`. The same command again resumes.

Usage: python benchmarks/learning.py [--policies NAME ...] [--tasks NAME ...]
It needs the packages minigrid, minatar and popgym.
"""

import argparse

import gymnasium
import numpy as np
from gymnasium.wrappers import TransformObservation, TransformReward
from minigrid.wrappers import RGBImgPartialObsWrapper

import rl_dropout
from rl_dropout.comparison.statistics import interquartile_mean


def with_rewards(factor: float) -> gymnasium.Env:
    return TransformReward(gymnasium.make("CartPole-v1"), lambda reward: factor * reward)


def with_odd_features() -> gymnasium.Env:
    gains, shifts = np.array([0.001, 10_000, 100, 0.1]), np.array([5, -30_000, 1000, 0])
    space = gymnasium.spaces.Box(-np.inf, np.inf, (4,), np.float64)
    return TransformObservation(gymnasium.make("CartPole-v1"), lambda x: gains * x + shifts, space)


def pixels_and_direction() -> gymnasium.Env:
    return RGBImgPartialObsWrapper(gymnasium.make("MiniGrid-Empty-Random-6x6-v0"), tile_size=4)


TASKS = {
    # Held back: no trial touched these until the defaults were final.
    "slippery-cliff": {"env": "CliffWalkingSlippery-v1"},
    "lava-gap": {"env": "MiniGrid-LavaGapS6-v0"},
    "freeway": {"env": "MinAtar/Freeway-v1", "steps": 100_000},
    # Other lengths and units.
    "short": {"env": "CartPole-v1", "steps": 5000},
    "huge-rewards": {"env": with_rewards, "env_kwargs": {"factor": 5000}},
    "tiny-rewards": {"env": with_rewards, "env_kwargs": {"factor": 0.001}},
    "odd-features": {"env": with_odd_features},
    # Hidden state, several choices at once, and a picture beside a number.
    "repeat-previous": {"env": "popgym:popgym-RepeatPreviousEasy-v0", "history": 4},
    "position-only": {"env": "popgym:popgym-PositionOnlyCartPoleEasy-v0", "history": 4},
    "mine-sweeper": {"env": "popgym:popgym-MineSweeperEasy-v0", "history": 4},
    "pixels": {"env": pixels_and_direction},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--policies", nargs="+", default=["epsilon-greedy", "deep-thompson"])
    parser.add_argument("--tasks", nargs="+", default=list(TASKS), choices=TASKS)
    parsed = parser.parse_args()
    print("| Task | Policy | Last quarter | Greedy | Each seed's greedy return |")
    for name in parsed.tasks:
        results = rl_dropout.compare(
            policies=parsed.policies,
            evaluate_every=0,
            evaluation_steps=5000,
            out=f"runs/learning/{name}",
            **{"steps": 50_000, "seeds": 5} | TASKS[name],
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
