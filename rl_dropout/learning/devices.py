"""Choosing a device, and getting arrays onto it."""

import logging
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from rl_dropout.errors import UserError, advice_for
from rl_dropout.learning.models.base import QModel
from rl_dropout.learning.types import Array

# Below this many weights, launching a GPU's operations should take longer than a core needs for
# the whole update. The crossover is an estimate, and has not been measured.
LARGE_NETWORK = 1_000_000

logger = logging.getLogger(__name__)


def need_for_gpu(model: QModel) -> str:
    """Why `auto` would take a GPU for this model, or nothing if it would not."""
    if model.spec.has_pictures:
        return "images"
    weights = sum(parameter.numel() for parameter in model.parameters() if parameter.requires_grad)
    return "a large network" if weights >= LARGE_NETWORK else ""


def place(model: QModel, device: str, backend: str) -> torch.device:
    if device != "auto":
        require_device(device)
        return torch.device(device)
    if backend != "compiled" and need_for_gpu(model) and torch.cuda.is_available():
        if not (reason := why_unusable("cuda")):
            return torch.device("cuda")
        logger.warning("The run takes the CPU, as %s.", reason)
    return torch.device("cpu")


def why_unusable(device: str) -> str:
    """Or nothing. `is_available` is true even of a GPU that this build has no kernels for."""
    try:
        torch.ones(1, device=device).add(1).item()
    except Exception as error:  # Its type depends on the build and the device.
        if advice_for(error):  # It is only full, which must not move a run in silence.
            raise
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        return f"torch {torch.__version__} cannot use {device} here: {cause}"
    return ""


def require_device(device: str) -> None:
    if not torch.get_device_module(device).is_available():
        raise UserError(
            f"The device {device} was asked for, but torch {torch.__version__} finds none "
            "on this machine. Use --device cpu."
        )
    if reason := why_unusable(device):
        raise UserError(f"{reason}. Install a build for this GPU, or use --device cpu.")


def has_bfloat16(device: torch.device) -> bool:
    """In a processor's own instructions. Without them it is slower than float32."""
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def upload(arrays: Sequence[Array], device: torch.device) -> list[Tensor]:
    """In one transfer. With CUDA, it does not wait for the work that is queued."""
    tensors = [torch.from_numpy(np.ascontiguousarray(array)) for array in arrays]
    if device.type == "cpu":
        return tensors
    if not all(map(_fits_floats, tensors)):
        return [tensor.to(device) for tensor in tensors]
    packed, places = pack(tensors)
    if device.type == "cuda":  # Only pinned memory is known to outlive a copy that does not wait.
        return unpack(packed.pin_memory().to(device, non_blocking=True), places, tensors)
    return unpack(packed.to(device), places, tensors)


def _fits_floats(tensor: Tensor) -> bool:
    """Whole numbers above 2²⁴ do not, as a key for a user's noise may be."""
    is_wide = not tensor.is_floating_point() and tensor.element_size() > 2
    return not is_wide or torch.equal(tensor.float().to(tensor.dtype), tensor)


def pack(tensors: list[Tensor]) -> tuple[Tensor, list[slice]]:
    """As floats, which hold actions and flags exactly. With images, as the bytes of all."""
    unit = torch.uint8 if any(tensor.dtype == torch.uint8 for tensor in tensors) else torch.float32
    parts, places, end = [], [], 0
    for tensor in tensors:
        flat = tensor.flatten()
        part = (
            flat
            if flat.dtype == unit
            else flat.float().clone(memory_format=torch.contiguous_format).view(unit)
        )
        padding = -len(part) % 4  # So that the floats after an image stay aligned.
        parts += [part, part.new_zeros(padding)]
        places.append(slice(end, end + len(part)))
        end += len(part) + padding
    return torch.cat(parts), places


def unpack(packed: Tensor, places: list[slice], likes: list[Tensor]) -> list[Tensor]:
    tensors = []
    for place, like in zip(places, likes, strict=True):
        part = packed[place]
        if packed.dtype == torch.uint8 and like.dtype != torch.uint8:
            part = part.view(torch.float32)
        tensors.append(part.to(like.dtype).reshape(like.shape))
    return tensors
