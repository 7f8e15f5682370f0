"""`predict` on keyword arguments and loaders."""

from collections import UserDict

import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, SubsetRandomSampler, TensorDataset

from rl_dropout.errors import UserError
from rl_dropout.uncertainty import predict

X = torch.arange(1.0, 8.0)[:, None]


class Masked(nn.Dropout):
    """As text models are: optional keywords in, and a mapping out, with any loss first."""

    def forward(self, ids=None, mask=None, labels=None):
        loss = {} if labels is None else {"loss": labels.sum()}
        return loss | {"logits": super().forward(ids) * mask}


class TakesMapping(nn.Dropout):
    def forward(self, x):
        return super().forward(x["x"] + x["shift"])


class Squeezes(nn.Dropout):
    def forward(self, x):
        return super().forward(x).squeeze()


def kept(model, x):
    """What goes into a dropout of 0.5, which doubles whatever it keeps."""
    return (predict(model, x, 30, seed=0).samples.amax(0) / 2).tolist()


@pytest.mark.parametrize("mapping", [dict, UserDict])  # A tokenizer's output is a UserDict.
@pytest.mark.parametrize("labels", [{}, {"labels": X}])
def test_a_mapping_gives_keyword_arguments(mapping, labels):
    x = mapping({"mask": (X > 3).numpy(), "ids": X} | labels)
    assert kept(Masked(), x) == (X * (X > 3)).tolist()


def test_a_model_that_takes_a_mapping_gets_it_whole():
    assert kept(TakesMapping(), {"x": X, "shift": 1}) == (X + 1).tolist()


def test_tensors_inside_an_argument_are_treated_as_any_other():
    class WearsAway(nn.Dropout):
        def forward(self, batch):
            return super().forward(batch.pop("parts")[0])

    model, x = WearsAway(inplace=True), {"parts": [torch.ones(2, 9)]}
    samples = predict(model, x, seed=0, shared_masks=True).samples
    assert torch.equal(samples[:, 0], samples[:, 1])
    assert samples.unique().tolist() == [0, 2]
    assert x["parts"][0].all()
    assert kept(model, {"parts": [X.numpy()]}) == X.tolist()


def test_a_misspelt_key_is_named():
    with pytest.raises(UserError, match="'masks'"):
        predict(Masked(), {"ids": X, "masks": X})


@pytest.mark.parametrize(
    ("model", "rows"),
    [
        (nn.Dropout(), X),
        (nn.Dropout(), TensorDataset(X)),
        (nn.Dropout(), TensorDataset(X, -X)),
        (nn.Dropout(), [{"input": row, "label": 0} for row in X]),
        (Masked(), [{"text": "a", "ids": row, "mask": torch.ones(1), "labels": 1} for row in X]),
    ],
)
def test_a_loader_is_joined_along_the_rows_without_its_labels(model, rows):
    assert kept(model, DataLoader(rows, 3)) == X.tolist()


def test_a_squeezed_last_batch_of_one_row_is_joined():
    assert kept(Squeezes(), DataLoader(X, 3)) == X.ravel().tolist()


def test_batches_have_their_own_noise_and_a_seed_repeats_it():
    loader, generator = DataLoader(torch.ones(2, 9), 1), torch.get_rng_state()
    samples = predict(nn.Dropout(), loader, seed=0).samples
    assert not torch.equal(samples[:, 0], samples[:, 1])
    assert torch.equal(samples, predict(nn.Dropout(), loader, seed=0).samples)
    assert torch.equal(torch.get_rng_state(), generator)


@pytest.mark.parametrize(
    "option", [{"shuffle": True}, {"drop_last": True}, {"sampler": SubsetRandomSampler([0, 1])}]
)
def test_a_loader_that_loses_the_order_of_rows_gets_a_warning(option):
    with pytest.warns(UserWarning, match="will not line up"):
        predict(nn.Dropout(), DataLoader(X, 3, **option))


@pytest.mark.parametrize(
    ("model", "loader", "message"),
    [
        (Masked(), DataLoader(TensorDataset(X, X), 3), "labels or an optional argument"),
        (nn.Dropout(), DataLoader([torch.ones(2), torch.ones(3)]), r"\(1, 2\) and \(1, 3\)"),
        (nn.Dropout(), DataLoader([]), "no batches"),
        (nn.Dropout(), TensorDataset(X), "Pass a DataLoader"),
    ],
)
def test_a_doubtful_loader_is_refused(model, loader, message):
    with pytest.raises(UserError, match=message):
        predict(model, loader)
