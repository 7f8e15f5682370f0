"""Whole training steps against Stable-Baselines3's, with the same network, batch and update rate.

Usage: python benchmarks/training.py [ROUNDS]
"""

import contextlib
import importlib.util
import itertools
import sys

from timing import Pictures, Round, config_of, ours, print_rates, rates_in_turns

# isort: split

import gymnasium
import numpy as np
import torch
from gymnasium.wrappers import FlattenObservation
from stable_baselines3 import DQN
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor

from rl_dropout import Config
from rl_dropout.config.user_code import name_of
from rl_dropout.envs.memory import OneStepMemory
from rl_dropout.training.environments import make_env

BASELINE = "Stable-Baselines3"
PAPER = config_of()
SIZES, BATCH = (59, 50, 50, 5), PAPER.learning.batch_size
_LAYERS = [2 * BATCH * a * b for a, b in itertools.pairwise(SIZES)]
# Two forward passes, the weights' gradients, the gradients below the first layer, and acting.
FLOP_PER_STEP = 3 * sum(_LAYERS) + sum(_LAYERS[1:]) + sum(_LAYERS) / BATCH


class SameConvolutions(BaseFeaturesExtractor):
    """Ours for 28 × 28, written as a user of Stable-Baselines3 would."""

    def __init__(self, space: gymnasium.spaces.Box) -> None:
        super().__init__(space, 32 * 7 * 7)
        first, second = torch.nn.Conv2d(3, 16, 3, 2, 1), torch.nn.Conv2d(16, 32, 3, 2, 1)
        self.layers = torch.nn.Sequential(first, torch.nn.ReLU(), second, torch.nn.ReLU())

    def forward(self, pictures: torch.Tensor) -> torch.Tensor:
        return self.layers(pictures).flatten(1)


def stable_baselines(config: Config, steps: int) -> Round:
    """It has no whitening and no double Q-learning, so it makes a pass fewer than `general`."""
    learning, hidden = config.learning, list(config.model.hidden)
    optimizer = torch.optim.SGD if learning.optimizer == "sgd" else torch.optim.Adam
    env, network = make_env(config), {"net_arch": hidden, "optimizer_class": optimizer}
    if config.env is Pictures:
        network["features_extractor_class"] = SameConvolutions
    else:
        env = (OneStepMemory if config.model.memory else FlattenObservation)(env)
    model = DQN(
        "MlpPolicy",
        env,
        learning_rate=learning.learning_rate,
        buffer_size=learning.replay_size,
        learning_starts=learning.learning_starts,
        batch_size=learning.batch_size,
        gamma=learning.gamma,
        n_steps=learning.n_step,
        train_freq=learning.update_every,
        exploration_initial_eps=0.05,
        policy_kwargs=network,
        device="cpu",
        seed=0,
    )
    if config.model.layer_norm:
        for network in (model.q_net.q_net, model.q_net_target.q_net):
            for index, width in enumerate(hidden):
                network.insert(3 * index + 1, torch.nn.LayerNorm(width))
        model.policy.optimizer = optimizer(model.q_net.parameters(), learning.learning_rate)
    model.set_logger(Logger(None, []))
    model.learn(learning.learning_starts)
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


def paper_contestants(closing: contextlib.ExitStack) -> dict[str, Round]:
    contestants = {
        BASELINE: stable_baselines(PAPER, 1000),
        "rl-dropout, torch": ours(closing, PAPER.replace(backend="torch"), 1000),
        "rl-dropout, compiled": ours(closing, PAPER, 20_000),
        "The matrix limit": matrix_limit(),
    }
    if importlib.util.find_spec("jax"):
        contestants["JAX scan, no environment"] = jax_scan()
    if torch.cuda.is_available():
        contestants["rl-dropout, CUDA"] = ours(closing, PAPER.replace(device="cuda"), 2000)
    return contestants


def main(rounds: int = 5) -> None:
    with contextlib.ExitStack() as closing:
        print("paper, on Forage")
        print_rates(rates_in_turns(paper_contestants(closing), rounds), BASELINE)
    for env, steps in [("CartPole-v1", 10_000), ("MinAtar/Breakout-v1", 10_000), (Pictures, 1000)]:
        config = config_of(
            env=env, policy="epsilon-greedy", epsilon_decay_steps=0, epsilon_end=0.05
        )
        with contextlib.ExitStack() as closing:
            pair = {
                BASELINE: stable_baselines(config, 1000),
                "rl-dropout": ours(closing, config, steps),
            }
            print(f"\ngeneral, on {name_of(env)}")
            print_rates(rates_in_turns(pair, rounds), BASELINE)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
