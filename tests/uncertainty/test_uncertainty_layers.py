import math

import pytest
import torch
from torch import nn

from rl_dropout.errors import UserError
from rl_dropout.uncertainty import (
    BernoulliDropout,
    ConcreteDropout,
    DropConnect,
    GaussianDropout,
    predict,
)

LAYERS = {
    "bernoulli": lambda p: nn.Sequential(BernoulliDropout(p), nn.Linear(3, 2)),
    "gaussian": lambda p: nn.Sequential(GaussianDropout(p), nn.Linear(3, 2)),
    "dropconnect": lambda p: DropConnect(3, 2, p),
    "concrete": lambda p: ConcreteDropout(nn.Linear(3, 2), p),
}
X = torch.tensor([[1.0, -2.0, 3.0]])


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("name", LAYERS)
def test_rows_draw_apart_with_the_moments_of_dropout(name):
    layer = LAYERS[name](0.2)
    (weight,) = (values for values in layer.parameters() if values.ndim == 2)
    rows = layer(X.expand(20_000, 3))
    shortfall = 0.2 if name == "concrete" else 0.05  # Its masks are a little softer than 0 or 1.
    variance = X[0] ** 2 @ weight.T**2 * 0.2 / 0.8
    torch.testing.assert_close(rows.var(0), variance, rtol=shortfall, atol=0)
    torch.testing.assert_close(rows.mean(0), layer.eval()(X)[0], rtol=0, atol=0.03)


@pytest.mark.parametrize("name", LAYERS)
def test_only_dropconnect_leaves_outputs_uncorrelated(name):
    layer = LAYERS[name](0.2)
    for values in layer.parameters():
        if values.ndim == 2:
            nn.init.ones_(values)
    covariance = predict(layer, X, 4000, seed=0).covariance[0]
    expected = 0 if name == "dropconnect" else 1
    assert float(covariance[0, 1] / covariance[0, 0]) == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize("p", [-0.1, 1, math.nan])
def test_impossible_probabilities_are_refused(name, p):
    with pytest.raises(UserError, match=str(p)):
        LAYERS[name](p)


def test_concrete_regulariser_is_the_papers():
    layer = ConcreteDropout(nn.Linear(3, 2), 0.2, weight_regulariser=0.5, dropout_regulariser=2)
    nn.init.ones_(layer.layer.weight)
    expected = 0.5 * 6 / 0.8 + 2 * 3 * (0.2 * math.log(0.2) + 0.8 * math.log(0.8))
    assert layer.regulariser().item() == pytest.approx(expected, abs=1e-5)


def test_concrete_dropout_learns_to_drop_less_when_data_outweighs_the_prior():
    def learned(dropout_regulariser):
        layer = ConcreteDropout(nn.Linear(3, 1), 0.2, 0, dropout_regulariser)
        optimiser = torch.optim.Adam(layer.parameters(), 0.05)
        for x in torch.randn(150, 64, 3):
            optimiser.zero_grad()
            ((layer(x) - x.sum(1, keepdim=True)).square().mean() + layer.regulariser()).backward()
            optimiser.step()
        return layer.p.item()

    assert learned(1e-4) < 0.05
    assert learned(10) > 0.4
