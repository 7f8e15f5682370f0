"""The small network of the `curve` demo, and the points that it fits."""

import numpy as np
import torch
from torch import Tensor, nn

from rl_dropout.demos.bands import Band, Doubles, Scale, WholeFunction, likeliest_tau
from rl_dropout.demos.columns import Columns
from rl_dropout.uncertainty import model_precision, predict

DROP_PROBABILITY = 0.05
WEIGHT_DECAY = 1e-5
LENGTH_SCALE = 0.005**0.5
BATCH = 10
MARGIN = 0.3  # How far to look past the points on each side, as a share of their range.


class CurveModel:
    """Fits `points`, or with None, 20 random points of x sin x."""

    def __init__(self, points: Columns | None, seed: int) -> None:
        torch.manual_seed(seed)
        self._own_data = points is not None
        if points is None:
            x = np.random.default_rng(seed).uniform(-5, 5, 20)
            points = Columns(x, x * np.sin(x))
            self.x_scale = self.y_scale = Scale()
        else:
            # To the spread of x sin x, which the published learning rate suits.
            self.x_scale, self.y_scale = Scale.fitted(points.x, 3), Scale.fitted(points.y, 2)
        self._set(points)
        margin = MARGIN * float(np.ptp(points.x))
        self.grid = np.linspace(points.x.min() - margin, points.x.max() + margin, 240)
        margin = 2.5 * MARGIN * (np.ptp(points.y) or 1)
        self.y_limits = (points.y.min() - margin, points.y.max() + margin)
        self.steps = 0
        self.network = nn.Sequential(
            *(nn.Dropout(DROP_PROBABILITY), nn.Linear(1, 20), nn.ReLU()),
            *(nn.Dropout(DROP_PROBABILITY), nn.Linear(20, 20), nn.Sigmoid()),
            nn.Linear(20, 1),
        )
        parameters = self.network.parameters()
        self._optimiser = torch.optim.SGD(parameters, 0.01, weight_decay=2 * WEIGHT_DECAY)

    def add(self, x: float, y: float) -> None:
        old = self.points
        self._set(old._replace(x=np.append(old.x, x), y=np.append(old.y, y)))

    def train(self, steps: int) -> None:
        for rows in torch.randint(len(self._x), (steps, BATCH)):
            self._optimiser.zero_grad()
            ((self.network(self._x[rows]) - self._y[rows]).square().mean() / 2).backward()
            self._optimiser.step()
        self.steps += steps

    @torch.no_grad()
    def draw_function(self) -> Tensor:
        return WholeFunction(self.network).forward(self.x_scale.to_network(self.grid))

    def tau(self) -> float:
        """The published prior sets the noise of x sin x. Other data must tell us their own."""
        if not self._own_data:
            return model_precision(LENGTH_SCALE, DROP_PROBABILITY, len(self._x), WEIGHT_DECAY)
        some = slice(None, None, 1 + len(self._x) // 500)
        passes = predict(self.network, self._x[some], 50, seed=0)
        return likeliest_tau(passes.samples, self._y[some])

    def band(self, x: Doubles, samples: int) -> Band:
        model, inputs = WholeFunction(self.network), self.x_scale.to_network(x)
        return self.y_scale.band(predict(model, inputs, samples, self.tau(), self.steps))

    def _set(self, points: Columns) -> None:
        self.points = points
        self._x, self._y = self.x_scale.to_network(points.x), self.y_scale.to_network(points.y)
