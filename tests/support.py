"""Small environments and process helpers that the tests share."""

import itertools
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import gymnasium
import numpy as np
import psutil
import torch
from gymnasium import spaces

import rl_dropout
from rl_dropout.agent.building import spec_of
from rl_dropout.comparison.plan import chosen_arms, plan_arms
from rl_dropout.config.resolve import resolve
from rl_dropout.learning import build
from rl_dropout.learning.replay import Replay
from rl_dropout.learning.types import Transition
from rl_dropout.storage import checkpoint
from rl_dropout.storage.upgrades import read_config

ROOT = Path(__file__).parent.parent
# Learning starts at once, and the replay fills up.
QUICK = {
    "burn_in": 20,
    "learning_starts": 20,
    "replay_size": 150,
    "batch_size": 8,
    "hidden": [16, 16],
    "members": 3,
    "evaluate_every": 100,
    "evaluation_steps": 20,
    "device": "cpu",
}
KINDS = ["plain", "dropout", "noisy", "ensemble", "pool", "heads"]  # The last is a kind of pool.
COMPILED_KINDS = [kind for kind in KINDS if kind != "pool"]
MODERN = {"optimizer": "adam", "target_update_every": 2, "double_q": True, "max_grad_norm": 0.5}
MODERN |= {"layer_norm": True, "n_step": 2}


def train(out=None, **settings):
    return rl_dropout.train(out=out, progress=False, **QUICK | {"steps": 200} | settings)


def resume(folder, **settings):
    return rl_dropout.train(resume=folder, progress=False, **settings)


def compare(out="study", **settings):
    defaults = QUICK | {"steps": 200, "seeds": 2, "workers": 1}
    return rl_dropout.compare(out=out, progress=False, **defaults | settings)


def config_of(file=None, **settings):
    return resolve(read_config(file), settings).config


def bare_agent(config, features, actions):
    """Its inputs are its observations as they come."""
    space = spaces.Box(-np.inf, np.inf, (features,))
    return rl_dropout.Agent(space, spaces.Discrete(actions), config.replace(memory=False))


def make_model(config, kind, problem):
    if kind == "heads":
        config, kind = config.replace(dropout_layers="last", train_all_members=True), "pool"
    return build.make_model(kind, spec_of(config, problem))


def transitions(problem, count=40, one_hot=False, masked=False):
    rng, [size] = np.random.default_rng(0), problem.input_shape
    seen = (
        np.eye(size)[rng.integers(size, size=count + 1)]
        if one_hot
        else rng.normal(size=(count + 1, size))
    )
    for before, after in itertools.pairwise(seen.astype(np.float32)):
        action, reward = int(rng.integers(problem.n_actions)), float(rng.normal())
        legal = rng.random(problem.n_actions) < 0.5
        legal[action] = True
        yield Transition(
            before, action, reward, after, rng.random() < 0.3, False, {}, legal if masked else None
        )


def filled_replay(problem, config, **data):
    replay = Replay(problem, config.replace(replay_size=40).learning, 0)
    for transition in transitions(problem, **data):
        replay.add(transition)
    return replay


def assert_same_state(ours, theirs):
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), rtol=1e-4, atol=2e-6)


def saved(folder):
    return checkpoint.read(Path(folder, "checkpoint.pt"))


def summary(folder):
    return json.loads(Path(folder, "summary.json").read_text())


def assert_same_run(ours, theirs):
    for name in ("metrics.csv", "episodes.csv", "evaluations.csv"):
        assert Path(ours, name).read_text() == Path(theirs, name).read_text(), name
    weights = (saved(folder).get("weights") for folder in (ours, theirs))  # A fixed run has none.
    torch.testing.assert_close(*weights, rtol=0, atol=0)


def launch(name, *arguments, **options):
    """Start one of the installed commands. It can import this module."""
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parent)} | options.pop("env", {})
    command = [Path(sys.executable).with_name(name), *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, env=environment, **pipes, **options)


def wait_until(condition, process=None):
    deadline = time.monotonic() + 300  # Only against hanging: the first run may have to compile.
    while not condition():
        assert process is None or process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.02)


class Toy(gymnasium.Env):
    """Random observations from any space. Its last action pays 1, and episodes last 7 steps."""

    def __init__(self, space=None, first_action=0, ending="terminated", on_step=None):
        self.observation_space = space if space is not None else spaces.Box(-1, 1, (3,))
        self.action_space = spaces.Discrete(3, start=first_action)
        self.ending, self.on_step, self.steps = ending, on_step, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age = 0
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        return self.observation_space.sample(), {}

    def step(self, action):
        assert action in self.action_space
        self.age, self.steps = self.age + 1, self.steps + 1
        outcome = {
            "observation": self.observation_space.sample(),
            "reward": float(action == self.action_space.start + 2),
            "terminated": False,
            "truncated": False,
            self.ending: np.bool_(self.age == 7),
        }
        outcome |= (self.on_step and self.on_step(self)) or {}
        return *outcome.values(), {}


def _signal_self(env):
    """With SIGNAL="number step", the process gets that signal in the middle of that step."""
    number, step = map(int, os.environ.get("SIGNAL", "0 0").split())
    if env.steps == step:
        os.kill(os.getpid(), number)


gymnasium.register("Signalling-v0", lambda: Toy(on_step=_signal_self))


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def planned(file, policies, tables, flags):
    return plan_arms(file, chosen_arms(file, policies, tables or {}, (), (), flags), flags)
