"""From an environment's observations to a network's inputs.

A space is first described in plain types, so that a saved agent can act without its environment.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from rl_dropout.agent.actions import actions_of, describe_actions
from rl_dropout.envs.memory import Memory
from rl_dropout.errors import OLD_API, UserError
from rl_dropout.kernels.jit import kernel
from rl_dropout.learning.settings import Model
from rl_dropout.learning.types import Array, Problem

Description = dict[str, Any]
Encode = Callable[[Any], Array]

MAX_FEATURES = 10_000_000
_NO_REAL_BOUND = 1e6  # Environments often write the largest float where they mean infinity.
# Values up to here are left as they are: their bounds are often far beyond what they usually reach.
_USABLE_BOUND = 32


def describe(observations: spaces.Space[Any], actions: spaces.Space[Any]) -> Description:
    for space in (actions, observations):
        if type(space).__module__.startswith("gym."):
            raise UserError(f"The space {space} is from the package gym. {OLD_API}")
    return {"actions": describe_actions(actions), "observations": _describe(observations)}


def _describe(space: spaces.Space[Any]) -> Description:
    match space:
        case spaces.Discrete():
            return {"kind": "discrete", "sizes": [int(space.n)], "starts": [int(space.start)]}
        case spaces.MultiDiscrete():
            sizes, starts = space.nvec.ravel().tolist(), space.start.ravel().tolist()
            return {"kind": "discrete", "sizes": sizes, "starts": starts}
        case spaces.MultiBinary():
            return {"kind": "box", "bounds": np.ones(space.shape, np.float32), "is_image": False}
        case spaces.Box():
            low, high = space.low.astype(np.float64), space.high.astype(np.float64)
            bounds = np.maximum(np.abs(low), np.abs(high))
            bounds = np.where((bounds > 0) & (bounds < _NO_REAL_BOUND), bounds, 1)
            is_image = bool(space.dtype == np.uint8) and 2 <= len(space.shape) <= 4
            box = {"kind": "box", "bounds": bounds.astype(np.float32), "is_image": is_image}
            return box | {"is_wide": space.dtype.itemsize > 4}
        case spaces.Tuple():
            return {"kind": "parts", "parts": dict(enumerate(map(_describe, space.spaces)))}
        case spaces.Dict():
            return {"kind": "parts", "parts": {key: _describe(space[key]) for key in space}}
    raise UserError(
        f"Observations of the kind {type(space).__name__} are not supported. Wrap the environment "
        "to give Box, Discrete, MultiDiscrete, MultiBinary, Tuple or Dict observations."
    )


@kernel
def _is_finite(values: Array) -> bool:
    misfits = 0
    for index in range(len(values)):  # Without a way out, this vectorises.
        misfits += not abs(values[index]) < math.inf
    return misfits == 0


@kernel
def _mark(values: Array, sizes: Array, starts: Array, one_hots: Array) -> bool:
    """Whether the values fit their space."""
    if len(values) != len(sizes):
        return False
    offset = 0
    for index in range(len(values)):
        if not 0 <= values[index] - starts[index] < sizes[index]:
            return False
        one_hots[offset + int(values[index] - starts[index])] = 1
        offset += sizes[index]
    return True


def _divisors(space: Description, model: Model) -> Array:
    """What each feature of a flat encoding has been divided by."""
    if space["kind"] == "parts":
        return np.concatenate([_divisors(part, model) for part in space["parts"].values()])
    if space["kind"] == "discrete":
        return np.ones(sum(space["sizes"]), np.float32)
    bounds: Array = space["bounds"].ravel()
    if space["is_image"]:
        return bounds
    if not model.scale_observations or model.standardises:
        return np.ones_like(bounds)
    return np.where((bounds >= 1) & (bounds <= _USABLE_BOUND), np.float32(1), bounds)


def _flat_encoder(space: Description, model: Model) -> tuple[Encode, int]:
    """A function that gives a new vector of floats, and that vector's length."""
    if space["kind"] == "parts":
        parts = {key: _flat_encoder(part, model) for key, part in space["parts"].items()}

        def joined(raw: Any) -> Array:
            try:
                return np.concatenate([encode(raw[key]) for key, (encode, _) in parts.items()])
            except (LookupError, TypeError) as error:
                raise UserError(
                    f"An observation must have the parts {list(parts)}, as its space does: {raw!r}."
                ) from error

        return joined, sum(size for _, size in parts.values())
    if space["kind"] == "discrete":
        sizes, starts = np.array(space["sizes"]), np.array(space["starts"])
        total = sum(space["sizes"])

        def one_hot(raw: Any) -> Array:
            encoded = np.zeros(total, np.float32)
            if not _mark(np.array(raw, np.float64).ravel(), sizes, starts, encoded):
                raise UserError(f"The observation {raw!r} is outside its declared space.")
            return encoded

        return one_hot, total
    bounds = _divisors(space, model)
    divides = (bounds != 1).any()
    # A small change in a large value, such as a clock's, survives only until it is standardised.
    dtype = np.float64 if model.standardises and space.get("is_wide") else np.float32
    axes = space["bounds"].squeeze().shape

    def copy(raw: Any) -> Array:
        given = np.array(raw, dtype, order="C")
        encoded = given.ravel()
        if len(encoded) != len(bounds) or (given.ndim > 1 and given.squeeze().shape != axes):
            raise _wrong_shape(raw, space)
        if not _is_finite(encoded):
            raise UserError("The environment gave an observation with a NaN or infinite value.")
        return encoded / bounds if divides else encoded

    return copy, len(bounds)


def has_channels_last(space: Description) -> bool:
    shape = space["bounds"].shape
    return len(shape) > 2 and (shape[-1] in (1, 3) or shape[-1] <= shape[-3])


def _image_encoder(space: Description) -> tuple[Encode, tuple[int, ...]]:
    """A function that gives new bytes, [channels, height, width], and that shape."""
    shape, channels_last = space["bounds"].shape, has_channels_last(space)
    top = space["bounds"].max()
    stretch = np.uint8(255 // top)  # A grid of zeros and ones is not near black.

    def encode(raw: Any) -> Array:
        given = np.asarray(raw)
        if given.shape != shape:
            raise _wrong_shape(raw, space)
        image = given.astype(np.uint8, copy=False)
        if (image is not given and (image != given).any()) or (stretch > 1 and image.max() > top):
            raise UserError(
                f"An observation holds {given.dtype} values from {given.min():g} to "
                f"{given.max():g}, but its space declares bytes up to {top:g}. Give whole numbers "
                "in that range, or declare the space as it is."
            )
        image = np.moveaxis(image, -1, -3) if channels_last else image
        return np.ascontiguousarray(image.reshape(-1, *image.shape[-2:]) * stretch)

    return encode, encode(np.zeros(shape)).shape


def _wrong_shape(raw: Any, space: Description) -> UserError:
    declared = space["bounds"].shape
    return UserError(f"An observation has the shape {np.shape(raw)}, but its space has {declared}.")


class Encoder:
    """An agent's encoding of observations, with its one-step memory if it has one."""

    def __init__(self, description: Description, model: Model) -> None:
        self.description = description
        self.actions = actions_of(description["actions"])
        n_actions, space = self.actions.count, description["observations"]
        self._memory = None
        if space.get("is_image"):
            if model.memory:
                raise UserError("The one-step memory cannot hold images. Pass --no-memory.")
            self._encode, shape = _image_encoder(space)
            self.divisors: Array = np.ones(math.prod(shape))
        else:
            self._encode, size = _flat_encoder(space, model)
            if size > MAX_FEATURES:
                raise UserError(f"An observation has {size:,} features; the limit is 10 million.")
            self.divisors = _divisors(space, model)
            if model.memory:
                self._memory = Memory(size, n_actions, model.memory_action_scale)
            shape = (2 * size + n_actions if model.memory else size,)
        self.problem = Problem(shape, n_actions)

    def encode(self, raw: Any, before: Array | None = None, action: int = 0) -> Array:
        """`action` was taken on the inputs `before`, unless this is an episode's start."""
        encoded = self._encode(raw)
        return self._memory.joined(encoded, before, action) if self._memory else encoded
