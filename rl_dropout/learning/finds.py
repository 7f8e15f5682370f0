"""Whether the graph or the network steers the next rollout, by what each has lately found."""

from dataclasses import dataclass, field

import numpy as np

KEPT = 0.9  # Of what each had found, and of its steps, after every rollout that explored.


@dataclass
class Finds:
    """Thompson sampling on the rate at which each reaches new cells. Network, then graph."""

    cells: list[float] = field(default_factory=lambda: [0.0, 0.0])
    steps: list[float] = field(default_factory=lambda: [0.0, 0.0])
    favours_graph: bool = False

    def count(self, has_founded: bool) -> None:
        self.cells[self.favours_graph] += has_founded
        self.steps[self.favours_graph] += 1

    def choose(self, rng: np.random.Generator) -> None:
        self.cells, self.steps = ([KEPT * x for x in each] for each in (self.cells, self.steps))
        by_network, by_graph = rng.gamma(np.add(self.cells, 1), 1 / np.add(self.steps, 1))
        self.favours_graph = bool(by_graph > by_network)
