"""Everything random about a pass or a batch, as a function of one integer: the draw.

Both learners use these functions, so the same draw means the same masks and rows to both.
"""

import numpy as np
from numpy.typing import NDArray

from rl_dropout.kernels.arrays import Floats
from rl_dropout.kernels.bits import derive, uniform
from rl_dropout.kernels.jit import allocating_kernel, constants, kernel

Integers = NDArray[np.int64]
Draws = tuple[int, int, int]

MEAN, IN_ORDER = -1, -2  # The draws that ask for no noise, and for each member in turn.
BATCH, PREDICTION, TARGET, SELECTION = constants(4)  # The draws that one update derives.


@kernel
def pass_draws(draw: int, is_stochastic: bool, is_fresh: bool, is_shared: bool) -> Draws:
    """The draws of an update's prediction, its target, and double Q-learning's choice."""
    if not is_stochastic:
        return MEAN, MEAN, MEAN
    prediction = derive(draw, PREDICTION)
    if is_fresh:
        return prediction, derive(draw, TARGET), derive(draw, SELECTION)
    later = prediction if is_shared else MEAN
    return prediction, later, later


@allocating_kernel
def choices(draw: int, count: int, options: int) -> Integers:
    """`count` indices below `options`, with replacement."""
    indices = np.empty(count, np.int64)
    for position in range(count):
        indices[position] = (position if draw == IN_ORDER else derive(draw, position)) % options
    return indices


@allocating_kernel
def mask_keys(draw: int, rows: int) -> Integers:
    """The key of each row's masks. MEAN has none."""
    keys = np.empty(0 if draw == MEAN else rows, np.int64)
    for row in range(len(keys)):
        keys[row] = derive(draw, row)
    return keys


@kernel
def apply_dropout(activations: Floats, keys: Integers, layer: int, probability: float) -> None:
    """Zero each unit with `probability` and scale up the others, in place."""
    threshold, scale = np.float32(probability), np.float32(1 / (1 - probability))
    for row in range(len(keys)):
        key = derive(keys[row], layer)
        for unit in range(activations.shape[1]):
            is_kept = uniform(key, unit) >= threshold
            activations[row, unit] *= scale if is_kept else np.float32(0)


@allocating_kernel
def noise_factors(draw: int, count: int) -> Floats:
    """The signed square roots of standard normal numbers, which come from Box and Muller."""
    factors = np.empty(count, np.float32)
    for index in range(count):
        radius = np.sqrt(np.float32(-2) * np.log(np.float32(1) - uniform(draw, 2 * index)))
        normal = radius * np.cos(np.float32(2 * np.pi) * uniform(draw, 2 * index + 1))
        factors[index] = np.copysign(np.sqrt(abs(normal)), normal)
    return factors


@allocating_kernel
def coin_flips(key: int, ids: Integers, members: int) -> NDArray[np.float64]:
    """[members, ids] of ±1, the same whenever an id comes again."""
    flips = np.empty((members, len(ids)))
    for member in range(members):
        for at in range(len(ids)):
            flips[member, at] = 1 - 2 * (derive(derive(key, ids[at]), member) & 1)
    return flips
