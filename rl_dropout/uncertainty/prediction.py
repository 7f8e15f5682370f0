"""What a set of stochastic passes says about a prediction."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from rl_dropout.errors import UserError


@dataclass(frozen=True, eq=False)
class Prediction:
    """`samples` has shape (passes, *output). `tau` is the precision of the observation noise."""

    samples: Tensor
    tau: float | None = None

    @property
    def mean(self) -> Tensor:
        return self.samples.mean(0)

    @property
    def variance(self) -> Tensor:
        """The variance of the samples, plus 1 / τ."""
        return self.samples.var(0, correction=0) + self._noise_variance

    @property
    def covariance(self) -> Tensor:
        """Between the outputs of each row, plus I / τ. Shape (rows, outputs, outputs)."""
        centred = self.samples - self.mean  # E[y²] − E[y]² would cancel in float32.
        if centred.ndim < 3:
            centred = centred.unsqueeze(-1)
        spread = torch.einsum("t...i,t...j->...ij", centred, centred) / len(centred)
        identity = torch.eye(spread.shape[-1], dtype=spread.dtype, device=spread.device)
        return spread + self._noise_variance * identity

    @property
    def probabilities(self) -> Tensor:
        """The mean of the softmax over the last axis, which is not the softmax of the mean."""
        return self._sampled_probabilities().mean(0)

    @property
    def entropy(self) -> Tensor:
        """All the uncertainty about the class, in nats."""
        return _entropy(self.probabilities)

    @property
    def mutual_information(self) -> Tensor:
        """The part of the entropy that comes from passes disagreeing, which more data removes."""
        sampled = self._sampled_probabilities()
        return (_entropy(sampled.mean(0)) - _entropy(sampled).mean(0)).clamp(min=0)

    @property
    def variation_ratio(self) -> Tensor:
        """The share of passes that vote against the most popular class."""
        sampled = self._sampled_probabilities()
        votes = functional.one_hot(sampled.argmax(-1), sampled.shape[-1])
        return 1 - votes.sum(0).amax(-1) / len(votes)

    @property
    def _noise_variance(self) -> float:
        return 0.0 if self.tau is None else 1 / self.tau

    def _sampled_probabilities(self) -> Tensor:
        scores = self.samples
        if scores.ndim < 2 or scores.shape[-1] < 2:
            raise UserError(
                "Class probabilities need an output for each class. For one binary logit, use "
                "Prediction(torch.nn.functional.pad(prediction.samples, (1, 0)))."
            )
        # A model that ends in a softmax must not get a second one.
        rounding = max(1e-4, 4 * torch.finfo(scores.dtype).eps)
        if (scores >= 0).all() and ((scores.sum(-1) - 1).abs() < rounding).all():
            return scores
        return scores.softmax(-1)


def _entropy(probabilities: Tensor) -> Tensor:
    return -torch.xlogy(probabilities, probabilities).sum(-1)
