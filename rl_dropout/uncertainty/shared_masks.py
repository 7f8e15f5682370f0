"""Passes in which every row meets the same noise, so that each pass is one function.

Pass t of a row is the model's output for that row alone, with the generator at the t-th seed.
That needs no knowledge of where, or along which axes, a model draws its noise.
"""

import warnings
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from rl_dropout.errors import UserError
from rl_dropout.uncertainty.branches import WithoutDropout
from rl_dropout.uncertainty.inputs import Inputs
from rl_dropout.uncertainty.sampling import (
    agree,
    forward,
    noisy_pass,
    restoring_state,
    sampling,
    seeded,
)


def shared_passes(model: nn.Module, inputs: Inputs, count: int, device: torch.device) -> Tensor:
    """Call it inside `sampling`, whose seed decides the functions."""
    seeds = torch.randint(2**62, (count,), device="cpu").tolist()
    columns = _row_tensors(inputs)
    rows = len(columns[0])

    def one_row(*cells: Tensor) -> Tensor:
        return forward(model, _batch_of_one(inputs, columns, cells))

    def alone(row: int, seed: int) -> Tensor:
        with seeded(seed, device):
            return one_row(*(column[row] for column in columns))

    def in_turn(seed: int) -> Tensor:
        return torch.stack([alone(row, seed) for row in range(rows)])

    def at_once(seed: int) -> Tensor:
        with seeded(seed, device), warnings.catch_warnings(action="ignore"):
            outputs: Tensor = torch.vmap(one_row, randomness="same")(*columns)
        return outputs

    shape = noisy_pass(model, inputs, device).shape
    if not (shape[:1] == (rows,) and _has_separate_rows(model, inputs, device)):
        raise _cannot_share(
            f"{type(model).__name__} mixes its rows, or does not keep them along the first axis",
            "Put the rows first in its input and output, or leave out shared_masks.",
        )
    last = alone(-1, seeds[0])
    if not agree(last, alone(-1, seeds[0])):
        raise _cannot_share(f"{type(model).__name__} has noise that torch's seed does not set")
    try:
        with restoring_state(model):
            one_pass = at_once if agree(at_once(seeds[0])[-1], last) else in_turn
    except Exception:  # vmap cannot follow the model.
        one_pass = in_turn
    outputs = last.new_empty(count, *shape)
    for index, seed in enumerate(seeds):
        outputs[index] = one_pass(seed).reshape(shape)
    return outputs


def require_one_row_shape(first: Inputs, later: Inputs) -> None:
    """A mask drawn for one shape does not fit another."""
    shapes = [[tuple(t.shape[1:]) for t in inputs.tensors()] for inputs in (first, later)]
    if shapes[0] != shapes[1]:
        raise _cannot_share(
            f"one batch has rows of shape {shapes[0]} and another of {shapes[1]}",
            "Pad all batches to one size, or leave out shared_masks.",
        )


def _row_tensors(inputs: Inputs) -> list[Tensor]:
    """The arguments that are as long as the first. The others go whole to every row."""
    tensors = [tensor for tensor in inputs.tensors() if tensor.ndim]
    if not tensors or not len(tensors[0]):
        raise _cannot_share("x holds no tensor with rows")
    return [tensor for tensor in tensors if len(tensor) == len(tensors[0])]


def _batch_of_one(inputs: Inputs, columns: Sequence[Tensor], cells: Sequence[Tensor]) -> Inputs:
    swaps = {id(column): cell[None] for column, cell in zip(columns, cells, strict=True)}
    return inputs.map(lambda item: swaps.get(id(item), item))


def _has_separate_rows(model: nn.Module, inputs: Inputs, device: torch.device) -> bool:
    """Whether, with the noise off, a row gives alone what it gives in its batch."""
    columns = _row_tensors(inputs)
    everything = {type(module) for module in model.modules()}
    with sampling(model, 0, device, except_in=everything), WithoutDropout():
        whole = forward(model, inputs)
        is_quiet = agree(whole, forward(model, inputs))  # Some noise has no switch.
        pieced = whole.clone()
        for row in (0, -1):
            single = _batch_of_one(inputs, columns, [column[row] for column in columns])
            try:
                pieced[row] = forward(model, single).reshape(whole.shape[1:])
            except (RuntimeError, ValueError, IndexError):  # The shapes do not fit.
                return False
    return not is_quiet or agree(whole, pieced)


def _cannot_share(reason: str, fix: str = "Leave out shared_masks.") -> UserError:
    return UserError(f"Masks cannot be shared: {reason}. {fix}")
