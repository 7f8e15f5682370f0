"""The format of `checkpoint.pt`, `best.pt` and the bundled agents. Reading one runs no code."""

import contextlib
import warnings
import zipfile
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

from rl_dropout.errors import UserError, advice_for
from rl_dropout.files import replacing
from rl_dropout.learning.devices import why_unusable
from rl_dropout.storage.upgrades import FORMAT, upgraded

_PRODUCT = "rl-dropout"
_ARRAY = "numpy array"  # The only key of a table that stands for an array,
_QUEUE = "collections.deque"  # for a deque,
_NO_BYTES = "empty bytes"  # for b"",
_PLACED = "tensor and device"  # or for a user's tensor that is not on the CPU.


def write(path: Path, content: dict[str, Any]) -> None:
    packed = {"product": _PRODUCT, "format": FORMAT, **_packed(content)}
    with replacing(path) as file:
        try:
            torch.save(packed, file)
        except RuntimeError as error:  # torch hides a failed write behind an error of its own.
            raise error.__context__ or error from None


def read(path: Path, device: str = "auto") -> dict[str, Any]:
    """A user's tensors that were on a GPU go to `device`, or by default back where they were."""
    if not path.is_file():
        inner = min(path.parent.glob(f"*/*/{path.name}"), default=None)  # As in a study.
        advice = f" Name one run, such as {inner.parent}." if inner else ""
        raise UserError(f"There is no saved run at {path.parent}: {path.name} is missing.{advice}")
    try:
        with zipfile.ZipFile(path) as archive:  # torch itself does not verify the checksums.
            is_intact = archive.testzip() is None
        with warnings.catch_warnings(action="ignore"):
            content = torch.load(path, map_location="cpu", weights_only=True) if is_intact else None
    except PermissionError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    except Exception:  # A foreign file can fail in any way.
        content = None
    if not isinstance(content, dict) or content.get("product") != _PRODUCT:
        raise UserError(f"{path} is cut off or damaged, or is not an rl-dropout checkpoint.")
    with interpreting(path):
        return upgraded("checkpoint", _unpacked(content, device), path)


@contextlib.contextmanager
def interpreting(path: Path) -> Iterator[None]:
    """Report content that does not fit, such as weights of another shape, in a line."""
    try:
        yield
    except UserError:
        raise
    except (KeyError, IndexError, TypeError, ValueError, RuntimeError) as error:
        cause = " ".join(f"{type(error).__name__}: {error}".split())[:300]
        damaged = f"{path} is damaged or does not fit this agent ({cause})."
        raise UserError(advice_for(error) or damaged) from error


def require_savable(state: Any) -> None:
    _packed(state)


def _packed(value: Any) -> Any:
    """`value` in the types that `weights_only` loading accepts."""
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return {_ARRAY: torch.from_numpy(np.require(value, requirements=["C", "W"]))}
    if isinstance(value, dict):
        return {_packed(key): _packed(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(_packed, value))
    if isinstance(value, set):
        return set(map(_packed, value))
    if isinstance(value, deque):
        return {_QUEUE: (_packed(list(value)), value.maxlen)}
    if isinstance(value, torch.Tensor) and not value.is_cpu:
        return {_PLACED: (value.cpu(), str(value.device))}
    if type(value) is bytes:  # torch refuses to load empty ones.
        return value or {_NO_BYTES: None}
    if value is None or type(value) in (bool, int, float, str) or isinstance(value, torch.Tensor):
        return value
    raise UserError(
        f"A {type(value).__name__} cannot be saved safely. The state of a policy or a bonus may "
        "hold numbers, text, bytes, lists, tuples, dicts, sets, deques, arrays and tensors."
    )


def _unpacked(value: Any, device: str) -> Any:
    if isinstance(value, dict):
        if _ARRAY in value:
            return value[_ARRAY].numpy()
        if _QUEUE in value:
            return deque(*_unpacked(value[_QUEUE], device))
        if _NO_BYTES in value:
            return b""
        if _PLACED in value:
            tensor, former = value[_PLACED]
            device = former if device == "auto" else device
            placed = tensor.detach().to("cpu" if why_unusable(device) else device)
            return placed.requires_grad_(tensor.requires_grad)
        return {key: _unpacked(item, device) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_unpacked(item, device) for item in value)
    return value
