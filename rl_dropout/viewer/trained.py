"""Saved agents at play: in one arena, or each in a world of its own."""

import contextlib
import itertools
import logging
import sys
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from rl_dropout.agents.actor import Actor
from rl_dropout.agents.types import Stream, Transition
from rl_dropout.config.tree import Config
from rl_dropout.config.trust import refuse_imports
from rl_dropout.envs.task import Task
from rl_dropout.envs.tasks import task_of
from rl_dropout.errors import UserError
from rl_dropout.training.coverage import coverage_of
from rl_dropout.training.environments import exits_as_failures, make_env
from rl_dropout.training.generators import Generators
from rl_dropout.training.load_agent import TrainedAgent, as_actor, load_agent
from rl_dropout.training.loop import play
from rl_dropout.training.observations import Encoder, describe
from rl_dropout.training.tracker import Tracker
from rl_dropout.training.worlds import make_world
from rl_dropout.viewer.overlays import require_possible
from rl_dropout.viewer.scene import Scene, Seat, Stage
from rl_dropout.viewer.shows import has_shared_arena, require_room
from rl_dropout.viewer.uncertainty import UncertaintyMap

logger = logging.getLogger(__name__)


@contextlib.contextmanager
def trained_scene(
    names: Sequence[str],
    settings: dict[str, Any],
    greedy: bool,
    trust: bool,
    overlays: Collection[str] = (),
) -> Iterator[Scene]:
    """All play in the environment of the first. `settings` may name another."""
    require_room(names)
    asked = Config().replace(**settings)
    seed, total = asked.seed, asked.steps if "steps" in settings else None
    agents = [load_agent(name, seed=seed, trust=trust) for name in names]
    config = _shared_config(agents, names, settings)
    if not trust:
        refuse_imports(config, settings, among=["env"])
    with exits_as_failures(), contextlib.ExitStack() as closing:
        task = _new_task(config, seed, closing)
        require_possible(overlays, task)
        for name, agent in zip(names, agents, strict=True):
            if Encoder(describe(task.env), agent.config.model).problem != agent.problem:
                raise UserError(f"{name} was trained on other observations or actions than these.")
        if has_shared_arena(task):
            for index in range(1, len(names)):  # Or two copies of one agent would move as one.
                agents[index] = load_agent(names[index], seed=seed + index, trust=trust)
            stages = [_stage(task, names, agents, greedy, seed, total)]
        else:
            stages = []
            for name, agent in zip(names, agents, strict=True):
                task = _new_task(config, seed, closing) if stages else task
                stages.append(_stage(task, [name], [agent], greedy, seed, total))
        yield Scene(stages, total, overlays=set(overlays))


def _new_task(config: Config, seed: int, closing: contextlib.ExitStack) -> Task:
    """Seeded as a run's is, so copies are alike even if they draw from the global generators."""
    key = Stream.GLOBALS.key(seed)
    closing.enter_context(Generators().seeded(key))
    task = task_of(closing.enter_context(make_env(config, rendered=True)))
    closing.enter_context(Generators(task.env).seeded(key + 1))
    return task


def _stage(
    task: Task,
    names: Sequence[str],
    agents: Sequence[TrainedAgent],
    greedy: bool,
    seed: int,
    total: int | None,
) -> Stage:
    world = make_world(task, [agent.config for agent in agents], Stream.WORLD.key(seed))
    actors, seats = [_actor(agent, greedy) for agent in agents], []
    for index, (name, actor) in enumerate(zip(names, actors, strict=True)):
        uncertainty = UncertaintyMap(actor.q, task, world.encoders[index])
        # Solving is something that training does, so no episode here counts towards it.
        tracker = Tracker(task, learns_from=sys.maxsize)
        seats.append(Seat(name, actor.q, tracker, coverage_of(world, index), uncertainty))

    def tracked() -> Iterator[list[Transition]]:
        for transitions in itertools.islice(play(world, actors), total):
            for seat, transition in zip(seats, transitions, strict=True):
                seat.tracker.record(transition)
                seat.coverage.record(transition)
            yield transitions

    return Stage(world, seats, Generators(task.env).kept_for(tracked()))


def _actor(agent: TrainedAgent, greedy: bool) -> Actor:
    try:
        return as_actor(agent, explore=not greedy)
    except UserError as error:  # A policy of the user's own, which is not at hand.
        logger.warning("Playing greedily. %s", error)
        return as_actor(agent, explore=False)


def _shared_config(
    agents: Sequence[TrainedAgent], names: Sequence[str], settings: dict[str, Any]
) -> Config:
    first = agents[0].config
    for name, agent in zip(names, agents, strict=True):
        if (agent.config.env, agent.config.env_kwargs) != (first.env, first.env_kwargs):
            logger.warning(
                "%s was trained in another world. Playing in that of %s.", name, names[0]
            )
    return first.replace(
        **settings | {"env_kwargs": first.env_kwargs | settings.get("env_kwargs", {})}
    )
