"""An action's exploration value: the discounted mean of the novelty that follows it."""

from typing import Any, Protocol

import numpy as np

from rl_dropout.kernels.draws import MEAN
from rl_dropout.learning.bonuses.count import CountBonus
from rl_dropout.learning.cells import MOST_CELLS, Cells
from rl_dropout.learning.graph import Graph, Plan
from rl_dropout.learning.learners.protocol import Learner
from rl_dropout.learning.scales import Scales
from rl_dropout.learning.types import Array, Batch, Steps

LEVEL_MEMORY = 100  # Batches.


class ExplorationValues(Protocol):
    stretch: int  # How many consecutive steps it learns from at a time.

    def at(self, observation: Array) -> Array:
        """[actions], in the novelty's units. One that must be tried first is infinite."""

    def learn(self, steps: Steps, novelty: Array) -> None:
        """From whole stretches. No novelty is below 0."""


class GraphValues:
    """By value iteration. An action that is untried in a cell goes first."""

    stretch = 1

    def __init__(self, graph: Graph, cells: Cells, gamma: float) -> None:
        self._graph, self._cells, self._plan, self._gamma = graph, cells, Plan(graph), gamma
        self._novelty = np.zeros_like(self._plan.values)  # As last rated, by node and action.
        self._most_novelty = np.zeros_like(self._plan.best)  # Of any step into or out of a node.

    def start_anew(self) -> None:
        self._plan.start_anew()
        self._novelty[:] = self._most_novelty[:] = 0

    def at(self, observation: Array) -> Array:
        node = self._graph.nodes_of([self._cells.of_one(observation)]).item()
        return np.where(self._graph.is_untried(node), np.inf, self._plan.values[node])

    def learn(self, steps: Steps, novelty: Array) -> None:
        graph, nodes = self._graph, len(self._graph)
        if graph.is_given_up:
            return
        left = graph.nodes_of(self._cells.of(steps.observations))
        self._novelty[left, steps.actions] = novelty
        np.maximum.at(self._most_novelty, left, novelty)
        reached = graph.nodes_of(self._cells.of(steps.next_observations))
        np.maximum.at(self._most_novelty, reached, novelty)
        if graph.is_trusted:
            # What lies behind an untried action is taken to be as new as its node once was.
            least = np.where(graph.has_untried(), self._most_novelty[:nodes], -np.inf)
            self._plan.iterate((1 - self._gamma) * self._novelty[:nodes], self._gamma, least)

    def state_dict(self) -> dict[str, Any]:
        nodes = len(self._graph)
        novelty = self._novelty[:nodes], self._most_novelty[:nodes]
        return {"plan": self._plan.state_dict(), "novelty": novelty}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        nodes = len(self._graph)
        self._plan.load_state_dict(state["plan"])
        self._novelty[:nodes], self._most_novelty[:nodes] = state["novelty"]


class NetworkValues:
    """By Q-learning. It learns novelty over its recent level, so a bonus may be of any size.

    It learns only of actions that were taken. So where counts know of one that was not, that
    goes first, and a target that reaches it is optimistic (as in Rashid et al. 2020).
    """

    def __init__(
        self,
        learner: Learner,
        scales: Scales,
        cells: Cells,
        counts: CountBonus | None,
        gamma: float,
        n_step: int,
    ) -> None:
        self.learner, self._scales, self._cells, self._counts = learner, scales, cells, counts
        self._gamma, self.stretch = gamma, n_step
        self._batches, self._level = 0, 0.0

    @property
    def _few_counts(self) -> CountBonus | None:
        """The counts, if the cells are fine, and so few that every action can be tried in each."""
        counts = self._counts
        are_few = counts is not None and len(counts.actions_tried) <= MOST_CELLS
        return counts if are_few and self._cells.are_fine else None

    def _inputs(self, observations: Array) -> Array:
        return self._scales.inputs(self._cells.signal_of(observations))

    def at(self, observation: Array) -> Array:
        values = self.learner.values(self._inputs(observation[None])[0], MEAN, 1)[0]
        untried = counts.untried(observation) if (counts := self._few_counts) else False
        return np.where(untried, np.inf, self._level * values)

    def learn(self, steps: Steps, novelty: Array) -> None:
        self._batches += 1
        self._level += (float(novelty.mean()) - self._level) / min(self._batches, LEVEL_MEMORY)
        if self._level:
            self.learner.update(self._batch(steps, novelty / self._level), draw=0)

    def _batch(self, steps: Steps, novelty: Array) -> Batch:
        """Each step's target adds up the novelty to the end of its stretch."""
        is_frontier = np.zeros(len(novelty), bool)
        if counts := self._few_counts:
            is_frontier = counts.reach_untried(steps) & ~steps.is_terminal
        beyond = self._gamma * is_frontier / self._level  # As if every step from there were new.
        returns = ((1 - self._gamma) * novelty + beyond).tolist()
        discounts = np.where(steps.is_terminal | is_frontier, 0, self._gamma).tolist()
        ends = list(range(len(returns)))
        for step in np.flatnonzero(steps.leads_to_next)[::-1].tolist():
            if (step + 1) % self.stretch:
                returns[step] += discounts[step] * returns[step + 1]
                discounts[step] *= discounts[step + 1]
                ends[step] = ends[step + 1]
        inputs = self._inputs(np.concatenate([steps.observations, steps.next_observations[ends]]))
        legal = steps.next_legal[ends] if len(steps.next_legal) else steps.next_legal
        return Batch(inputs, steps.actions, np.array(returns), np.array(discounts), legal)

    def state_dict(self) -> dict[str, Any]:
        return {"learner": self.learner.state_dict(), "level": (self._batches, self._level)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.learner.load_state_dict(state["learner"])
        self._batches, self._level = state["level"]
