"""Building a world and its agents from configs. Nothing here touches a run's folder."""

import contextlib
import functools
from collections.abc import Sequence
from typing import Any

import torch
from gymnasium import ObservationWrapper
from threadpoolctl import ThreadpoolController

from rl_dropout.agent.agent import Agent
from rl_dropout.agent.building import new_parts, with_saved_agent
from rl_dropout.agent.encoding import describe
from rl_dropout.agent.fixed import SavedAgent
from rl_dropout.agent.predictor import Predictor
from rl_dropout.config.tree import Config
from rl_dropout.envs.task import Task, wrappers_of
from rl_dropout.envs.tasks import no_puzzle, task_of
from rl_dropout.errors import UserError
from rl_dropout.learning.types import Stream
from rl_dropout.storage import checkpoint
from rl_dropout.storage.run_folder import agent_file
from rl_dropout.tables.learned_rows import LearnedRows
from rl_dropout.training.environments import exits_as_failures, make_env
from rl_dropout.training.generators import Generators
from rl_dropout.training.worlds import World, make_world

_thread_pools = functools.cache(ThreadpoolController)  # Finding the libraries is slow.


def world_and_agents(
    configs: Sequence[Config],
    closing: contextlib.ExitStack,
    rendered: bool = False,
    saved: dict[str, Any] | None = None,
) -> tuple[World, list[Agent]]:
    """Several agents share the world of the first. `closing` undoes all that this changes.

    A run that is resumed reads its observations as its `saved` checkpoint says, and not anew.
    """
    first = configs[0]
    closing.enter_context(exits_as_failures())
    closing.callback(torch.set_num_threads, torch.get_num_threads())
    torch.set_num_threads(first.threads)
    closing.enter_context(_thread_pools().limit(limits=first.threads, user_api="blas"))
    task = seeded_task(first, first.seed, closing, rendered)
    if first.until_solved and not task.puzzle:
        raise UserError(f"{no_puzzle('until_solved')} Pass --no-until-solved.")
    if first.has_own_learner and (task.facts.get("kind_of_table") == "log" or rendered):
        raise UserError(
            "Another library's learner owns its loop, so it can neither be watched nor replay a "
            "log, which has no answer to most actions."
        )
    if task.rows:
        _read_as_trained(task, first, saved)
    spaces = describe(task.env.observation_space, task.env.action_space)
    is_wrapped = any(isinstance(each, ObservationWrapper) for each in wrappers_of(task.env))
    if task.schema and (is_wrapped or "table" not in spaces):
        # It still reads other tables by this one, but a raw row would lack what the wrapper does.
        spaces |= {"table": task.schema, "is_wrapped": True}
    if saved:
        spaces["observations"] = saved["spaces"]["observations"]
    with Generators().seeded(Stream.GLOBALS.key(first.seed)):
        agents = [Agent.from_parts(each, *new_parts(each, spaces), each.seed) for each in configs]
    seed = Stream.WORLD.key(first.seed)
    return make_world(task, len(agents), seed, first.exploration.action_masks), agents


def _read_as_trained(task: Task, config: Config, saved: dict[str, Any] | None) -> None:
    """A trained agent reads a table as it read its own, and is not scored on what it learned."""
    if not (trained := (saved, LearnedRows()) if saved else _agent_behind(config)):
        return
    content, learned = trained
    if schema := content.get("spaces", {}).get("table"):
        task.read_by(schema)
    if not saved:  # Or the snapshot says.
        task.allow_for(learned)


def _agent_behind(config: Config) -> tuple[dict[str, Any], LearnedRows] | None:
    """Any trained one that this run plays, or starts from."""
    if isinstance(fixed := with_saved_agent(config).fixed, SavedAgent):
        return fixed.content, fixed.learned_rows
    if isinstance(fixed, Predictor):
        return {}, LearnedRows()
    if not config.init_from:
        return None
    content = checkpoint.read(path := agent_file(config.init_from))
    with checkpoint.interpreting(path):
        return content, LearnedRows.of(content)


def seeded_task(config: Config, seed: int, closing: contextlib.ExitStack, rendered: bool) -> Task:
    """A new environment, which repeats even if it draws from the global generators."""
    key = Stream.GLOBALS.key(seed)
    closing.enter_context(Generators().seeded(key))
    task = task_of(closing.enter_context(make_env(config, rendered)))
    closing.enter_context(Generators(task.env).seeded(key + 1))
    return task
