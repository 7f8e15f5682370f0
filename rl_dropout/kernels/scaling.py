"""Standardising features by their running moments."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rl_dropout.kernels.arrays import Floats
from rl_dropout.kernels.jit import kernel

Doubles = NDArray[np.float64]

MEANS, SQUARES, NOT_BINARY = 0, 1, 2  # Rows of the moments.
SHIFT, GAIN = 0, 1  # Rows of the transform.
CLIP = 10.0  # Deviations. A feature that leaps can then do no harm until it is scaled anew.
DRIFT = 2.0  # A scale is kept until it is wrong by this factor, as each change jolts the network.


@kernel
def accumulate(moments: Doubles, observation: NDArray[Any], count: int) -> None:
    """Welford's update, with observation number `count`."""
    share = 1 / count
    for at in range(len(observation)):
        value = np.float64(observation[at])
        gap = value - moments[MEANS, at]
        moments[MEANS, at] += gap * share
        moments[SQUARES, at] += gap * (value - moments[MEANS, at])
        moments[NOT_BINARY, at] += value * value != value


@kernel
def refit(moments: Doubles, count: int, transform: Doubles, is_settled: bool, kept: float) -> None:
    """Binary features are left alone, and a constant one is 0.

    A scale that has drifted too far is put back to the share `kept` of the drift that is allowed.
    """
    for at in range(moments.shape[1]):
        if not moments[NOT_BINARY, at]:
            continue
        mean, deviation = moments[MEANS, at], math.sqrt(moments[SQUARES, at] / count)
        gain = 1 / deviation if deviation > 1e-12 * abs(mean) else 0.0
        old_shift, old_gain = transform[SHIFT, at], transform[GAIN, at]
        fits = gain / DRIFT <= old_gain <= gain * DRIFT and abs(mean - old_shift) * gain <= DRIFT
        if not (is_settled and fits):
            reach, factor = kept * DRIFT * deviation, DRIFT**kept
            transform[SHIFT, at] = min(max(old_shift, mean - reach), mean + reach)
            transform[GAIN, at] = min(max(old_gain, gain / factor), gain * factor)


@kernel
def standardise(values: NDArray[Any], transform: Doubles, out: Floats) -> None:
    """Any number of observations, end to end."""
    size = transform.shape[1]
    for start in range(0, len(values), size):
        for at in range(size):
            value = (values[start + at] - transform[SHIFT, at]) * transform[GAIN, at]
            out[start + at] = -CLIP if value < -CLIP else CLIP if value > CLIP else value
