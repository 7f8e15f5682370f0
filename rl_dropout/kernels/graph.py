"""Telling observations apart by a hash, and value iteration on the steps between them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rl_dropout.kernels.arrays import Indices
from rl_dropout.kernels.bits import derive
from rl_dropout.kernels.draws import Integers
from rl_dropout.kernels.jit import kernel
from rl_dropout.kernels.scaling import Doubles

# An edge is one outcome of an action. `sibling` is the next edge of that action, or 0.
EDGE = np.dtype([("target", np.int32), ("sibling", np.int32), ("count", np.float64)])
_ONE = int(np.float64(1).view(np.int64))


@kernel
def keys_of_values(observations: NDArray[Any]) -> Integers:
    keys = np.zeros(len(observations), np.int64)
    for row in range(len(keys)):
        for at in range(observations.shape[1]):
            if observations[row, at] != 0:
                keys[row] ^= derive(int(np.float64(observations[row, at]).view(np.int64)), at)
    return keys


@kernel
def keys_of_ones(ones: Indices) -> Integers:
    """The same keys, for observations that are listed by where they are 1."""
    keys = np.zeros(len(ones), np.int64)
    for row in range(len(keys)):
        for entry in range(ones.shape[1]):
            if ones[row, entry] >= 0:
                keys[row] ^= derive(_ONE, ones[row, entry])
    return keys


@kernel
def sweep(
    first_edges: Indices,
    edges: NDArray[Any],
    rewards: Doubles,
    least: Doubles,
    gamma: float,
    sweeps: int,
    values: Doubles,
    best: Doubles,
) -> None:
    """Update `values` [nodes, actions] of the tried actions, and the `best` of each node.

    A node is worth its `least` at any rate. The newest go first, as values flow back from them.
    """
    for _ in range(sweeps):
        for node in range(len(first_edges) - 1, 0, -1):
            top = least[node]
            for action in range(first_edges.shape[1]):
                edge, tries, stays, onward = first_edges[node, action], 0.0, 0.0, 0.0
                while edge:
                    target, count = edges[edge]["target"], edges[edge]["count"]
                    tries += count
                    if target == node:
                        stays += count
                    else:
                        onward += count * best[target]
                    edge = edges[edge]["sibling"]
                if tries:
                    leaving = tries * rewards[node, action] + gamma * onward
                    values[node, action] = (leaving + gamma * stays * best[node]) / tries
                    # Repeating it until it leads elsewhere: many sweeps, done at once.
                    top = max(top, leaving / (tries - gamma * stays))
            best[node] = top if top > -np.inf else 0
