"""What passes between an agent, its policy, its replay and its learner."""

import enum
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rl_dropout.kernels.bits import derive

Array = NDArray[Any]
Mask = NDArray[np.bool_]


class Stream(enum.IntEnum):
    """A seed's separate sources of randomness. Saved runs depend on these numbers."""

    WORLD = 0
    WEIGHTS = 1
    POOL = 2
    RULE = 3
    ACTING = 4
    HOLDING = 5
    EVICTION = 6
    UPDATES = 7
    EVALUATION = 8
    FINAL_EVALUATION = 9
    MONITORING = 10
    GLOBALS = 11
    BONUS = 12
    EXPLORER = 13
    FRESH_EVALUATION = 14
    MEMBERS = 15

    def key(self, seed: int) -> int:
        return derive(derive(seed, 0), self.value)


class Problem(NamedTuple):
    """What an agent needs to know of an environment."""

    input_shape: tuple[int, ...]  # (features,) as floats, or (channels, height, width) as bytes.
    n_actions: int

    @property
    def is_image(self) -> bool:
        return len(self.input_shape) > 1


class Picture(NamedTuple):
    """Where a picture lies in a flat observation. Its values there are bytes divided by 255."""

    start: int
    shape: tuple[int, ...]  # (channels, height, width)

    @property
    def place(self) -> slice:
        return slice(self.start, self.start + math.prod(self.shape))


def stretches(size: int, pictures: Sequence[Picture]) -> list[tuple[slice, bool]]:
    """A flat observation's parts in order, each with whether it is a picture."""
    found, end = [], 0
    for picture in pictures:
        found += [(slice(end, picture.start), False), (picture.place, True)]
        end = picture.place.stop
    return [*found, (slice(end, size), False)]


class Transition(NamedTuple):
    observation: Array
    action: int
    reward: float
    next_observation: Array
    terminated: bool
    truncated: bool
    info: dict[str, Any]
    next_legal: Mask | None = None  # None where every action is.


class Batch(NamedTuple):
    """A target is rewards + discounts × the value of the best legal action that follows."""

    # The rows' observations, and then the ones that follow. As int32, each lists where it is 1.
    observations: Array
    actions: NDArray[np.int64]
    rewards: NDArray[np.float64]
    discounts: NDArray[np.float64]
    legal: Mask  # [rows, actions], or no rows where every action is.


def regression(inputs: Array, actions: Array, targets: Array) -> Batch:
    """A batch with nothing to follow. Its rewards are [members, rows]."""
    return Batch(inputs, actions, targets, np.empty(0), np.empty((0, 0), bool))


class Steps(NamedTuple):
    """Single steps from the replay. Observations are in a batch's form."""

    observations: Array
    actions: Array
    next_observations: Array
    is_terminal: Array
    next_legal: Mask
    bonus_weights: Array | float
    rows: Array  # Of the replay.
    leads_to_next: Array  # For all but the last: whether the next one listed followed it.


def dense(observations: Array, size: int) -> Array:
    """A batch's observations with any lists of ones written out."""
    if observations.dtype != np.int32:
        return observations
    written = np.zeros((len(observations), size), np.float32)
    rows, entries = np.nonzero(observations >= 0)
    written[rows, observations[rows, entries]] = 1
    return written


def single_steps(inputs: Array, actions: Array, rewards: Array) -> Iterator[Transition]:
    """Decisions that nothing follows."""
    for row, action, reward in zip(inputs, actions.tolist(), rewards.tolist(), strict=True):
        yield Transition(row, action, reward, row, True, False, {}, None)
