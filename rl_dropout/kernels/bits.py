"""Random bits as a pure function of a key and a counter, so there is no generator to save."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from rl_dropout.kernels.jit import kernel


@kernel
def derive(key: int, counter: int) -> int:
    """A non-negative 63-bit key from another and a counter: Steele, Lea and Flood's SplitMix64."""
    bits = np.uint64(key) + (np.uint64(counter) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(1))  # type: ignore[return-value]


@intrinsic  # type: ignore[untyped-decorator]
def _hash_24_bits(_: Any, key: Any, counter: Any) -> Any:
    """MurmurHash3's finaliser. numba would widen each step to 64 bits, and halve the speed."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word = arguments[0].type
        bits = builder.add(arguments[0], builder.mul(arguments[1], word(0x9E3779B9)))
        for shift, multiplier in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
            bits = builder.mul(builder.xor(bits, builder.lshr(bits, word(shift))), word(multiplier))
        return builder.lshr(bits, word(8))

    return types.int32(types.uint32, types.uint32), emit


@kernel
def uniform(key: int, counter: int) -> np.float32:
    """A number in [0, 1), cheap enough for every unit of a mask: it vectorises in a loop."""
    return np.float32(_hash_24_bits(np.uint32(key), np.uint32(counter))) * np.float32(2.0**-24)
