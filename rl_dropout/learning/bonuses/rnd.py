"""Random network distillation (Burda et al. 2019). Its networks are tiny, so NumPy beats torch."""

import math

import numpy as np

from rl_dropout.learning.bonuses.base import Bonus
from rl_dropout.learning.features import count_features, features
from rl_dropout.learning.models.base import Spec
from rl_dropout.learning.types import Array


class RndBonus(Bonus):
    """A trained network's error in predicting a frozen one, at the next observation."""

    hidden, outputs = 64, 16
    learning_rate = 0.001
    trained_rows = 32  # Of each batch. Training on a part keeps novelty from fading at once.

    def __init__(self, spec: Spec, memory: int = 0) -> None:
        """The error is divided by its size over `memory` batches, or over all, so that it fades."""
        super().__init__(spec)
        self.memory = memory or math.inf
        self.size = count_features(spec)
        self.frozen, self.trained = self._new_weights(), self._new_weights()
        self.moments = np.zeros((2, len(self.trained)), np.float32)  # Adam's.
        self.centre, self.variance = np.zeros(self.size), np.zeros(self.size)
        self.batches, self.mean_square = 0, 0.0

    def _new_weights(self) -> Array:
        count = (self.size + 1 + self.outputs) * self.hidden
        weights = self.rng.standard_normal(count, np.float32)
        first, _, second = self._layers(weights)
        first /= math.sqrt(self.size)
        second /= math.sqrt(self.hidden)
        return weights

    def _layers(self, weights: Array) -> tuple[Array, Array, Array]:
        rows = weights.reshape(-1, self.hidden)
        return rows[: self.size], rows[self.size], rows[self.size + 1 :]

    def _forward(self, weights: Array, inputs: Array) -> tuple[Array, Array]:
        first, biases, second = self._layers(weights)
        hidden = inputs @ first
        hidden += biases
        np.maximum(hidden, 0, out=hidden)
        return hidden, hidden @ second.T

    def rewards(self, observations: Array, actions: Array, next_observations: Array) -> Array:
        return self.novelty(next_observations)

    def novelty(self, observations: Array) -> Array:
        self.batches += 1
        inputs = self._standardised(features(self.spec, self.signal_of(observations)))
        hidden, predicted = self._forward(self.trained, inputs)
        misses = predicted - self._forward(self.frozen, inputs)[1]
        errors: Array = np.einsum("ij,ij->i", misses, misses)
        part = slice(None, None, max(1, len(inputs) // self.trained_rows))
        self._learn(inputs[part], hidden[part], misses[part])
        square = float(errors @ errors) / len(errors)
        self.mean_square += (square - self.mean_square) / min(self.batches, self.memory)
        return errors / (math.sqrt(self.mean_square) + 1e-12)

    def _standardised(self, observations: Array) -> Array:
        some = observations[: self.trained_rows]
        self.centre += (some.mean(axis=0) - self.centre) / self.batches
        self.variance += (np.square(some - self.centre).mean(axis=0) - self.variance) / self.batches
        gains = 1 / np.sqrt(self.variance + 1e-12 * np.square(self.centre) + 1e-30)
        inputs = (observations - self.centre).astype(np.float32) * gains.astype(np.float32)
        return np.clip(inputs, -5, 5)

    def _learn(self, inputs: Array, hidden: Array, misses: Array) -> None:
        """A step of Adam on the squared error."""
        below = misses @ self._layers(self.trained)[2] * (hidden > 0)
        gradient = np.concatenate([inputs.T @ below, below.sum(axis=0)[None], misses.T @ hidden])
        gradient = gradient.ravel() + np.float32(1e-15)  # Moments that decay to nothing are slow.
        mean, square = self.moments
        mean += 0.1 * (gradient - mean)
        square += 0.001 * (gradient * gradient - square)
        rate = self.learning_rate * math.sqrt(1 - 0.999**self.batches) / (1 - 0.9**self.batches)
        self.trained -= rate * mean / (np.sqrt(square) + 1e-8)
