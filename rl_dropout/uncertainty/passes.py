"""`predict`: many stochastic passes through a model, batched where that is safe."""

import numbers
import secrets
import warnings
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from rl_dropout.errors import UserError
from rl_dropout.uncertainty.branches import branching_classes
from rl_dropout.uncertainty.inputs import Inputs, batches
from rl_dropout.uncertainty.layers import uniform_dropout
from rl_dropout.uncertainty.prediction import Prediction
from rl_dropout.uncertainty.sampling import forward, noisy_pass, restoring_state, sampling, seeded
from rl_dropout.uncertainty.scores import require_positive
from rl_dropout.uncertainty.shared_masks import require_one_row_shape, shared_passes

# What a chunk of passes may allocate in all. A CPU is fastest when that fits its cache.
CPU_CHUNK_BYTES = 8 << 20
ACCELERATOR_CHUNK_BYTES = 512 << 20
# Between the seeds of a loader's batches, so that no batch of seed 0 repeats one of seed 1.
_SEED_STRIDE = 0x9E3779B9


def predict(
    model: nn.Module,
    x: Any,
    samples: int = 100,
    tau: float | None = None,
    seed: int | None = None,
    *,
    shared_masks: bool = False,
    class_axis: int = -1,
) -> Prediction:
    """Run `x` through `model` `samples` times with its dropout on, and leave the model as it was.

    `x` is a tensor, an array, a tuple or mapping of the model's arguments, or a `DataLoader`.
    `tau` adds observation noise to the variance. A `seed` repeats the result. With `shared_masks`,
    a pass is one function for all rows. `class_axis` is where the model's output has its classes.

    - A model with no active noise raises `UserError`, a `ValueError`. Noise that never reaches the
      output gives a warning.
    - Normalisation, and branches for training such as an auxiliary head, stay in evaluation mode.
    - The model and torch's generators change during the call, so keep other threads off them.
    - A seed holds for the same shapes and device, and not for noise from outside torch.
    - `shared_masks` is refused for such noise, for a model that mixes its rows, and for rows that
      differ in shape.
    - Passes run under `torch.vmap`, in chunks of 8 MiB (512 MiB on an accelerator), or else one at
      a time. Rows are never split.
    """
    if not isinstance(model, nn.Module):
        raise UserError(f"predict needs a torch.nn.Module, not a {type(model).__name__}.")
    if not isinstance(samples, numbers.Integral) or samples < 2:
        raise UserError(f"samples must be a whole number of at least 2, not {samples!r}.")
    if seed is not None and not (isinstance(seed, numbers.Integral) and 0 <= seed < 2**63):
        raise UserError(f"seed must be None or a whole number from 0 to 2**63 − 1, not {seed!r}.")
    if tau is not None:
        require_positive(tau=tau)
    seed = secrets.randbits(63) if seed is None else int(seed)
    parts: list[Tensor] = []
    with seeded(seed, torch.device("cpu")):  # A loader draws from this generator too.
        for index, (inputs, device) in enumerate(batches(model, x)):
            if index == 0:
                first, branching = inputs, branching_classes(model, inputs, device)
            if shared_masks:
                require_one_row_shape(first, inputs)
                draw, batch_seed = shared_passes, seed
            else:
                draw, batch_seed = _passes, seed + index * _SEED_STRIDE
            with sampling(model, batch_seed, device, except_in=branching), _UniformMasks():
                parts.append(draw(model, inputs, samples, device))
    outputs = _joined(parts)
    if outputs.numel() and not outputs.is_meta and torch.equal(outputs[1:], outputs[:-1]):
        warnings.warn(
            f"All {samples} passes are equal. The model's noise does not reach its output for "
            "this input, or is too light for so few samples.",
            stacklevel=2,
        )
    return Prediction(outputs, tau, class_axis)


def _joined(parts: list[Tensor]) -> Tensor:
    """The samples of a loader's batches, end to end along the rows."""
    if not parts:
        raise UserError("The DataLoader gave no batches.")
    if len(parts) == 1:
        return parts[0]
    if parts[-1].ndim == parts[0].ndim - 1:  # The model squeezed a last batch of one row.
        parts[-1] = parts[-1][:, None]
    for part in parts:
        if part.ndim < 2 or part.shape[2:] != parts[0].shape[2:]:
            raise UserError(
                f"Outputs of shapes {tuple(parts[0].shape[1:])} and {tuple(part.shape[1:])} cannot "
                "be joined along the rows. Pad all batches to one size, or predict each alone."
            )
    return torch.cat(parts, 1)


def _passes(model: nn.Module, inputs: Inputs, count: int, device: torch.device) -> Tensor:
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


def _vectorised(model: nn.Module, inputs: Inputs, size: int, device: torch.device) -> Tensor | None:
    """`size` passes at once, or None for a model that vmap cannot follow.

    Stacking copies of the input would be wrong for a model whose first axis is time, or that
    mixes its rows. vmap assumes nothing, and runs the layers before the first dropout only once.
    """
    passes = torch.vmap(lambda _: forward(model, inputs), randomness="different")
    try:
        with warnings.catch_warnings(action="ignore"), restoring_state(model):
            outputs: Tensor = passes(torch.empty(size, device=device))
    except Exception:  # A fault of the model's own will show again in the plain loop.
        return None
    # Noise that vmap did not see, such as NumPy's, comes back as one pass repeated.
    return outputs if outputs.stride(0) else None


class _UniformMasks(TorchFunctionMode):
    """Torch's own are slow on a CPU, and on CUDA differ between vmap and a lone row."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is functional.dropout and kwargs["training"] and not kwargs["inplace"]:
            return uniform_dropout(args[0], kwargs["p"])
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
