"""Telling observations apart by a hash, storing the steps between them, and value iteration."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rl_dropout.kernels.arrays import Indices
from rl_dropout.kernels.bits import derive
from rl_dropout.kernels.draws import Integers
from rl_dropout.kernels.jit import inner_kernel, kernel
from rl_dropout.kernels.scaling import Doubles

# An edge is one outcome of an action. `sibling` is the next edge of that action, or 0.
EDGE = np.dtype([("target", np.int32), ("sibling", np.int32), ("count", np.float64)])
OUTSIDE = 0  # The node of an episode's end, and of any cell that is not in the graph.
REWARDS, TRIES, IS_ILLEGAL = range(3)  # What is kept for each pair of a node and an action.
REWARD_MEMORY = 1000  # Tries of an action. So its mean follows a world that changes.
_ONE = int(np.float64(1).view(np.int64))


@inner_kernel
def _key_of(observation: NDArray[Any]) -> int:
    key = 0
    for at in range(len(observation)):
        if observation[at] != 0:
            key ^= derive(int(np.float64(observation[at]).view(np.int64)), at)
    return key


@kernel
def keys_of_values(observations: NDArray[Any], keys: Integers) -> None:
    for row in range(len(keys)):
        keys[row] = _key_of(observations[row])


@kernel
def keys_of_ones(ones: Indices, keys: Integers) -> None:
    """The same keys, for observations that are listed by where they are 1."""
    for row in range(len(keys)):
        keys[row] = 0
        for entry in range(ones.shape[1]):
            if ones[row, entry] >= 0:
                keys[row] ^= derive(_ONE, ones[row, entry])


def keys_of(observations: NDArray[Any]) -> Integers:
    """A hash of each of a batch's observations."""
    rows, keys = observations.reshape(len(observations), -1), np.empty(len(observations), np.int64)
    (keys_of_ones if rows.dtype == np.int32 else keys_of_values)(rows, keys)
    return keys


@inner_kernel
def _slot_of(slots: Integers, key: int) -> int:
    """In a hash table of keys and their nodes: where this key is, or would be put."""
    slot = key % len(slots)
    while slots[slot, 1] != OUTSIDE and slots[slot, 0] != key:
        slot = (slot + 1) % len(slots)
    return slot


@kernel
def look_up(slots: Integers, keys: Integers) -> None:
    """Replace each key by its node."""
    for at in range(len(keys)):
        keys[at] = slots[_slot_of(slots, keys[at]), 1]


@inner_kernel
def _node_of(slots: Integers, key: int, nodes: int) -> tuple[int, int]:
    """It is added if it is new. Also returns the number of nodes."""
    slot = _slot_of(slots, key)
    if slots[slot, 1] != OUTSIDE:
        return slots[slot, 1], nodes
    slots[slot, 0], slots[slot, 1] = key, nodes
    return nodes, nodes + 1


@kernel
def add_step(
    arrays: tuple[Any, ...],
    sizes: tuple[int, int],
    before: int,
    action: int,
    reward: float,
    after: int,
    terminated: bool,
) -> tuple[int, int, int]:
    """From the cells' keys. Returns the numbers of nodes and of edges, and the node reached."""
    slots, edges, first_edges, pairs = arrays
    nodes, n_edges = sizes
    node, nodes = _node_of(slots, before, nodes)
    target, nodes = (OUTSIDE, nodes) if terminated else _node_of(slots, after, nodes)
    edge = first_edges[node, action]
    while edge and edges[edge]["target"] != target:
        edge = edges[edge]["sibling"]
    if not edge:
        edge, n_edges = n_edges, n_edges + 1
        edges[edge]["target"], edges[edge]["sibling"] = target, first_edges[node, action]
        first_edges[node, action] = edge
    tries = pairs[TRIES, node, action]
    edges[edge]["count"] += 1
    pairs[TRIES, node, action] += 1
    memory = tries + 1 if tries < REWARD_MEMORY else REWARD_MEMORY
    pairs[REWARDS, node, action] += (reward - pairs[REWARDS, node, action]) / memory
    return nodes, n_edges, target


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
        has_changed = False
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
            top = top if top > -np.inf else 0.0
            has_changed |= top != best[node]
            best[node] = top
        if not has_changed:
            break
