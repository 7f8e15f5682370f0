"""The three things to watch: a run in training, a race, and trained agents."""

import contextlib
import itertools
import logging
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rl_dropout.agents.types import Stream, Transition
from rl_dropout.config.precedence import layered
from rl_dropout.config.tree import Config
from rl_dropout.config.trust import refuse_imports
from rl_dropout.config.user_code import name_of
from rl_dropout.envs.tasks import task_of
from rl_dropout.errors import UserError
from rl_dropout.storage.folder import slug
from rl_dropout.storage.upgrades import read_config
from rl_dropout.training import opening
from rl_dropout.training.environments import exits_as_failures, make_env
from rl_dropout.training.load_agent import TrainedAgent, as_actor, load_agent
from rl_dropout.training.loop import play
from rl_dropout.training.observations import Encoder, describe
from rl_dropout.training.session import Session
from rl_dropout.training.tracker import Tracker
from rl_dropout.training.worlds import make_world
from rl_dropout.viewer.frame import MAX_AGENTS
from rl_dropout.viewer.scene import Scene, Seat

logger = logging.getLogger(__name__)


def training_scene(session: Session) -> Scene:
    seats = []
    for trainee in session.trainees:
        metrics = trainee.logs.history()  # A resumed run has a past to draw.
        steps, heights = metrics["step"], metrics[trainee.tracker.curve]
        rows = np.flatnonzero(np.isfinite(heights))
        if len(rows):
            rows = rows[np.unique(np.geomspace(1, len(rows), 300).astype(int)) - 1]
        history = [(int(steps[row]), float(heights[row])) for row in rows]
        name = name_of(trainee.config.policy)
        seats.append(Seat(name, trainee.agent.q, trainee.tracker, history))
    config = session.lead.config
    return Scene(session.world, seats, iter(session), config.steps, config.exploration.burn_in)


def _require_room(names: Sequence[str]) -> None:
    if len(names) > MAX_AGENTS:
        raise UserError(f"At most {MAX_AGENTS} agents fit on the screen, not {len(names)}.")


@contextlib.contextmanager
def race(
    policies: Sequence[str], config: str | None, settings: dict[str, Any], out: Path | None
) -> Iterator[Session]:
    """Untrained agents in one world. Without `out` their runs are thrown away."""
    _require_room(policies)
    if len(set(policies)) < max(2, len(policies)):
        raise UserError("A race needs two or more different policies. Name none for the 2015 pair.")
    file, settings = read_config(config), settings | ({} if out else {"evaluation_steps": 0})
    configs = [layered(file.settings, file.arm_for(name).settings, settings) for name in policies]
    # On one seed their burn-ins would be the same walk, and the first would get every item.
    configs = [config.replace(seed=config.seed + index) for index, config in enumerate(configs)]
    with tempfile.TemporaryDirectory() as scratch:
        folders = [(out or Path(scratch)) / slug(name) for name in policies]
        with opening.start(configs, folders) as session:
            yield session
            if not out:  # Nothing is kept, so there is nothing to say about resuming.
                session.stop_request.signal_number = 0


@contextlib.contextmanager
def trained_scene(
    names: Sequence[str], settings: dict[str, Any], greedy: bool, trust: bool
) -> Iterator[Scene]:
    """Saved agents in the world of the first. `settings` may name another world."""
    _require_room(names)
    asked = Config().replace(**settings)
    agents = [
        load_agent(name, seed=asked.seed + index, trust=trust) for index, name in enumerate(names)
    ]
    config = _shared_config(agents, names, settings)
    if not trust:
        refuse_imports(config, settings, among=["env"])
    with exits_as_failures(), make_env(config, rendered=True) as env:
        for name, agent in zip(names, agents, strict=True):
            if Encoder(describe(env), agent.config.model).problem != agent.problem:
                raise UserError(f"{name} was trained on other observations or actions than these.")
        seed, configs = Stream.WORLD.key(asked.seed), [agent.config for agent in agents]
        world = make_world(task_of(env), configs, seed)
        actors = []
        for agent in agents:
            try:
                actors.append(as_actor(agent, explore=not greedy))
            except UserError as error:  # A policy of the user's own, which is not at hand.
                logger.warning("Playing greedily. %s", error)
                actors.append(as_actor(agent, explore=False))
        seats = [
            Seat(name, actor.q, Tracker(world.task))
            for name, actor in zip(names, actors, strict=True)
        ]

        def tracked() -> Iterator[list[Transition]]:
            for transitions in itertools.islice(play(world, actors), total):
                for seat, transition in zip(seats, transitions, strict=True):
                    seat.tracker.record(transition)
                yield transitions

        total = asked.steps if "steps" in settings else None
        yield Scene(world, seats, tracked(), total)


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
