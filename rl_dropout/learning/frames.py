"""The replay's observations, in the smallest form that has held every one so far exactly."""

import math
from collections.abc import Sequence

import numpy as np

from rl_dropout.errors import UserError
from rl_dropout.kernels.arrays import list_ones
from rl_dropout.kernels.replay import copy_as_bytes
from rl_dropout.learning.types import Array, Picture, dense, stretches
from rl_dropout.resources import free_memory

_FORMS = ("int32", "uint8", "float32", "float64")
_SMALL = 16  # Features. Fewer are not worth packing.


def smallest_form(observation: Array) -> tuple[np.dtype[np.generic], int]:
    """The type and length of a frame: a list of where it is 1, bytes, or its own floats."""
    size = observation.size
    if size < _SMALL or observation.dtype == np.uint8:
        return observation.dtype, size
    ones = int(np.count_nonzero(observation == 1))
    if ones == np.count_nonzero(observation) <= size // 4:
        return np.dtype(np.int32), min(max(1, ones + ones // 4), size // 4)
    if copy_as_bytes(observation, np.empty(size, np.uint8)):
        return np.dtype(np.uint8), size
    return observation.dtype, size


def require_memory(capacity: int, needed: float) -> None:
    if needed > 0.9 * (free := free_memory()):
        raise UserError(
            f"A replay of {capacity:,} transitions needs {needed / 1e9:,.1f} GB, but only "
            f"{free / 1e9:,.1f} GB of memory is free. "
            f"Use --replay-size {int(0.5 * capacity * free / needed)} or less, or smaller "
            "observations."
        )


class Frames:
    def __init__(self, shape: tuple[int, ...], count: int, capacity: int) -> None:
        self._shape, self._size, self._capacity = shape, math.prod(shape), capacity
        self.array: Array = np.empty((count, 0), np.int32)  # The first observation decides.
        self.used = 0  # No frame from here on has been written.

    def form_of(self, observation: Array) -> tuple[np.dtype[np.generic], int]:
        return smallest_form(observation)

    def put(self, index: int, observation: Array) -> None:
        array = self.array
        if array.dtype is observation.dtype:
            array[index] = observation if observation.ndim == 1 else observation.ravel()
        elif not self._pack(observation, array[index]):
            self._widen(observation)
            self.put(index, observation)

    def _pack(self, observation: Array, frame: Array) -> bool:
        if not len(frame):
            return False
        if frame.dtype == np.int32:
            return list_ones(observation, frame)
        if frame.dtype == np.uint8:
            return copy_as_bytes(observation, frame)
        frame[:] = observation
        return True

    def _widen(self, observation: Array) -> None:
        old, (dtype, width) = self.array, smallest_form(observation)
        new = self._allocate(len(old), width, dtype)
        if old.shape[1] and dtype == np.int32:
            new[: self.used] = -1
            new[: self.used, : old.shape[1]] = old[: self.used]
        elif old.shape[1]:
            for start in range(0, self.used, 1000):  # A little at a time, to spare memory.
                rows = slice(start, min(start + 1000, self.used))
                new[rows] = dense(old[rows], self._size)
        self.array = new

    def _allocate(self, count: int, width: int, dtype: np.dtype[np.generic]) -> Array:
        require_memory(self._capacity, count * width * dtype.itemsize)
        return np.empty((count, width), dtype)

    def grow(self, count: int) -> None:
        old = self.array
        self.array = self._allocate(count, old.shape[1], old.dtype)
        self.array[: self.used] = old[: self.used]

    def as_observations(self, frames: Array) -> Array:
        """Some frames as a `Batch` holds them."""
        if len(self._shape) > 1:
            return frames.reshape(-1, *self._shape)
        return frames.astype(np.float32) if frames.itemsize == 1 else frames

    def load(self, saved: Array) -> None:
        is_list = saved.dtype == np.int32
        fits = (saved < self._size).all() if is_list else saved.shape[1] == self._size
        if saved.ndim != 2 or not fits or saved.dtype.name not in _FORMS:
            raise ValueError("the replay holds impossible observations")
        self.array = self._allocate(len(self.array), saved.shape[1], saved.dtype)
        self.array[: len(saved)], self.used = saved, len(saved)


class PictureFrames(Frames):
    """For pictures beside numbers. A frame holds each pixel as a byte, and each number as four."""

    def __init__(self, size: int, pictures: Sequence[Picture], count: int, capacity: int) -> None:
        self._stretches = stretches(size, pictures)
        widths = [(at.stop - at.start) * (1 if is_one else 4) for at, is_one in self._stretches]
        super().__init__((sum(widths),), count, capacity)
        self._edges = np.cumsum(widths)[:-1]

    def _packed(self, observation: Array) -> Array:
        parts = [
            np.rint(255 * observation[at]).astype(np.uint8) if is_picture else observation[at]
            for at, is_picture in self._stretches
        ]
        return np.concatenate([part.view(np.uint8) for part in parts])

    def form_of(self, observation: Array) -> tuple[np.dtype[np.generic], int]:
        return np.dtype(np.uint8), self._size

    def put(self, index: int, observation: Array) -> None:
        if not self.array.shape[1]:
            self.array = self._allocate(len(self.array), self._size, np.dtype(np.uint8))
        self.array[index] = self._packed(observation)

    def as_observations(self, frames: Array) -> Array:
        observations = np.empty((len(frames), self._stretches[-1][0].stop), np.float32)
        parts = np.split(frames, self._edges, axis=1)
        for part, (at, is_picture) in zip(parts, self._stretches, strict=True):
            if is_picture:
                np.divide(part, np.float32(255), out=observations[:, at])
            else:
                observations[:, at] = part.view(np.float32)
        return observations
