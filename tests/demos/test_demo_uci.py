"""The compiled networks against autograd, and the protocol against leaks."""

import dataclasses
import json
import zipfile

import numpy as np
import pytest
import torch

from rl_dropout.cli.demo import main
from rl_dropout.demos import uci, uci_sets
from rl_dropout.demos.uci_networks import BATCH, Networks, shuffled, zero_at_random
from rl_dropout.errors import UserError
from rl_dropout.kernels.bits import derive

HIDDEN = 10
DROP, DECAY = np.array([[0.0, 0.3], [0.1, 0.05]]), np.array([[0.0, 0.01], [0.1, 0.001]])


@pytest.fixture
def networks():
    """Two splits of two grid points, with a last batch that is not full."""

    def build():
        x = np.random.default_rng(0).normal(5, 3, (2, 150, 3))
        return Networks(x, np.sin(x).sum(-1), DROP, DECAY, HIDDEN, seed=0)

    return build


def mask(units, drop, key):
    ones = np.ones(units * BATCH, np.float32)
    zero_at_random(ones, drop, key)
    return torch.tensor(ones).reshape(units, BATCH).T / (1 - drop)


def unpack(network):
    """The input weights and biases, then the output weights and bias."""
    parts = network[:HIDDEN, :3], network[:HIDDEN, 3], network[:HIDDEN, -1], network[-1, -1]
    return [torch.tensor(part, requires_grad=True) for part in parts]


@pytest.mark.parametrize("at", list(np.ndindex(2, 2)))
def test_training_matches_autograd_on_the_same_batches_and_masks(networks, at):
    compiled, rates = networks(), np.array([0.02, 0.01, 0.005])
    x, y = torch.tensor(compiled.x[at[0]]), torch.tensor(compiled.y[at[0]])
    key, drop, step = compiled.keys[at], compiled.drop[at], 0
    w1, b1, w2, b2 = parameters = unpack(compiled.parameters[at])
    optimiser = torch.optim.Adam(parameters)
    for epoch, rate in enumerate(rates):
        optimiser.param_groups[0]["lr"] = rate
        for rows in torch.tensor(shuffled(len(x), derive(key, 2 * epoch))).split(BATCH):
            step += 1
            masks = derive(key, 2 * step + 1)
            hidden = (x[rows] * mask(3, drop, derive(masks, 0))[: len(rows)]) @ w1.T + b1
            outputs = (hidden.relu() * mask(HIDDEN, drop, derive(masks, 1))[: len(rows)]) @ w2 + b2
            penalty = DECAY[at] * (w1.square().sum() + w2.square().sum())
            optimiser.zero_grad()
            ((outputs - y[rows]).square().mean() + penalty).backward()
            optimiser.step()
    compiled.train(rates[:1])
    compiled.train(rates[1:])
    torch.testing.assert_close(unpack(compiled.parameters[at]), parameters, rtol=0, atol=1e-5)


def test_sampling_matches_torch_dropout_in_the_targets_units():
    x = np.random.default_rng(0).normal(5, 3, (1, 50, 3))
    y = 100 + 7 * x[..., 0]
    compiled = Networks(x, y, np.array([[0.3]]), np.zeros((1, 1)), HIDDEN, seed=0)
    samples = compiled.sample(0, 0, x[0, :2], 20_000, seed=1)
    torch.manual_seed(0)
    w1, b1, w2, b2 = (part.detach() for part in unpack(compiled.parameters[0, 0]))
    inputs = torch.dropout(torch.tensor(compiled.x[0, :2]).repeat(20_000, 1, 1), 0.3, True)
    expected = (torch.dropout((inputs @ w1.T + b1).relu(), 0.3, True) @ w2 + b2).numpy()
    assert (samples.mean(0) - y.mean()) / y.std() == pytest.approx(expected.mean(0), abs=0.02)
    assert samples.std(0) / y.std() == pytest.approx(expected.std(0), rel=0.05)


def test_a_constant_column_is_not_divided_by_its_rounding_error():
    x = np.full((1, 1001, 1), 0.998)
    assert x.std(1) > 0
    assert abs(Networks(x, x[..., 0], DROP[:1], DECAY[:1], HIDDEN, 0).x).max() < 1e-9


@pytest.fixture
def folder(tmp_path):
    """A set in the public layout: y = 10 × column 0 + noise of precision 1, and a spare column."""
    random, data = np.random.default_rng(0), tmp_path / "UCI_Datasets/yacht/data"
    data.mkdir(parents=True)
    x = random.normal(size=(200, 2))
    y = 10 * x[:, 0] + random.normal(size=200)
    files = {
        "data": np.column_stack([x, y, -y]),
        **{"index_features": [0, 1], "index_target": [2], "n_epochs": [15], "n_hidden": [20]},
        **{"dropout_rates": [0.001, 0.5], "tau_values": [0.001, 1, 1000], "n_splits": [2]},
    }
    for split in range(2):
        rows = random.permutation(200)
        files |= {f"index_train_{split}": rows[:160], f"index_test_{split}": rows[160:]}
    for stem, values in files.items():
        np.savetxt(data / f"{stem}.txt", values)
    return data


def test_the_command_finds_the_noise_level(folder, tmp_path):
    assert main(["uci", "--data", str(tmp_path), "--out", str(tmp_path), "--samples", "50"]) == 0
    result = json.loads((tmp_path / "uci.json").read_text())["sets"]["yacht"]
    assert result["chosen_tau"] == [1, 1]
    assert result["chosen_drop_probability"] == [0.001, 0.001]
    assert result["rmse"]["mean"] == pytest.approx(1, abs=0.25)
    assert result["log_likelihood"]["mean"] == pytest.approx(-1.42, abs=0.3)
    assert result["published"]["Dropout 2018"] == {"rmse": 0.67, "log_likelihood": -1.25}


def test_test_rows_touch_nothing_but_the_final_score(folder):
    (dataset,) = uci_sets.load_sets(None, folder)
    tested = dataset.test_rows[0]
    x, y = dataset.x.copy(), dataset.y.copy()
    y[tested[1:]] += 1000
    x[tested[1:]] *= 1000
    rates = np.full(100, 0.01)

    def first_split(test_rows, **changes):
        one_split = {"training_rows": dataset.training_rows[:1], "test_rows": test_rows[None]}
        return uci.benchmark(dataclasses.replace(dataset, **one_split, **changes), rates, 20, 0)

    assert first_split(tested[:1], x=x, y=y) == first_split(tested[:1])
    assert first_split(tested, y=y)["chosen_tau"] == first_split(tested)["chosen_tau"]


@pytest.mark.parametrize(
    ("stem", "text", "message"),
    [
        ("index_train_1", "200", "below 200"),
        ("index_test_1", "3", "same number of rows"),
        ("index_features", "0 2", "leak"),
        ("dropout_rates", "1", "dropout_rates.txt holds 1"),
        ("data", "1 2\n3 x", "data.txt: could not convert"),
        ("n_epochs", "", "empty"),
    ],
)
def test_a_damaged_set_is_refused(folder, stem, text, message):
    (folder / f"{stem}.txt").write_text(text)
    with pytest.raises(UserError, match=message):
        uci_sets.load_sets(None, folder)


@pytest.mark.parametrize(
    ("name", "message"),
    [("yaht", "Did you mean 'yacht'"), ("wine", "no wine-quality-red"), ("year", "Get YearPred")],
)
def test_a_missing_set_is_named(folder, tmp_path, name, message):
    with pytest.raises(UserError, match=message):
        uci_sets.load_sets(["yacht", name], tmp_path)


@pytest.mark.parametrize("zipped", [False, True])
def test_the_year_file_keeps_its_standard_split(tmp_path, monkeypatch, zipped):
    path = tmp_path / uci_sets.YEAR_FILE
    np.savetxt(path, np.arange(30 * 91).reshape(30, 91), delimiter=",")
    if zipped:
        with zipfile.ZipFile(tmp_path / "year.zip", "w") as archive:
            archive.write(path, path.name)
        path = tmp_path / "year.zip"
    with pytest.raises(UserError, match="has 30 rows"):
        uci_sets.load_sets(None, path)
    monkeypatch.setattr(uci_sets, "YEAR_SHAPE", (30, 91))
    monkeypatch.setattr(uci_sets, "YEAR_TRAINING_ROWS", 27)
    (year,) = uci_sets.load_sets(None, path)
    assert year.y[year.test_rows].tolist() == [[27 * 91, 28 * 91, 29 * 91]]
    assert year.x[year.training_rows].shape == (1, 27, 90)
    assert uci.benchmark(year, np.full(2, 0.01), 10, 0)["rmse"]["standard_error"] is None
