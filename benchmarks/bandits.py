"""Regret on UCI's tables, as a percentage of uniform play's, by Riquelme et al.'s (2018) protocol.

Usage: python benchmarks/bandits.py FOLDER [--tables NAME ...] [--policies NAME ...] [--seed N]
FOLDER holds UCI's files under their own names, compressed or not.
"""

import argparse
import logging
from pathlib import Path

import gymnasium
import numpy as np

import rl_dropout
from rl_dropout.config.resolve import resolve
from rl_dropout.envs.table.task import TableTask
from rl_dropout.storage.upgrades import read_config

TABLE = "rl_dropout/Table-v0"
# Each one's file, and the position of its label.
FILES = {
    "mushroom": ("agaricus-lepiota.data", 1),
    "shuttle": ("shuttle.trn", -1),
    "adult": ("adult.data", -1),
    "magic": ("magic04.data", -1),
}
POLICIES = [*TableTask.policies, "coin-flips", "epsilon-greedy"]
EAT = 0  # The label of an edible one. The other action is to pass.


class Mushroom(gymnasium.Wrapper):
    """Passing pays 0, an edible one 5, and a poisonous one 5 or −35 with equal chance."""

    def step(self, action: int) -> tuple:
        observation, is_right, *_ = self.env.step(action)
        if action != EAT:
            reward, regret = 0.0, 0.0 if is_right else 5.0
        elif is_right:
            reward, regret = 5.0, 0.0
        else:
            reward, regret = 5.0 if self.np_random.random() < 0.5 else -35.0, 15.0
        return observation, reward, True, False, {"regret": regret}


def make(name: str, path: str) -> gymnasium.Env:
    env = gymnasium.make(TABLE, data=path, label=FILES[name][1])
    return Mushroom(env) if name == "mushroom" else env


def table_settings(policy: str) -> dict:
    """The defaults that the table's id would bring, which a function does not."""
    settings = resolve(read_config(None), {"env": TABLE, "policy": policy}).config.tables()
    return {"policy": policy, "steps": settings["steps"]} | {
        group: settings[group] for group in ("exploration", "model", "learning")
    }


def uniform_regret(env: gymnasium.Env, draws: int = 200_000) -> float:
    """For one step."""
    env.reset(seed=0)
    actions = np.random.default_rng(0).integers(env.action_space.n, size=draws).tolist()
    return float(np.mean([env.reset() and env.step(action)[4]["regret"] for action in actions]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tables", nargs="+", default=list(FILES)[:3], choices=FILES)
    parser.add_argument("--policies", nargs="+", default=POLICIES)
    parser.add_argument("--seed", type=int, default=0)
    parsed = parser.parse_args()
    logging.disable(logging.WARNING)  # Each arm would list the settings that it does not read.
    for name in parsed.tables:
        table = {"name": name, "path": str(min(parsed.folder.glob(f"{FILES[name][0]}*")))}
        comparison = rl_dropout.compare(
            arms={policy: table_settings(policy) for policy in parsed.policies},
            env=make,
            env_kwargs=table,
            seed=parsed.seed,
            metric="regret",
            out=f"runs/bandits/{name}",
        )
        uniform = uniform_regret(make(**table))
        print(name, comparison.verdict.splitlines()[0])
        for policy in parsed.policies:
            rows = [row for row in comparison.results if row["arm"] == policy]
            shares = [100 * row["regret"] / row["steps"] / uniform for row in rows]
            error = np.std(shares, ddof=1) / np.sqrt(len(shares))
            print(f"| {name} | {policy} | {np.mean(shares):.1f} ± {error:.1f} |", flush=True)


if __name__ == "__main__":
    main()
