"""The replay's bookkeeping.

An observation is stored once, as a frame, and is freed when no row uses it. A row of the table
follows up to n steps: it holds their number, whether the last was terminal, and then for each step
its first frame and its action, and at the end the frame reached.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rl_dropout.kernels.arrays import CACHE_LINE, Floats, copy_row, prefetch
from rl_dropout.kernels.bits import derive
from rl_dropout.kernels.draws import BATCH
from rl_dropout.kernels.jit import kernel

LENGTH, TERMINATED, PATH = 0, 1, 2  # Columns of the table.
USES, NEXT_FREE = 0, 1  # Columns of the frames' ledger.
NONE = -1

Fields = tuple[Any, ...]


@kernel
def add(
    arrays: Fields,
    slot: int,
    before: int,
    action: int,
    reward: float,
    after: int,
    terminated: bool,
    first_free: int,
) -> int:
    """Write a step into a new row, and onto the rows that are still short.

    Returns the first of the free frames, each of which names the next in the ledger.
    """
    table, returns, growing, powers, ledger = arrays
    ledger[before, USES] += 1
    if table[slot, LENGTH]:
        for step in range(table[slot, LENGTH] + 1):
            frame = table[slot, PATH + 2 * step]
            ledger[frame, USES] -= 1
            if not ledger[frame, USES]:
                ledger[frame, NEXT_FREE], first_free = first_free, frame
    table[slot, LENGTH], table[slot, PATH], returns[slot] = 0, before, 0

    for age in range(len(growing) - 1, 0, -1):
        growing[age] = NONE if growing[age - 1] == slot else growing[age - 1]
    growing[0] = slot
    for age, row in enumerate(growing):
        if row != NONE:
            returns[row] += powers[age] * reward
            table[row, LENGTH], table[row, TERMINATED] = age + 1, terminated
            table[row, PATH + 2 * age + 1], table[row, PATH + 2 * age + 2] = action, after
            ledger[after, USES] += 1
    return first_free


@kernel
def sample(
    arrays: Fields,
    added: int,
    newest: int,
    draw: int,
    frames: NDArray[Any],
    out: Fields,
) -> None:
    """Fill `out` from rows drawn with replacement. Of `picked`, the next frames come second.

    Seven rows in eight come from the `newest` steps, once more than those are stored.
    """
    table, returns, _, powers, _ = arrays
    rows, picked, observations, actions, rewards, discounts = out
    draw, stored = derive(draw, BATCH), min(added, len(table))
    for index in range(len(rows)):
        if newest < stored and index % 8:
            rows[index] = (added - 1 - derive(draw, index) % newest) % stored
        else:
            rows[index] = derive(draw, index) % stored
        prefetch(table, rows[index], 0)  # A replay outgrows the cache.
        prefetch(returns, rows[index], 0)
    for index, row in enumerate(rows):
        length = table[row, LENGTH]
        picked[index], picked[len(rows) + index] = table[row, PATH], table[row, PATH + 2 * length]
        actions[index], rewards[index] = table[row, PATH + 1], returns[row]
        discounts[index] = 0.0 if table[row, TERMINATED] else powers[length]
    # Once a long frame is being read, the processor fetches ahead by itself.
    ahead = min(frames.strides[0] + CACHE_LINE, 5 * CACHE_LINE)
    for frame in picked:
        for offset in range(0, ahead, CACHE_LINE):
            prefetch(frames, frame, offset)
    for index, frame in enumerate(picked):
        copy_row(observations, index, frames, frame)


@kernel
def copy_as_bytes(observation: Floats, frame: NDArray[np.uint8]) -> bool:
    """Whether bytes hold it exactly."""
    misfits = 0
    for at in range(len(observation)):
        frame[at] = np.uint8(min(max(observation[at], 0), 255))
        misfits += frame[at] != observation[at]
    return misfits == 0
