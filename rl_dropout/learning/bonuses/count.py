"""1 / √visits (Strehl and Littman 2008), hashing what is not discrete (Tang et al. 2017)."""

import math

import numpy as np

from rl_dropout.learning.bonuses.base import Bonus
from rl_dropout.learning.bonuses.features import count_features, features
from rl_dropout.learning.models.base import Spec
from rl_dropout.learning.types import Array, Transition


class CountBonus(Bonus):
    """Counts the observation that a step leads to."""

    signs = 32  # Of the random projection. More make the cells smaller.
    settled_after = 1000  # Observations. Their mean and deviation place the cells for good.

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        size = count_features(spec)
        # Whole numbers, so that the key of a whole-numbered observation is exact.
        self.exact_code = self.rng.integers(2**36, size=size)
        self.directions = self.rng.standard_normal((size, self.signs)) / math.sqrt(size)
        self.offsets = self.rng.standard_normal(self.signs)
        self.centre, self.spread = np.zeros(size), np.ones(size)
        self.visits: dict[float, int] = {}
        self.waiting: list[Array] = []  # Counting many at once is far quicker.
        self.is_settled = False

    def observe(self, transition: Transition) -> None:
        self.waiting.append(features(self.spec, transition.next_observation[None])[0])

    def rewards(self, observations: Array, actions: Array, next_observations: Array) -> Array:
        if self.waiting:
            self._count(np.array(self.waiting))
        keys = self._keys(features(self.spec, next_observations))
        visits = np.array([self.visits.get(key, 1) for key in keys])
        bonuses: Array = 1 / np.sqrt(visits)
        return bonuses

    def _count(self, observations: Array) -> None:
        if not self.is_settled:  # The cells move, so all are counted again.
            self.centre, deviation = observations.mean(axis=0), observations.std(axis=0)
            self.spread = np.where(deviation > 0, deviation, np.maximum(np.abs(self.centre), 1))
            self.is_settled = len(observations) >= self.settled_after
            self.visits.clear()
        for key in self._keys(observations):
            self.visits[key] = self.visits.get(key, 0) + 1
        if self.is_settled:
            self.waiting.clear()

    def _keys(self, observations: Array) -> list[float]:
        is_image = len(self.spec.input_shape) > 1
        is_discrete = (observations == np.rint(observations)).all(axis=1) & (not is_image)
        # In floats the sum would round, and differently from one batch to the next.
        whole = observations.clip(-(2**52), 2**52).astype(np.int64)
        keys = np.fmod(whole @ self.exact_code, 2**52).astype(float)
        if not is_discrete.all():
            sides = (observations - self.centre) / self.spread @ self.directions > self.offsets
            keys = np.where(is_discrete, keys, sides @ 2.0 ** np.arange(self.signs) + 0.5)
        listed: list[float] = keys.tolist()
        return listed
