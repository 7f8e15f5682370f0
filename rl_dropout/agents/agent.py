"""An agent is `act` and `observe`. It never steps an environment itself."""

import enum
import operator
from typing import Any

import numpy as np

from rl_dropout.agents.learners.protocol import Learner
from rl_dropout.agents.policies import Policy
from rl_dropout.agents.replay import Array, Replay, Transition
from rl_dropout.agents.settings import Learning
from rl_dropout.errors import UserError
from rl_dropout.kernels.bits import derive
from rl_dropout.kernels.draws import MEAN


class Stream(enum.IntEnum):
    """A seed's separate sources of randomness. Saved runs depend on these numbers."""

    WORLD = 0
    WEIGHTS = 1
    POOL = 2
    RULE = 3
    ACTING = 4
    HOLDING = 5
    EVICTION = 6
    UPDATES = 7
    EVALUATION = 8
    FINAL_EVALUATION = 9
    MONITORING = 10

    def key(self, seed: int) -> int:
        return derive(derive(seed, 0), self.value)


class _View:
    """The `QView` that an actor hands to its policy."""

    observation: Array

    def __init__(self, learner: Learner, n_actions: int, seed: int) -> None:
        self.n_actions, self.fresh_draws, self.held_draws = n_actions, 0, 0
        self._values = learner.values
        self._fresh_key, self._held_key = Stream.ACTING.key(seed), Stream.HOLDING.key(seed)

    def mean(self) -> Array:
        values: Array = self._values(self.observation, MEAN, 1)[0]
        return values

    def sample(self) -> Array:
        self.fresh_draws += 1
        values: Array = self._values(
            self.observation, derive(self._fresh_key, self.fresh_draws), 1
        )[0]
        return values

    def samples(self, count: int) -> Array:
        self.fresh_draws += 1
        return self._draw(derive(self._fresh_key, self.fresh_draws), count)

    def held(self, count: int = 1) -> Array:
        values = self._draw(derive(self._held_key, self.held_draws), count)
        held: Array = values[0] if count == 1 else values.mean(axis=0)
        return held

    def _draw(self, draw: int, count: int) -> Array:
        if count < 1:
            raise UserError(f"A policy asked for {count} samples. Ask for at least one.")
        return self._values(self.observation, draw, operator.index(count))


class Actor:
    """Acts by a policy on a learner's Q-values, and learns nothing."""

    def __init__(self, policy: Policy, learner: Learner, n_actions: int, seed: int) -> None:
        self.policy, self.learner, self.step = policy, learner, 0
        self._view = _View(learner, n_actions, seed)
        self._actions = range(n_actions)
        self._rng = np.random.default_rng(Stream.RULE.key(seed))
        self._steps_held = 0

    def start_episode(self) -> None:
        self._redraw_held()
        self.policy.start_episode()

    def _redraw_held(self) -> None:
        self._view.held_draws += 1
        self._steps_held = 0

    def act(self, observation: Array) -> int:
        if self._steps_held >= self.policy.settings.hold_steps:
            self._redraw_held()
        self._steps_held += 1
        self._view.observation = observation
        action = self.policy.act(self._view, self.step, self._rng)
        if action not in self._actions:
            raise UserError(
                f"{type(self.policy).__name__}.act returned {action!r}. "
                f"It must return an index from 0 to {self._actions[-1]}."
            )
        return int(action)

    def observe(self, transition: Transition) -> None:
        self.step += 1


class Agent(Actor):
    """An actor that starts with a random burn-in, and learns from what it observes."""

    def __init__(
        self,
        policy: Policy,
        learner: Learner,
        replay: Replay,
        learning: Learning,
        n_actions: int,
        seed: int,
    ) -> None:
        super().__init__(policy, learner, n_actions, seed)
        self.replay, self._learning = replay, learning
        self._update_key = Stream.UPDATES.key(seed)
        # If the environment fails on an action, a resumed run takes that action again.
        self._unobserved_action: int | None = None

    def act(self, observation: Array) -> int:
        if self._unobserved_action is None:
            if self.step < self.policy.settings.burn_in:
                self._unobserved_action = int(self._rng.random() * len(self._actions))
            else:
                self._unobserved_action = super().act(observation)
        return self._unobserved_action

    def observe(self, transition: Transition) -> None:
        learning, learner = self._learning, self.learner
        self._unobserved_action = None
        self.step += 1
        self.replay.add(transition)
        if self.step > learning.learning_starts and self.step % learning.update_every == 0:
            for _ in range(learning.updates_per_round):
                learner.update(self.replay, derive(self._update_key, learner.updates))

    def state_dict(self) -> dict[str, Any]:
        return {
            "step": self.step,
            "steps_held": self._steps_held,
            "fresh_draws": self._view.fresh_draws,
            "held_draws": self._view.held_draws,
            "unobserved_action": self._unobserved_action,
            "rng": self._rng.bit_generator.state,
            "policy": self.policy.state_dict(),
            "learner": self.learner.state_dict(),
            "replay": self.replay.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.step, self._steps_held = state["step"], state["steps_held"]
        self._view.fresh_draws, self._view.held_draws = state["fresh_draws"], state["held_draws"]
        self._unobserved_action = state["unobserved_action"]
        if self._unobserved_action not in (None, *self._actions):
            raise ValueError("the pending action is impossible")
        self._rng.bit_generator.state = state["rng"]
        self.policy.load_state_dict(state["policy"])
        self.learner.load_state_dict(state["learner"])
        self.replay.load_state_dict(state["replay"])
