"""`predict`: many stochastic passes through a model, batched where that is safe."""

import contextlib
import itertools
import numbers
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from rl_dropout.errors import UserError
from rl_dropout.uncertainty.layers import bernoulli_dropout
from rl_dropout.uncertainty.prediction import Prediction
from rl_dropout.uncertainty.sampling import forward, noisy_pass, sampling
from rl_dropout.uncertainty.scores import require_positive

# What a chunk of passes may allocate in all. A CPU is fastest when that fits its cache.
CPU_CHUNK_BYTES = 8 << 20
ACCELERATOR_CHUNK_BYTES = 512 << 20


def predict(
    model: nn.Module,
    x: Any,
    samples: int = 100,
    tau: float | None = None,
    seed: int | None = None,
) -> Prediction:
    """Run `x` through `model` `samples` times with its dropout on, and leave the model as it was.

    `x` is a tensor, an array, or a tuple of the model's arguments. `tau` adds observation noise
    to the variance. A `seed` repeats the result. A model with no active noise raises `UserError`.
    """
    if not isinstance(model, nn.Module):
        raise UserError(f"predict needs a torch.nn.Module, not a {type(model).__name__}.")
    if not isinstance(samples, numbers.Integral) or samples < 2:
        raise UserError(f"samples must be a whole number of at least 2, not {samples!r}.")
    if seed is not None and not (isinstance(seed, numbers.Integral) and 0 <= seed < 2**63):
        raise UserError(f"seed must be None or a whole number from 0 to 2**63 − 1, not {seed!r}.")
    if tau is not None:
        require_positive(tau=tau)
    inputs, device = _placed(model, x)
    with torch.no_grad(), _restoring_state(model), sampling(model, seed, device), _CheapMasks():
        outputs = _passes(model, inputs, samples, device)
    if outputs.numel() and not outputs.is_meta and torch.equal(outputs[1:], outputs[:-1]):
        warnings.warn(
            f"All {samples} passes are equal. The model's noise does not reach its output for "
            "this input, or is too light for so few samples.",
            stacklevel=2,
        )
    return Prediction(outputs, tau)


def _passes(model: nn.Module, inputs: tuple[Any, ...], count: int, device: torch.device) -> Tensor:
    with _Meter() as meter:  # type: ignore[no-untyped-call]
        first = noisy_pass(model, inputs, device)
    budget = CPU_CHUNK_BYTES if device.type == "cpu" else ACCELERATOR_CHUNK_BYTES
    chunk = budget // max(meter.allocated, 1)
    outputs = first.new_empty(count, *first.shape)
    outputs[0] = first
    done = 1
    while chunk >= 4 and done < count:  # Fewer would not repay vmap's overhead.
        size = min(chunk, count - done)
        batched = _vectorised(model, inputs, size, device)
        if batched is None:
            break
        outputs[done : done + size] = batched
        done += size
    for index in range(done, count):
        outputs[index] = forward(model, inputs)
    return outputs


def _vectorised(
    model: nn.Module, inputs: tuple[Any, ...], size: int, device: torch.device
) -> Tensor | None:
    """`size` passes at once, or None for a model that vmap cannot follow.

    Stacking copies of the input would be wrong for a model whose first axis is time, or that
    mixes its rows. vmap assumes nothing, and runs the layers before the first dropout only once.
    """
    passes = torch.vmap(lambda _: forward(model, inputs), randomness="different")
    try:
        with warnings.catch_warnings(action="ignore"), _restoring_state(model):
            outputs: Tensor = passes(torch.empty(size, device=device))
    except Exception:  # A fault of the model's own will show again in the plain loop.
        return None
    # Noise that vmap did not see, such as NumPy's, comes back as one pass repeated.
    return outputs if outputs.stride(0) else None


def _placed(model: nn.Module, x: Any) -> tuple[tuple[Any, ...], torch.device]:
    """The model's arguments on the model's device. Arrays also take its floating-point type."""
    inputs = x if isinstance(x, tuple) else (x,)
    tensors = itertools.chain(model.parameters(), model.buffers(), inputs)
    floats = (item for item in tensors if isinstance(item, Tensor) and item.is_floating_point())
    like = next(floats, torch.empty(0))

    def place(item: Any) -> Any:
        if isinstance(item, np.ndarray):
            return torch.tensor(item.copy(), dtype=like.dtype if item.dtype.kind == "f" else None)
        return item

    inputs = tuple(map(place, inputs))
    return tuple(i.to(like.device) if isinstance(i, Tensor) else i for i in inputs), like.device


@contextlib.contextmanager
def _restoring_state(model: nn.Module) -> Iterator[None]:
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


class _CheapMasks(TorchFunctionMode):
    """Swaps in `bernoulli_dropout`, since drawing masks is most of a small network's time."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is functional.dropout and kwargs["training"] and not kwargs["inplace"]:
            return bernoulli_dropout(args[0], kwargs["p"])
        return func(*args, **(kwargs or {}))


class _Meter(TorchDispatchMode):
    """Adds up the bytes that operators return, including those deep inside attention."""

    allocated = 0

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Or the first call would spend a second importing the compiler.

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if not any(returned.alias_info for returned in func._schema.returns):
            for item in result if isinstance(result, tuple | list) else (result,):
                if isinstance(item, Tensor):
                    self.allocated += item.numel() * item.element_size()
        return result
