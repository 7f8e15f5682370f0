"""The one loop. Training, evaluation, the race and the viewer all consume it."""

from collections.abc import Iterator, Sequence
from typing import Any

from rl_dropout.agent.agent import Agent
from rl_dropout.agent.controller import ENDED, STARTING
from rl_dropout.learning.types import Transition
from rl_dropout.training.worlds import World


def start_episode(world: World, agents: Sequence[Agent]) -> None:
    for agent, (observation, mask) in zip(agents, world.reset(), strict=True):
        agent.reset()
        agent.set_observation(observation, mask)


def play(
    world: World, agents: Sequence[Agent], actions: Sequence[Any] = ()
) -> Iterator[list[Transition]]:
    """Yield each step's transitions, one for each agent, for as long as they are asked for.

    `actions` are those of the first step, if the agents have chosen them already.
    """
    lead, numbered, chosen = agents[0], list(enumerate(agents)), list(actions)
    rejects = world.task.rejects
    while True:
        if lead.position.phase in (STARTING, ENDED):
            start_episode(world, agents)
        if not chosen:
            for agent in agents:
                chosen.append(agent.choose())
        if rejects and rejects(chosen[0]):
            lead.reset()
            chosen = []
            continue
        outcomes, chosen, transitions = world.step(chosen), [], []
        for index, agent in numbered:
            reward, observation, terminated, truncated, mask, info = outcomes[index]
            transitions.append(
                agent.observe(reward, observation, terminated, truncated, mask, info)
            )
        yield transitions
