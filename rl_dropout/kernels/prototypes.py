"""Finding the nearest of some points, and adding one where none is near."""

import numpy as np

from rl_dropout.kernels.arrays import Floats
from rl_dropout.kernels.draws import Integers
from rl_dropout.kernels.jit import inner_kernel, kernel

NONE = -1
_ZERO = np.float32(0)


@inner_kernel
def _nearest(point: Floats, prototypes: Floats, count: int, distances: Floats) -> int:
    """The first of those within a distance of 1 that is nearest, or NONE."""
    for index in range(count):
        distances[index] = _ZERO
    for axis in range(len(point)):
        for index in range(count):
            gap = prototypes[axis, index] - point[axis]
            distances[index] += gap * gap
    nearest, least = NONE, np.float32(1)
    for index in range(count):
        if distances[index] < least:
            nearest, least = index, distances[index]
    return nearest


@kernel
def join(
    points: Floats, prototypes: Floats, count: int, most: int, distances: Floats, out: Integers
) -> int:
    """Give each point its prototype, of [axes, count]. Returns how many there are then.

    A point with none becomes one, while there are fewer than `most`.
    """
    for row in range(len(points)):
        out[row] = _nearest(points[row], prototypes, count, distances)
        if out[row] == NONE and count < most:
            for axis in range(points.shape[1]):
                prototypes[axis, count] = points[row, axis]
            out[row], count = count, count + 1
    return count
