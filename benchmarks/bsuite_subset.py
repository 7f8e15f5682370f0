"""Default settings on a subset of bsuite, by its own scoring. The same command again resumes.

Usage: python benchmarks/bsuite_subset.py
It needs bsuite and dm_env, installed with --no-deps, and the packages absl-py, immutabledict,
plotnine, scikit-image and termcolor.
"""

import itertools
import os
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}

import bsuite
import gymnasium
import numpy as np
import pandas as pd
from bsuite import sweep
from bsuite.experiments.summary_analysis import BSUITE_INFO
from bsuite.utils.wrappers import Logging

import rl_dropout

POLICIES = ["coin-flips", "epsilon-greedy"]
OUT = Path("runs/bsuite")


class Rows(list):
    write = list.append


def chosen_ids(experiment: str) -> list[str]:
    """The middle of each third of its sweep; or one id, where they are all one problem."""
    ids = [name for name in sweep.SWEEP if name.startswith(f"{experiment}/")]
    if sweep.SETTINGS[ids[0]] == sweep.SETTINGS[ids[-1]]:
        return ids[:1]
    return [ids[len(ids) * sixths // 6] for sixths in (1, 3, 5)]


def play(policy: str, name: str) -> pd.DataFrame:
    path = OUT / policy / f"{name.replace('/', '-')}.csv"
    if path.exists():
        return pd.read_csv(path)
    experiment, number = name.split("/")
    settings, rows = dict(sweep.SETTINGS[name]), Rows()
    if "seed" in settings:
        settings["seed"] = int(number)
    env = Logging(bsuite.bsuite.load(experiment, settings), rows)
    if "seed" not in settings and hasattr(env.raw_env, "_rng"):  # Not every loader takes one.
        env.raw_env._rng.seed(int(number))
    observations = gymnasium.spaces.Box(-np.inf, np.inf, env.observation_spec().shape)
    actions = gymnasium.spaces.Discrete(env.action_spec().num_values)
    agent = rl_dropout.Agent(observations, actions, policy=policy, seed=int(number))
    for episode in range(1, env.bsuite_num_episodes + 1):
        step = env.reset()
        agent.reset()
        while not step.last():
            step = env.step(agent.act(step.observation))
            agent.observe(step.reward, step.observation, step.last(), False)
        latest = rows[-1]
        if episode > 100 and latest.get("total_bad_episodes", np.inf) < 0.7 * latest["episode"]:
            break  # Deep Sea is solved, and no later episode can change its score.
    log = pd.DataFrame(rows).assign(bsuite_id=name, bsuite_env=experiment, **settings)
    path.parent.mkdir(parents=True, exist_ok=True)
    log.to_csv(path, index=False)
    return log


def main() -> None:
    pd.Series.append = lambda *both: pd.concat(both)  # bsuite's scorers predate pandas 2.
    scores: dict[str, dict[str, float]] = {policy: {} for policy in POLICIES}
    with ProcessPoolExecutor() as pool:
        logs = {
            (policy, experiment): pool.map(play, itertools.repeat(policy), chosen_ids(experiment))
            for experiment in BSUITE_INFO
            for policy in POLICIES
        }
        for (policy, experiment), parts in logs.items():
            log = pd.concat(parts, ignore_index=True)
            scores[policy][experiment] = BSUITE_INFO[experiment].score(log)
    table = pd.DataFrame(scores)
    tags = pd.Series({name: info.tags for name, info in BSUITE_INFO.items()}, name="tag").explode()
    print(table.round(2), table.join(tags).groupby("tag").mean().round(2), sep="\n\n")


if __name__ == "__main__":
    main()
