"""Scaling observations and rewards from the data, so that a problem's units do not matter."""

import math
from typing import Any

import numpy as np

from rl_dropout.kernels.scaling import DRIFT, GAIN, NOT_BINARY, accumulate, refit, standardise
from rl_dropout.learning.types import Array, Mask, Problem, Transition

RETURNS_IN_UNIT = 10  # So that a prior of about 1 far outweighs the costs that were seen first.
KEPT = 0.97  # Of the drift that is allowed, when a trained network's inputs are scaled anew.


class Scales:
    def __init__(
        self,
        problem: Problem,
        of_observations: bool,
        of_rewards: bool,
        pixels: Any = (),
        horizon: float = 0.0,
    ) -> None:
        """`pixels` marks the features that are left as they are.

        With a `horizon`, in steps, the unit of rewards is also large beside what a return over it
        could vary by, as seen before learning starts.
        """
        self._size = problem.input_shape[0] if of_observations and not problem.is_image else 0
        self._pixels = np.flatnonzero(pixels) if self._size else ()
        self._of_rewards = of_rewards
        self.is_active = bool(self._size) or of_rewards
        self._moments, self._count = np.zeros((3, self._size)), 0
        self._transform = np.zeros((2, self._size))
        self._transform[GAIN] = 1
        self.reward = 1.0  # The unit in which the network learns.
        self._reward_squares, self._reward_count, self._has_reward = 0.0, 0, False
        self._horizon = horizon
        self._last_reward = self._reward_changes = self._returns_seen = self._least_unit = 0.0
        # In weights of format 4, a gap from the best action may be 1 + this times the true one.
        self.widening = 0.0

    def observe(self, transition: Transition) -> None:
        if self._size:
            self._count += 1
            # What follows an episode's last step is never acted on, and may be a blank.
            accumulate(self._moments, transition.observation, self._count)
        if self._of_rewards:
            self._observe_reward(transition.reward, transition.terminated or transition.truncated)

    def _observe_reward(self, reward: float, ends_episode: bool) -> None:
        if reward:
            self._reward_squares += reward**2
            self._reward_count += 1
        if self._horizon:
            # A reward that is the same at every step counts for nothing, as no action avoids it.
            self._reward_changes += abs(reward - self._last_reward) if self._returns_seen else 0
            self._returns_seen += 1 if ends_episode else 1 / self._horizon
            self._last_reward = reward

    def refit_inputs(self, is_settled: bool, is_trained: bool = False) -> None:
        """Until learning starts nothing is settled, and they always fit.

        A full refit would ruin a trained network's policy, so its inputs move as little as will do.
        """
        if len(self._pixels):
            self._moments[NOT_BINARY, self._pixels] = 0
        if self._size:
            refit(self._moments, self._count, self._transform, is_settled, KEPT * is_trained)

    def refit_reward(self, is_settled: bool) -> float:
        """The factor by which the values learned so far must change, to mean what they did."""
        if not self._reward_squares:
            return 1.0
        # The root mean square of the rewards that are not zero, so a rare one is of size 1 too.
        typical_reward = math.sqrt(self._reward_squares / self._reward_count)
        if not is_settled:  # A prior does not follow the data.
            self._least_unit = RETURNS_IN_UNIT * self._reward_changes / max(self._returns_seen, 1)
        old, new = self.reward, max(typical_reward, self._least_unit)
        has_learned = is_settled and self._has_reward
        if has_learned and old / DRIFT <= new <= old * DRIFT:
            return 1.0
        self.reward, self._has_reward = new, True
        return old / new if has_learned else 1.0

    def inputs(self, observations: Array) -> Array:
        """One observation or a batch, as the network takes them. Lists of ones need nothing."""
        if not self._size or observations.dtype.kind == "i":
            return observations
        scaled = np.empty(observations.shape, np.float32)
        standardise(observations.ravel(), self._transform, scaled.ravel())
        return scaled

    @property
    def transform(self) -> Array:
        return self._transform.copy()

    def change_since(self, transform: Array, size: int) -> Array:
        """The matrix that takes a row [inputs, 1] from that transform's scales to today's."""
        matrix = np.eye(size + 1)
        if self._size:
            (old_shift, old_gain), (shift, gain) = transform, self._transform
            ratios = np.divide(gain, old_gain, out=np.zeros(size), where=old_gain != 0)
            matrix[:-1, :-1], matrix[-1, :-1] = np.diag(ratios), (old_shift - shift) * gain
        return matrix

    def returns(self, values: Array, legal: Mask | None) -> Array:
        """The network's [..., actions] in the environment's units, with their true gaps."""
        if self.widening:
            ranked = values if legal is None else np.where(legal, values, -np.inf)
            gaps = ranked.max(axis=-1, keepdims=True) - values
            values = values + (gaps * self.widening / (self.widening + 1)).clip(0, 1)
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
            "returns": (self._last_reward, self._reward_changes, self._returns_seen),
            "least_unit": self._least_unit,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.widening = state["widening"]
        if self.is_active:
            self._moments[:], self._transform[:] = state["moments"], state["transform"]
            self._count = state["count"]
            rewards = state["rewards"]
            self.reward, self._reward_squares, self._reward_count, self._has_reward = rewards
            self._last_reward, self._reward_changes, self._returns_seen = state["returns"]
            self._least_unit = state["least_unit"]
