"""Building a world and its agents from configs. Nothing here touches a run's folder."""

import contextlib
import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import torch

from rl_dropout.agents.agent import Agent, Stream
from rl_dropout.agents.build import Design, make_agent
from rl_dropout.config.digests import Code, code_of
from rl_dropout.config.tree import Config
from rl_dropout.config.user_code import loaded, make_policy
from rl_dropout.envs.tasks import no_puzzle, task_of
from rl_dropout.errors import UserError
from rl_dropout.training.environments import make_env
from rl_dropout.training.worlds import GymWorld, SharedWorld, make_world


class Assembly(NamedTuple):
    world: GymWorld | SharedWorld
    agents: list[Agent]
    codes: list[Code]


def design_of(config: Config) -> Design:
    model = dataclasses.replace(config.model, network=loaded("network", config.model.network))
    return Design(model, config.learning, config.seed, config.device, config.backend)


def assemble(
    configs: Sequence[Config], closing: contextlib.ExitStack, rendered: bool = False
) -> Assembly:
    """Several agents share the world of the first."""
    first = configs[0]
    closing.callback(torch.set_num_threads, torch.get_num_threads())
    torch.set_num_threads(first.threads)
    task = task_of(closing.enter_context(make_env(first, rendered)))
    if first.until_solved and not task.puzzle:
        raise UserError(f"{no_puzzle('until_solved')} Pass --no-until-solved.")
    world = make_world(task, [config.model for config in configs], Stream.WORLD.key(first.seed))
    agents = [
        make_agent(design_of(config), make_policy(config), encoder.problem)
        for config, encoder in zip(configs, world.encoders, strict=True)
    ]
    data = task.data_digest(first.env_kwargs)
    return Assembly(world, agents, [code_of(config, data, as_loaded=True) for config in configs])
