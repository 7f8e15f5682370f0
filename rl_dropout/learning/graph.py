"""The steps taken so far, as a graph whose nodes are observations.

Where observations recur, value iteration on it carries a value along a whole path at once. A
network needs thousands of updates for that, and blurs a maze's walls (Jiang et al. 2022).
"""

from typing import Any

import numpy as np

from rl_dropout.kernels.graph import EDGE, keys_of_ones, keys_of_values, sweep
from rl_dropout.learning.markov import MarkovTest
from rl_dropout.learning.types import Array, Mask, Transition

OUTSIDE = 0  # The node of an episode's end, and of any observation that is not in the graph.
RECURRENCE = 4  # Steps for each node, from which it is trusted.
MOST_AHEAD = 4096  # Nodes beyond those that it could be trusted with. Then it gives up,
MOST_EDGES = 65_536  # as it does past this many edges, or pairs of a node and an action.
REWARD_MEMORY = 1000  # Tries of an action. So its mean follows a world that changes.
EDGES_PER_STEP = 1024  # The work of value iteration.


def keys_of(observations: Array) -> Array:
    """A hash of each of a batch's observations."""
    rows = observations.reshape(len(observations), -1)
    return keys_of_ones(rows) if rows.dtype == np.int32 else keys_of_values(rows)


class Graph:
    def __init__(self, n_actions: int, is_wanted: bool) -> None:
        self.steps, self.is_given_up = 0, not is_wanted
        self._nodes: dict[int, int] = {}  # By key.
        self._edge_of: dict[tuple[int, int, int], int] = {}  # By node, action and target.
        shape = MOST_EDGES // n_actions, n_actions
        self.edges, self.first_edges = np.zeros(MOST_EDGES, EDGE), np.zeros(shape, np.int32)
        self._counts = self.edges["count"]
        self._pairs = np.zeros((3, *shape))
        self.rewards, self._tries, self._is_illegal = self._pairs
        self._test = MarkovTest()

    def __len__(self) -> int:
        return len(self._nodes) + 1

    @property
    def n_edges(self) -> int:
        return len(self._edge_of) + 1

    @property
    def is_trusted(self) -> bool:
        return not self.is_given_up and self.steps >= RECURRENCE * len(self)

    def nodes_of(self, observations: Array) -> Array:
        find = self._nodes.get
        return np.array([find(key, OUTSIDE) for key in keys_of(observations).tolist()])

    def is_tried(self, node: int) -> Mask:
        return self._tries[node] > 0  # type: ignore[no-any-return]

    def fewest_tries(self, nodes: Array | slice) -> Array:
        """Of any legal action, at each node."""
        return np.asarray(np.where(self._is_illegal[nodes], np.inf, self._tries[nodes]).min(axis=1))

    def add(self, step: Transition) -> None:
        if self.is_given_up:
            return
        pair = self._node(step.observation), step.action
        target = OUTSIDE if step.terminated else self._node(step.next_observation)
        edge, tries = self._edge(*pair, target), self._tries.item(pair)
        chance = self._counts.item(edge) / max(tries, 1)
        self._test.add(pair, edge, step.reward, chance)
        self._counts[edge] += 1
        self._tries[pair] = tries + 1
        self.rewards[pair] += (step.reward - self.rewards[pair]) / min(tries + 1, REWARD_MEMORY)
        self.steps += 1
        self.is_given_up = (
            len(self) > min(self.steps / RECURRENCE + MOST_AHEAD, len(self._tries) - 2)
            or self.n_edges == MOST_EDGES
            or self._test.has_failed
        )
        if step.next_legal is not None:
            self._note_mask(target, step.next_legal)

    def note_mask(self, observation: Array, legal: Mask) -> None:
        """One that came after the step to this observation."""
        if not self.is_given_up:
            self._note_mask(self.nodes_of(observation[None]).item(), legal)

    def _note_mask(self, node: int, legal: Mask) -> None:
        """A plan counts on its actions, so it gives up if a node's mask ever changes."""
        if node != OUTSIDE:
            has_changed = np.where(legal, self._is_illegal[node], self._tries[node]).any()
            self.is_given_up |= bool(has_changed)
            self._is_illegal[node] = ~legal

    def start_episode(self) -> None:
        self._test.start_episode()

    def _node(self, observation: Array) -> int:
        return self._nodes.setdefault(keys_of(observation[None]).item(), len(self))

    def _edge(self, node: int, action: int, target: int) -> int:
        if not (edge := self._edge_of.get((node, action, target))):
            edge = self._edge_of[node, action, target] = self.n_edges
            self.edges[edge] = target, self.first_edges[node, action], 0
            self.first_edges[node, action] = edge
        return edge

    def state_dict(self) -> dict[str, Any]:
        return {
            "totals": (self.steps, self.is_given_up),
            "test": self._test.state_dict(),
            "keys": np.array(list(self._nodes), np.int64),
            "edges": np.array(list(self._edge_of), np.int32),
            "counts": self._counts[: self.n_edges].copy(),
            "pairs": self._pairs[:, : len(self)].copy(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.steps, self.is_given_up = state["totals"]
        self._test.load_state_dict(state["test"])
        self._nodes = {key: node for node, key in enumerate(state["keys"].tolist(), 1)}
        self._edge_of, self.first_edges[:], self._pairs[:] = {}, 0, 0
        for node, action, target in state["edges"].tolist():
            if target not in range(len(self)):  # The kernel indexes with it unchecked.
                raise ValueError("the graph holds impossible steps")
            self._edge(node, action, target)
        self._counts[: self.n_edges], self._pairs[:, : len(self)] = state["counts"], state["pairs"]


class Plan:
    """What value iteration has found: the `values` of the tried actions, and each node's `best`."""

    def __init__(self, graph: Graph) -> None:
        self._graph, self._swept_at = graph, 0
        self.values, self.best = np.zeros(graph.rewards.shape), np.zeros(len(graph.rewards))

    def iterate(self, rewards: Array, least: Array, gamma: float) -> None:
        """For as many sweeps as the steps since the last have paid for."""
        graph = self._graph
        if sweeps := (graph.steps - self._swept_at) * EDGES_PER_STEP // max(graph.n_edges, 256):
            first_edges, self._swept_at = graph.first_edges[: len(graph)], graph.steps
            sweep(first_edges, graph.edges, rewards, least, gamma, sweeps, self.values, self.best)

    def state_dict(self) -> dict[str, Any]:
        nodes = len(self._graph)
        return {
            "swept_at": self._swept_at,
            "values": self.values[:nodes],
            "best": self.best[:nodes],
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._swept_at, nodes = state["swept_at"], len(self._graph)
        self.values[:nodes], self.best[:nodes] = state["values"], state["best"]
