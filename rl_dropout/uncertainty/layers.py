"""Noise layers. Each draws for every row in training mode, and gives its mean in eval mode."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from rl_dropout.errors import UserError


def checked_probability(p: float) -> float:
    if not 0 <= p < 1:
        raise UserError(f"A drop probability must be at least 0 and below 1, not {p}.")
    return p


def bernoulli_dropout(x: Tensor, p: float) -> Tensor:
    """Torch's dropout in distribution. On a CPU, `rand` is far cheaper than its `bernoulli`."""
    return uniform_dropout(x, p) if x.is_cpu else functional.dropout(x, p)


def uniform_dropout(x: Tensor, p: float) -> Tensor:
    """Its mask comes from `rand`, which draws under vmap as it does for a lone row."""
    if x.is_nested or not 0 < p < 1:
        return functional.dropout(x, p)
    mask = torch.rand_like(x, dtype=torch.float32).sub_(p).ceil_()
    return x * mask.to(x.dtype).div_(1 - p)


class BernoulliDropout(nn.Dropout):
    """Zero each unit with probability `p`, and scale the others by 1 / (1 − p)."""

    def __init__(self, p: float) -> None:
        super().__init__(checked_probability(p))

    def forward(self, input: Tensor) -> Tensor:
        return bernoulli_dropout(input, self.p) if self.training else input


class GaussianDropout(nn.Module):
    """Multiply each unit by normal noise with the mean and variance of Bernoulli dropout at `p`."""

    def __init__(self, p: float) -> None:
        super().__init__()
        self.p = checked_probability(p)

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or self.p == 0:
            return x
        return x * (1 + math.sqrt(self.p / (1 - self.p)) * torch.randn_like(x))

    def extra_repr(self) -> str:
        return f"p={self.p}"


class DropConnect(nn.Linear):
    """A linear layer that drops each weight with probability `p` (Wan et al., 2013).

    Every row has its own mask, so a pass in training mode holds rows × inputs × outputs numbers.
    """

    def __init__(self, in_features: int, out_features: int, p: float) -> None:
        super().__init__(in_features, out_features)
        self.p = checked_probability(p)

    def forward(self, input: Tensor) -> Tensor:
        if not self.training or self.p == 0:
            return super().forward(input)
        return bernoulli_dropout(input.unsqueeze(-2) * self.weight, self.p).sum(-1) + self.bias

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, p={self.p}"


class ConcreteDropout(nn.Module):
    """Dropout on the input of `layer`, with a learned probability (Gal, Hron and Kendall, 2017).

    Add `regulariser()` to the loss. For N training points, length-scale l, precision τ and a
    mean squared error, set `weight_regulariser` to l² / (τ N) and `dropout_regulariser` to
    2 / (τ N).
    """

    TEMPERATURE = 0.1

    def __init__(
        self,
        layer: nn.Linear,
        p: float = 0.1,
        weight_regulariser: float = 1e-6,
        dropout_regulariser: float = 1e-5,
    ) -> None:
        super().__init__()
        if not 0 < p < 1:
            raise UserError(f"Concrete dropout must start at a p between 0 and 1, not {p}.")
        if not (weight_regulariser >= 0 and dropout_regulariser >= 0):
            raise UserError("The regularisers of Concrete dropout must be 0 or more.")
        self.layer = layer
        self.weight_regulariser = weight_regulariser
        self.dropout_regulariser = dropout_regulariser
        self.p_logit = nn.Parameter(layer.weight.new_full((), math.log(p / (1 - p))))

    @property
    def p(self) -> Tensor:
        """The drop probability, as learned so far."""
        return self.p_logit.sigmoid()

    def forward(self, x: Tensor) -> Tensor:
        if self.training:
            logistic_noise = torch.logit(torch.rand_like(x), eps=torch.finfo(x.dtype).eps)
            kept = torch.sigmoid((logistic_noise - self.p_logit) / self.TEMPERATURE)
            x = x * kept / (1 - self.p)
        output: Tensor = self.layer(x)
        return output

    def regulariser(self) -> Tensor:
        """The layer's share of the KL divergence: small weights, and a mask of high entropy."""
        weights = self.layer.weight.square().sum() / (1 - self.p)
        # From the logit, which stays finite where p itself has rounded to 0 or 1.
        entropy = functional.softplus(self.p_logit) - self.p * self.p_logit
        return (
            self.weight_regulariser * weights
            - self.dropout_regulariser * self.layer.in_features * entropy
        )
