"""Uncertainty bands of one-dimensional fits: their noise, their scores and their look."""

from typing import NamedTuple

import numpy as np
import torch
from matplotlib.axes import Axes
from numpy.typing import NDArray
from torch import Tensor, nn

from rl_dropout.demos.output import BLUE
from rl_dropout.uncertainty import Prediction, log_likelihood

Doubles = NDArray[np.float64]

SHADES = (0.5, 1.0, 1.5, 2.0)  # In standard deviations.
SHADE_OPACITY = 0.16


class Band(NamedTuple):
    mean: Doubles
    deviation: Doubles

    def coverage(self, y: Doubles) -> float:
        """The share of `y` within two standard deviations: 0.95 if they are right."""
        return float(np.mean(np.abs(y - self.mean) <= SHADES[-1] * self.deviation))

    def rmse(self, y: Doubles) -> float:
        return float(np.sqrt(np.mean((y - self.mean) ** 2)))

    def draw(self, axes: Axes, x: Doubles) -> None:
        for shade in SHADES:
            low, high = self.mean - shade * self.deviation, self.mean + shade * self.deviation
            axes.fill_between(x, low, high, color=BLUE, alpha=SHADE_OPACITY, linewidth=0)
        axes.plot(x, self.mean, color=BLUE, linewidth=1.2, label="Mean, to ± 2 deviations")


class Scale(NamedTuple):
    """Between the data's units and the network's."""

    centre: float = 0.0
    unit: float = 1.0

    @classmethod
    def fitted(cls, values: Doubles, deviation: float = 1.0) -> "Scale":
        extent = np.ptp(values)  # Dividing by it first keeps the squares of tiny values above 0.
        return cls(values.mean(), (values / extent).std() * extent / deviation if extent else 1.0)

    def to_network(self, values: Doubles) -> Tensor:
        return torch.tensor((values - self.centre) / self.unit, dtype=torch.float32)[:, None]

    def to_data(self, values: Tensor) -> Doubles:
        return np.asarray(values.cpu().numpy(), np.float64).ravel() * self.unit + self.centre

    def band(self, prediction: Prediction) -> Band:
        deviation = prediction.variance.sqrt().cpu().double().numpy().ravel()
        return Band(self.to_data(prediction.mean), deviation * self.unit)


class WholeFunction(nn.Module):
    """`network` with the same masks for every row, so that each pass is one unbroken curve."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, x: Tensor) -> Tensor:
        outputs: Tensor = torch.vmap(self.network, randomness="same")(x)
        return outputs


def likeliest_tau(samples: Tensor, y: Tensor) -> float:
    """The noise precision that best explains the standardised training targets."""
    candidates: list[float] = np.logspace(-2, 4, 37).tolist()
    return max(candidates, key=lambda tau: float(log_likelihood(samples, y, tau).mean()))
