"""Switching a model's noise on, and nothing else, for the length of a `with` block."""

import contextlib
from collections.abc import Collection, Iterator, Mapping

import torch
from torch import Tensor, nn

from rl_dropout.errors import UserError
from rl_dropout.uncertainty.inputs import Inputs

# Buffers that a pass in training mode would move: batch, instance and spectral norms' own.
_STATISTICS = frozenset({"running_mean", "running_var", "weight_u", "_u"})
_DEVICES_WITHOUT_GENERATOR = ("cpu", "lazy", "meta")


@contextlib.contextmanager
def sampling(
    model: nn.Module, seed: int, device: torch.device, except_in: Collection[type] = ()
) -> Iterator[None]:
    """Make each forward pass a draw. The model and the generators are restored afterwards.

    Modules of the classes `except_in` stay in evaluation mode.
    """
    with torch.no_grad(), restoring_state(model), noise_on(model), seeded(seed, device):
        for module in model.modules():
            if type(module) in except_in:
                module.training = False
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
    with sampling(model, 0, x.device):
        noisy_pass(model, Inputs((x,)), x.device)


def noisy_pass(model: nn.Module, inputs: Inputs, device: torch.device) -> Tensor:
    """One pass inside `sampling`, which must prove random."""
    before = generator_states(device)
    output = forward(model, inputs)
    # Light dropout often gives two equal passes, so first ask whether numbers were drawn.
    drew = not all(map(torch.equal, before, generator_states(device)))
    if drew or output.is_meta or not output.numel():
        return output
    if not torch.allclose(output, forward(model, inputs), equal_nan=True):
        return output
    fix = "Add a dropout layer with p > 0, and train the model with it."
    if any(
        isinstance(part, torch.jit.ScriptModule | torch.fx.GraphModule) for part in model.modules()
    ):
        fix = "Tracing or exporting in evaluation mode leaves dropout out: pass the original model."
    raise UserError(
        f"{type(model).__name__} has no active dropout or other noise, so it would report "
        f"certainty everywhere. {fix}"
    )


def forward(model: nn.Module, inputs: Inputs) -> Tensor:
    """The model's output, or the first of several, as from `nn.LSTM` or attention."""
    # Copies, since `Dropout(inplace=True)` on the input would wear the caller's tensor away.
    copies = inputs.map(lambda item: item.clone() if isinstance(item, Tensor) else item)
    output = model(*copies.args, **copies.kwargs)
    while isinstance(output, tuple | list | Mapping) and output:
        if isinstance(output, Mapping):  # A model that was given labels puts its loss first.
            output = [value for key, value in output.items() if key != "loss"]
        else:
            output = output[0]
    if not isinstance(output, Tensor):
        raise UserError(
            f"{type(model).__name__} returned a {type(output).__name__}. "
            "Wrap it in a module that returns a tensor."
        )
    return output


def agree(first: Tensor, second: Tensor) -> bool:
    """Whether two outputs are the same but for rounding, which differs from kernel to kernel."""
    if first.shape != second.shape:
        return False
    if not (first.is_floating_point() and first.dtype == second.dtype and first.numel()):
        return torch.equal(first, second)
    # A GPU may round float32 to TF32's ten bits, and that adds up over the layers.
    share = max(1e-3 if first.is_cpu else 1e-2, 4 * torch.finfo(first.dtype).eps)
    largest = float(first.nan_to_num(0, 0, 0).abs().max())
    return torch.allclose(first, second, rtol=0, atol=share * largest, equal_nan=True)


@contextlib.contextmanager
def restoring_state(model: nn.Module) -> Iterator[None]:
    """Lend the model copies of its buffers, and undo whatever its passes store on it."""
    saved = [(part, dict(vars(part)), dict(part._buffers.items())) for part in model.modules()]
    try:
        for part, _, buffers in saved:
            for name, buffer in buffers.items():
                part._buffers[name] = None if buffer is None else buffer.clone()
        yield
    finally:
        for part, attributes, buffers in saved:
            vars(part).clear()
            vars(part).update(attributes)
            for name, buffer in buffers.items():
                part._buffers[name] = buffer


def _normalises(module: nn.Module) -> bool:
    return not _STATISTICS.isdisjoint(module._buffers.keys())


def generator_states(device: torch.device) -> list[Tensor]:
    """The CPU's state, then the device's. Both live on the host, so reading them never waits."""
    states = [torch.get_rng_state()]
    if device.type not in _DEVICES_WITHOUT_GENERATOR:
        states.append(torch.get_device_module(device).get_rng_state(device))
    return states


@contextlib.contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """`torch.random.fork_rng` and `torch.manual_seed`, for one device in place of them all."""
    on_cpu, *on_device = generator_states(device)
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
