"""Uncertainty from any torch model that has dropout. The manual is docs/uncertainty.md."""

from rl_dropout.uncertainty.layers import (
    BernoulliDropout,
    ConcreteDropout,
    DropConnect,
    GaussianDropout,
)
from rl_dropout.uncertainty.passes import predict
from rl_dropout.uncertainty.prediction import Prediction
from rl_dropout.uncertainty.scores import log_likelihood, model_precision, weight_decay

__all__ = [
    "BernoulliDropout",
    "ConcreteDropout",
    "DropConnect",
    "GaussianDropout",
    "Prediction",
    "log_likelihood",
    "model_precision",
    "predict",
    "weight_decay",
]
