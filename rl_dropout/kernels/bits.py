"""Random bits as a pure function of a key and a counter, so there is no generator to save."""

import numpy as np

from rl_dropout.kernels.jit import kernel


@kernel
def derive(key: int, counter: int) -> int:
    """A non-negative 63-bit key from another and a counter: Steele, Lea and Flood's SplitMix64."""
    bits = np.uint64(key) + (np.uint64(counter) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(1))  # type: ignore[return-value]


@kernel
def uniform(key: int, counter: int) -> np.float32:
    """A number in [0, 1), from MurmurHash3's 32-bit finaliser, which vectorises in a loop."""
    bits = np.uint32(np.uint32(key) + np.uint32(counter) * np.uint32(0x9E3779B9))
    bits = np.uint32(np.uint32(bits ^ (bits >> np.uint32(16))) * np.uint32(0x85EBCA6B))
    bits = np.uint32(np.uint32(bits ^ (bits >> np.uint32(13))) * np.uint32(0xC2B2AE35))
    return np.float32(np.int32(bits >> np.uint32(8))) * np.float32(2.0**-24)
