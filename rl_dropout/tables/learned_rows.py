"""The rows of a log that an agent has learned from, in a form that is small and can be matched."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class LearnedRows(NamedTuple):
    keys: NDArray[np.uint64]  # Of their observations.
    actions: NDArray[np.str_]


def keys_of(observations: NDArray[Any]) -> NDArray[np.uint64]:
    """A hash of each. Whole numbers give the same sum however the rows are batched."""
    bits = np.ascontiguousarray(observations, np.float32).view(np.uint32)
    return bits @ np.random.default_rng(0).integers(2**64, size=bits.shape[1], dtype=np.uint64)
