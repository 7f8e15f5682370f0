"""Turning what a user passes to `predict` into the arguments of the model's forward pass."""

import inspect
import itertools
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import (
    DataLoader,
    Dataset,
    RandomSampler,
    SubsetRandomSampler,
    WeightedRandomSampler,
)

from rl_dropout.errors import UserError

_NAMED = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
_SHUFFLERS = (RandomSampler, SubsetRandomSampler, WeightedRandomSampler)


@dataclass(frozen=True)
class Inputs:
    """The arguments of one call of a model."""

    args: tuple[Any, ...] = ()
    kwargs: dict[str, Any] = field(default_factory=dict)

    def map(self, change: Callable[[Any], Any]) -> "Inputs":
        """Change each argument, or each member of one that is a plain tuple, list or dict."""

        def visit(item: Any) -> Any:
            if type(item) in (tuple, list):
                return type(item)(map(visit, item))
            if type(item) is dict:
                return {key: visit(value) for key, value in item.items()}
            return change(item)

        return Inputs(tuple(map(visit, self.args)), visit(self.kwargs))

    def tensors(self) -> list[Tensor]:
        items: list[Any] = []
        self.map(items.append)
        return [item for item in items if isinstance(item, Tensor)]


def batches(model: nn.Module, x: Any) -> Iterator[tuple[Inputs, torch.device]]:
    """The arguments of each call that `x` stands for, and the device that they were moved to."""
    if isinstance(x, Dataset):
        raise UserError("x is a Dataset. Pass a DataLoader of it.")
    if not isinstance(x, DataLoader):
        yield _placed(model, _arguments(model, x))
        return
    if isinstance(x.sampler, _SHUFFLERS) or x.drop_last:
        warnings.warn(
            "The DataLoader shuffles or drops rows, so the prediction's rows will not line up "
            "with the data set's. Make it without shuffle, drop_last or a random sampler.",
            stacklevel=3,
        )
    for batch in x:
        yield _placed(model, _arguments(model, _without_labels(model, batch)))


def _arguments(model: nn.Module, x: Any) -> Inputs:
    if isinstance(x, tuple):
        return Inputs(x)
    if not isinstance(x, Mapping):
        return Inputs((x,))
    signature = _signature(model)
    try:
        signature.bind(**x)
    except TypeError as error:
        if len(signature.parameters) > 1 and not signature.parameters.keys().isdisjoint(x):
            raise UserError(
                f"The keys of x do not fit {type(model).__name__}.forward: {error}."
            ) from error
        return Inputs((x,))  # The model takes the mapping itself.
    return Inputs(kwargs=dict(x))


def _without_labels(model: nn.Module, batch: Any) -> Any:
    """A loader's batch, less the parts that the model has no argument for."""
    parameters = _signature(model).parameters.values()
    named = [parameter for parameter in parameters if parameter.kind in _NAMED]
    if isinstance(batch, Mapping):
        if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
            return batch
        return {p.name: batch[p.name] for p in named if p.name in batch} or batch
    if not isinstance(batch, tuple | list):
        return batch
    required = max(1, sum(parameter.default is parameter.empty for parameter in named))
    if len(batch) > required and len(parameters) > required:
        raise UserError(
            f"The DataLoader's batches have {len(batch)} parts, and part {required + 1} could be "
            f"labels or an optional argument of {type(model).__name__}.forward. Have the loader "
            "give the input alone, or dicts whose keys name the arguments."
        )
    return tuple(batch[:required])


def _signature(model: nn.Module) -> inspect.Signature:
    try:
        return inspect.signature(model.forward)
    except ValueError:  # TorchScript shows none, so assume one argument.
        return inspect.signature(lambda x: x)


def _placed(model: nn.Module, inputs: Inputs) -> tuple[Inputs, torch.device]:
    """The arguments on the model's device. Arrays also take its floating-point type."""
    tensors = itertools.chain(model.parameters(), model.buffers(), inputs.tensors())
    like = next((item for item in tensors if item.is_floating_point()), torch.empty(0))

    def place(item: Any) -> Any:
        if isinstance(item, np.ndarray) and item.dtype.kind in "biufc":
            item = torch.tensor(item.copy(), dtype=like.dtype if item.dtype.kind == "f" else None)
        return item.to(like.device) if isinstance(item, Tensor) else item

    return inputs.map(place), like.device
