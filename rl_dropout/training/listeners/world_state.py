"""The listener that keeps a world's place, so that a resumed run can return to it."""

import array
import logging
from typing import Any

import numpy as np

from rl_dropout.agent.agent import Agent
from rl_dropout.agent.controller import ENDED, STARTING, WAITING
from rl_dropout.learning.types import Transition
from rl_dropout.training.generators import Generators, rng_state, set_rng_state
from rl_dropout.training.worlds import World

logger = logging.getLogger(__name__)


class WorldState:
    """It holds the generators from before the episode, and the episode's actions or a snapshot."""

    def __init__(self, world: World, agent: Agent) -> None:
        self._world, self._agent, self._can_snapshot = world, agent, world.task.can_snapshot
        self._generators = Generators(world.env)
        self._rng_before_episode: Any = None
        self._generators_before_episode: Any = None
        self._actions = array.array("i")
        self._exact = array.array("d")  # A fixed rule's continuous actions, end to end.

    def record(self, transition: Transition) -> None:
        if self._can_snapshot:
            return
        if transition.terminated or transition.truncated:
            self._end_episode()
        else:
            self._actions.append(transition.action)
            if (exact := self._agent.position.exact) is not None:
                self._exact.extend(exact)

    def _end_episode(self) -> None:
        self._rng_before_episode = rng_state(self._world.env.np_random)
        self._generators_before_episode = self._generators.state()
        del self._actions[:], self._exact[:]

    def state_dict(self) -> dict[str, Any]:
        state = {
            "rng_before_episode": self._rng_before_episode,
            "generators_before_episode": self._generators_before_episode,
            "generators": self._generators.state(),
            "actions": np.array(self._actions, np.int32),
            "exact_actions": np.array(self._exact),
        }
        if self._can_snapshot and (self._agent.steps or self._agent.position.phase != STARTING):
            world = self._world
            state |= {"snapshot": world.task.snapshot(), "rng": rng_state(world.env.np_random)}
            state["observation"] = self._agent.position.observation
        return state

    def go_back(self, state: dict[str, Any]) -> bool:
        """To where the agent is. Returns False if that failed, and a new episode must start."""
        is_exact = self._restore_world(state)
        # A rule may have drawn from them too. So may a step that failed, which is taken again.
        if "generators" in state and self._agent.position.phase != WAITING:
            self._generators.restore(state["generators"])
        return is_exact

    def _restore_world(self, state: dict[str, Any]) -> bool:
        world = self._world
        self._rng_before_episode = state["rng_before_episode"]
        if self._rng_before_episode is not None:
            world.reset()
            set_rng_state(world.env.np_random, self._rng_before_episode)
        if generators := state["generators_before_episode"]:
            self._generators.restore(generators)
            self._generators_before_episode = generators
        if self._can_snapshot and "snapshot" in state:
            world.reset()
            world.task.restore(state["snapshot"])
            set_rng_state(world.env.np_random, state["rng"])
            self._agent.position.observation = state.get("observation")
            return True
        if self._agent.position.phase in (STARTING, ENDED) or self._replay(
            state["actions"].tolist(), state.get("exact_actions", ())
        ):
            return True
        logger.warning(
            "Replaying the unfinished episode gave another observation, so a new episode "
            "starts. For an exact resume, an environment must keep nothing between episodes."
        )
        self._end_episode()
        self._agent.reset()
        return False

    def _replay(self, actions: list[int], exact: Any) -> bool:
        """Whether these lead to what the agent last saw."""
        follower = self._agent.follower()
        follower.set_observation(*self._world.reset()[0])
        rows = np.reshape(exact, (len(actions), -1)) if len(exact) else [None] * len(actions)
        for action, row in zip(actions, rows, strict=True):
            follower.position.exact = row
            if follower.position.phase == ENDED:
                return False
            [outcome] = self._world.step([follower.commit_to(action)])
            follower.observe(*outcome)
        self._actions.extend(actions)
        self._exact.extend(exact)
        reached, position = follower.position, self._agent.position
        position.observation, position.legal = reached.observation, reached.legal
        return reached.phase != ENDED and np.array_equal(reached.inputs, position.inputs)
