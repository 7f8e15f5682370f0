"""1 / √tries (Strehl and Littman 2008), hashing what is not discrete (Tang et al. 2017)."""

import math

import numpy as np

from rl_dropout.learning.bonuses.base import Bonus
from rl_dropout.learning.bonuses.features import count_features, features
from rl_dropout.learning.graph import keys_of
from rl_dropout.learning.models.base import Spec
from rl_dropout.learning.types import Array, Steps, Transition

# Coarse grids tell which region is new, and fine ones which place within it.
CELLS_PER_DEVIATION = (0.25, 0.5, 1, 2, 4, 8)
AXES = 3  # Of each grid. They are random directions.


class CountBonus(Bonus):
    """Counts each action at each observation: exactly while all are whole numbers, or in grids."""

    settled_after = 1000  # Observations. Their mean and deviation place the grids for good.

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        size, gains = count_features(spec), np.repeat(CELLS_PER_DEVIATION, AXES)
        self.directions = gains * self.rng.standard_normal((size, len(gains))) / math.sqrt(size)
        self.offsets = self.rng.random(len(gains))
        self.codes = self.rng.integers(2**62, size=(len(CELLS_PER_DEVIATION), 1 + AXES))
        self.centre, self.spread = np.zeros(size), np.ones(size)
        self.tries: dict[int, int] = {}
        self.waiting: list[tuple[Array, int]] = []  # Counting many at once is far quicker.
        self.is_settled, self.is_exact, self.counted = False, not spec.has_pictures, 0

    def observe(self, transition: Transition) -> None:
        observation = features(self.spec, transition.observation[None])[0]
        self.waiting.append((observation, transition.action))

    def rewards_of(self, steps: Steps) -> Array:
        if len(self.waiting) > self.counted:
            self._count()
        observations = steps.observations
        if not self.is_exact:
            observations = features(self.spec, self.written_out(observations))
        keys, find = self._keys(observations, steps.actions), self.tries.get
        tries = np.array([find(key, 1) for key in keys.ravel().tolist()]).reshape(keys.shape)
        return (tries**-0.5).mean(axis=1) * steps.bonus_weights  # type: ignore[no-any-return]

    def _count(self) -> None:
        if not self.is_settled and len(self.waiting) >= min(2 * self.counted, self.settled_after):
            seen = np.array([observation for observation, _ in self.waiting])
            self.centre, deviation = seen.mean(axis=0), seen.std(axis=0)
            self.spread = np.where(deviation > 0, deviation, np.maximum(np.abs(self.centre), 1))
            self.is_exact = not self.spec.has_pictures and bool((seen == np.rint(seen)).all())
            self.is_settled = len(seen) >= self.settled_after
            self.tries, self.counted = {}, 0  # The grids have moved, so all are counted again.
        observations, actions = map(np.array, zip(*self.waiting[self.counted :], strict=True))
        for key in self._keys(observations, actions).ravel().tolist():
            self.tries[key] = self.tries.get(key, 0) + 1
        if self.is_settled:
            self.waiting.clear()
        self.counted = len(self.waiting)

    def _keys(self, observations: Array, actions: Array) -> Array:
        """[steps, grids]. Whole numbers that overflow wrap around, which suits a hash."""
        if self.is_exact:
            return (keys_of(observations) + actions)[:, None]
        places = (observations - self.centre) / self.spread @ self.directions + self.offsets
        cells = np.floor(places.clip(-1e15, 1e15)).astype(np.int64)
        cells = cells.reshape(len(actions), len(self.codes), AXES)
        return (cells * self.codes[:, 1:]).sum(axis=2) + (actions[:, None] + 1) * self.codes[:, 0]  # type: ignore[no-any-return]
