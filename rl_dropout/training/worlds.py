"""The loop's two worlds: any Gymnasium environment, and an arena that agents share."""

import array
import logging
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from rl_dropout.agents.replay import Array, Transition
from rl_dropout.agents.settings import Model
from rl_dropout.envs.task import Task
from rl_dropout.errors import UserError
from rl_dropout.training.observations import Encoder, describe

logger = logging.getLogger(__name__)


class GymWorld:
    """One agent in a Gymnasium environment."""

    def __init__(self, task: Task, model: Model, seed: int) -> None:
        self.task, self.env = task, task.env
        self.encoder = Encoder(describe(task.env), model)
        self.encoders = [self.encoder]
        self.observations: list[Array] = []
        self.needs_reset = True
        self._seed = seed % 2**31  # Some environments hand it on to 32-bit generators.
        self._step, self._can_snapshot = task.step, task.can_snapshot
        # With these two, someone else's environment can be brought back to the present step.
        self._rng_before_episode: Any = None
        self._episode_actions = array.array("i")

    def reset(self) -> None:
        is_first = self._rng_before_episode is None
        raw, _ = self.env.reset(seed=self._seed if is_first else None)
        self.observations, self.needs_reset = [self.encoder.start(raw)], False

    def step(self, actions: Sequence[int]) -> list[Transition]:
        action = actions[0]
        raw, reward, terminated, truncated, info = self._step(action + self.encoder.first_action)
        reward = float(reward.item() if isinstance(reward, np.ndarray) else reward)
        if not math.isfinite(reward):
            raise UserError(f"The environment gave a reward of {reward}. Rewards must be finite.")
        before, after = self.observations[0], self.encoder.follow(raw, action)
        self.observations = [after]
        if terminated or truncated:
            self._end_episode()
        elif not self._can_snapshot:
            self._episode_actions.append(action)
        return [Transition(before, action, reward, after, bool(terminated), bool(truncated), info)]

    def _end_episode(self) -> None:
        self.needs_reset = True
        self._rng_before_episode = _rng_state(self.env.np_random)
        del self._episode_actions[:]

    def state_dict(self) -> dict[str, Any]:
        state = {
            "observation": None if self.needs_reset else self.observations[0],
            "rng_before_episode": self._rng_before_episode,
            "actions": np.array(self._episode_actions, np.int32),
        }
        if self._can_snapshot and not self.needs_reset:
            state |= {
                "snapshot": self.task.snapshot(),
                "rng": _rng_state(self.env.np_random),
            }
        return state

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Leaves `needs_reset` set if there is no episode to continue."""
        self._rng_before_episode = state["rng_before_episode"]
        if self._rng_before_episode is not None:
            self.env.reset(seed=self._seed)
            _set_rng_state(self.env.np_random, self._rng_before_episode)
        if state["observation"] is None:
            return
        self.reset()
        if self._can_snapshot and "snapshot" in state:
            self.task.restore(state["snapshot"])
            _set_rng_state(self.env.np_random, state["rng"])
            self.observations = [state["observation"]]
            self.encoder.restore(state["observation"])
        for action in state["actions"].tolist():
            if not self.needs_reset:
                self.step([action])
        if self.needs_reset or not np.array_equal(self.observations[0], state["observation"]):
            logger.warning(
                "Replaying the unfinished episode gave another observation, so a new episode "
                "starts. For an exact resume, an environment must draw only from self.np_random."
            )
            self._end_episode()


def _rng_state(rng: Any) -> Any:
    # Older environments replace np_random with a RandomState.
    return rng.get_state(legacy=False) if hasattr(rng, "get_state") else rng.bit_generator.state


def _set_rng_state(rng: Any, state: Any) -> None:
    if hasattr(rng, "set_state"):
        rng.set_state(state)
    else:
        rng.bit_generator.state = state


class SharedWorld:
    """Several agents in the arena that a task offers."""

    def __init__(self, task: Task, models: Sequence[Model], seed: int) -> None:
        self.task, self.env, self.arena = task, task.env, task.shared_arena()
        self.encoders = [Encoder(describe(task.env), model) for model in models]
        self.observations: list[Array] = []
        self.needs_reset = True
        self._rng = np.random.default_rng(seed)

    def reset(self) -> None:
        self.arena.start(self._rng, len(self.encoders))
        sights = zip(self.encoders, self.arena.sights, strict=True)
        self.observations = [encoder.start(raw) for encoder, raw in sights]
        self.needs_reset = False

    def step(self, actions: Sequence[int]) -> list[Transition]:
        transitions = []
        for agent, (reward, info) in enumerate(self.arena.step(self._rng, actions)):
            before, action = self.observations[agent], actions[agent]
            after = self.encoders[agent].follow(self.arena.sights[agent], action)
            transitions.append(Transition(before, action, reward, after, False, False, info))
        self.observations = [transition.next_observation for transition in transitions]
        return transitions

    def state_dict(self) -> None:
        """A shared world is not saved: no agent could go on without the others."""


def make_world(task: Task, models: Sequence[Model], seed: int) -> GymWorld | SharedWorld:
    return SharedWorld(task, models, seed) if len(models) > 1 else GymWorld(task, models[0], seed)
