"""Deep dropout networks beside a Gaussian process, on a series with parts unseen."""

import itertools
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import nn

from rl_dropout.demos.bands import SHADES, Band, Doubles, Scale, WholeFunction, likeliest_tau
from rl_dropout.demos.columns import Columns
from rl_dropout.demos.output import ORANGE, Save, progress
from rl_dropout.errors import UserError, import_extra
from rl_dropout.uncertainty import BernoulliDropout, predict

DROP_PROBABILITY = 0.1
WEIGHT_DECAY = 1e-6
BATCH = 64
MAX_POINTS = 1000  # The Gaussian process takes cubic time.
TITLES = {
    "ordinary": "Ordinary dropout",
    "gaussian_process": "Gaussian process, squared exponential",
    "relu": "MC dropout, ReLU",
    "tanh": "MC dropout, tanh",
}

Fit = Callable[[Doubles], Band]


class Series(NamedTuple):
    seen: Columns
    unseen_x: Doubles
    unseen_y: Doubles | None


@dataclass(frozen=True)
class Settings:
    width: int
    layers: int
    steps: int
    samples: int
    seed: int
    device: str


def compare(save: Save, series: Series, panels: list[str], settings: Settings) -> None:
    if len(series.seen.x) > MAX_POINTS:
        raise UserError(
            f"There are {len(series.seen.x):,} points, and the Gaussian process takes at most "
            f"{MAX_POINTS:,}. Pass fewer, or use the curve demo."
        )
    fits = {"gaussian_process": gaussian_process(series.seen, settings.seed)}
    fits["relu"], fits["ordinary"] = dropout_network(series.seen, nn.ReLU, settings)
    if "tanh" in panels:
        fits["tanh"], _ = dropout_network(series.seen, nn.Tanh, settings)
    fits = {name: fits[name] for name in panels}
    numbers = {name: scores(fit, series) for name, fit in fits.items()}
    for name, score in numbers.items():
        if score["width_near"]:
            print(f"{TITLES[name]}: {_caption(score)}")
    save(numbers, _figure(series, fits, numbers))


def gaussian_process(seen: Columns, seed: int) -> Fit:
    library = import_extra("sklearn.gaussian_process", "demos")
    kernels, scale = library.kernels, Scale.fitted(seen.x)
    candidates = []
    # The likelihood has a peak at each time scale of the data, so start from several.
    with progress("Gaussian process", 3) as advance, warnings.catch_warnings(action="ignore"):
        for length in (0.01, 0.1, 1.0):
            kernel = 1.0 * kernels.RBF(length) + kernels.WhiteKernel(0.01)
            process = library.GaussianProcessRegressor(kernel, normalize_y=True, random_state=seed)
            candidates.append(process.fit(scale.to_network(seen.x).double().numpy(), seen.y))
            advance(1)
    best = max(candidates, key=lambda process: process.log_marginal_likelihood_value_)
    return lambda x: Band(*best.predict(scale.to_network(x).double().numpy(), return_std=True))


def dropout_network(
    seen: Columns, activation: type[nn.Module], settings: Settings
) -> tuple[Fit, Fit]:
    """One trained network, read in two ways: with its dropout on, and with it off."""
    torch.manual_seed(settings.seed)
    x_scale, y_scale = Scale.fitted(seen.x), Scale.fitted(seen.y)
    device = settings.device
    x, y = x_scale.to_network(seen.x).to(device), y_scale.to_network(seen.y).to(device)
    network = nn.Sequential()
    for sizes in itertools.pairwise([1] + [settings.width] * settings.layers):
        network.extend([nn.Linear(*sizes), activation(), BernoulliDropout(DROP_PROBABILITY)])
    network.append(nn.Linear(settings.width, 1)).to(device)

    optimiser = torch.optim.Adam(network.parameters(), weight_decay=2 * WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, settings.steps)
    with progress(f"{activation.__name__} network", settings.steps) as advance:
        for _ in range(settings.steps):
            rows = torch.randint(len(x), (BATCH,), device=device)
            optimiser.zero_grad()
            ((network(x[rows]) - y[rows]).square().mean() / 2).backward()
            optimiser.step()
            schedule.step()
            advance(1)
    network.eval().requires_grad_(False)
    tau = likeliest_tau(predict(network, x, settings.samples, seed=settings.seed).samples, y)

    def sampled(x: Doubles) -> Band:
        model, inputs = WholeFunction(network), x_scale.to_network(x)
        return y_scale.band(predict(model, inputs, settings.samples, tau, settings.seed))

    def scaled(x: Doubles) -> Band:
        return Band(y_scale.to_data(network(x_scale.to_network(x).to(device))), np.zeros_like(x))

    return sampled, scaled


def scores(fit: Fit, series: Series) -> dict[str, float | None]:
    """Near is at the training points. Far is the quarter of unseen points farthest from them."""
    seen, unseen_x, unseen_y = series
    near, unseen = fit(seen.x), fit(unseen_x)
    distance = np.abs(unseen_x[:, None] - seen.x).min(1)
    far = distance >= np.quantile(distance, 0.75)
    return {
        "width_near": 2 * SHADES[-1] * near.deviation.mean(),
        "width_far": 2 * SHADES[-1] * unseen.deviation[far].mean(),
        "coverage_seen": near.coverage(seen.y),
        "coverage_unseen": None if unseen_y is None else unseen.coverage(unseen_y),
        "rmse_seen": near.rmse(seen.y),
        "rmse_unseen": None if unseen_y is None else unseen.rmse(unseen_y),
    }


def _caption(score: Mapping[str, Any]) -> str:
    caption = f"width {score['width_near']:.3g} near, {score['width_far']:.3g} far"
    if score["coverage_unseen"] is not None:
        caption += f"; covers {score['coverage_unseen']:.0%} of unseen points"
    return caption


def _figure(series: Series, fits: dict[str, Fit], numbers: dict[str, Any]) -> Figure:
    seen, unseen_x, unseen_y = series
    everywhere = np.concatenate([seen.x, unseen_x])
    grid = np.linspace(everywhere.min(), everywhere.max(), 600)
    figure = Figure(figsize=(9, 5.4))
    panels = figure.subplots(2, len(fits) // 2, sharex=True, sharey=True).ravel()
    for axes, (name, fit) in zip(panels, fits.items(), strict=True):
        axes.plot(seen.x, seen.y, ".", color="black", markersize=2.5, label="Training data")
        if unseen_y is not None:
            axes.plot(unseen_x, unseen_y, ".", color=ORANGE, markersize=2.5, label="Unseen data")
        fit(grid).draw(axes, grid)
        caption = _caption(numbers[name]) if numbers[name]["width_near"] else "no band"
        axes.set(title=f"{TITLES[name]}\n{caption}", xlim=grid[[0, -1]])
        axes.set(xlabel=seen.names[0][:60], ylabel=seen.names[1][:40])
        axes.label_outer()
    handles, labels = panels[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=3, markerscale=3)
    return figure
