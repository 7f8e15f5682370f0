"""The order in which a table's rows are shown, and how much those shown can tell."""

import math
from collections import defaultdict
from typing import Any

import numpy as np

from rl_dropout.envs.table.logs import Log
from rl_dropout.envs.table.payments import Array
from rl_dropout.envs.table.split import Split
from rl_dropout.errors import UserError

RAREST = 0.01  # The share of a log's weight that may count for less than it should, in a replay.
FEWEST_MATCHES, MOST_UNSEEN = 50, 0.05  # For a log to judge a policy by.
PATIENCE = 1000  # Times the rows that it should take to match one.
_SAVED = ("seed", "passes", "dealt", "row", "weights", "rejected_in_a_row")


class Dealer:
    """It deals every row once before any comes again, and in the order of time if there is one."""

    replays: Log | None = None
    is_held_out = True

    def __init__(self, split: Split, rows: Array) -> None:
        self._split, self.rows, self.row = split, rows, int(rows[0])
        self.seed: int | None = None
        self.passes = self.dealt = self.rejected_in_a_row = 0
        self._forget_weights()

    def _forget_weights(self) -> None:
        self.weights = [0, 0.0, 0.0]  # Of the first pass: their count, sum and sum of squares,
        self._unit_weights: dict[int, float] = defaultdict(float)  # and their sums by unit.

    @property
    def unit(self) -> int:
        return int(self._split.units[self.row])

    def start(self, seed: int) -> None:
        self.seed, self.passes, self.dealt = seed, 0, 0
        self._forget_weights()
        self._order = self._shuffled()

    def _shuffled(self) -> Array:
        rows = self._drawn(np.random.default_rng([self.seed or 0, self.passes]))
        ranks = self._split.ranks
        return rows if ranks is None or self.passes else rows[ranks[rows].argsort()]

    def _drawn(self, rng: np.random.Generator) -> Array:
        return rng.permutation(self.rows)

    def deal(self) -> None:
        if self.dealt >= len(self._order):
            self.passes, self.dealt = self.passes + 1, 0
            self._order = self._shuffled()
        self.row, self.dealt = int(self._order[self.dealt]), self.dealt + 1

    def rejects(self, action: int) -> bool:
        if not self.replays or action == self.replays.taken[self.row]:
            self.rejected_in_a_row = 0
            return False
        self.count(0.0)
        self.rejected_in_a_row += 1
        if self.rejected_in_a_row > PATIENCE * len(self.replays.actions):
            raise UserError("The log cannot judge this policy, as it never took the same actions.")
        return True

    def count(self, weight: float) -> None:
        """How many rows this one stands for. Where the log covers a policy, their mean is 1."""
        if not self.passes:
            count, total, squares = self.weights
            self.weights = [count + 1, total + float(weight), squares + float(weight) ** 2]
            self._unit_weights[self.unit] += float(weight)

    def doubt(self, is_log: bool) -> float:
        """An error of the mean reward that its rows do not show, as a share of the rewards' span.

        It allows for a rare outcome that none of them had, and for rows on which the log never took
        the policy's action. It is infinite if the log cannot judge the policy.
        """
        count, total, squares = self.weights
        if not total:
            return math.inf
        matching_rows, covered = total**2 / squares, total / count
        # They are more than the rows' own only where a unit came again.
        squares = max(squares, math.fsum(each**2 for each in self._unit_weights.values()))
        unseen = max(1 - covered - 3 * math.sqrt(max(squares / count - covered**2, 0) / count), 0)
        if is_log and (matching_rows < FEWEST_MATCHES or unseen > MOST_UNSEEN):
            return math.inf
        return math.hypot(math.sqrt(2) * squares / total**2, unseen / 2)

    def state_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _SAVED}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update({name: state[name] for name in _SAVED})
        self._order = self._shuffled()


class TrainingDealer(Dealer):
    """Its first pass has one row of each unit, as a learner could remember a unit's earlier rows.

    A log that it `replays` is thinned until it is as if its actions had been drawn evenly. A row
    then counts only if the policy takes the logged action (Li et al. 2011).
    """

    is_held_out = False

    def __init__(self, split: Split, log: Log | None = None, replays: bool = True) -> None:
        super().__init__(split, split.training)
        self._log, self.replays = log, log if replays else None

    def _drawn(self, rng: np.random.Generator) -> Array:
        rows = rng.permutation(self.rows)
        if not self.passes:
            rows = self._one_of_each_unit(rows, rng)
        if not self._log:
            return rows
        weights = 1 / self._log.chances[rows]
        largest = np.quantile(weights, 1 - RAREST, weights=weights, method="inverted_cdf")
        if not self.replays:
            # It keeps a replay's pace, so that a step is of the same date in both.
            keeps_pace = self._split.ranks is not None and not self.passes
            return rows[rng.random(len(rows)) < 1 / largest] if keeps_pace else rows
        kept = np.minimum(weights / largest, 1)
        if self.passes:
            return rng.choice(rows, len(rows), p=kept / kept.sum())
        return np.compress(rng.random(len(rows)) < kept, rows)

    def _one_of_each_unit(self, shuffled: Array, rng: np.random.Generator) -> Array:
        firsts = np.sort(np.unique(self._split.units[shuffled], return_index=True)[1])
        # Units with many rows would otherwise come first.
        return shuffled if len(firsts) == len(shuffled) else rng.permutation(shuffled[firsts])
