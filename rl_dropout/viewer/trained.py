"""Saved agents at play: in one arena, or each in a world of its own."""

import contextlib
import itertools
import logging
import sys
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from rl_dropout.agent.agent import Agent
from rl_dropout.agent.encoding import Encoder, describe
from rl_dropout.agent.loading import load_agent
from rl_dropout.config.tree import Config
from rl_dropout.config.trust import refuse_imports
from rl_dropout.envs.task import Task
from rl_dropout.errors import UserError
from rl_dropout.learning.types import Stream, Transition
from rl_dropout.training.environments import exits_as_failures
from rl_dropout.training.generators import Generators
from rl_dropout.training.listeners.coverage import coverage_of
from rl_dropout.training.listeners.tracker import Tracker
from rl_dropout.training.loop import play
from rl_dropout.training.setup import seeded_task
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
        task = seeded_task(config, seed, closing, rendered=True)
        require_possible(overlays, task)
        spaces = describe(task.env.observation_space, task.env.action_space)
        for name, agent in zip(names, agents, strict=True):
            agent.encoder = Encoder(spaces, agent.config.model)  # These may start elsewhere.
            if agent.encoder.problem != agent.problem:
                raise UserError(f"{name} was trained on other observations or actions than these.")
        if has_shared_arena(task):
            for index in range(1, len(names)):  # Or two copies of one agent would move as one.
                agents[index] = load_agent(names[index], seed=seed + index, trust=trust)
            stages = [_stage(task, names, agents, greedy, seed, total)]
        else:
            stages = []
            for name, agent in zip(names, agents, strict=True):
                task = seeded_task(config, seed, closing, rendered=True) if stages else task
                stages.append(_stage(task, [name], [agent], greedy, seed, total))
        yield Scene(stages, total, overlays=set(overlays))


def _stage(
    task: Task,
    names: Sequence[str],
    agents: Sequence[Agent],
    greedy: bool,
    seed: int,
    total: int | None,
) -> Stage:
    reads_masks = agents[0].config.exploration.action_masks
    world, seats = make_world(task, len(agents), Stream.WORLD.key(seed), reads_masks), []
    for index, (name, agent) in enumerate(zip(names, agents, strict=True)):
        _only_play(agent, greedy)
        # Solving is something that training does, so no episode here counts towards it.
        tracker = Tracker(task, learns_from=sys.maxsize)
        coverage = coverage_of(world, agent, index)
        seats.append(Seat(name, agent, tracker, coverage, UncertaintyMap(agent, task)))

    def tracked() -> Iterator[list[Transition]]:
        for transitions in itertools.islice(play(world, agents), total):
            for seat, transition in zip(seats, transitions, strict=True):
                seat.tracker.record(transition)
                seat.coverage.record(transition)
            yield transitions

    return Stage(world, seats, Generators(task.env).kept_for(tracked()))


def _only_play(agent: Agent, greedy: bool) -> None:
    if not (greedy or agent.runner):  # A policy of the user's own, which is not at hand.
        logger.warning("Playing greedily. %s", agent.lack)
    agent.explores = agent.runner is not None and not greedy
    agent.trainer, agent.lack = None, ""


def _shared_config(
    agents: Sequence[Agent], names: Sequence[str], settings: dict[str, Any]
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
