"""LeNet with and without dropout: weight scaling against averaging, and a rotated image."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure
from scipy import ndimage
from torch import Tensor, nn
from torch.nn import functional

from rl_dropout.demos.images import Images, load_images
from rl_dropout.demos.output import BLUE, GREY, ORANGE, Advance, Save, progress
from rl_dropout.uncertainty import BernoulliDropout, Prediction, predict

PLACEMENTS = {
    "none": "No dropout",
    "ordinary": "Dropout before the last layer",
    "bayesian": "Dropout after every layer",
}
BATCH = 64
LEAST_UPDATES = 300  # By default. Two epochs of a small folder would teach nothing.
ANGLES = np.linspace(0, 165, 12)
ROTATED_CLASS = 1
ROTATED_PASSES = 100


def run(
    save: Save, *, data: Path | None, epochs: int | None, samples: int, seed: int, device: str
) -> None:
    name, classes, training, test = load_images(data)
    count, channels, side, _ = training.pixels.shape
    epochs = epochs or max(2, math.ceil(LEAST_UPDATES / math.ceil(count / BATCH)))
    print(f"{name}: {len(classes)} classes, {count:,} to train on, {len(test.labels):,} to test")
    candidates = test.pixels[test.labels == ROTATED_CLASS]
    turned = rotations(candidates[0] if len(candidates) else test.pixels[0])
    numbers: dict[str, Any] = {
        "data": name,
        "classes": classes,
        "epochs": epochs,
        "angles": ANGLES.tolist(),
    }
    rotated = {}
    for placement, title in PLACEMENTS.items():
        torch.manual_seed(seed)
        network = lenet(channels, side, len(classes), placement).to(device)
        with progress(f"Training, {placement}", epochs * count) as advance:
            train(network, training, epochs, advance)
        plain_error = error_without_dropout(network, test)
        if placement == "none":
            numbers[placement] = {"error": plain_error}
            print(f"{title}: test error {plain_error:.2%}")
            continue
        with progress(f"Testing, {placement}", len(test.labels)) as advance:
            errors = errors_by_passes(network, test, samples, advance)
        passes = predict(network, _scaled(turned, network), ROTATED_PASSES, seed=seed).samples
        rotated[placement] = Prediction(passes.cpu())
        numbers[placement] = {
            "weight_scaling_error": plain_error,
            "mc_error": errors[-1],
            "mc_error_by_passes": errors,
            "rotated_class": rotated[placement].probabilities.argmax(-1).tolist(),
            "rotated_entropy": rotated[placement].entropy.tolist(),
            "rotated_mutual_information": rotated[placement].mutual_information.tolist(),
        }
        print(
            f"{title}: test error {plain_error:.2%} by weight scaling, "
            f"{errors[-1]:.2%} by averaging {samples} passes"
        )
    save(numbers, _figure(turned, rotated, numbers))


def lenet(channels: int, side: int, classes: int, placement: str) -> nn.Sequential:
    def dropout(*placements: str) -> list[nn.Module]:
        return [BernoulliDropout(0.5)] if placement in placements else []

    def convolution(inputs: int, outputs: int) -> list[nn.Module]:
        return [nn.Conv2d(inputs, outputs, 5), *dropout("bayesian"), nn.MaxPool2d(2)]

    pooled_side = ((side - 4) // 2 - 4) // 2
    network = nn.Sequential(
        *convolution(channels, 20),
        *convolution(20, 50),
        nn.Flatten(),
        nn.Linear(50 * pooled_side**2, 500),
        nn.ReLU(),
        *dropout("ordinary", "bayesian"),
        nn.Linear(500, classes),
    )
    # Pooling on a CPU is several times faster in this layout.
    return network.to(memory_format=torch.channels_last)  # type: ignore[call-overload,no-any-return]


def train(network: nn.Module, images: Images, epochs: int, advance: Advance) -> None:
    """AdamW on one cycle, each batch shifted by up to a pixel: minutes in place of hours."""
    count, _, side, _ = images.pixels.shape
    framed = functional.pad(images.pixels, (1, 1, 1, 1))
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    steps = epochs * math.ceil(count / BATCH)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 2e-3, steps, pct_start=0.15)
    for _ in range(epochs):
        for rows in torch.randperm(count).split(BATCH):
            top, left = torch.randint(3, (2,)).tolist()
            batch = _scaled(framed[rows, :, top : top + side, left : left + side], network)
            optimiser.zero_grad()
            functional.cross_entropy(
                network(batch), images.labels[rows].to(batch.device)
            ).backward()
            optimiser.step()
            schedule.step()
            advance(len(rows))


@torch.no_grad()
def error_without_dropout(network: nn.Module, images: Images) -> float:
    """For a network that was trained with dropout, this is weight scaling."""
    network.eval()
    guesses = [network(_scaled(each, network)).argmax(-1) for each in images.pixels.split(BATCH)]
    return int((torch.cat(guesses).cpu() != images.labels).sum()) / len(images.labels)


@torch.no_grad()
def errors_by_passes(
    network: nn.Sequential, images: Images, samples: int, advance: Advance
) -> list[float]:
    """The error from averaging 1 pass with dropout on, 2 passes, and so on up to `samples`."""
    first_noise = [isinstance(layer, nn.Dropout) for layer in network].index(True)
    fixed, noisy = network[:first_noise], network[first_noise:]
    mistakes = torch.zeros(samples, dtype=torch.int64)
    for pixels, labels in zip(images.pixels.split(BATCH), images.labels.split(BATCH), strict=True):
        features = fixed(_scaled(pixels, network))
        logits = predict(noisy, features, samples, seed=int(torch.randint(2**31, ()))).samples
        mistakes += (logits.softmax(-1).cumsum(0).argmax(-1).cpu() != labels).sum(-1)
        advance(len(labels))
    return [count / len(images.labels) for count in mistakes.tolist()]


def rotations(image: Tensor) -> Tensor:
    """The image turned clockwise through each of `ANGLES`."""
    turned = [ndimage.rotate(image.numpy(), -a, (1, 2), reshape=False, order=1) for a in ANGLES]
    return torch.tensor(np.stack(turned))


def _scaled(pixels: Tensor, network: nn.Module) -> Tensor:
    return pixels.to(next(network.parameters()).device) / 255


def _figure(turned: Tensor, rotated: dict[str, Prediction], numbers: dict[str, Any]) -> Figure:
    figure = Figure(figsize=(12, 6.2))
    grid = figure.subplots(3, 3, height_ratios=(5, 5, 1), width_ratios=(3, 3, 2))
    strip = torch.cat(list(turned), -1).permute(1, 2, 0).squeeze(-1).numpy()
    half_step = ANGLES[1] / 2
    span = (-half_step, ANGLES[-1] + half_step)
    views: dict[str, Callable[[Tensor], Tensor]] = {
        "softmax input": lambda logits: logits,
        "softmax output": lambda logits: logits.softmax(-1),
    }
    colours: dict[int, str] = {}  # A class keeps its colour in every panel.
    undropped = 100 * numbers["none"]["error"]
    for row, (placement, prediction) in zip(grid, rotated.items(), strict=False):
        likeliest = prediction.probabilities.sum(0).argsort(descending=True)[:3].tolist()
        for axes, (label, view) in zip(row, views.items(), strict=False):
            for offset, index in zip((-3, 0, 3), sorted(likeliest), strict=False):
                colour = colours.setdefault(index, f"C{len(colours)}")
                values = view(prediction.samples)[..., index].numpy()
                angles = np.broadcast_to(ANGLES + offset, values.shape)
                axes.scatter(angles, values, 24, colour, marker="_", alpha=0.3, linewidths=1)
                axes.plot([], "s", color=colour, label=f"class {numbers['classes'][index]}")
            axes.set(title=f"{PLACEMENTS[placement]}: {label}", xlim=span, xticks=[])
        row[0].legend(ncols=3, loc="lower center")
        row[0].margins(y=0.16)
        row[0].locator_params(axis="y", integer=True)
        errors = 100 * np.array(numbers[placement]["mc_error_by_passes"])
        scaling = 100 * numbers[placement]["weight_scaling_error"]
        row[2].plot(range(1, len(errors) + 1), errors, color=BLUE, label="MC averaging")
        row[2].axhline(scaling, color=ORANGE, linestyle="--", label="Weight scaling")
        row[2].axhline(undropped, color=GREY, linestyle=":", label="No dropout")
        row[2].set(title=f"Test error on {numbers['data']} (%)", xlabel="Passes")
        row[2].set_ylim(0, 1.1 * max(*errors, scaling, undropped, 0.01))
        row[2].locator_params(axis="x", integer=True)
        row[2].legend()
    for axes in grid[2, :2]:
        axes.imshow(strip, "gray_r", extent=(*span, 0, ANGLES[1]))
        axes.set(xticks=ANGLES, yticks=[], xlabel="Rotation in degrees")
        axes.spines[:].set_color(GREY)
    grid[2, 2].remove()
    return figure
