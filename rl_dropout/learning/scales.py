"""Scaling observations and rewards from the data, so that a problem's units do not matter."""

import math
from typing import Any

import numpy as np

from rl_dropout.kernels.scaling import (
    DRIFT,
    GAIN,
    NOT_BINARY,
    accumulate,
    refit,
    restore_gaps,
    standardise,
)
from rl_dropout.learning.types import Array, Mask, Problem, Transition

LONGEST_HORIZON = 100
KEPT = 0.97  # Of the drift that is allowed, when a trained network's inputs are scaled anew.


class Scales:
    def __init__(
        self, problem: Problem, of_observations: bool, of_rewards: bool, pixels: Any = ()
    ) -> None:
        """`pixels` marks the features that are left as they are."""
        self._size = problem.input_shape[0] if of_observations and not problem.is_image else 0
        self._pixels = np.flatnonzero(pixels) if self._size else ()
        self._of_rewards, self._every_action = of_rewards, np.ones(problem.n_actions, bool)
        self.is_active = bool(self._size) or of_rewards
        self._moments, self._count = np.zeros((3, self._size)), 0
        self._transform = np.zeros((2, self._size))
        self._transform[GAIN] = 1
        # The root mean square of the rewards that are not zero, so a rare one is of size 1 too.
        self.reward = 1.0
        self._reward_squares, self._reward_count, self._has_reward = 0.0, 0, False
        self._last_reward: float | None = None
        self._reward_changes = 0.0
        self.widening = 0.0  # How many times its own size was added to a gap, in the last update.

    def observe(self, transition: Transition) -> None:
        if self._size:
            self._count += 1
            # What follows an episode's last step is never acted on, and may be a blank.
            accumulate(self._moments, transition.observation, self._count)
        if self._of_rewards:
            self._observe_reward(transition.reward)

    def _observe_reward(self, reward: float) -> None:
        if reward:
            self._reward_squares += reward**2
            self._reward_count += 1
        if self._last_reward is not None:
            self._reward_changes += abs(reward - self._last_reward)
        self._last_reward = reward

    def refit_inputs(self, is_settled: bool, is_trained: bool = False) -> None:
        """Until learning starts nothing is settled, and they always fit.

        A full refit would ruin a trained network's policy, so its inputs move as little as will do.
        """
        if len(self._pixels):
            self._moments[NOT_BINARY, self._pixels] = 0
        if self._size:
            refit(self._moments, self._count, self._transform, is_settled, KEPT * is_trained)

    def refit_reward(self, is_settled: bool, least: float = 0.0) -> float:
        """The factor by which the values learned so far must change, to mean what they did."""
        if not self._reward_squares:
            return 1.0
        old, new = self.reward, max(least, math.sqrt(self._reward_squares / self._reward_count))
        has_learned = is_settled and self._has_reward
        if has_learned and old / DRIFT <= new <= old * DRIFT:
            return 1.0
        self.reward, self._has_reward = new, True
        return old / new if has_learned else 1.0

    def size_of_returns(self, steps: int, gamma: float) -> float:
        """In scaled rewards, and at least 1: what the choices within the horizon could change.

        A reward that is the same at every step counts for nothing, as no action avoids it.
        """
        horizon = 1 / max(1 - gamma, 1 / LONGEST_HORIZON)
        return max(1.0, horizon * self._reward_changes / steps / self.reward)

    def inputs(self, observations: Array) -> Array:
        """One observation or a batch, as the network takes them. Lists of ones need nothing."""
        if not self._size or observations.dtype.kind == "i":
            return observations
        scaled = np.empty(observations.shape, np.float32)
        standardise(observations.ravel(), self._transform, scaled.ravel())
        return scaled

    def returns(self, values: Array, legal: Mask | None) -> Array:
        """The network's [..., actions] in the environment's units, with their true gaps."""
        if self.widening:
            values, legal = values.copy(), self._every_action if legal is None else legal
            restore_gaps(values.reshape(-1, len(legal)), legal, self.widening)
        return values if self.reward == 1 else values * self.reward

    def version(self) -> tuple[float, bytes]:
        """Changes whenever a scale does."""
        return self.reward, self._transform.tobytes()

    def state_dict(self) -> dict[str, Any]:
        return {
            "moments": self._moments,
            "count": self._count,
            "widening": self.widening,
            "transform": self._transform,
            "rewards": (self.reward, self._reward_squares, self._reward_count, self._has_reward),
            "reward_changes": (self._last_reward, self._reward_changes),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.widening = state["widening"]
        if self.is_active:
            self._moments[:], self._transform[:] = state["moments"], state["transform"]
            self._count = state["count"]
            rewards = state["rewards"]
            self.reward, self._reward_squares, self._reward_count, self._has_reward = rewards
            self._last_reward, self._reward_changes = state["reward_changes"]
