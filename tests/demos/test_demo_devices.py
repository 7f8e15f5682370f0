"""`--device`, with torch's `lazy` device standing in for a GPU: it rejects stray CPU tensors."""

import numpy as np
import pytest
import torch
from torch import nn

from rl_dropout.cli.demo import main
from rl_dropout.demos import digits, series
from rl_dropout.demos.columns import Columns
from rl_dropout.demos.images import Images, ImageSet


@pytest.fixture
def trained_on(lazy_device, monkeypatch):
    """The devices of the weights that optimisers were given."""
    devices = set()

    def unfused(weights, **_):
        weights = list(weights)
        devices.update(weight.device.type for weight in weights)
        return torch.optim.SGD(weights, 0.01)

    monkeypatch.setattr(torch.optim, "Adam", unfused)
    monkeypatch.setattr(torch.optim, "AdamW", unfused)
    return devices


def test_digits_trains_and_predicts_on_the_device(trained_on, monkeypatch):
    images = Images(torch.ones(2, 1, 16, 16, dtype=torch.uint8), torch.tensor([0, 1]))
    monkeypatch.setattr(digits, "load_images", lambda _: ImageSet("set", "ab", images, images))
    monkeypatch.setattr(digits, "ROTATED_PASSES", 2)
    saved = {}
    digits.run(lambda n, _: saved.update(n), data=None, epochs=1, samples=2, seed=0, device="lazy")
    assert (trained_on, saved["none"]["error"]) == ({"lazy"}, 0.5)


def test_a_series_is_fitted_on_the_device(trained_on):
    x = np.linspace(0, 1, 5)
    settings = series.Settings(width=8, layers=1, steps=2, samples=4, seed=0, device="lazy")
    sampled, scaled = series.dropout_network(Columns(x, x, ("x", "y")), nn.Tanh, settings)
    assert trained_on == {"lazy"}
    assert sampled(x).deviation.all() and np.isfinite(scaled(x).mean).all()


@pytest.mark.parametrize("name", ["co2", "solar", "digits"])
def test_a_missing_device_gets_a_line(name, monkeypatch, capsys):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert main([name, "--device", "cuda", "--data", "nowhere"]) == 2
    assert "finds none" in capsys.readouterr().err
