"""The steps taken so far, as a graph whose nodes are cells.

Where cells recur, value iteration on it carries a value along a whole path at once. It is
only an approximate model, so it steers the explorer, and never sets a network's target.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rl_dropout.kernels import graph as kernels
from rl_dropout.kernels.graph import EDGE, OUTSIDE, sweep
from rl_dropout.kernels.jit import typed_like
from rl_dropout.learning.cells import RECURRENCE
from rl_dropout.learning.types import Array, Mask

MOST_AHEAD = 4096  # Nodes beyond those that it could be trusted with. Then it gives up,
MOST_EDGES = 65_536  # as it does past this many edges, or pairs of a node and an action.
EDGES_PER_STEP = 1024  # The work of value iteration.


class Graph:
    def __init__(self, n_actions: int, is_wanted: bool) -> None:
        self._is_wanted, shape = is_wanted, (max(MOST_EDGES // n_actions, 3), n_actions)
        self._slots = np.zeros((2 * shape[0], 2), np.int64)  # Never over half full.
        self.edges, self.first_edges = np.zeros(MOST_EDGES, EDGE), np.zeros(shape, np.int32)
        self.pairs = np.zeros((3, *shape))
        self.rewards, self.tries, self._is_illegal = self.pairs
        self._arrays = self._slots, self.edges, self.first_edges, self.pairs
        self._add = typed_like(kernels.add_step, self._arrays, (0, 0), 0, 0, 0.0, 0, False)
        self.start_anew()

    def start_anew(self) -> None:
        self.steps, self.is_trusted = 0, False
        self.is_given_up = not self._is_wanted
        self._n_nodes = self.n_edges = 1  # The first of each stands for none.
        for table in self._tables():
            table[:] = 0

    def __len__(self) -> int:
        return self._n_nodes

    def nodes_of(self, cells: ArrayLike) -> Array:
        kernels.look_up(self._slots, nodes := np.array(cells, np.int64))
        return nodes

    def is_untried(self, nodes: int | slice) -> Mask:
        """For each of their actions. One try is not enough if it ended the episode.

        Where another action leads on, that may have been a slip, which would bar the way for good.
        """
        led_nowhere = self.edges["target"][self.first_edges[nodes]] == OUTSIDE
        may_have_slipped = led_nowhere & ~led_nowhere.all(axis=-1, keepdims=True)
        return np.asarray(self.tries[nodes] <= may_have_slipped)

    def has_untried(self) -> Mask:
        """For each node: whether a legal action is untried there."""
        nodes = slice(len(self))
        return np.asarray((self.is_untried(nodes) & (self._is_illegal[nodes] == 0)).any(axis=1))

    def add(
        self,
        cell: int,
        action: int,
        reward: float,
        next_cell: int,
        terminated: bool,
        next_legal: Mask | None = None,
    ) -> None:
        if self.is_given_up:
            return
        sizes = self._n_nodes, self.n_edges
        self._n_nodes, self.n_edges, target = self._add(
            self._arrays, sizes, cell, action, reward, next_cell, terminated
        )
        self.steps += 1
        self._judge()
        if next_legal is not None:
            self._note_mask(target, next_legal)

    def give_up_unless_certain(self) -> None:
        """If an action has had more than one outcome."""
        self.is_given_up |= self.n_edges - 1 > int(np.count_nonzero(self.tries[: len(self)]))
        self._judge()

    def _judge(self) -> None:
        most_nodes = min(self.steps / RECURRENCE + MOST_AHEAD, len(self.tries) - 2)
        self.is_given_up |= self._n_nodes > most_nodes or self.n_edges == MOST_EDGES
        self.is_trusted = not self.is_given_up and self.steps >= RECURRENCE * self._n_nodes

    def note_mask(self, cell: int, legal: Mask) -> None:
        """One that came after the step to this cell."""
        if not self.is_given_up:
            self._note_mask(self.nodes_of([cell]).item(), legal)

    def _note_mask(self, node: int, legal: Mask) -> None:
        if node != OUTSIDE:
            self._is_illegal[node] = ~legal

    def state_dict(self) -> dict[str, Any]:
        """Of each array, only the rows that are not all zeros."""
        used = [np.flatnonzero(each.any(axis=1)) for each in self._tables()]
        return {
            "totals": (self.steps, self.is_given_up, self._n_nodes, self.n_edges),
            "rows": [(rows, each[rows]) for rows, each in zip(used, self._tables(), strict=True)],
        }

    def _tables(self) -> list[Array]:
        edges = self.edges.view(np.int32).reshape(MOST_EDGES, -1)
        return [self._slots, edges, self.first_edges, *self.pairs]

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.steps, self.is_given_up, self._n_nodes, self.n_edges = state["totals"]
        for table, (rows, values) in zip(self._tables(), state["rows"], strict=True):
            table[:] = 0
            table[rows] = values
        self._judge()
        # The kernels follow all of these unchecked.
        nodes, siblings = self._slots[:, 1], self.edges["sibling"]
        is_sound = (
            np.count_nonzero(nodes) + 1 == self._n_nodes <= len(self.tries)
            and 0 < self.n_edges <= MOST_EDGES
            and np.isin(np.append(nodes, self.edges["target"]), range(self._n_nodes)).all()
            and np.isin(self.first_edges, range(self.n_edges)).all()
            and ((siblings >= 0) & (siblings < np.arange(MOST_EDGES).clip(1))).all()
        )
        if not is_sound:
            raise ValueError("the graph holds impossible steps")


class Plan:
    """What value iteration has found: the `values` of the tried actions, and each node's `best`."""

    def __init__(self, graph: Graph) -> None:
        self._graph, self._swept_at = graph, 0
        self.values, self.best = np.zeros(graph.rewards.shape), np.zeros(len(graph.rewards))
        self._no_least = np.full_like(self.best, -np.inf)

    def start_anew(self) -> None:
        self.values[:] = self.best[:] = self._swept_at = 0

    def iterate(self, rewards: Array, gamma: float, least: Array | None = None) -> None:
        """For as many sweeps as the steps since the last have paid for."""
        graph, least = self._graph, self._no_least if least is None else least
        if sweeps := (graph.steps - self._swept_at) * EDGES_PER_STEP // max(graph.n_edges, 256):
            first_edges, self._swept_at = graph.first_edges[: len(graph)], graph.steps
            sweep(first_edges, graph.edges, rewards, least, gamma, sweeps, self.values, self.best)

    def at(self, cell: int) -> Array:
        """[actions], where one that was never taken there is the worst."""
        node = self._graph.nodes_of([cell]).item()
        return np.where(self._graph.tries[node] > 0, self.values[node], -np.inf)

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
