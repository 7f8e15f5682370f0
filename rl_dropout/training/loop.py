"""The one loop. Training, evaluation, the race and the viewer all consume it."""

from collections.abc import Iterator, Sequence

from rl_dropout.agent.agent import CHOOSING, WAITING, Agent
from rl_dropout.learning.types import Transition
from rl_dropout.training.worlds import World


def start_episode(world: World, agents: Sequence[Agent]) -> None:
    for agent, (observation, mask) in zip(agents, world.reset(), strict=True):
        agent.reset()
        agent.see(observation, mask)


def play(
    world: World, agents: Sequence[Agent], actions: Sequence[int] = ()
) -> Iterator[list[Transition]]:
    """Yield each step's transitions, one for each agent, for as long as they are asked for.

    `actions` are those of the first step, if the agents have chosen them already.
    """
    lead = agents[0]
    while True:
        if lead.position.phase not in (CHOOSING, WAITING):
            start_episode(world, agents)
        outcomes = world.step(actions or [agent.choose() for agent in agents])
        actions = ()
        yield [agent.observe(*outcome) for agent, outcome in zip(agents, outcomes, strict=False)]
