"""SGD and Adam, with weight decay. Each row of the arrays is a member, and is clipped alone."""

import math
from typing import Any

import numpy as np

from rl_dropout.kernels.arrays import Floats
from rl_dropout.kernels.jit import inner_kernel, kernel, reordering_kernel

ADAM_BETAS = (0.9, 0.999)
ADAM_EPSILON = 1e-8

# The first axis of the store that these take. Each entry is [members, parameters].
ONLINE, TARGET_COPY, GRADIENT, FIRST_MOMENT, SECOND_MOMENT = range(5)

_BLOCK = 64
_ZERO = np.float32(0)
_NEGLIGIBLE = np.float32(1e-30)  # Flushed to zero: denormal numbers are slow on many processors.


@inner_kernel
def _flushed(value: np.float32) -> np.float32:
    return _ZERO if abs(value) < _NEGLIGIBLE else value


@reordering_kernel
def _clipping(gradient: Floats, largest_norm: float) -> np.float32:
    if not largest_norm:
        return np.float32(1)
    squares = 0.0
    for at in range(len(gradient)):
        squares += np.float64(gradient[at]) * gradient[at]
    return np.float32(min(1.0, largest_norm / (math.sqrt(squares) + 1e-6)))


@kernel
def sgd(store: Floats, decay: Floats, learning_rate: float, largest_norm: float, _: int) -> None:
    rate = np.float32(learning_rate)
    for member in range(store.shape[1]):
        weights, gradient = store[ONLINE, member], store[GRADIENT, member]
        clip = _clipping(gradient, largest_norm)
        for at in range(len(weights)):
            slope = clip * gradient[at] + decay[at] * weights[at]
            weights[at] = _flushed(weights[at] - rate * slope)


@kernel
def adam(
    store: Floats, decay: Floats, learning_rate: float, largest_norm: float, step: int
) -> None:
    beta1, beta2 = ADAM_BETAS
    rate = np.float32(learning_rate / (1 - beta1 ** float(step)))
    correction = np.float32(1 / math.sqrt(1 - beta2 ** float(step)))
    first_gain, second_gain = np.float32(1 - beta1), np.float32(1 - beta2)
    epsilon = np.float32(ADAM_EPSILON)
    for member in range(store.shape[1]):
        weights, gradient = store[ONLINE, member], store[GRADIENT, member]
        first, second = store[FIRST_MOMENT, member], store[SECOND_MOMENT, member]
        clip = _clipping(gradient, largest_norm)
        start: Any = np.int64(0)  # A plain 0 would have a type of its own.
        while start < len(weights):
            end = len(weights) if decay[0] else _end_of_stretch(gradient, second, start)
            for at in range(np.uint64(start), np.uint64(end)):  # Unsigned, so it vectorises.
                slope = clip * gradient[at] + decay[at] * weights[at]
                mean = _flushed(first[at] + first_gain * (slope - first[at]))
                square = _flushed(second[at] + second_gain * (slope * slope - second[at]))
                first[at], second[at] = mean, square
                change = rate * mean / (np.sqrt(square) * correction + epsilon)
                weights[at] = _flushed(weights[at] - change)
            start = end + _BLOCK


@inner_kernel
def _end_of_stretch(gradient: Floats, second: Floats, start: int) -> int:
    """Where the next block begins that has never had a gradient, as for an input never seen."""
    for block in range(start, len(gradient) - _BLOCK, _BLOCK):
        if second[block] == 0:
            moved = 0
            for at in range(np.uint64(block), np.uint64(block + _BLOCK)):
                moved += (gradient[at] != 0) | (second[at] != 0)
            if not moved:
                return block
    return len(gradient)
