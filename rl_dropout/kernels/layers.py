"""The layers of an MLP, forward and backward. Every compiled Q-model is made of these.

One network's weights are a flat vector. For each layer it holds a block whose rows are the weights
of each input, the biases and, with LayerNorm, its gains and shifts. Widths are padded with zeros to
suit `matmul`, and padded units stay at zero because they get no gradient.

Inputs come in one of two ways, with the other left empty: `dense` [rows, inputs], or `ones`
[rows, any], which lists where a binary input is 1, ending early at a −1. Both give the same bits.
"""

from typing import Any

import numpy as np
from numba import carray
from numpy.typing import NDArray

from rl_dropout.kernels.arrays import Floats, Indices, address, copy_row, list_ones
from rl_dropout.kernels.draws import MEAN, Integers, apply_dropout, mask_keys
from rl_dropout.kernels.jit import (
    allocating_inner_kernel,
    allocating_kernel,
    inlined_kernel,
    inner_kernel,
    reordering_kernel,
)
from rl_dropout.kernels.matmul import LANES, add_row, affine, affine_of_ones, matmul, transpose_tile

Layers = NDArray[Any]  # Of dtype LAYER.
LAYER = np.dtype(
    [(name, np.int64) for name in ("inputs", "outputs", "height", "width", "start", "has_norm")]
    + [("dropout", np.float64)]
)
BIASES, GAINS, SHIFTS = 0, 1, 2  # A block's rows, counted from its `height`.
NORM_EPSILON = 1e-5

_ZERO, _NO_FLOOR = np.float32(0), np.float32(-np.inf)


@allocating_inner_kernel
def block_of(layers: Layers, index: int, weights: Floats, member: int) -> Floats:
    layer = layers[index]
    rows = layer["height"] + 1 + 2 * layer["has_norm"]
    # Views from an address are not reference-counted, which is most of a view's cost.
    block: Floats = carray(address(weights, member, layer["start"]), (rows, layer["width"]))
    return block


@reordering_kernel
def _normalise(
    sums: Floats, units: int, gains: Floats, shifts: Floats, out: Floats, factors: Floats
) -> None:
    """LayerNorm and ReLU into `out`. `sums` are standardised, by `factors` of 1 / deviation."""
    share = np.float32(1 / units)
    for row in range(len(sums)):
        total = _ZERO
        for unit in range(units):
            total += sums[row, unit]
        mean, squares = total * share, _ZERO
        for unit in range(units):
            squares += (sums[row, unit] - mean) * (sums[row, unit] - mean)
        factor = factors[0, row] = np.float32(1) / np.sqrt(
            squares * share + np.float32(NORM_EPSILON)
        )
        for unit in range(sums.shape[1]):
            sums[row, unit] = (sums[row, unit] - mean) * factor
        for unit in range(sums.shape[1]):
            value = sums[row, unit] * gains[unit] + shifts[unit]
            out[row, unit] = _ZERO if value < 0 else value


@reordering_kernel
def _normalise_backward(
    errors: Floats, standard: Floats, factors: Floats, units: int, gains: Floats, gradient: Floats
) -> None:
    """From the errors after LayerNorm to those before. `gradient` is the gains' and shifts'."""
    share = np.float32(1 / units)
    for unit in range(gradient.shape[1]):
        gradient[0, unit] = gradient[1, unit] = 0
    for row in range(len(errors)):
        for unit in range(units):
            gradient[0, unit] += errors[row, unit] * standard[row, unit]
        for unit in range(units):
            gradient[1, unit] += errors[row, unit]
        total = along = _ZERO
        for unit in range(units):
            total += errors[row, unit] * gains[unit]
            along += errors[row, unit] * gains[unit] * standard[row, unit]
        total, along, factor = total * share, along * share, factors[0, row]
        for unit in range(units):
            scaled = errors[row, unit] * gains[unit]
            errors[row, unit] = factor * (scaled - total - standard[row, unit] * along)


@allocating_inner_kernel
def forward(
    layers: Layers, weights: Floats, member: int, dense: Floats, ones: Indices, keys: Integers
) -> list[Floats]:
    """For each layer: its standardised sums, their factors and its outputs. No keys, no dropout."""
    rows, below, trace = max(len(dense), len(ones)), dense, [dense] * (3 * len(layers))
    for index in range(len(layers)):
        layer, block = layers[index], block_of(layers, index, weights, member)
        extras = block[layer["height"] :]
        floor = _NO_FLOOR if layer["has_norm"] or index == len(layers) - 1 else _ZERO
        out = sums = np.empty((rows, layer["width"]), np.float32)
        if index == 0 and len(ones):
            affine_of_ones(ones, block, sums, extras[BIASES], floor)
        else:
            affine(below[::1], block, sums, layer["inputs"], extras[BIASES], floor)
        if layer["has_norm"]:
            out, factors = np.empty(sums.shape, np.float32), np.empty((1, rows), np.float32)
            _normalise(sums, layer["outputs"], extras[GAINS], extras[SHIFTS], out, factors)
            trace[3 * index], trace[3 * index + 1] = sums, factors
        if layer["dropout"]:
            apply_dropout(out, keys, index, layer["dropout"])
        below = trace[3 * index + 2] = out
    return trace


@inlined_kernel
def backward(
    layers: Layers,
    weights: Floats,
    gradient: Floats,
    member: int,
    dense: Floats,
    ones: Indices,
    trace: list[Floats],
    errors: Floats,
) -> None:
    """Fill the member's gradient, from `forward`'s trace and the gradient for its last outputs."""
    every_row = np.empty((1, len(errors)), np.float32)
    every_row.fill(1)
    for index in range(len(layers) - 1, -1, -1):
        layer, block = layers[index], block_of(layers, index, weights, member)
        slopes, height = block_of(layers, index, gradient, member), layer["height"]
        if layer["has_norm"]:
            standard, factors = trace[3 * index], trace[3 * index + 1]
            gains, of_norm = block[height + GAINS], slopes[height + GAINS :]
            _normalise_backward(errors, standard, factors, layer["outputs"], gains, of_norm)
        below = trace[3 * index - 1] if index else dense
        if index == 0 and len(ones):
            _add_to_rows(ones, errors, slopes[:height])
        else:
            matmul(below.T, errors, slopes[: layer["inputs"]], len(errors))
        matmul(every_row, errors, slopes[height : height + 1], len(errors))
        if index:
            errors = _errors_below(
                block, layer["outputs"], errors, below, layers[index - 1]["dropout"]
            )


@inner_kernel
def _add_to_rows(ones: Indices, errors: Floats, slopes: Floats) -> None:
    flat = slopes.reshape(-1)
    for position in range(len(flat)):  # Far quicker than assigning to a slice.
        flat[position] = 0
    for sample in range(len(ones)):
        for entry in range(ones.shape[1]):
            row = ones[sample, entry]
            if row < 0:
                break
            add_row(slopes, row, errors, sample)


@inlined_kernel
def _errors_below(
    block: Floats, outputs: int, errors: Floats, below: Floats, dropout: float
) -> Floats:
    transposed = np.empty((block.shape[1], below.shape[1]), np.float32)
    for unit in range(0, below.shape[1], LANES):
        for output in range(0, outputs, LANES):
            transpose_tile(block, unit, output, transposed)
    result = np.empty(below.shape, np.float32)
    matmul(errors, transposed, result, outputs)
    # A unit is positive exactly when it was both active and kept, so no mask is stored.
    scale = np.float32(1 / (1 - dropout))
    flat, active = result.reshape(-1), below.reshape(-1)
    for position in range(len(flat)):
        flat[position] *= scale if active[position] > 0 else _ZERO
    return result


@inlined_kernel
def _outputs(
    layers: Layers, weights: Floats, dense: Floats, ones: Indices, keys: Integers, out: Floats
) -> None:
    """Fill [rows, members × outputs], which has no padding."""
    count = layers[-1]["outputs"]
    for member in range(len(weights)):
        last = forward(layers, weights, member, dense, ones, keys)[-1]
        for row in range(len(out)):
            for output in range(count):
                out[row, member * count + output] = last[row, output]


@allocating_kernel
def outputs(layers: Layers, weights: Floats, dense: Floats, ones: Indices, out: Floats) -> None:
    """For a batch, without dropout."""
    _outputs(layers, weights, dense, ones, mask_keys(MEAN, 0), out)


@allocating_kernel
def outputs_at(layers: Layers, weights: Floats, inputs: Floats, draw: int, out: Floats) -> None:
    """For one input, under the masks of a draw's first rows."""
    rows = len(out)
    keys = mask_keys(draw, rows)
    ones = np.empty((rows, len(inputs) // 4), np.int32)
    is_sparse = len(inputs) >= 64 and list_ones(inputs, ones[0])
    dense = np.empty((0 if is_sparse else rows, len(inputs)), np.float32)
    for row in range(len(dense)):
        copy_row(dense, row, inputs.reshape(1, -1), 0)
    for row in range(1, rows if is_sparse else 0):
        copy_row(ones, row, ones, 0)
    _outputs(layers, weights, dense, ones[: rows - len(dense)], keys, out)
