"""The loop's two worlds: any Gymnasium environment, and a Forage arena that agents share."""

import array
import logging
import math
from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np

from rl_dropout.agents.replay import Array, Transition
from rl_dropout.agents.settings import Model
from rl_dropout.envs.forage.env import ForageEnv
from rl_dropout.errors import UserError
from rl_dropout.training.observations import Senses, describe

logger = logging.getLogger(__name__)


def has_time_limit(env: gymnasium.Env[Any, Any]) -> bool:
    return bool(env.spec and env.spec.max_episode_steps)


def _bare_forage(env: gymnasium.Env[Any, Any]) -> ForageEnv | None:
    """The Forage environment, if nothing around it could hold state of its own."""
    while isinstance(env, gymnasium.wrappers.OrderEnforcing | gymnasium.wrappers.PassiveEnvChecker):
        env = env.env
    return env if type(env) is ForageEnv else None


class GymWorld:
    """One agent in a Gymnasium environment."""

    def __init__(self, env: gymnasium.Env[Any, Any], model: Model, seed: int) -> None:
        self.env, self.senses = env, Senses(describe(env), model)
        self.observations: list[Array] = []
        self.needs_reset = True
        self._seed = seed % 2**31  # Some environments hand it on to 32-bit generators.
        self._forage = _bare_forage(env)
        self._step = (self._forage or env).step
        # With these two, someone else's environment can be brought back to the present step.
        self._rng_before_episode: Any = None
        self._episode_actions = array.array("i")

    def reset(self) -> None:
        is_first = self._rng_before_episode is None
        raw, _ = self.env.reset(seed=self._seed if is_first else None)
        self.observations, self.needs_reset = [self.senses.start(raw)], False

    def step(self, actions: Sequence[int]) -> list[Transition]:
        action = actions[0]
        raw, reward, terminated, truncated, info = self._step(action + self.senses.first_action)
        reward = float(reward.item() if isinstance(reward, np.ndarray) else reward)
        if not math.isfinite(reward):
            raise UserError(f"The environment gave a reward of {reward}. Rewards must be finite.")
        before, after = self.observations[0], self.senses.follow(raw, action)
        self.observations = [after]
        if terminated or truncated:
            self._end_episode()
        elif not self._forage:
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
        if self._forage and not self.needs_reset:
            state |= {
                "arena": self._forage.arena.state_dict(),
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
        if self._forage and "arena" in state:
            self._forage.arena.load_state_dict(state["arena"])
            _set_rng_state(self.env.np_random, state["rng"])
            self.observations = [state["observation"]]
            self.senses.restore(state["observation"])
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
    """Several agents in one Forage arena, competing for its items."""

    def __init__(self, env: gymnasium.Env[Any, Any], models: Sequence[Model], seed: int) -> None:
        forage = _bare_forage(env)
        if not forage:
            raise UserError("Only the Forage world, without a time limit, can hold several agents.")
        self.env, self.arena = env, forage.arena
        self.senses = [Senses(describe(env), model) for model in models]
        self.observations: list[Array] = []
        self.needs_reset = True
        self._rng = np.random.default_rng(seed)

    def reset(self, poses: Any = None, items: Any = None) -> None:
        self.arena.reset(self._rng, poses or [self.arena.map.start] * len(self.senses), items)
        sights = zip(self.senses, self.arena.sights, strict=True)
        self.observations, self.needs_reset = [senses.start(raw) for senses, raw in sights], False

    def step(self, actions: Sequence[int]) -> list[Transition]:
        transitions = []
        for agent, (reward, eaten) in enumerate(self.arena.step(self._rng, actions)):
            before, action = self.observations[agent], actions[agent]
            after = self.senses[agent].follow(self.arena.sights[agent], action)
            transitions.append(Transition(before, action, reward, after, False, False, eaten))
        self.observations = [transition.next_observation for transition in transitions]
        return transitions

    def state_dict(self) -> None:
        """A shared world is not saved: no agent could go on without the others."""
