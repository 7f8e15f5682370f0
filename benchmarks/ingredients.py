"""What each ingredient of deep-thompson adds on Deep Sea 20. The same command again resumes."""

import rl_dropout

CHANGES = {
    "the whole method": {},
    "one acting member": {"acting_members": 1},
    "a transition trains one member": {"train_all_members": False},
    "no prior": {"prior_scale": 0},
    "no masks": {"dropout": 0},
    "drop half of the units": {"dropout": 0.5},
}

if __name__ == "__main__":
    arms = {name: {"policy": "deep-thompson"} | change for name, change in CHANGES.items()}
    sea = {"size": 20, "mapping_seed": 1}
    comparison = rl_dropout.compare(
        "deep-sea", arms=arms, env_kwargs=sea, seeds=5, out="runs/ingredients"
    )
    print(comparison.verdict, *(" | ".join(row) for row in comparison.table), sep="\n")
