"""The one loop. Training, evaluation, the race and the viewer all consume it."""

from collections.abc import Iterator, Sequence
from typing import Protocol

from rl_dropout.agents.actor import Actor
from rl_dropout.agents.types import Array, Mask, Transition


class World(Protocol):
    """An environment for N agents, in the agents' own terms: network inputs, action indices."""

    observations: list[Array]
    legal: list[Mask | None]  # Each agent's legal actions, or None where all are.
    needs_reset: bool

    def reset(self) -> None: ...

    def step(self, actions: Sequence[int]) -> list[Transition]: ...


def start_episode(world: World, agents: Sequence[Actor]) -> None:
    world.reset()
    for agent in agents:
        agent.start_episode()


def play(world: World, agents: Sequence[Actor]) -> Iterator[list[Transition]]:
    """Yield each step's transitions, one for each agent, for as long as they are asked for."""
    numbered = list(enumerate(agents))
    while True:
        if world.needs_reset:
            start_episode(world, agents)
        observations, legal, actions = world.observations, world.legal, []
        for index, agent in numbered:
            actions.append(agent.act(observations[index], legal[index]))
        transitions = world.step(actions)
        for index, agent in numbered:
            agent.observe(transitions[index])
        yield transitions
