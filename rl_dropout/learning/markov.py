"""Whether an observation and an action are all that a step's outcome depends on."""

from typing import Any

import numpy as np

MOST_DEVIATIONS = 5  # From what chance would give.
SLOTS = 1 << 16  # Outcomes are remembered by a hash. A collision only loses a comparison's power.


class MarkovTest:
    """If they are, an action's outcomes at a node are independent draws. Two things follow.

    An outcome repeats the last one as often as chance has it. And it is no nearer to the last one
    that came after the same two steps, which is as far back as a 3-step return would show.
    """

    def __init__(self) -> None:
        self._last: dict[tuple[int, int], tuple[int, float]] = {}  # By node and action.
        self._last_after: dict[int, tuple[int, int, int, float]] = {}  # By the steps before, too.
        self._before = 0, 0  # The last two edges.
        self._surplus_repeats = self._variance = 0.0
        self._surplus_nearer = self._comparisons = 0

    @property
    def has_failed(self) -> bool:
        has_order = self._surplus_repeats**2 > MOST_DEVIATIONS**2 * (self._variance + 1)
        return has_order or self._surplus_nearer > MOST_DEVIATIONS * self._comparisons**0.5

    def start_episode(self) -> None:
        self._before = 0, 0

    def add(self, pair: tuple[int, int], edge: int, reward: float, chance: float) -> None:
        """`chance` is the share of this node and action's earlier tries that took this edge."""
        slot = hash((self._before, pair)) % SLOTS
        if last := self._last.get(pair):
            self._surplus_repeats += (last[0] == edge) - chance
            self._variance += chance * (1 - chance)
            if (alike := self._last_after.get(slot)) and alike[:2] == pair:
                from_last = last[0] != edge, abs(last[1] - reward)
                from_alike = alike[2] != edge, abs(alike[3] - reward)
                if from_last != from_alike:
                    self._surplus_nearer += 1 if from_alike < from_last else -1
                    self._comparisons += 1
        self._last[pair], self._last_after[slot] = (edge, reward), (*pair, edge, reward)
        self._before = self._before[1], edge

    def state_dict(self) -> dict[str, Any]:
        return {
            "last": np.array([(*pair, *outcome) for pair, outcome in self._last.items()]),
            "last_after": np.array([(slot, *each) for slot, each in self._last_after.items()]),
            "before": self._before,
            "repeats": (self._surplus_repeats, self._variance),
            "nearer": (self._surplus_nearer, self._comparisons),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        # Whole numbers come back as floats, which compare and hash as they did.
        self._last = {tuple(row[:2]): tuple(row[2:]) for row in state["last"].tolist()}
        self._last_after = {row[0]: tuple(row[1:]) for row in state["last_after"].tolist()}
        self._before = tuple(state["before"])
        self._surplus_repeats, self._variance = state["repeats"]
        self._surplus_nearer, self._comparisons = state["nearer"]
