"""The rows of a table that an agent has learned from, in a small form that can be matched."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class LearnedRows(NamedTuple):
    keys: NDArray[np.int64]  # `keys_of` their observations.
    actions: NDArray[np.str_]  # Empty if they are not known.
