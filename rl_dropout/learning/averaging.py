"""The greedy policy's weights: a running average of the learner's (Izmailov et al. 2018).

An action that changes nothing is worth almost as much as the best. The noise of the latest updates
is enough to rank it first, and then a greedy policy repeats it for ever.
"""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from rl_dropout.learning.learners.protocol import Learner

FIRST = 1024  # The update from which there is an average.
SAMPLES_PER_DOUBLING, LONGEST_GAP = 32, 256  # In updates.
SHARE = 0.3  # Of each new sample.


class Average:
    """Until it has a sample, it is the live learner itself."""

    def __init__(self, live: Learner, make_twin: Callable[[Learner], Learner]) -> None:
        self._live, self._make_twin = live, make_twin
        self._twin: Learner | None = None
        self._weights: dict[str, Tensor] = {}
        self._is_loaded = False  # Into the twin, which is slow, and seldom needed.

    def follow(self) -> None:
        """After each update."""
        updates = self._live.updates
        gap = min(2 ** updates.bit_length() // (2 * SAMPLES_PER_DOUBLING), LONGEST_GAP)
        if updates >= FIRST and updates % gap == 0:
            weights = self._live.state_dict()["weights"]
            for name, old in self._weights.items():
                if old.is_floating_point():
                    weights[name] = old.lerp(weights[name], SHARE)
            self.load_state_dict(weights)

    def weights(self) -> dict[str, Any]:
        return self._weights or self._live.state_dict()["weights"]

    def learner(self) -> Learner:
        if not self._weights:
            return self._live
        twin = self._twin = self._twin or self._make_twin(self._live)
        if not self._is_loaded:
            twin.load_state_dict(twin.state_dict() | {"weights": self._weights})
            self._is_loaded = True
        return twin

    def state_dict(self) -> dict[str, Tensor]:
        return self._weights

    def load_state_dict(self, weights: dict[str, Tensor]) -> None:
        """With none, it starts afresh."""
        self._weights, self._is_loaded = weights, False
