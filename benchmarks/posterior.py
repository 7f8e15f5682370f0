"""Posterior sampling with default settings, and its controls. The same command again resumes."""

import rl_dropout

ARMS = {
    "deep-thompson": {},
    "no prior": {"policy": "deep-thompson", "prior_scale": 0.0},
    "no dropout": {"policy": "deep-thompson", "dropout": 0.0},
    "bootstrap": {},
    "epsilon-greedy": {},
}
CONTROLLED = ["deep-thompson", "no prior", "no dropout"]
DENSE = ["deep-thompson", "epsilon-greedy"]


def deep_sea(size: int) -> dict:
    """For 1,000 episodes at most."""
    sea = {"env": "rl_dropout/DeepSea-v0", "env_kwargs": {"size": size}}
    return sea | {"until_solved": True, "steps": 1000 * size}


TASKS = {
    "Deep Sea 14": (["bootstrap"], deep_sea(14)),
    "Deep Sea 20": (CONTROLLED, deep_sea(20)),
    "Deep Sea 30": (["deep-thompson"], deep_sea(30)),
    "RiverSwim 6": (CONTROLLED, {"env": "rl_dropout/RiverSwim-v0", "steps": 10_000}),
    "CartPole": (DENSE, {"env": "CartPole-v1", "steps": 50_000}),
    "MountainCar": (DENSE, {"env": "MountainCar-v0", "steps": 60_000}),
}

if __name__ == "__main__":
    for name, (arms, task) in TASKS.items():
        settings = {"seeds": 10, "evaluate_every": 0, "out": f"runs/posterior/{name}"} | task
        study = rl_dropout.compare(arms={arm: ARMS[arm] for arm in arms}, **settings)
        print(name, *(" | ".join(row) for row in study.summary), sep="\n", flush=True)
