"""A year of stocking a warehouse, in its own units, with illegal actions and a test of success.

In this folder, run: train-agent --env warehouse:Warehouse-v0 --policy epsilon-greedy
`python warehouse.py` scores random play and a planner's rule of thumb.
"""

import math
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

WEEKS, CAPACITY, PALLET, MOST_PALLETS = 52, 4000, 200, 7
TRUCK_FEE, HOLDING_COST, LOST_SALE_COST = 1500.0, 1.5, 30.0  # An order; a unit a week; a unit.

Observation = dict[str, Any]


class Warehouse(gymnasium.Env):
    """Each week, order 0 to 7 pallets. They arrive two weeks later, and demand is seasonal.

    An order may not overfill the warehouse, and the supplier is closed in one week of ten.
    The reward is minus the week's costs. A year succeeds if 95% of its demand was met.
    """

    def __init__(self) -> None:
        self.action_space = spaces.Discrete(MOST_PALLETS + 1)
        self.observation_space = spaces.Dict(
            stock=spaces.Box(0, np.inf, ()),
            arriving=spaces.Box(0, np.inf, (2,)),
            forecast=spaces.Box(0, np.inf, ()),
            unit_price=spaces.Box(0, np.inf, ()),
            week=spaces.Box(0, WEEKS, ()),
        )

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Observation, dict]:
        super().reset(seed=seed)
        self.week, self.stock, self.arriving = 0, 1000, [400, 400]
        self.demanded = self.sold = 0
        return self._begin_week()

    def step(self, action: int) -> tuple[Observation, float, bool, bool, dict]:
        if not self.legal[action]:
            raise ValueError(f"An order of {action} pallets is not allowed in week {self.week}.")
        ordered = int(action) * PALLET
        self.stock += self.arriving.pop(0)
        self.arriving.append(ordered)
        demand = round(self.np_random.gamma(16, self._forecast(self.week) / 16))
        sold = min(demand, self.stock)
        self.stock -= sold
        self.demanded, self.sold = self.demanded + demand, self.sold + sold
        cost = HOLDING_COST * self.stock + LOST_SALE_COST * (demand - sold)
        if ordered:
            cost += TRUCK_FEE + self.unit_price * ordered
        self.week += 1
        observation, info = self._begin_week()
        info["is_success"] = self.sold >= 0.95 * self.demanded
        return observation, -cost, self.week == WEEKS, False, info

    def _forecast(self, week: int) -> float:
        return 400 + 200 * math.sin(math.tau * week / WEEKS)

    def _begin_week(self) -> tuple[Observation, dict]:
        self.unit_price = self.np_random.uniform(4, 6)
        room = CAPACITY - self.stock - sum(self.arriving)
        if self.np_random.random() < 0.1:
            room = 0
        self.legal = PALLET * np.arange(MOST_PALLETS + 1) <= room
        values = {
            "stock": self.stock,
            "arriving": self.arriving,
            "forecast": self._forecast(self.week + 2),
            "unit_price": self.unit_price,
            "week": self.week,
        }
        observation = {name: np.array(value, np.float32) for name, value in values.items()}
        return observation, {"action_mask": self.legal}


def rule_of_thumb(observation: Observation, legal: np.ndarray) -> int:
    """When under 3.5 weeks of demand are in stock or on the way, order up to 5.5 weeks."""
    position = observation["stock"] + observation["arriving"].sum()
    if position >= 3.5 * observation["forecast"] or observation["week"] >= WEEKS - 2:
        return 0
    wanted = round(float(5.5 * observation["forecast"] - position) / PALLET)
    return min(wanted, int(np.flatnonzero(legal).max()))


def score(choose: Callable[[Observation, np.ndarray], int], years: int = 500) -> float:
    env, total = Warehouse(), 0.0
    for year in range(years):
        observation, info = env.reset(seed=year)
        for _ in range(WEEKS):
            observation, reward, _, _, info = env.step(choose(observation, info["action_mask"]))
            total += reward
    return total / years


gymnasium.register("Warehouse-v0", Warehouse)

if __name__ == "__main__":
    rng = np.random.default_rng(0)
    print(f"Random play: {score(lambda _, legal: rng.choice(np.flatnonzero(legal))):,.0f}")
    print(f"The rule of thumb: {score(rule_of_thumb):,.0f}")
