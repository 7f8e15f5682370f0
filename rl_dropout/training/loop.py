"""The one loop. Training, evaluation, the race and the viewer all consume it."""

from collections.abc import Iterator, Sequence
from typing import Protocol

from rl_dropout.agents.agent import Actor
from rl_dropout.agents.replay import Array, Transition


class World(Protocol):
    """An environment for N agents, in the agents' own terms: network inputs, action indices."""

    observations: list[Array]
    needs_reset: bool

    def reset(self) -> None: ...

    def step(self, actions: Sequence[int]) -> list[Transition]: ...


def play(world: World, agents: Sequence[Actor]) -> Iterator[list[Transition]]:
    """Yield each step's transitions, one for each agent, for as long as they are asked for."""
    seated = list(enumerate(agents))
    while True:
        if world.needs_reset:
            world.reset()
            for agent in agents:
                agent.start_episode()
        transitions = world.step([agent.act(world.observations[seat]) for seat, agent in seated])
        for seat, agent in seated:
            agent.observe(transitions[seat])
        yield transitions
