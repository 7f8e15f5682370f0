"""A learner, seen through its scales."""

from rl_dropout.learning.learners.protocol import Learner
from rl_dropout.learning.scales import Scales
from rl_dropout.learning.types import Array


class QFunction:
    """A learner's Q-values for observations as they come, in the environment's own units."""

    def __init__(self, learner: Learner, scales: Scales) -> None:
        self.learner, self.scales = learner, scales
        self.is_stochastic, self.n_actions = (
            learner.model.is_stochastic,
            learner.model.spec.n_actions,
        )
        # With nothing to scale, a call is saved on every step.
        self.values = self._scaled_values if scales.is_active else learner.values

    def _scaled_values(self, inputs: Array, draw: int, count: int) -> Array:
        values = self.learner.values(self.scales.inputs(inputs), draw, count)
        return values if self.scales.reward == 1 else values * self.scales.reward
