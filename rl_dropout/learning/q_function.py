"""A learner, seen through its scales."""

from typing import Any

import numpy as np

from rl_dropout.kernels.draws import MEAN
from rl_dropout.learning.averaging import Average
from rl_dropout.learning.learners.protocol import Learner
from rl_dropout.learning.learners.reference import TorchLearner
from rl_dropout.learning.scales import Scales
from rl_dropout.learning.types import Array, Mask


class QFunction:
    """A learner's Q-values for observations as they come, in the environment's own units."""

    def __init__(self, learner: Learner, scales: Scales, average: Average, kind: str) -> None:
        """`kind` is the name of its Q-model, by which a saved one is built again."""
        self.learner, self.scales, self.average, self.kind = learner, scales, average, kind
        self.is_stochastic = learner.model.is_stochastic
        self.sampled = learner  # Whose noise makes the samples differ.
        self.n_actions = learner.model.spec.n_actions

    def values(self, inputs: Array, draw: int, count: int, legal: Mask | None = None) -> Array:
        values = self.learner.values(self.scales.inputs(inputs), draw, count)
        return self.scales.returns(values, legal)

    def means(self, rows: list[Array]) -> list[Array]:
        """For each row, [actions]. A pass of torch takes about as long for many rows as for one."""
        if not isinstance(self.learner, TorchLearner):
            return [self.values(row, MEAN, 1)[0] for row in rows]
        values = self.learner.means(self.scales.inputs(np.stack(rows)))
        return list(self.scales.returns(values, None))

    def greedy_values(self, inputs: Array, legal: Mask | None = None) -> Array:
        """[actions]: what the greedy policy ranks."""
        learner = self.average.learner()
        with learner.model.unlogged():
            values: Array = learner.values(self.scales.inputs(inputs), MEAN, 1)[0]
        return self.scales.returns(values, legal)

    def state_dict(self) -> dict[str, Any]:
        """All that it takes to act."""
        weights, scales = self.average.weights(), self.scales.state_dict()
        return {"q_model": self.kind, "weights": weights, "scales": scales}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Its learner was built with the weights."""
        self.scales.load_state_dict(state["scales"])


class QWithMembers(QFunction):
    """A sample is the task's value, plus the error of one of the members that drive an explorer."""

    def __init__(self, task: QFunction, members: Learner) -> None:
        super().__init__(task.learner, task.scales, task.average, task.kind)
        self.sampled, self.is_stochastic = members, members.model.is_stochastic

    def values(self, inputs: Array, draw: int, count: int, legal: Mask | None = None) -> Array:
        if draw == MEAN:
            return super().values(inputs, MEAN, count, legal)
        errors = self.sampled.values(self.scales.inputs(inputs), draw, count)
        return super().values(inputs, MEAN, 1, legal) + errors * self.scales.reward

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"members": self.sampled.state_dict() | {"moments": {}}}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        if "members" in state:
            self.sampled.load_state_dict(state["members"])
