"""Finding an environment's task."""

from typing import Any

from rl_dropout.envs.atari import AtariTask, OlderAtariIdTask
from rl_dropout.envs.deep_sea import DeepSeaTask
from rl_dropout.envs.forage.task import ForageTask
from rl_dropout.envs.suites import (
    CartPoleTask,
    FrozenLakeTask,
    MinAtarTask,
    MiniGridTask,
    MountainCarTask,
    ReachingTask,
)
from rl_dropout.envs.swingup import SwingupTask
from rl_dropout.envs.table.task import TableTask
from rl_dropout.envs.task import Env, Task

TASKS: tuple[type[Task], ...] = (
    ForageTask,
    DeepSeaTask,
    SwingupTask,
    TableTask,
    CartPoleTask,
    ReachingTask,
    MountainCarTask,
    FrozenLakeTask,
    MiniGridTask,
    MinAtarTask,
    AtariTask,
    OlderAtariIdTask,
)


def task_named(env: Any) -> type[Task]:
    """By the `env` setting, before there is an environment. A function gets the plain task."""
    env_id = env.rpartition(":")[2] if isinstance(env, str) else ""
    return next((task for task in TASKS if task.has_id(env_id)), Task)


def task_of(env: Env) -> Task:
    """By the class of an environment, however it was made."""
    modules = [kind.__module__ for kind in type(env.unwrapped).__mro__]
    for task in TASKS:
        if any(f"{ours}.".startswith(f"{theirs}.") for ours in modules for theirs in task.modules):
            return task(env)
    return Task(env)


def no_puzzle(what: str) -> str:
    """The start of an error for something that needs a task that can be solved."""
    return f"{what} is for {' or '.join(task.puzzle for task in TASKS if task.puzzle)} only."
