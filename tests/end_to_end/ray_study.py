"""Run by test_ray.py: a study on two Ray nodes on loopback, of which one is stopped midway.

Then the other runs a study of two environments, with parts that are defined in this script.
"""

import os
import time
from pathlib import Path
from threading import Thread

os.environ |= {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On any system, this keeps Ray on loopback.
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AUTH_TOKEN": os.urandom(16).hex(),  # Or Ray would write one in the home folder.
}

import ray
from ray._private.node import Node
from ray.cluster_utils import Cluster
from support import QUICK, Toy, saved, wait_until

import rl_dropout

HERE = Path.cwd()


def stalling_env():
    """On the doomed node it hangs in mid-run. Elsewhere it notes each step that it takes."""

    if not any(HERE.glob("study/random-floor/*/*/summary.json")):  # Random play comes first.
        return Toy()

    def on_step(env):
        if os.environ.get("DOOMED") and env.steps == 150:
            (HERE / "stalled").touch()
            time.sleep(600)
        time.sleep(0.004)  # Long enough for checkpoints to be sent on the way.
        if not os.environ.get("DOOMED"):
            wait_until((HERE / "stalled").exists)  # So that each node takes one run.
            with (HERE / "steps").open("a") as steps:
                steps.write(".")

    return Toy(on_step=on_step)


class Hopeful(rl_dropout.Policy):
    def act(self, q, step, rng):
        return rl_dropout.best_action(q.samples(3).max(axis=0), rng)


class Distance(rl_dropout.Bonus):
    def rewards(self, observations, actions, next_observations):
        return abs(next_observations - observations).sum(axis=1)


class Shaken(rl_dropout.QModel):
    noise_size = 1

    def __init__(self, spec):
        super().__init__(spec)
        self.network = spec.network()

    def forward(self, inputs, noise):
        return self.network(inputs if noise is None else inputs + noise)


OWN_PARTS = {"policy": Hopeful, "bonus": Distance, "q_model": Shaken}


def main():
    # Ray's API server asks cloud metadata addresses where it runs, even with usage reports off.
    Node.start_api_server = lambda *arguments, **options: None
    small = {"num_cpus": 1, "num_gpus": 0, "object_store_memory": 80_000_000}
    small |= {"node_ip_address": "127.0.0.1", "include_log_monitor": False}
    cluster = Cluster()
    try:
        cluster.add_node(**small, include_dashboard=False, no_monitor=True)
        ray.init(
            cluster.address
        )  # Now, or some versions would put this process on the doomed node.
        doomed = cluster.add_node(**small, env_vars={"DOOMED": "1"})

        def has_sent_a_checkpoint():
            return any(saved(path.parent)["step"] for path in HERE.glob("study/*/*/checkpoint.pt"))

        def stop_the_node():
            wait_until(lambda: (HERE / "stalled").exists() and has_sent_a_checkpoint())
            cluster.remove_node(doomed, allow_graceful=True)

        Thread(target=stop_the_node, daemon=True).start()
        settings = QUICK | {"steps": 200, "evaluation_steps": 0, "checkpoint_seconds": 0.05}
        rl_dropout.compare(
            policies=["thompson"],
            seeds=2,
            env=stalling_env,
            ray=cluster.address,
            out="study",
            **settings,
        )
        ray.shutdown()  # The next study makes its own connection.
        arms = {"mine": OWN_PARTS, "rule": {"fixed": lambda seen: int(seen[2] > 0)}}
        arms["theirs"] = {"learner": "stable_baselines3:A2C"}
        envs = {"one": {"env": Toy}, "two": {"env": "CartPole-v1"}}
        few = QUICK | {"steps": 60, "seeds": 1}
        rl_dropout.compare(arms=arms, envs=envs, ray=cluster.address, out="survey", **few)
    finally:
        cluster.shutdown()


if __name__ == "__main__":
    main()
