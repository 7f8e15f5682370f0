"""Telling observations apart by a hash, storing the steps between them, and value iteration."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rl_dropout.kernels.arrays import Indices
from rl_dropout.kernels.bits import derive
from rl_dropout.kernels.draws import Integers
from rl_dropout.kernels.jit import inner_kernel, kernel
from rl_dropout.kernels.markov import has_failed
from rl_dropout.kernels.scaling import Doubles

# An edge is one outcome of an action. `sibling` is the next edge of that action, or 0.
EDGE = np.dtype([("target", np.int32), ("sibling", np.int32), ("count", np.float64)])
OUTSIDE = 0  # The node of an episode's end, and of any observation that is not in the graph.
REWARDS, TRIES, IS_ILLEGAL = range(3)  # What is kept for each pair of a node and an action.
REWARD_MEMORY = 1000  # Tries of an action. So its mean follows a world that changes.
WIDER_GAPS = 20  # A step's delay costs 1% of a value, which is less than a network's error.
WELL_KNOWN = 10  # Tries of each action at a node, which halve what the network may add there.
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
def _node_of(slots: Integers, observation: NDArray[Any], nodes: int) -> tuple[int, int]:
    """It is added if it is new. Also returns the number of nodes."""
    key = _key_of(observation)
    slot = _slot_of(slots, key)
    if slots[slot, 1] != OUTSIDE:
        return slots[slot, 1], nodes
    slots[slot, 0], slots[slot, 1] = key, nodes
    return nodes, nodes + 1


@kernel
def add_step(
    arrays: tuple[Any, ...],
    sizes: tuple[int, int],
    before: NDArray[Any],
    action: int,
    reward: float,
    after: NDArray[Any],
    terminated: bool,
) -> tuple[int, int, int, bool]:
    """The numbers of nodes and of edges, the node reached, and whether the Markov test fails."""
    slots, edges, first_edges, pairs, sums, outcomes = arrays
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
    chance = edges[edge]["count"] / (tries if tries else 1)
    edges[edge]["count"] += 1
    pairs[TRIES, node, action] += 1
    memory = tries + 1 if tries < REWARD_MEMORY else REWARD_MEMORY
    pairs[REWARDS, node, action] += (reward - pairs[REWARDS, node, action]) / memory
    pair = node * first_edges.shape[1] + action
    return nodes, n_edges, target, has_failed(sums, outcomes, pair, edge, reward, chance)


@inner_kernel
def _fewest_tries(pairs: Doubles, node: int) -> float:
    """Of any legal action."""
    fewest = np.inf
    for action in range(pairs.shape[2]):
        if pairs[TRIES, node, action] < fewest and not pairs[IS_ILLEGAL, node, action]:
            fewest = pairs[TRIES, node, action]
    return fewest


@kernel
def plan_targets(
    pairs: Doubles,
    values: Doubles,
    best: Doubles,
    nodes: Integers,
    scale: float,
    is_optimistic: bool,
    batch: tuple[Any, ...],
) -> None:
    """A target becomes the graph's value, plus whatever more the network expects of the next node.

    That surplus is how an untried action, a prior or a bonus leads a policy on. An action's gap
    from the best is widened by a typical reward at most, as in Bellemare et al. (2016).
    """
    actions, rewards, discounts, floors = batch
    for row in range(len(actions)):
        node, following = nodes[row], nodes[len(actions) + row]
        value = values[node, actions[row]]
        widening = min(WIDER_GAPS * (best[node] - value), scale)
        if not is_optimistic:  # At a node that is well known, a surplus is only an error.
            discounts[row] /= 1 + _fewest_tries(pairs, following) / WELL_KNOWN
        rewards[row] = value - widening - discounts[row] * best[following]
        floors[row] = best[following] / scale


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
) -> float:
    """Update `values` [nodes, actions] of the tried actions, and the `best` of each node.

    A node is worth its `least` at any rate. The newest go first, as values flow back from them.
    Returns the highest `best`, or 0.
    """
    highest = 0.0
    for _ in range(sweeps):
        highest, has_changed = 0.0, False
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
            best[node], highest = top, max(highest, top)
        if not has_changed:
            break
    return highest
