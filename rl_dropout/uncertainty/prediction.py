"""What a set of stochastic passes says about a prediction."""

import numbers
import warnings
from dataclasses import dataclass

import torch
from torch import Tensor

from rl_dropout.errors import UserError
from rl_dropout.uncertainty.scores import widened


@dataclass(frozen=True, eq=False)
class Prediction:
    """`samples` has shape (passes, *output). `tau` is the precision of the observation noise.

    `class_axis` counts the axes of one output, so it is 1 for (rows, classes, height, width).
    """

    samples: Tensor
    tau: float | None = None
    class_axis: int = -1

    def __post_init__(self) -> None:
        axis, axes = self.class_axis, max(self.samples.ndim - 1, 1)
        if not (isinstance(axis, numbers.Integral) and -axes <= axis < axes):
            raise UserError(
                f"class_axis must be an axis of the output, whose shape is "
                f"{tuple(self.samples.shape[1:])}, not {axis!r}."
            )

    @property
    def mean(self) -> Tensor:
        return widened(self.samples).mean(0)

    @property
    def variance(self) -> Tensor:
        """The variance of the samples, plus 1 / τ."""
        return widened(self.samples).var(0, correction=0) + self._noise_variance

    @property
    def covariance(self) -> Tensor:
        """Between the outputs of each row, plus I / τ. Shape (rows, outputs, outputs)."""
        centred = widened(self.samples) - self.mean  # E[y²] − E[y]² would cancel in float32.
        centred = centred.unsqueeze(-1) if centred.ndim < 3 else centred.movedim(self._axis, -1)
        spread = torch.einsum("t...i,t...j->...ij", centred, centred) / len(centred)
        identity = torch.eye(spread.shape[-1], dtype=spread.dtype, device=spread.device)
        return spread + self._noise_variance * identity

    @property
    def probabilities(self) -> Tensor:
        """The mean of the softmax over the classes, which is not the softmax of the mean."""
        return self._sampled_probabilities().mean(0).movedim(-1, self.class_axis)

    @property
    def entropy(self) -> Tensor:
        """All the uncertainty about the class, in nats."""
        return _entropy(self._sampled_probabilities().mean(0))

    @property
    def mutual_information(self) -> Tensor:
        """The part of the entropy that comes from passes disagreeing, which more data removes."""
        sampled = self._sampled_probabilities()
        return (_entropy(sampled.mean(0)) - _entropy(sampled).mean(0)).clamp(min=0)

    @property
    def variation_ratio(self) -> Tensor:
        """The share of passes that vote against the most popular class."""
        sampled = self._sampled_probabilities()
        votes = sampled.argmax(-1).movedim(0, -1)
        counts = votes.new_zeros(sampled.shape[1:]).scatter_add(-1, votes, torch.ones_like(votes))
        return 1 - counts.amax(-1) / len(sampled)

    @property
    def _axis(self) -> int:
        """Where `samples` has its classes."""
        return self.class_axis if self.class_axis < 0 else self.class_axis + 1

    @property
    def _noise_variance(self) -> float:
        return 0.0 if self.tau is None else 1 / self.tau

    def _sampled_probabilities(self) -> Tensor:
        """With the classes last."""
        scores = widened(self.samples).movedim(self._axis, -1)
        if scores.ndim < 2 or scores.shape[-1] < 2:
            raise UserError(
                "Class probabilities need an output for each class. For one binary logit, with "
                f"s = prediction.samples, use Prediction(torch.cat([0 * s, s], {self._axis}), "
                f"class_axis={self.class_axis})."
            )
        if self.class_axis == -1:
            self._check_that_classes_are_last(scores)
        # A model that ends in a softmax must not get a second one.
        if self._sum_to_one(scores, -1):
            return scores / scores.sum(-1, keepdim=True)
        if 0 <= scores.min() < scores.max() <= 1:
            warnings.warn(
                "These outputs lie between 0 and 1, as a sigmoid's do, but are read as the logits "
                "of one class a row. For several labels a row, `mean` holds the probabilities.",
                stacklevel=3,
            )
        return scores.softmax(-1)

    def _check_that_classes_are_last(self, scores: Tensor) -> None:
        def is_normalised(axis: int) -> bool:
            return self._sum_to_one(scores, axis) or self._sum_to_one(scores.exp(), axis)

        shape = tuple(scores.shape[1:])
        if len(shape) == 1:
            raise UserError(
                f"The output has shape {shape}, and a softmax over it would mix the rows. For one "
                "binary logit a row, with s = prediction.samples, use "
                "Prediction(torch.stack([0 * s, s], -1)). For one row's classes, pass class_axis=0."
            )
        if len(shape) == 2 or is_normalised(-1):
            return
        # Torch keeps images as (rows, channels, height, width), and a last axis of channels
        # would be much shorter than those before it.
        is_image = len(shape) > 3 and 2 * shape[-1] > min(shape[1:-1])
        if is_image or is_normalised(2):
            warnings.warn(
                f"An output of shape {shape} does not seem to have its classes last. Pass "
                f"class_axis=1 if they follow the rows, or class_axis={len(shape) - 1} if they "
                "are last.",
                stacklevel=4,
            )

    def _sum_to_one(self, values: Tensor, axis: int) -> bool:
        dtype = self.samples.dtype if self.samples.is_floating_point() else values.dtype
        rounding = max(1e-4, 4 * torch.finfo(dtype).eps)
        return bool((values >= 0).all() and ((values.sum(axis) - 1).abs() < rounding).all())


def _entropy(probabilities: Tensor) -> Tensor:
    return -torch.xlogy(probabilities, probabilities).sum(-1)
