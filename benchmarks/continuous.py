"""Continuous actions with default settings: each final greedy policy's mean over 50 episodes.

Usage: python benchmarks/continuous.py [ENV ...]. Two of the tasks need the package box2d.
"""

import statistics
import sys
import tempfile

import gymnasium

import rl_dropout

EPISODES = 50
POLICIES = ("epsilon-greedy", "coin-flips", "count")
STEPS_AND_SEEDS = {
    "MountainCarContinuous-v0": (50_000, 5),
    "Pendulum-v1": (30_000, 5),
    "LunarLanderContinuous-v3": (200_000, 5),
    "BipedalWalker-v3": (500_000, 3),
}


def score(name: str, policy: str, steps: int, seed: int) -> float:
    with tempfile.TemporaryDirectory() as out:
        settings = {"env": name, "policy": policy, "steps": steps, "seed": seed}
        run = rl_dropout.train(out=out, progress=False, evaluation_steps=0, **settings)
        agent = rl_dropout.load_agent(run)
    env, total = gymnasium.make(name), 0.0
    for episode in range(EPISODES):
        observation, _ = env.reset(seed=1000 * seed + episode)
        agent.reset()
        terminated = truncated = False
        while not (terminated or truncated):
            observation, reward, terminated, truncated, _ = env.step(agent.act(observation))
            total += float(reward)
    return total / EPISODES


if __name__ == "__main__":
    for name in sys.argv[1:] or STEPS_AND_SEEDS:
        steps, seeds = STEPS_AND_SEEDS[name]
        for policy in POLICIES:
            scores = [score(name, policy, steps, seed) for seed in range(10, 10 + seeds)]
            each = ", ".join(f"{value:.1f}" for value in scores)
            print(f"{name}, {policy}: {statistics.mean(scores):.1f} ({each})", flush=True)
