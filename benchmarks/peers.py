"""Seconds from a command's start to a greedy return of 475 on CartPole, against the fastest peers.

Usage: python benchmarks/peers.py PYTHON [SEEDS]
PYTHON is that of another environment, with rejax==0.1.3 and gymnax==0.0.9.

Each has one core, its own settings and a warm cache of compiled code. Evaluation is not timed.
"""

import itertools
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator

TARGET, EPISODES, EVERY, MOST_STEPS = 475, 10, 2560, 100_000
Training = Iterator[Callable[[], float]]  # After each stretch of steps: how to score it.


def mean_return(act: Callable) -> float:
    import gymnasium

    env, total = gymnasium.make("CartPole-v1"), 0.0
    for episode in range(EPISODES):
        (observation, _), is_over = env.reset(seed=episode), False
        while not is_over:
            observation, reward, terminated, truncated, _ = env.step(act(observation))
            total, is_over = total + reward, terminated or truncated
    return total / EPISODES


def ours(seed: int) -> Training:
    from rl_dropout.training.train import open_session

    settings = {"env": "CartPole-v1", "policy": "epsilon-greedy", "evaluation_steps": 0}
    settings |= {"seed": seed, "steps": 2 * MOST_STEPS}
    with (
        tempfile.TemporaryDirectory() as out,
        open_session(None, settings, out, None, False) as run,
    ):
        steps = iter(run)
        while list(itertools.islice(steps, EVERY)):
            yield lambda: mean_return(lambda seen: run.lead.agent.decide(seen, False).action)


def stable_baselines(seed: int) -> Training:
    """With the settings of RL Baselines3 Zoo, whose ε falls for 8,000 steps."""
    from stable_baselines3 import DQN

    model = DQN(
        "MlpPolicy",
        "CartPole-v1",
        learning_rate=2.3e-3,
        batch_size=64,
        buffer_size=100_000,
        learning_starts=1000,
        target_update_interval=10,
        train_freq=256,
        gradient_steps=128,
        policy_kwargs={"net_arch": [256, 256]},
        seed=seed,
        device="cpu",
    )
    model.exploration_schedule = lambda _: max(0.04, 1 - 0.96 * model.num_timesteps / 8000)
    while model.learn(EVERY, reset_num_timesteps=False):
        yield lambda: mean_return(lambda seen: model.predict(seen, deterministic=True)[0])


def rejax(seed: int, **settings: object) -> Training:
    """With the settings that its repository gives for CartPole, which it steps in JAX."""
    import jax
    from rejax import DQN
    from rejax.evaluate import evaluate

    tuned = {"agent": "DuelingQNetwork", "num_envs": 10, "num_epochs": 5, "batch_size": 100}
    tuned |= {"buffer_size": 50_000, "fill_buffer": 5000, "max_grad_norm": 10, "polyak": 0.98}
    tuned |= {"learning_rate": 0.001, "eps_end": 0.05, "exploration_fraction": 0.5}
    dqn = DQN.create(env="CartPole-v1", total_timesteps=MOST_STEPS, **tuned | settings)
    key = jax.random.PRNGKey(seed)

    @jax.jit
    def train(state: object) -> object:
        rounds = EVERY // dqn.num_envs
        return jax.lax.fori_loop(0, rounds, lambda _, each: dqn.train_iteration(each), state)

    @jax.jit
    def score(state: object) -> object:
        def act(seen: object, _: object) -> object:
            return dqn.agent.apply(state.q_ts.params, seen[None]).argmax()

        return evaluate(act, key, dqn.env, dqn.env_params, EPISODES, 500)[1].mean()

    # Through NumPy, so that no weak type makes it compile a second time.
    state = jax.device_get(dqn.init_state(key))
    while True:
        state = jax.block_until_ready(train(state))
        yield lambda: float(score(state))  # noqa: B023


def rejax_as_ours(seed: int) -> Training:
    """With the network, batch and update rate of `general`."""
    same = {"num_envs": 4, "num_epochs": 1, "batch_size": 128, "fill_buffer": 128}
    return rejax(seed, agent="QNetwork", agent_kwargs={"activation": "relu"}, **same)


def play(contestant: Callable[[int], Training], seed: int, started: float) -> None:
    """Prints the seconds and the steps to the target, and the steps a second."""
    untimed, ends = 0.0, []
    for score in contestant(seed):
        ends.append(time.time() - untimed - started)
        has_arrived = score() >= TARGET
        untimed = time.time() - started - ends[-1]
        if has_arrived or EVERY * len(ends) >= MOST_STEPS:
            rate = EVERY / (ends[-1] - ends[-2]) if ends[1:] else math.nan
            cost = (ends[-1], EVERY * len(ends)) if has_arrived else (math.inf, math.inf)
            print(*cost, rate, flush=True)
            os._exit(0)


def main(python_with_rejax: str, seeds: str = "10") -> None:
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    results = {name: [] for name in ("ours", "rejax", "rejax_as_ours", "stable_baselines")}
    with tempfile.TemporaryDirectory() as cache:
        variables = {"OMP_NUM_THREADS": "1", "JAX_COMPILATION_CACHE_DIR": cache, "TMPDIR": cache}
        variables["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"

        def run(name: str, seed: int) -> list[float]:
            python = python_with_rejax if "rejax" in name else sys.executable
            command = [python, __file__, "--play", name, str(seed), str(time.time())]
            output = subprocess.check_output(command, env=os.environ | variables)
            return list(map(float, output.split()))

        for name in list(results)[:3]:  # To fill the caches.
            run(name, 0)
        for seed, name in itertools.product(range(int(seeds)), results):
            results[name].append(run(name, seed))
    print("| | Seeds that arrive | Median seconds | Range | Median steps | Steps a second |")
    for name, rows in results.items():
        seconds, steps, rates = zip(*rows, strict=True)
        rate = statistics.median(filter(math.isfinite, rates))
        print(
            f"| {name} | {sum(map(math.isfinite, seconds))} | {statistics.median(seconds):.1f} | "
            f"{min(seconds):.1f} to {max(seconds):.1f} | {statistics.median(steps):,.0f} | "
            f"{rate:,.0f} |"
        )


if __name__ == "__main__":
    if sys.argv[1] == "--play":
        play(globals()[sys.argv[2]], int(sys.argv[3]), float(sys.argv[4]))
    main(*sys.argv[1:])
