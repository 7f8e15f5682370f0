"""A shop that orders stock each evening, and the rule of thumb that it follows today.

From this folder:
    compare-agents --env shop:Shop --fixed shop:reorder --policies epsilon-greedy deep-thompson
"""

from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

Observation = NDArray[np.float32]

DAYS, SHELF, CRATE = 56, 100, 10
DEMAND = (8, 8, 8, 8, 14, 24, 14)  # The mean, from Monday to Sunday.
DELIVERY_COST, HOLDING_COST, LOST_SALE_COST = 15.0, 0.4, 4.0


class Shop(gymnasium.Env[Observation, int]):
    """It sees its stock and tomorrow's weekday, and orders 0 to 4 crates. Rewards are costs."""

    action_names = ("order nothing", "1 crate", "2 crates", "3 crates", "4 crates")

    def __init__(self) -> None:
        self.observation_space = gymnasium.spaces.Box(0, np.float32([SHELF, 6]))
        self.action_space = gymnasium.spaces.Discrete(5)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Observation, dict]:
        super().reset(seed=seed)
        self.stock, self.day = 20, 0
        return self.look(), {}

    def step(self, action: int) -> tuple[Observation, float, bool, bool, dict]:
        self.stock = min(self.stock + CRATE * action, SHELF)
        demand = int(self.np_random.poisson(DEMAND[self.day % 7]))
        lost = max(demand - self.stock, 0)
        self.stock, self.day = max(self.stock - demand, 0), self.day + 1
        cost = DELIVERY_COST * (action > 0) + HOLDING_COST * self.stock + LOST_SALE_COST * lost
        return self.look(), -cost, False, self.day == DAYS, {"lost_sales": lost}

    def look(self) -> Observation:
        return np.array([self.stock, self.day % 7], np.float32)


def reorder(observation: Observation) -> int:
    """Three crates whenever fewer than 15 are left."""
    return 3 if observation[0] < 15 else 0
