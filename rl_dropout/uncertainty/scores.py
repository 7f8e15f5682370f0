"""The model precision τ, its link to weight decay, and the predictive log-likelihood."""

import math

import torch
from torch import Tensor

from rl_dropout.errors import UserError
from rl_dropout.uncertainty.layers import checked_probability


def model_precision(
    length_scale: float, drop_probability: float, n_train: int, weight_decay: float
) -> float:
    """τ = l² (1 − p) / (2 N λ), for a loss of ½ mean squared error + λ × Σ parameters².

    `weight_decay` is λ. The `weight_decay` of a torch optimiser is 2λ.
    """
    require_positive(weight_decay=weight_decay)
    return _precision_times_decay(length_scale, drop_probability, n_train) / weight_decay


def weight_decay(length_scale: float, drop_probability: float, n_train: int, tau: float) -> float:
    """The λ that gives precision `tau`: the inverse of `model_precision`."""
    require_positive(tau=tau)
    return _precision_times_decay(length_scale, drop_probability, n_train) / tau


def log_likelihood(samples: Tensor, y: Tensor, tau: float) -> Tensor:
    """The log-density of each row of `y` under an even mixture of N(sample, I / τ).

    Shapes: `samples` (passes, rows, ...) and `y` (rows, ...) give (rows,).
    """
    require_positive(tau=tau)
    y = torch.as_tensor(y)
    if samples.device.type == "mps":  # It has no float64.
        y = y.float()
    y = y.to(samples.device)
    # Broadcasting (rows,) against (rows, 1) would score every row against every other.
    if samples.ndim < 2 or samples.shape[1:] not in (y.shape, (*y.shape, 1)):
        raise UserError(
            f"The targets have shape {tuple(y.shape)}, and each sample has "
            f"{tuple(samples.shape[1:])}. Give one target for each output of each row."
        )
    errors = (widened(samples) - y.reshape(samples.shape[1:])).unsqueeze(-1).flatten(2)
    mixture = torch.logsumexp(-tau / 2 * errors.square().sum(-1), 0) - math.log(len(samples))
    return mixture + errors.shape[-1] / 2 * math.log(tau / (2 * math.pi))


def widened(samples: Tensor) -> Tensor:
    """In at least float32. Half precision overflows in a variance, and rounds an entropy away."""
    return samples.to(torch.promote_types(samples.dtype, torch.float32))


def require_positive(**values: float) -> None:
    for name, value in values.items():
        if not 0 < value < math.inf:
            raise UserError(f"{name} must be a finite number above 0, not {value}.")


def _precision_times_decay(length_scale: float, drop_probability: float, n_train: int) -> float:
    require_positive(length_scale=length_scale, n_train=n_train)
    return length_scale**2 * (1 - checked_probability(drop_probability)) / (2 * n_train)
