"""Steps per second of whole training steps, for the paper's world, network, batch and update rate.

All contestants run on one core, interleaved, and each is reported by its median round.
Usage: python benchmarks/training.py [ROUNDS]
"""

import contextlib
import importlib.util
import itertools
import os
import statistics
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path

os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "JAX_PLATFORMS": "cpu"}
if hasattr(os, "sched_setaffinity"):
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})

import gymnasium
import numpy as np
import torch
from stable_baselines3 import DQN
from stable_baselines3.common.logger import Logger

from rl_dropout import Config
from rl_dropout.envs.memory import OneStepMemory
from rl_dropout.training import opening

PAPER = Config()
SIZES, BATCH = (59, 50, 50, 5), PAPER.learning.batch_size
_LAYERS = [2 * BATCH * a * b for a, b in itertools.pairwise(SIZES)]
# Two forward passes, the weights' gradients, the gradients below the first layer, and acting.
FLOP_PER_STEP = 3 * sum(_LAYERS) + sum(_LAYERS[1:]) + sum(_LAYERS) / BATCH

Round = Callable[[], int]  # Does some work, and returns the number of steps that it was worth.


def ours(closing: contextlib.ExitStack, steps: int, **settings: str) -> Round:
    """What `train-agent` does, with its logs and checkpoints. Evaluation is not a step."""
    folder = Path(closing.enter_context(tempfile.TemporaryDirectory()))
    config = PAPER.replace(steps=2_000_000, evaluation_steps=0, **settings)
    run = iter(closing.enter_context(opening.start([config], [folder])))
    deque(itertools.islice(run, PAPER.exploration.burn_in), maxlen=0)
    return lambda: sum(1 for _ in itertools.islice(run, steps))


def stable_baselines(steps: int = 1000) -> Round:
    model = DQN(
        "MlpPolicy",
        OneStepMemory(gymnasium.make(PAPER.env)),
        learning_rate=PAPER.learning.learning_rate,
        buffer_size=PAPER.learning.replay_size,
        learning_starts=PAPER.learning.learning_starts,
        batch_size=BATCH,
        gamma=PAPER.learning.gamma,
        train_freq=1,
        exploration_initial_eps=0.05,
        policy_kwargs={"net_arch": list(SIZES[1:-1]), "optimizer_class": torch.optim.SGD},
        device="cpu",
        seed=0,
    )
    model.set_logger(Logger(None, []))
    model.learn(PAPER.learning.learning_starts)
    return lambda: model.learn(steps, reset_num_timesteps=False) and steps


def jax_scan(steps: int = 5000) -> Round:
    """Acting and the update in one `lax.scan`, on a fixed replay: it pays for no environment."""
    import jax
    import jax.numpy as jnp

    rng, capacity = np.random.default_rng(0), PAPER.learning.replay_size
    before, after = jnp.asarray(rng.random((2, capacity, SIZES[0]), np.float32))
    actions, rewards = jnp.asarray(rng.integers(5, size=capacity)), jnp.ones(capacity)
    weights = [
        (jnp.asarray(rng.normal(0, a**-0.5, (a, b)), jnp.float32), jnp.zeros(b))
        for a, b in itertools.pairwise(SIZES)
    ]

    def q_values(weights: list, inputs: jax.Array, key: jax.Array) -> jax.Array:
        (w1, b1), (w2, b2), (w3, b3) = weights
        hidden = jax.nn.relu(inputs @ w1 + b1)
        hidden *= jax.random.bernoulli(key, 0.8, hidden.shape) / 0.8
        return jax.nn.relu(hidden @ w2 + b2) @ w3 + b3

    def step(weights: list, key: jax.Array) -> tuple[list, jax.Array]:
        sampling, acting, predicting, targeting = jax.random.split(key, 4)
        rows = jax.random.randint(sampling, (BATCH,), 0, capacity)
        action = q_values(weights, before[rows[:1]], acting).argmax()
        targets = rewards[rows] + 0.7 * q_values(weights, after[rows], targeting).max(axis=1)

        def loss(weights: list) -> jax.Array:
            values = q_values(weights, before[rows], predicting)
            return 0.5 * jnp.mean((values[jnp.arange(BATCH), actions[rows]] - targets) ** 2)

        pairs = zip(weights, jax.grad(loss)(weights), strict=True)
        decay = PAPER.learning.weight_decay
        return [
            (w - 0.001 * (dw + decay * w), b - 0.001 * db) for (w, b), (dw, db) in pairs
        ], action

    scan = jax.jit(lambda: jax.lax.scan(step, weights, jax.random.split(jax.random.key(0), steps)))
    return lambda: jax.block_until_ready(scan()) and steps


def matrix_limit(side: int = 1024, products: int = 20) -> Round:
    """The steps that one core would make if all of its time were large float32 products."""
    matrix = np.ones((side, side), np.float32)

    def multiply() -> int:
        for _ in range(products):
            matrix @ matrix
        return round(products * 2 * side**3 / FLOP_PER_STEP)

    return multiply


def main(rounds: int = 5) -> None:
    with contextlib.ExitStack() as closing:
        contestants = {
            "Stable-Baselines3": stable_baselines(),
            "rl-dropout, torch": ours(closing, 2000, backend="torch", device="cpu"),
            "rl-dropout, compiled": ours(closing, 20_000, backend="compiled"),
            "The matrix limit": matrix_limit(),
        }
        if importlib.util.find_spec("jax"):
            contestants["JAX scan, no environment"] = jax_scan()
        if torch.cuda.is_available():
            contestants["rl-dropout, CUDA"] = ours(closing, 2000, device="cuda")
        rates: dict[str, list[float]] = {name: [] for name in contestants}
        for _ in range(1 + rounds):
            for name, play_round in contestants.items():
                started = time.perf_counter()
                rates[name].append(play_round() / (time.perf_counter() - started))

    medians = {name: statistics.median(rates[name][1:]) for name in rates}  # The first warms up.
    print("| | Steps a second | Range | × Stable-Baselines3 |\n|---|---|---|---|")
    for name in sorted(medians, key=medians.__getitem__):
        spread = f"{min(rates[name][1:]):,.0f} to {max(rates[name][1:]):,.0f}"
        ratio = medians[name] / medians["Stable-Baselines3"]
        print(f"| {name} | {medians[name]:,.0f} | {spread} | {ratio:.1f} |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
