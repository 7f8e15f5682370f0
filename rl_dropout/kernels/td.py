"""The forward pass and the Q-learning update of a dropout MLP, compiled.

This mirrors `TorchLearner.update`, and a test holds the two equal. Widths and row counts are
padded with zeros to suit `matmul`; padded units stay at zero because they get no gradient.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import carray
from numpy.typing import NDArray

from rl_dropout.kernels.arrays import CACHE_LINE, Floats, address, copy_row, prefetch
from rl_dropout.kernels.bits import derive
from rl_dropout.kernels.draws import (
    BATCH,
    MEAN,
    PREDICTION,
    SELECTION,
    TARGET,
    Integers,
    apply_dropout,
    choices,
    mask_keys,
    prior_signs,
)
from rl_dropout.kernels.jit import constants, kernel
from rl_dropout.kernels.matmul import LANES, TILE_ROWS, affine, matmul

# The rows of Network.store. Each holds one value for every parameter.
ONLINE, TARGET_COPY, PRIOR, GRADIENT, DECAY, FIRST_MOMENT, SECOND_MOMENT = constants(7)
STORE_ROWS = 7
_AS_IT_IS, _TRANSPOSED = constants(2)

LAYER = np.dtype(
    [(name, np.int64) for name in ("inputs", "padded_inputs", "padded_outputs", "start")]
    + [("dropout", np.float64)]
)

_ZERO, _ONE = np.float32(0), np.float32(1)
_NEGLIGIBLE = np.float32(1e-30)  # Flushed to zero: denormal numbers are slow on many processors.


# numba takes a plain tuple from Python several times faster than a named one.
Fields = tuple[Any, ...]


class Network(NamedTuple):
    store: Floats
    layers: NDArray[Any]  # Of dtype LAYER. From `start`: weights [inputs, outputs], then biases.
    actions: int
    pool_key: int
    pool_size: int
    prior_scale: float


class Rule(NamedTuple):
    batch_size: int
    gamma: float
    largest_slope: float  # Of the loss: 1 for Huber's, infinite for the squared error.
    double_q: bool
    shares_draw: bool
    mean_targets: bool
    target_row: int
    max_grad_norm: float
    learning_rate: float
    adam: bool
    beta1: float
    beta2: float
    epsilon: float


@kernel
def _weights(network: Network, row: int, index: int) -> tuple[Floats, Floats]:
    layer = network.layers[index]
    height, width = layer["padded_inputs"], layer["padded_outputs"]
    # Views from an address are not reference-counted, which is most of a view's cost.
    block = carray(address(network.store, row, layer["start"]), (height + 1, width))
    return block[:height], block[height]


@kernel
def _prefetch_rows(observations: Floats, rows: Integers) -> None:
    """A replay outgrows the cache. Once a long row is being read, the processor fetches ahead."""
    length = min(observations.strides[0] + CACHE_LINE, 5 * CACHE_LINE)
    for row in rows:
        for offset in range(0, length, CACHE_LINE):
            prefetch(observations, row, offset)


@kernel
def _gather(
    network: Network, observations: Floats, rows: Integers
) -> tuple[Floats, Integers, bool]:
    """The padded inputs; the flat positions of their nonzeros; whether those are few enough."""
    height = -(-len(rows) // TILE_ROWS) * TILE_ROWS
    inputs = np.zeros((height, network.layers[0]["padded_inputs"]), np.float32)
    for row in range(len(rows)):
        copy_row(inputs, row, observations, rows[row])
    flat = inputs.reshape(-1)
    words = flat.view(np.uint64)
    entries, count = np.empty(len(flat) // 16 + LANES, np.int64), 0
    for block in range(len(flat) // LANES):
        if words[4 * block] | words[4 * block + 1] | words[4 * block + 2] | words[4 * block + 3]:
            for position in range(block * LANES, (block + 1) * LANES):
                entries[count] = position
                count += flat[position] != 0
            if count > len(flat) // 16:
                return inputs, entries, False
    return inputs, entries[:count], True


@kernel
def _sparse_matmul(
    inputs: Floats, entries: Integers, right: Floats, out: Floats, orientation: int
) -> None:
    """out = inputs @ right, or inputs.T @ right, from the nonzero entries alone."""
    out[:] = 0
    for entry in entries:
        row, column = divmod(entry, inputs.shape[1])
        value = inputs[row, column]
        if orientation == _TRANSPOSED:
            row, column = column, row
        for unit in range(out.shape[1]):
            out[row, unit] += value * right[column, unit]


@kernel
def _forward(
    network: Network, row: int, batch: tuple[Floats, Integers, bool], keys: Integers
) -> list[Floats]:
    """The inputs and every layer's outputs, under one row of the store. No keys, no dropout."""
    inputs, entries, is_sparse = batch
    activations = [inputs]
    for index in range(len(network.layers)):
        weights, biases = _weights(network, row, index)
        out = np.empty((len(inputs), len(biases)), np.float32)
        if index == 0 and is_sparse:
            _sparse_matmul(inputs, entries, weights, out, _AS_IT_IS)
            for sample in range(len(out)):
                for unit in range(len(biases)):
                    value = out[sample, unit] + biases[unit]
                    out[sample, unit] = _ZERO if value < 0 else value
        else:
            floor = _ZERO if index < len(network.layers) - 1 else np.float32(-np.inf)
            affine(activations[-1], weights, out, network.layers[index]["inputs"], biases, floor)
        if network.layers[index]["dropout"]:
            apply_dropout(out, keys, index, network.layers[index]["dropout"])
        activations.append(out)
    return activations


@kernel
def _q_values(
    network: Network, row: int, batch: tuple[Floats, Integers, bool], draw: int
) -> list[Floats]:
    """As `_forward` for a draw, with any prior added to the last layer."""
    masked_rows = len(batch[0]) if draw != MEAN or network.pool_size else 0
    keys = mask_keys(draw, masked_rows, network.pool_key, network.pool_size)
    activations = _forward(network, row, batch, keys)
    if network.prior_scale:
        values, prior = activations[-1], _forward(network, PRIOR, batch, keys)[-1]
        signs = prior_signs(draw, len(values), network.pool_size)
        for sample in range(len(values)):
            scale = signs[sample] * np.float32(network.prior_scale)
            for action in range(network.actions):
                values[sample, action] += scale * prior[sample, action]
    return activations


@kernel
def values(network_fields: Fields, observation: Floats, draw: int, count: int) -> Floats:
    """[count, actions], as `Learner.values`."""
    network = Network(*network_fields)
    members = network.pool_size if draw == MEAN and network.pool_size else 1
    batch = _gather(network, observation.reshape(1, -1), np.zeros(count * members, np.int64))
    padded = _q_values(network, ONLINE, batch, draw)[-1]
    result = np.zeros((count, network.actions), np.float32)
    for sample in range(count * members):
        for action in range(network.actions):
            result[sample // members, action] += padded[sample, action] / np.float32(members)
    return result


@kernel
def _backward(
    network: Network,
    batch: tuple[Floats, Integers, bool],
    activations: list[Floats],
    errors: Floats,
) -> None:
    """Fill the store's gradient, given the loss's gradient for the last layer's outputs."""
    ones = np.ones((TILE_ROWS, len(errors)), np.float32)
    for index in range(len(network.layers) - 1, -1, -1):
        below = activations[index]
        weight_gradient, bias_gradient = _weights(network, GRADIENT, index)
        if index == 0 and batch[2]:
            _sparse_matmul(below, batch[1], errors, weight_gradient, _TRANSPOSED)
        else:
            height = -(-network.layers[index]["inputs"] // TILE_ROWS) * TILE_ROWS
            matmul(below.T, errors, weight_gradient[:height], len(errors))
        column_sums = np.empty((TILE_ROWS, len(bias_gradient)), np.float32)
        matmul(ones, errors, column_sums, len(errors))
        copy_row(bias_gradient.reshape(1, -1), 0, column_sums, 0)
        if index == 0:
            break
        weights = _weights(network, ONLINE, index)[0]
        is_last = index == len(network.layers) - 1
        outputs = network.actions if is_last else network.layers[index + 1]["inputs"]
        transposed = np.empty((outputs, len(weights)), np.float32)
        for output in range(outputs):
            for unit in range(len(weights)):
                transposed[output, unit] = weights[unit, output]
        errors_below = np.empty_like(below)
        matmul(errors, transposed, errors_below, outputs)
        # A unit is positive exactly when it was both active and kept, so no mask is stored.
        scale = np.float32(1 / (1 - network.layers[index - 1]["dropout"]))
        flat, active = errors_below.reshape(-1), below.reshape(-1)
        for position in range(len(flat)):
            flat[position] *= scale if active[position] > 0 else _ZERO
        errors = errors_below


@kernel
def _flushed(value: np.float32) -> np.float32:
    return _ZERO if abs(value) < _NEGLIGIBLE else value


@kernel
def _norm(vector: Floats) -> float:
    sums = np.zeros(LANES)  # A sum for each lane, as one running sum could not be vectorised.
    for block in range(len(vector) // LANES):
        for lane in range(LANES):
            sums[lane] += np.float64(vector[block * LANES + lane]) ** 2
    return math.sqrt(sums.sum())


@kernel
def _descend(store: Floats, rule: Rule, updates: int) -> None:
    weights, gradient, decay = store[ONLINE], store[GRADIENT], store[DECAY]
    clip = _ONE
    if rule.max_grad_norm:
        clip = np.float32(min(1.0, rule.max_grad_norm / (_norm(gradient) + 1e-6)))
    if not rule.adam:
        rate = np.float32(rule.learning_rate)
        for at in range(len(weights)):
            slope = clip * gradient[at] + decay[at] * weights[at]
            weights[at] = _flushed(weights[at] - rate * slope)
        return
    first, second = store[FIRST_MOMENT], store[SECOND_MOMENT]
    rate = np.float32(rule.learning_rate / (1 - rule.beta1 ** float(updates)))
    correction = np.float32(1 / math.sqrt(1 - rule.beta2 ** float(updates)))
    first_gain, second_gain = np.float32(1 - rule.beta1), np.float32(1 - rule.beta2)
    epsilon = np.float32(rule.epsilon)
    for at in range(len(weights)):
        slope = clip * gradient[at] + decay[at] * weights[at]
        mean = _flushed(first[at] + first_gain * (slope - first[at]))
        square = _flushed(second[at] + second_gain * (slope * slope - second[at]))
        first[at], second[at] = mean, square
        weights[at] = _flushed(weights[at] - rate * mean / (np.sqrt(square) * correction + epsilon))


@kernel
def update(
    network_fields: Fields,
    rule_fields: Fields,
    replay: Fields,
    stored: int,
    draw: int,
    updates: int,
) -> float:
    """Make update number `updates`, counting from 1. Returns its loss."""
    network, rule = Network(*network_fields), Rule(*rule_fields)
    observations, actions, rewards, next_observations, terminated = replay
    rows = choices(derive(draw, BATCH), rule.batch_size, stored)
    _prefetch_rows(next_observations, rows)
    prediction_draw = derive(draw, PREDICTION)
    target_draw, selection_draw = derive(draw, TARGET), derive(draw, SELECTION)
    if rule.shares_draw or rule.mean_targets:
        target_draw = selection_draw = prediction_draw if rule.shares_draw else MEAN

    next_batch = _gather(network, next_observations, rows)
    _prefetch_rows(observations, rows)
    for row in rows:
        prefetch(actions, row, 0)
        prefetch(rewards, row, 0)
        prefetch(terminated, row, 0)
    ranking = next_values = _q_values(network, rule.target_row, next_batch, target_draw)[-1]
    if rule.double_q:
        ranking = _q_values(network, ONLINE, next_batch, selection_draw)[-1]
    batch = _gather(network, observations, rows)
    activations = _q_values(network, ONLINE, batch, prediction_draw)

    predictions, loss = activations[-1], 0.0
    errors = np.zeros(predictions.shape, np.float32)
    for sample, row in enumerate(rows):
        best = 0
        for action in range(1, network.actions):
            best = action if ranking[sample, action] > ranking[sample, best] else best
        future = 0.0 if terminated[row] else next_values[sample, best]
        error = predictions[sample, actions[row]] - (rewards[row] + rule.gamma * future)
        slope = math.copysign(min(abs(error), rule.largest_slope), error)
        loss += slope * (error - slope / 2)
        errors[sample, actions[row]] = slope / len(rows)

    _backward(network, batch, activations, errors)
    _descend(network.store, rule, updates)
    return loss / len(rows)
