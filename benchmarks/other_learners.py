"""Our default policies beside Stable-Baselines3's learners, each with its defaults, at equal steps.

Usage: python benchmarks/other_learners.py [TASK ...]. The same command again resumes.
"overhead" times PPO through us against a plain script.
"""

import sys
import tempfile
import time

import gymnasium
import torch
from stable_baselines3 import PPO

import rl_dropout

DISCRETE = ["stable_baselines3:PPO", "stable_baselines3:DQN"]
TASKS = {
    "CartPole": ("CartPole-v1", 20_000, DISCRETE),
    "MountainCar": ("MountainCar-v0", 30_000, DISCRETE),
    "LunarLander": ("LunarLander-v3", 40_000, DISCRETE),
    "RiverSwim": ("rl_dropout/RiverSwim-v0", 10_000, DISCRETE),
    "Pendulum": ("Pendulum-v1", 6000, ["stable_baselines3:SAC"]),
}


def overhead(steps: int = 10_240, rounds: int = 3) -> list[float]:
    """Median ratios: of training, and of the whole call with its evaluation, figure and files."""
    torch.set_num_threads(1)
    ratios = []
    for seed in range(rounds + 1):  # The first warms up.
        with tempfile.TemporaryDirectory() as folder:
            settings = {"env": "CartPole-v1", "steps": steps, "seed": seed, "evaluation_share": 0.1}
            started = time.perf_counter()
            run = rl_dropout.train(learner=PPO, out=f"{folder}/run", progress=False, **settings)
        between = time.perf_counter()
        PPO("MlpPolicy", gymnasium.make("CartPole-v1"), seed=run.summary["env_seed"]).learn(steps)
        plain = time.perf_counter() - between
        ratios.append((run.summary["seconds"] / plain, (between - started) / plain))
    return [sorted(each)[rounds // 2] for each in zip(*ratios[1:], strict=True)]


if __name__ == "__main__":
    for name in sys.argv[1:] or TASKS:
        if name == "overhead":
            print(
                "Training takes {:.2f} times as long, and the whole call {:.2f}.".format(
                    *overhead()
                )
            )
            continue
        env, steps, learners = TASKS[name]
        settings = {"steps": steps, "seeds": 5, "evaluate_every": 0, "out": f"runs/others/{name}"}
        study = rl_dropout.compare(env=env, learners=learners, **settings)
        print(name, *(" | ".join(row) for row in study.summary), sep="\n", flush=True)
