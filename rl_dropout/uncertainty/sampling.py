"""Switching a model's noise on, and nothing else, for the length of a `with` block."""

import contextlib
import secrets
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from rl_dropout.errors import UserError

# Buffers that a pass in training mode would move: batch, instance and spectral norms' own.
_STATISTICS = frozenset({"running_mean", "running_var", "weight_u", "_u"})
_DEVICES_WITHOUT_GENERATOR = ("cpu", "lazy", "meta")


@contextlib.contextmanager
def sampling(model: nn.Module, seed: int | None, device: torch.device) -> Iterator[None]:
    """Make each forward pass a draw. The flags and global generators are restored afterwards.

    A `seed` of None gives fresh noise each time.
    """
    with noise_on(model), seeded(secrets.randbits(63) if seed is None else int(seed), device):
        yield


@contextlib.contextmanager
def noise_on(model: nn.Module, train_normalisation: bool = False) -> Iterator[None]:
    """Flag every module but the normalisation layers as training, and not only `nn.Dropout`.

    Functional dropout, recurrent layers and attention all read their own module's flag.
    """
    flags = [(module, module.training) for module in model.modules()]
    try:
        # Not model.train(), whose overrides may do things that cannot be undone.
        for module, _ in flags:
            module.training = train_normalisation or not _normalises(module)
        yield
    finally:
        for module, training in flags:
            module.training = training


def require_noise(model: nn.Module, x: Tensor) -> None:
    """Raise `UserError` unless passes of `x` through `model` are random."""
    with torch.no_grad(), sampling(model, 0, x.device):
        noisy_pass(model, (x,), x.device)


def noisy_pass(model: nn.Module, inputs: tuple[Any, ...], device: torch.device) -> Tensor:
    """One pass inside `sampling`, which must prove random."""
    before = _generator_states(device)
    output = forward(model, inputs)
    # Light dropout often gives two equal passes, so first ask whether numbers were drawn.
    drew = not all(map(torch.equal, before, _generator_states(device)))
    if drew or output.is_meta or not output.numel():
        return output
    if not torch.allclose(output, forward(model, inputs), equal_nan=True):
        return output
    raise UserError(
        f"{type(model).__name__} has no active dropout or other noise, so it would report "
        "certainty everywhere. Add a dropout layer with p > 0, and train the model with it."
    )


def forward(model: nn.Module, inputs: tuple[Any, ...]) -> Tensor:
    """The model's output, or the first of several, as from `nn.LSTM` or attention."""
    # Copies, since `Dropout(inplace=True)` on the input would wear the caller's tensor away.
    output = model(*(item.clone() if isinstance(item, Tensor) else item for item in inputs))
    while isinstance(output, tuple | list | Mapping) and output:
        output = next(iter(output.values() if isinstance(output, Mapping) else output))
    if not isinstance(output, Tensor):
        raise UserError(
            f"{type(model).__name__} returned a {type(output).__name__}. "
            "Wrap it in a module that returns a tensor."
        )
    return output


def _normalises(module: nn.Module) -> bool:
    return not _STATISTICS.isdisjoint(module._buffers.keys())


def _generator_states(device: torch.device) -> list[Tensor]:
    """The CPU's state, then the device's. Both live on the host, so reading them never waits."""
    states = [torch.get_rng_state()]
    if device.type not in _DEVICES_WITHOUT_GENERATOR:
        states.append(torch.get_device_module(device).get_rng_state(device))
    return states


@contextlib.contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """`torch.random.fork_rng` and `torch.manual_seed`, for one device in place of them all."""
    on_cpu, *on_device = _generator_states(device)
    try:
        torch.default_generator.manual_seed(seed)
        if on_device:
            state = torch.Generator(device).manual_seed(seed).get_state()
            torch.get_device_module(device).set_rng_state(state, device)
        yield
    finally:
        torch.set_rng_state(on_cpu)
        if on_device:
            torch.get_device_module(device).set_rng_state(on_device[0], device)
