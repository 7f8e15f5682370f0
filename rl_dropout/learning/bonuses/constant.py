"""The control for any other bonus: what the explorer does with no idea of what is new."""

import numpy as np

from rl_dropout.learning.bonuses.base import Bonus
from rl_dropout.learning.types import Array, Steps


class ConstantBonus(Bonus):
    def rewards_of(self, steps: Steps) -> Array:
        return np.ones(len(steps.actions))
