"""How much a Q-model's members still differ: a count, learned from coin flips (Lobel et al. 2023).

Each member learns a coin flip of its own for every step. After n steps alike, the best that it can
say is their mean, whose size is 1 / √n. Where there were none, its frozen prior is left.
"""

from typing import Any

import numpy as np

from rl_dropout.kernels.bits import derive
from rl_dropout.kernels.draws import coin_flips
from rl_dropout.learning.bonuses.base import Bonus
from rl_dropout.learning.learners.protocol import Learner
from rl_dropout.learning.models.ensemble import Members
from rl_dropout.learning.scales import Scales
from rl_dropout.learning.types import Array, Steps, Stream

FLIP = 0.1  # A third of the usual `prior_scale`, so that what was never tried stands out.


class MembersBonus(Bonus):
    def __init__(self, learner: Learner, scales: Scales) -> None:
        super().__init__(learner.model.spec)
        self.learner, self._scales, self._key = learner, scales, Stream.BONUS.key(self.spec.seed)
        self._members = self.spec.model.members if isinstance(learner.model, Members) else 1

    def rewards_of(self, steps: Steps) -> Array:
        flips = FLIP * coin_flips(self._key, steps.rows, self._members)
        inputs = self._scales.inputs(self.signal_of(steps.observations))
        draw = derive(self._key, self.learner.updates)
        predictions = self.learner.regress(inputs, steps.actions, flips, draw)
        return np.sqrt(np.square(predictions).mean(axis=0))  # type: ignore[no-any-return]

    def state_dict(self) -> dict[str, Any]:
        return self.learner.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.learner.load_state_dict(state)
