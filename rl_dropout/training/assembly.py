"""Building a world and its agents from configs. Nothing here touches a run's folder."""

import contextlib
import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import torch

from rl_dropout.agents.agent import Agent
from rl_dropout.agents.bonuses.base import Bonus
from rl_dropout.agents.build import BONUSES, make_agent, make_bonus, make_learner, make_model
from rl_dropout.agents.devices import place
from rl_dropout.agents.models.base import Spec
from rl_dropout.agents.types import Problem, Stream
from rl_dropout.config.digests import Code, code_of
from rl_dropout.config.tree import Config
from rl_dropout.config.user_code import (
    checked_arguments,
    loaded,
    make_policy,
    name_of,
    parameters_taken,
    q_model_of,
)
from rl_dropout.envs.tasks import no_puzzle, task_of
from rl_dropout.errors import UserError
from rl_dropout.training.environments import exits_as_failures, make_env
from rl_dropout.training.generators import Generators
from rl_dropout.training.worlds import GymWorld, SharedWorld, make_world


class Assembly(NamedTuple):
    world: GymWorld | SharedWorld
    agents: list[Agent]
    codes: list[Code]


def spec_of(config: Config, problem: Problem) -> Spec:
    model = dataclasses.replace(config.model, network=loaded("network", config.model.network))
    return Spec(*problem, model, config.learning, config.seed)


def bonus_for(config: Config, spec: Spec) -> Bonus | None:
    setting, given = config.exploration.bonus, config.bonus_kwargs
    if setting == "none":
        return None
    source = loaded("bonus", setting)
    source = BONUSES[source] if isinstance(source, str) else source
    after_spec = parameters_taken(source, given)[1:]
    return make_bonus(
        source, checked_arguments("bonus_kwargs", given, name_of(setting), after_spec), spec
    )


def agent_for(config: Config, problem: Problem) -> Agent:
    policy = make_policy(config)
    model = make_model(loaded("q_model", q_model_of(config)), spec_of(config, problem))
    learner = make_learner(
        model, place(model, config.device, config.backend).device, config.backend
    )
    return make_agent(policy, learner, bonus_for(config, model.spec))


def assemble(
    configs: Sequence[Config], closing: contextlib.ExitStack, rendered: bool = False
) -> Assembly:
    """Several agents share the world of the first. `closing` undoes all that this changes."""
    first = configs[0]
    closing.enter_context(exits_as_failures())
    closing.callback(torch.set_num_threads, torch.get_num_threads())
    torch.set_num_threads(first.threads)
    seed = Stream.GLOBALS.key(first.seed)
    closing.enter_context(Generators().seeded(seed))
    task = task_of(closing.enter_context(make_env(first, rendered)))
    if first.until_solved and not task.puzzle:
        raise UserError(f"{no_puzzle('until_solved')} Pass --no-until-solved.")
    world = make_world(task, configs, Stream.WORLD.key(first.seed))
    pairs = zip(configs, world.encoders, strict=True)
    agents = [agent_for(config, encoder.problem) for config, encoder in pairs]
    closing.enter_context(Generators(task.env).seeded(seed + 1))
    data = task.data_digest(first.env_kwargs)
    return Assembly(world, agents, [code_of(config, data, as_loaded=True) for config in configs])
