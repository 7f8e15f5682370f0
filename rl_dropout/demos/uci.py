"""The UCI regression benchmark, with tuning that never sees a test row.

The network has 50 ReLU units (Protein: 100), with dropout before both layers, and learns
standardised data by Adam in batches of 128. In each of 20 given splits (Protein: 5), a fifth of the
training rows choose among 12 given pairs of dropout and τ, and the best is refitted on all.

The learning rate starts at 0.1 / the epoch multiplier, between 0.001 and 0.01, and falls linearly
to 0.001. Year Prediction MSD has its standard split, 100 units, 4 epochs times the multiplier, and
our own grid: τ of 0.01, 0.0125 and 0.015.
"""

import itertools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure
from numpy.typing import NDArray

from rl_dropout.demos.output import BLUE, GREY, Advance, Save, progress
from rl_dropout.demos.uci_networks import Networks
from rl_dropout.demos.uci_sets import METHODS, PUBLISHED, Doubles, Indices, RegressionSet, load_sets
from rl_dropout.uncertainty import log_likelihood, weight_decay

LENGTH_SCALE = 0.01
PUBLISHED_RATE = 0.001
FITTED_SHARE = 0.8
SCORES = {"rmse": "RMSE", "log_likelihood": "log-likelihood"}
ROWS_BETWEEN_UPDATES = 4_000_000  # About a third of a second, for the progress bar and Ctrl-C.
SAMPLES_AT_ONCE = 250_000


def run(
    save: Save,
    *,
    data: Path | None,
    sets: Sequence[str] | None,
    epoch_multiplier: int,
    learning_rate: float | None,
    samples: int,
    seed: int,
) -> None:
    # With fewer epochs than the published 100, take longer steps at first.
    first_rate = learning_rate or PUBLISHED_RATE * min(max(100 / epoch_multiplier, 1), 10)
    numbers: dict[str, Any] = {}
    for dataset in load_sets(sets, data):
        rates = np.linspace(first_rate, PUBLISHED_RATE, dataset.epochs * epoch_multiplier)
        result = benchmark(dataset, rates, samples, seed)
        published = zip(METHODS, PUBLISHED.get(dataset.name, ()), strict=False)
        result["published"] = {
            name: dict(zip(SCORES, pair, strict=True)) for name, pair in published
        }
        numbers[dataset.name] = result
        print(f"{dataset.name}:", ", ".join(f"{SCORES[s]} {_text(result[s])}" for s in SCORES))
        save({"sets": numbers}, _figure(numbers))  # After each set, so that Ctrl-C loses little.


def benchmark(dataset: RegressionSet, rates: Doubles, samples: int, seed: int) -> dict[str, Any]:
    """In each split: fit the grid on 80% of the training rows, choose on the rest, refit, test."""
    grid = np.array(list(itertools.product(dataset.drop_probabilities, dataset.taus)))
    splits, count = dataset.training_rows.shape
    fitted, held_out = np.split(dataset.training_rows, [int(FITTED_SHARE * count)], axis=1)
    tested = dataset.test_rows
    work = len(rates) * (len(grid) * fitted.size + splits * count)
    work += samples * (len(grid) * held_out.size + tested.size)
    with progress(f"{dataset.name}", work) as advance:
        options = (rates, samples, seed, advance)
        every_point = np.broadcast_to(grid, (splits, *grid.shape))
        validation = _fit_and_score(dataset, fitted, held_out, every_point, *options)
        chosen = grid[validation[..., 1].argmax(1)]
        test = _fit_and_score(dataset, dataset.training_rows, tested, chosen[:, None], *options)
    by_score = dict(zip(SCORES, test[:, 0].T, strict=True))
    return {
        "epochs": len(rates),
        "first_learning_rate": rates[0],
        **{score: _summary(values) for score, values in by_score.items()},
        "chosen_drop_probability": chosen[:, 0].tolist(),
        "chosen_tau": chosen[:, 1].tolist(),
    }


def _fit_and_score(
    dataset: RegressionSet,
    fitted: Indices,
    scored: Indices,
    grid: Doubles,
    rates: Doubles,
    samples: int,
    seed: int,
    advance: Advance,
) -> Doubles:
    """From (splits, points) pairs of drop probability and τ to pairs of RMSE and log-likelihood."""
    drop, tau = grid[..., 0], grid[..., 1]
    decay = np.vectorize(weight_decay)(LENGTH_SCALE, drop, fitted.shape[1], tau)
    networks = Networks(dataset.x[fitted], dataset.y[fitted], drop, decay, dataset.hidden, seed)
    rows_per_epoch = drop.size * fitted.shape[1]
    for some_rates in _pieces(rates, rows_per_epoch / ROWS_BETWEEN_UPDATES):
        networks.train(some_rates)
        advance(len(some_rates) * rows_per_epoch)

    random, sums = np.random.default_rng([seed, 1]), np.zeros(grid.shape)
    for split, point in np.ndindex(drop.shape):
        for rows in _pieces(scored[split], samples / SAMPLES_AT_ONCE):
            key = int(random.integers(2**63))
            passes = torch.from_numpy(networks.sample(split, point, dataset.x[rows], samples, key))
            y = torch.from_numpy(dataset.y[rows]).float()
            sums[split, point] += (
                float((passes.mean(0) - y).square().sum()),
                float(log_likelihood(passes, y, float(tau[split, point])).sum()),
            )
            advance(len(rows) * samples)
    means = sums / scored.shape[1]
    return np.stack([np.sqrt(means[..., 0]), means[..., 1]], -1)


def _pieces(items: NDArray[Any], pieces_per_item: float) -> list[NDArray[Any]]:
    return np.array_split(items, math.ceil(len(items) * min(pieces_per_item, 1)))


def _summary(values: Doubles) -> dict[str, Any]:
    error = values.std(ddof=1) / math.sqrt(len(values)) if len(values) > 1 else None
    return {"mean": values.mean(), "standard_error": error, "splits": values.tolist()}


def _text(summary: dict[str, Any]) -> str:
    error = summary["standard_error"]
    return f"{summary['mean']:.4g}" + ("" if error is None else f" ± {error:.2g}")


def _figure(numbers: dict[str, Any]) -> Figure:
    across = min(len(numbers), 3)
    down = math.ceil(len(numbers) / across)
    figure = Figure(figsize=(2 + 3.6 * across, 0.5 + 1.7 * down))
    panels = figure.subplots(down, 2 * across, sharey=True, squeeze=False).ravel()
    cells = list(itertools.product(numbers.items(), SCORES))
    for axes, ((name, result), score) in zip(panels, cells, strict=False):
        ours, published = result[score], result["published"]
        axes.plot([pair[score] for pair in published.values()], range(len(published)), "o", c=GREY)
        axes.plot(ours["splits"], [len(METHODS)] * len(ours["splits"]), "|", c=BLUE, alpha=0.3)
        error = 2 * (ours["standard_error"] or 0)
        axes.errorbar(ours["mean"], len(METHODS), xerr=error, fmt="o", color=BLUE, capsize=3)
        axes.set_yticks(range(len(METHODS) + 1), [*METHODS, "This run"])
        axes.set(title=f"{name}: {SCORES[score]}", ylim=(len(METHODS) + 0.6, -0.6))
        axes.locator_params(axis="x", nbins=3)
        axes.grid(axis="y", alpha=0.3)
    for axes in panels[len(cells) :]:
        axes.remove()
    figure.supxlabel("Bars: two standard errors. Ticks: single splits.", size=8, color=GREY)
    return figure
