"""What each part of the explorer adds. The same command again resumes."""

import rl_dropout

CHANGES = {
    "defaults": {},
    "no graph": {"plan": False},
    "the bonus summed": {"explorer": False},
    "gamma 0.9": {"explorer_kwargs": {"gamma": 0.9}},
    "n_step 1": {"explorer_kwargs": {"n_step": 1}},
    "half of the steps": {"explorer_kwargs": {"min_share": 0.5, "max_share": 0.5}},
    "rollouts of 20 steps": {"explorer_kwargs": {"rollout_steps": 20}},
}
TASKS = {
    "RiverSwim 12": {"env": "rl_dropout/RiverSwim-v0", "env_kwargs": {"length": 12}},
    "SixArms": {"env": "rl_dropout/SixArms-v0", "steps": 10_000},
    "Decoy maze": {"env": "rl_dropout.envs.hard:decoy_maze", "steps": 30_000},
    "MountainCar": {"env": "MountainCar-v0", "steps": 30_000},
}

if __name__ == "__main__":
    arms = {name: {"policy": "count"} | change for name, change in CHANGES.items()}
    for name, task in TASKS.items():
        settings = {"steps": 20_000, "evaluate_every": 0, "metric": "greedy", "seed": 100} | task
        study = rl_dropout.compare(arms=arms, seeds=8, out=f"runs/ingredients/{name}", **settings)
        print(name, *(" | ".join(row) for row in study.table), sep="\n")
