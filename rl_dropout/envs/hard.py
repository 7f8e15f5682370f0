"""Worlds of the config `hard`. They have no ids, so no default can follow them."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.wrappers import TimeLimit, TransformObservation

from rl_dropout.envs.deep_sea import DeepSeaEnv
from rl_dropout.envs.tabular import EndlessEnv
from rl_dropout.envs.task import Env, Info

DECOY_MAZE = """
    S..d#......
    ....#.####.
    .####....#.
    ....####.#.
    ###.#....#.
    ....#.####.
    .####.#....
    ......#.##G
"""
LOCKED_ROOMS = """
    ....#....x..
    .S..#.xx.x..
    ....D..x....
    xx.x#..x.xx.
    ....#....x..
    K...#.x..x.G
"""


class Grid(gymnasium.Env[Any, Any]):
    """From S to G, which pays 1, past walls (#). It sees its coordinates, and if it has the key.

    The key K opens the door D. A decoy d pays 0.1 and a pit x nothing, and each ends the episode.
    With the chance `slip`, a move is a random one.
    """

    MOVES = ((-1, 0), (0, 1), (1, 0), (0, -1))

    def __init__(self, plan: str, slip: float = 0.0, step_cost: float = 0.0) -> None:
        rows = enumerate(plan.split())
        self._cells = {(y, x): cell for y, row in rows for x, cell in enumerate(row)}
        self._slip, self._step_cost = slip, step_cost
        self.observation_space = spaces.Box(0, np.array([*max(self._cells), 1], np.float32))
        self.action_space = spaces.Discrete(len(self.MOVES))
        height, width = max(self._cells)
        self.map_axes = {"column": range(width + 1), "row": range(height + 1)}

    def map_position(self) -> tuple[int, int]:
        return self._place[1], self._place[0]

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, Info]:
        super().reset(seed=seed)
        [self._place] = [place for place, cell in self._cells.items() if cell == "S"]
        self._has_key = False
        return self._observe(), {}

    def step(self, action: int) -> tuple[Any, float, bool, bool, Info]:
        if self.np_random.random() < self._slip:
            action = int(self.np_random.integers(len(self.MOVES)))
        ahead = self._place[0] + self.MOVES[action][0], self._place[1] + self.MOVES[action][1]
        cell = self._cells.get(ahead, "#")
        if cell != "#" and (cell != "D" or self._has_key):
            self._place = ahead
        self._has_key |= cell == "K"
        reward = {"G": 1.0, "d": 0.1}.get(cell, 0.0) - self._step_cost
        return self._observe(), reward, cell in "Gdx", False, {"is_success": cell == "G"}

    def _observe(self) -> Any:
        return np.array([*self._place, self._has_key], np.float32)


def decoy_maze() -> Env:
    return TimeLimit(Grid(DECOY_MAZE), 200)


def locked_rooms() -> Env:
    return TimeLimit(Grid(LOCKED_ROOMS, slip=0.05, step_cost=0.001), 150)


class SlipperyChain(EndlessEnv):
    """After Strens (2000). Going back to the start pays 1, and going on at the far end pays 20.

    One action in ten is swapped for the other. Always going on earns about 4.2 a step.
    """

    def __init__(self) -> None:
        super().__init__(states=15, actions=2)

    def outcome(self, action: int, luck: float) -> tuple[int, float]:
        if (action == 0) != (luck < 0.1):
            return 0, 1.0
        return (self.state, 20.0) if self.state == self.last_state else (self.state + 1, 0.0)


class CombinationLock(EndlessEnv):
    """Twelve right choices of five, in a row, pay 100. Each costs 0.1, and a wrong one restarts."""

    CODE = (3, 0, 4, 4, 1, 2, 0, 3, 1, 1, 4, 2)

    def __init__(self) -> None:
        super().__init__(states=len(self.CODE), actions=5)

    def outcome(self, action: int, luck: float) -> tuple[int, float]:
        if action != self.CODE[self.state]:
            return 0, 0.0
        return (0, 100.0) if self.state == self.last_state else (self.state + 1, -0.1)


class Inventory(EndlessEnv):
    """It pays on every step. Order 0 to 4 crates of 5 for a shelf of 40, and sell up to 12."""

    def __init__(self) -> None:
        super().__init__(states=41, actions=5)

    def outcome(self, action: int, luck: float) -> tuple[int, float]:
        stock, demand = min(self.state + 5 * action, self.last_state), int(13 * luck)
        left, lost = max(stock - demand, 0), max(demand - stock, 0)
        return left, -(10.0 * (action > 0) + 5 * action + left + 8 * lost)


class Puck(gymnasium.Env[Any, Any]):
    """Push a sliding puck round two walls, to the far corner, which pays 1. A push costs 0.001."""

    observation_space = spaces.Box(-1, 1, (4,))  # Its place and its velocity.
    action_space = spaces.Discrete(5)
    PUSHES = np.array([(0, 0), *Grid.MOVES]) * 0.01
    map_axes = {"x": (0.0, 1.0), "y": (0.0, 1.0)}  # noqa: RUF012

    def map_position(self) -> Any:
        return self._place

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, Info]:
        super().reset(seed=seed)
        self._place, self._velocity = self.np_random.uniform(0.05, 0.15, 2), np.zeros(2)
        return self._observe(), {}

    def step(self, action: int) -> tuple[Any, float, bool, bool, Info]:
        self._velocity = 0.8 * self._velocity + self.PUSHES[action]
        x, y = ahead = self._place + self._velocity
        hits_wall = (0.3 < x < 0.36 and y < 0.75) or (0.64 < x < 0.7 and y > 0.25)
        if hits_wall or min(x, y) < 0 or max(x, y) > 1:
            self._velocity = np.zeros(2)
        else:
            self._place = ahead
        arrived = bool(self._place.min() > 0.85)
        reward = arrived - 0.001 * (action > 0)
        return self._observe(), reward, arrived, False, {"is_success": arrived}

    def _observe(self) -> Any:
        return np.array([*self._place, *self._velocity], np.float32)


def puck() -> Env:
    return TimeLimit(Puck(), 300)


def noisy_sea(size: int = 14, noises: int = 4) -> Env:
    """Deep Sea in coordinates, beside inputs of pure noise."""
    sea = DeepSeaEnv(size=size)

    def observe(grid: Any) -> Any:
        place = sea.place() or (0, size)
        return np.array([*place, *sea.np_random.standard_normal(noises)], np.float32)

    return TransformObservation(sea, observe, spaces.Box(-np.inf, np.inf, (2 + noises,)))
