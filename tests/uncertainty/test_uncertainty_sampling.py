"""`predict` and `sampling` on the models where the usual recipe fails."""

import copy
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.utils.data import DataLoader

from rl_dropout.errors import UserError
from rl_dropout.uncertainty import ConcreteDropout, DropConnect, GaussianDropout, passes, predict
from rl_dropout.uncertainty.sampling import agree, noise_on, require_noise


class Calls(nn.Module):
    """A module whose forward pass is `function(self, x)`."""

    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, x):
        return self.function(self, x)


def mlp(p=0.5):
    return nn.Sequential(nn.Linear(4, 32), nn.BatchNorm1d(32), nn.Dropout(p), nn.Linear(32, 2))


def attention():
    layer = nn.MultiheadAttention(4, 2, dropout=0.5, batch_first=True)
    return Calls(lambda self, x: self.layer(x, x, x, need_weights=False), layer=layer)


NOISY = {
    "functional": lambda: Calls(
        lambda self, x: functional.dropout(x, 0.5, self.training).cumsum(-1).sum(1)
    ),
    "lstm": lambda: nn.LSTM(4, 16, 2, dropout=0.5),
    "gru": lambda: nn.GRU(4, 16, 2, dropout=0.5, batch_first=True),
    "attention": attention,
    "transformer": lambda: nn.TransformerEncoderLayer(4, 2, 8, batch_first=True),
    "in place": lambda: nn.Sequential(nn.Dropout(inplace=True), nn.Flatten(), nn.Linear(20, 1)),
    "channels": lambda: nn.Sequential(nn.Conv1d(5, 32, 1), nn.Dropout1d(), nn.Conv1d(32, 1, 1)),
    "branching": lambda: Calls(
        lambda self, x: x.sum() if (x := self.drop(x)).mean() > 0 else -x.sum(), drop=nn.Dropout()
    ),
    "dictionary": lambda: Calls(lambda self, x: {"y": self.drop(x).sum()}, drop=nn.Dropout()),
}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("name", NOISY)
def test_every_pass_differs_and_a_seed_repeats_them(name):
    model, x = NOISY[name]().eval(), torch.randn(3, 5, 4)
    original = x.clone()
    samples = predict(model, x, 12, seed=1).samples
    assert len(samples.reshape(12, -1).unique(dim=0)) == 12
    assert torch.equal(samples, predict(model, x, 12, seed=1).samples)
    assert not torch.equal(samples, predict(model, x, 12, seed=2).samples)
    assert torch.equal(x, original)


def test_no_seed_gives_fresh_noise():
    model, x = mlp(), torch.randn(3, 4)
    assert not torch.equal(predict(model, x).samples, predict(model, x).samples)


def test_noise_from_outside_torch_is_not_repeated_across_a_chunk():
    random = np.random.default_rng(0)
    model = Calls(lambda self, x: x + random.normal())
    assert len(predict(model, torch.zeros(1), 20).samples.unique()) == 20


@pytest.mark.parametrize("chunk_bytes", [0, 10_000, 1 << 23])
def test_moments_match_the_analytic_ones_at_any_chunk_size(monkeypatch, chunk_bytes):
    monkeypatch.setattr(passes, "CPU_CHUNK_BYTES", chunk_bytes)
    x = torch.tensor([[1.0, -2.0]])
    prediction = predict(nn.Dropout(0.2), x, 3000, seed=0)
    torch.testing.assert_close(prediction.mean, x, rtol=0.04, atol=0)
    torch.testing.assert_close(prediction.variance, x**2 * 0.2 / 0.8, rtol=0.1, atol=0)


def test_passes_are_batched_within_the_memory_budget(monkeypatch):
    monkeypatch.setattr(passes, "CPU_CHUNK_BYTES", 1 << 20)
    calls = []
    model = nn.Sequential(nn.Dropout(), nn.Linear(4, 1024), nn.Linear(1024, 1))
    model.register_forward_hook(lambda *_: calls.append(1))
    predict(model, torch.ones(8, 4), 320)
    assert 10 <= len(calls) <= 15  # A pass holds 32 KiB, so 32 at most fit in a chunk.


def test_passes_do_not_leak_into_each_other_when_the_first_axis_is_time():
    model = Calls(lambda self, x: self.drop(x).cumsum(0), drop=nn.Dropout(0.1))
    mean = predict(model, torch.ones(3, 1), 500, seed=0).mean
    torch.testing.assert_close(mean, torch.tensor([[1.0], [2.0], [3.0]]), rtol=0.05, atol=0)


def test_batch_norm_uses_its_running_statistics():
    model = nn.Sequential(nn.BatchNorm1d(1), nn.Dropout())
    samples = predict(model, torch.tensor([[5.0], [7.0]]), seed=0).samples
    assert samples.amax(0).ravel().tolist() == pytest.approx([10, 14], rel=1e-4)


@pytest.mark.parametrize("fails", [False, True])
def test_model_and_generator_are_left_as_they_were(fails):
    def forward(self, x):
        self.calls += 1
        self.last = self.spectral(self.body(x))
        return self.last[:, 99] if fails else self.last

    spectral = nn.utils.parametrizations.spectral_norm(nn.Linear(2, 2))
    model = Calls(forward, body=mlp(), spectral=spectral, calls=nn.Buffer(torch.zeros(())))
    model.body[2].eval()
    x, state = torch.randn(3, 4), copy.deepcopy(model.state_dict())
    flags, generator = [part.training for part in model.modules()], torch.get_rng_state()
    if fails:
        with pytest.raises(IndexError):
            predict(model, x)
    else:
        assert not predict(model, x).samples.requires_grad
    assert [part.training for part in model.modules()] == flags
    assert torch.equal(torch.get_rng_state(), generator)
    torch.testing.assert_close(model.state_dict(), state, rtol=0, atol=0)
    assert not hasattr(model, "last")


@pytest.mark.parametrize("check", [predict, require_noise])
@pytest.mark.parametrize(
    "model",
    [
        nn.Linear(4, 1),
        mlp(p=0.0),
        Calls(lambda self, x: x, unused=nn.Dropout()),
        Calls(lambda self, x: functional.dropout(x, training=False)),
    ],
)
def test_a_model_without_active_dropout_is_refused(check, model):
    with pytest.raises(UserError, match="no active dropout"):
        check(model, torch.ones(2, 4))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    "traced", [torch.jit.trace, lambda model, x: torch.export.export(model, (x,)).module()]
)
def test_a_model_that_was_traced_without_its_dropout_is_told_so(traced):
    x = torch.ones(2, 4)
    with pytest.raises(UserError, match="Tracing or exporting in evaluation mode"):
        predict(traced(mlp().eval(), x), x)


def test_noise_that_never_shows_gets_a_warning_not_an_error():
    with pytest.warns(UserWarning, match="All 2 passes are equal"):
        predict(nn.Dropout(1e-6), torch.ones(1), 2, seed=0)


def test_arrays_and_tuples_of_arguments_are_taken():
    assert predict(mlp(), np.ones((3, 4))[::-1], 5).samples.shape == (5, 3, 2)
    assert predict(mlp(), np.ones((0, 4)), seed=np.int64(1)).mean.shape == (0, 2)
    assert predict(mlp().double(), np.ones((3, 4), np.float32)).mean.dtype == torch.float64
    tokens = nn.Sequential(nn.Embedding(5, 2), nn.Dropout())
    assert predict(tokens, np.arange(5)).mean.shape == (5, 2)
    x = torch.randn(6, 1, 4)
    assert predict(nn.MultiheadAttention(4, 2, 0.5), (x, x, x)).variance.min() > 0


@pytest.mark.parametrize(
    "options", [{"samples": 1}, {"samples": 2.5}, {"tau": 0}, {"tau": np.nan}, {"seed": -1}]
)
def test_bad_arguments_are_named(options):
    with pytest.raises(UserError, match=next(iter(options))):
        predict(mlp(), torch.ones(2, 4), **options)


@pytest.mark.parametrize("train_normalisation", [False, True])
def test_noise_on_passes_gradients_and_trains_normalisation_on_request(train_normalisation):
    model = mlp().eval()
    with noise_on(model, train_normalisation=train_normalisation):
        model(torch.randn(8, 4)).square().sum().backward()
    assert model[0].weight.grad.any()
    assert model[1].running_mean.any() == train_normalisation
    assert not model[1].training


def test_inputs_follow_the_model_to_its_device():
    prediction = predict(mlp().to("meta"), torch.ones(3, 4), 5)
    assert prediction.variance.device.type == "meta"


@pytest.mark.skipif(not torch.accelerator.is_available(), reason="needs a GPU")
def test_an_accelerator_repeats_a_seed_and_keeps_its_generator():
    device = torch.accelerator.current_accelerator()
    model, x = mlp().to(device), torch.ones(3, 4)
    before = torch.get_device_module(device).get_rng_state()
    assert torch.equal(predict(model, x, seed=1).samples, predict(model, x, seed=1).samples)
    assert torch.equal(torch.get_device_module(device).get_rng_state(), before)


def test_the_library_loads_neither_numba_nor_pygame():
    code = "import sys, rl_dropout.uncertainty; print({'numba', 'pygame'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def decodes(self, x):
    raw = self.drop(x)
    return raw if self.training else raw + 100


def demands_targets(self, x):
    assert not self.training, "targets are needed in training mode"
    return self.drop(x) + 100


class OwnDropout(nn.Module):
    def forward(self, x):
        return functional.dropout(x, 0.5, self.training)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("drop", [nn.Dropout(), OwnDropout()])
@pytest.mark.parametrize("shared_masks", [False, True])
def test_a_branch_for_training_is_not_taken_and_the_noise_still_is(drop, shared_masks):
    model = Calls(decodes, drop=drop)
    samples = predict(model, torch.ones(2, 3), 10, seed=0, shared_masks=shared_masks).samples
    assert samples.unique().tolist() == [100, 102]


@pytest.mark.parametrize(
    "function",
    [demands_targets, lambda self, x: decodes(self, functional.dropout(x, 0.5, self.training))],
)
def test_a_branch_that_may_hide_noise_gets_a_warning(function):
    with pytest.warns(UserWarning, match="Calls computes something else in training mode"):
        samples = predict(Calls(function, drop=nn.Dropout()), torch.ones(2, 3), seed=0).samples
    assert samples.unique().tolist() == [100, 102]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "noise",
    [
        lambda self, x: self.drop(x),
        lambda self, x: x + torch.randn_like(x),
        lambda self, x, random=np.random.default_rng(0): x + random.normal(),  # noqa: B008
    ],
)
def test_a_branch_that_only_adds_noise_is_taken(noise):
    model = Calls(lambda self, x: noise(self, x) if self.training else x, drop=nn.Dropout())
    assert predict(model, torch.ones(2, 3), 20, seed=0).variance.min() > 0.1


SHAREABLE = {
    name: NOISY[name] for name in ("functional", "gru", "attention", "transformer", "channels")
} | {
    "in place": NOISY["in place"],
    "rows folded": lambda: Calls(
        lambda self, x: self.drop(x.view(-1, 4)).view(x.shape), drop=nn.Dropout()
    ),
    "always noisy": lambda: Calls(lambda self, x: x + torch.randn_like(x)),
    "layers": lambda: nn.Sequential(
        GaussianDropout(0.5), DropConnect(4, 4, 0.5), ConcreteDropout(nn.Linear(4, 1))
    ),
}


@pytest.mark.parametrize("name", SHAREABLE)
def test_with_shared_masks_a_row_has_the_same_samples_wherever_it_stands(name):
    model, x = SHAREABLE[name](), torch.randn(5, 5, 4)

    def samples(rows):
        return predict(model, rows, 4, seed=0, shared_masks=True).samples

    whole = samples(x)
    assert len(whole.flatten(1).unique(dim=0)) == 4
    torch.testing.assert_close(samples(x[[3, 3, 0]]), whole[:, [3, 3, 0]])
    torch.testing.assert_close(samples(DataLoader(x, 4)), whole)


@pytest.mark.parametrize("layer", [nn.Dropout(), DropConnect(4, 4, 0.5)])
def test_masks_are_drawn_in_one_way_on_every_device(layer):
    """Torch's own dropout is fused on CUDA, but not under vmap."""

    def operators(device):
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
            predict(copy.deepcopy(layer).to(device), torch.ones(2, 4, device=device), 20, seed=0)
        return {event.name for event in profile.events()} & {"aten::rand_like", "aten::dropout"}

    assert operators("meta") == operators("cpu") == {"aten::rand_like"}


def test_a_gpu_may_round_more_than_the_cpu(lazy_device):
    exact = torch.tensor([1.0, -2.0])
    assert not agree(exact, 1.004 * exact)
    exact = exact.to(lazy_device)
    assert agree(exact, 1.004 * exact) and not agree(exact, 1.03 * exact)


def test_shared_masks_keep_the_moments_and_span_a_loader_without_a_seed():
    loader = DataLoader(torch.ones(3, 2000), 2)
    samples = predict(nn.Dropout(0.2), loader, 20, shared_masks=True).samples
    assert torch.equal(samples[:, 0], samples[:, 2])
    assert (samples.mean(), samples.var()) == pytest.approx((1, 0.25), abs=0.03)


@pytest.mark.parametrize(
    ("model", "x", "reason"),
    [
        (Calls(lambda self, x: x + np.random.normal()), torch.zeros(2, 1), "seed does not set"),
        (nn.LSTM(4, 8, 2, dropout=0.5), torch.ones(3, 2, 4), "mixes its rows"),
        (nn.Sequential(nn.Dropout(), nn.Linear(4, 4)), torch.ones(4), "mixes its rows"),
        (nn.Dropout(), DataLoader([torch.ones(2), torch.ones(3)]), "Pad all batches"),
        (nn.Dropout(), torch.ones(()), "no tensor with rows"),
    ],
)
def test_noise_that_cannot_be_shared_is_refused(model, x, reason):
    with pytest.raises(UserError, match=reason):
        predict(model, x, seed=0, shared_masks=True)
