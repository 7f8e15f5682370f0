"""Steps to a return of 475 on CartPole: from scratch, from logs, and from an agent of another pole.

Usage: python benchmarks/warm_starts.py
"""

import statistics
import tempfile
import timeit
from pathlib import Path

import gymnasium
import numpy as np

import rl_dropout

SEEDS, MOST_STEPS = range(5), 40_000
# The same for every start. A slow schedule would hide what an agent already knows.
SETTINGS = {"policy": "epsilon-greedy", "epsilon_decay_steps": 3000}


def cartpole(length: float = 0.5) -> gymnasium.Env:
    env = gymnasium.make("CartPole-v1")
    pole = env.unwrapped
    pole.length, pole.polemass_length = length, pole.masspole * length
    return env


def new_agent(seed: int, **settings: object) -> rl_dropout.Agent:
    env = cartpole()
    return rl_dropout.Agent(
        env.observation_space, env.action_space, seed=seed, **SETTINGS | settings
    )


def logs(seed: int, steps: int = 20_000) -> list[dict]:
    """Of a half-good policy: a rule that balances, which acts at random on 60% of its steps."""
    env, rng, episodes = cartpole(), np.random.default_rng(seed), []
    while steps > 0:
        observations, rows = [env.reset(seed=int(rng.integers(2**31)))[0]], []
        while not (rows and any(rows[-1][2:])):
            balancing = int(observations[-1] @ [0.1, 0.3, 3, 1] > 0)
            action = int(rng.integers(2)) if rng.random() < 0.6 else balancing
            observation, *outcome, _ = env.step(action)
            observations.append(observation)
            rows.append((action, *outcome))
        names = "actions", "rewards", "terminations", "truncations"
        episodes.append(
            {"observations": observations} | dict(zip(names, zip(*rows, strict=True), strict=True))
        )
        steps -= len(rows)
    return episodes


def steps_to_475(agent: rl_dropout.Agent, env: gymnasium.Env) -> float:
    """Until its last five episodes of training average that."""
    returns: list[float] = []
    env.reset(seed=agent.env_seed)
    while sum(returns[-5:]) < 5 * 475:
        if sum(returns) > MOST_STEPS:
            return np.inf
        observation, is_over = env.reset()[0], False
        agent.reset()
        returns.append(0)
        while not is_over:
            observation, reward, terminated, truncated, _ = env.step(agent.act(observation))
            agent.observe(reward, observation, terminated, truncated)
            returns[-1] += reward
            is_over = terminated or truncated
    return sum(returns)


def main(folder: Path) -> None:
    found: dict[str, list[float]] = {}
    for seed in SEEDS:
        source, told, file = new_agent(seed), new_agent(seed), folder / "source.pt"
        episodes = logs(seed)
        told.learn_from(episodes)
        steps = {"From scratch": steps_to_475(source, cartpole())}
        steps["From logs"] = steps_to_475(told, cartpole())
        source.save(file)
        steps["A longer pole, from scratch"] = steps_to_475(new_agent(seed), cartpole(1))
        steps["A longer pole, by init_from"] = steps_to_475(
            new_agent(seed, init_from=file), cartpole(1)
        )
        for name, count in steps.items():
            found.setdefault(name, []).append(count)
    print("The logged policy's return:", np.mean([sum(each["rewards"]) for each in episodes]))
    for name, counts in found.items():
        spread = f"{min(counts):,.0f} to {max(counts):,.0f}"
        print(f"| {name} | {statistics.median(counts):,.0f} | {spread} |")
    agent, observation = rl_dropout.load_agent(file), cartpole().reset(seed=0)[0]
    seconds = min(timeit.repeat(lambda: agent.act(observation), number=10_000, repeat=5))
    print(f"A loaded agent's act: {100 * seconds:.0f} µs")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
