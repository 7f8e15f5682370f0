"""A Bayesian linear regression for each action, on the inputs or on a network's last hidden layer.

The prior is normal-inverse-gamma, as in Riquelme et al. (2018). With TD targets on a network's
features it is the Bayesian DQN of Azizzadenesheli et al. (2018).
"""

import copy
import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import scipy
import torch
from torch import Tensor, nn

from rl_dropout.errors import UserError
from rl_dropout.learning.models.base import QModel, Spec
from rl_dropout.learning.models.dropout import PlainMlp
from rl_dropout.learning.types import Array

MAX_NUMBERS = 50_000_000  # In all actions' covariances together.
NOISE_SHAPE, NOISE_SCALE = 3.0, 0.5  # The prior of the noise's variance, whose mean is 1 / 4.


class Sums(NamedTuple):
    """By action, over its rows of features x and targets y: all that a regression needs of them."""

    products: Array  # Σ x xᵀ
    moments: Array  # Σ x y
    squares: Array  # Σ y²
    counts: Array

    def rescaled(self, matrix: Array, factor: float) -> "Sums":
        """As if each x had been x @ matrix, and each y had been y × factor."""
        products, moments = matrix.T @ self.products @ matrix, factor * self.moments @ matrix
        return Sums(products, moments, factor**2 * self.squares, self.counts)


class Posterior(nn.Module):
    """Given the noise's variance, an action's weights are normal around `mean`.

    Their covariance is that variance × root rootᵀ. The variance is inverse-gamma(shape, scale).
    """

    mean: Tensor
    root: Tensor
    shape: Tensor
    scale: Tensor

    def __init__(self, features: int, actions: int, prior_scale: float) -> None:
        super().__init__()
        if actions * features**2 > MAX_NUMBERS:
            raise UserError(
                f"A linear policy cannot hold {actions:,} actions with {features:,} features each. "
                "Use fewer of either, or neural-linear."
            )
        if not prior_scale:
            raise UserError("A linear policy needs a prior_scale above 0.")
        self._precision = prior_scale**-2
        sizes = {"mean": (features,), "root": (features, features), "shape": (), "scale": ()}
        for name, size in sizes.items():
            self.register_buffer(name, torch.zeros(actions, *size, dtype=torch.float64))
        self.fit([])

    def _arrays(self) -> list[Array]:
        return [buffer.numpy() for buffer in self._buffers.values() if buffer is not None]

    def sums(self) -> Sums:
        """Of all the rows that it has learned from."""
        mean, root, shape, scale = self._arrays()
        inverse = np.linalg.inv(root)
        precisions = inverse.mT @ inverse
        moments = (precisions @ mean[..., None])[..., 0]
        squares = 2 * (scale - NOISE_SCALE) + (mean * moments).sum(axis=1)
        products = precisions - self._precision * np.eye(mean.shape[1])
        return Sums(products, moments, squares, 2 * (shape - NOISE_SHAPE))

    def fit(
        self, batches: Iterable[tuple[Array, Array, Array]], earlier: Sums | None = None
    ) -> None:
        """Start again from the prior, with batches of features, actions and targets."""
        mean, root, shape, scale = self._arrays()
        identity = np.eye(mean.shape[1])
        sums = map(np.copy, earlier) if earlier else map(np.zeros_like, (root, mean, scale, shape))
        precisions, moments, squares, counts = sums
        precisions += self._precision * identity
        for features, actions, targets in batches:
            for action in np.unique(actions):
                x, y = features[actions == action], targets[actions == action]
                precisions[action] += x.T @ x
                moments[action] += x.T @ y
                squares[action] += y @ y
                counts[action] += len(y)
        for action, precision in enumerate(precisions):
            root[action] = scipy.linalg.solve_triangular(scipy.linalg.cholesky(precision), identity)
            mean[action] = root[action] @ (moments[action] @ root[action])
        shape[:] = NOISE_SHAPE + counts / 2
        scale[:] = NOISE_SCALE + np.maximum(squares - (mean * moments).sum(axis=1), 0) / 2

    def add(self, features: Array, action: int, target: float) -> None:
        """One more row, by Potter's update of the root."""
        mean, root, shape, scale = self._arrays()
        seen = features @ root[action]
        spread, error = 1 + seen @ seen, target - mean[action] @ features
        gain = root[action] @ seen
        mean[action] += gain * (error / spread)
        root[action] -= np.outer(gain / (spread + math.sqrt(spread)), seen)
        shape[action] += 0.5
        scale[action] += error**2 / spread / 2

    def means(self, features: Array) -> Array:
        values: Array = features @ self.mean.numpy().T
        return values

    def deviations(self, features: Array) -> Array:
        """[actions]: of the expected reward, and not of one noisy outcome."""
        _, root, shape, scale = self._arrays()
        deviations: Array = np.sqrt(np.square(features @ root).sum(axis=1) * scale / (shape - 1))
        return deviations

    def samples(self, features: Array, draw: int, count: int) -> Array:
        """[count, actions]. One draw gives the same weights at every input."""
        mean, root, shape, scale = self._arrays()
        rng = np.random.default_rng(draw)
        noise = (rng.standard_normal((count, *mean.shape)) * (features @ root)).sum(axis=2)
        variances = scale / rng.standard_gamma(shape, (count, len(shape)))
        values: Array = mean @ features + np.sqrt(variances) * noise
        return values


class LinearModel(QModel):
    """Its features are its inputs. It has no network, and no gradient ever reaches it."""

    trained: PlainMlp | None

    def __init__(self, spec: Spec, features: int = 0) -> None:
        super().__init__(spec)
        if spec.model.network:
            raise UserError(
                "A linear policy builds its own features, so it cannot use your network."
            )
        self.trained = None
        features = features or math.prod(spec.input_shape)
        self.posterior = Posterior(features + 1, spec.n_actions, spec.model.prior_scale)

    def features(self, inputs: Tensor) -> Tensor:
        return inputs.flatten(1)

    def forward(self, inputs: Tensor, noise: Tensor | None) -> Tensor:
        """The mean alone. `LinearLearner` draws the samples."""
        weights = self.posterior.mean.float()
        return self.features(inputs) @ weights[:, :-1].T + weights[:, -1]

    def output_parameters(self) -> list[nn.Parameter]:
        return self.trained.output_parameters() if self.trained else []


class NeuralLinearModel(LinearModel):
    """A DQN learns the features. The posterior is of a copy, which stays still between its fits."""

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec, spec.model.hidden[-1])
        self.trained = PlainMlp(spec)
        self.still = copy.deepcopy(self.trained.network).requires_grad_(False)

    def features(self, inputs: Tensor) -> Tensor:
        return self.still.features(inputs)
