"""A last layer under K masks, as one matrix of width K × actions.

`narrow` holds the layer's weights and then its biases. `masks` is [those rows, K].
"""

from rl_dropout.kernels.arrays import Floats
from rl_dropout.kernels.jit import kernel


@kernel
def widen(narrow: Floats, masks: Floats, actions: int, wide: Floats) -> None:
    for row in range(len(masks)):
        for head in range(masks.shape[1]):
            for action in range(actions):
                wide[row, head * actions + action] = masks[row, head] * narrow[row, action]


@kernel
def fold(wide: Floats, masks: Floats, actions: int, narrow: Floats) -> None:
    """Move the wide matrix's gradient onto the weights that it was made from."""
    for row in range(len(masks)):
        for action in range(actions):
            total = masks[row, 0] * wide[row, action]
            for head in range(1, masks.shape[1]):
                total += masks[row, head] * wide[row, head * actions + action]
            narrow[row, action] = total
    wide[:] = 0
