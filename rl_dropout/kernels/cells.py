"""The cell that an observation falls in, as a hash."""

import math

from rl_dropout.kernels.arrays import Floats
from rl_dropout.kernels.bits import derive
from rl_dropout.kernels.jit import constants, kernel

# A grid has these columns, and a row for each feature.
UNIT, SHIFT, EVEN, GROWING = range(4)
[_ZERO] = constants(1)


@kernel
def cell_of(values: Floats, grid: Floats) -> int:
    """Each feature is cut into even steps, and also into steps that grow with its size."""
    key = _ZERO
    for index in range(len(grid)):
        if values[index] == 0:  # Cells are numbered from that of zero, so zeros cost nothing.
            continue
        value, shift = values[index] * grid[index, UNIT], grid[index, SHIFT]
        even = math.floor(min(max(value * grid[index, EVEN] + shift, -1e18), 1e18))
        growing = _ZERO
        if grid[index, GROWING]:
            growing = math.floor(grid[index, GROWING] * math.asinh(8 * value))
        if even or growing:
            key = derive(derive(derive(key, index), even), growing)
    return derive(key, _ZERO)
