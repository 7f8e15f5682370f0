"""The state of a Forage world that any number of agents share."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rl_dropout.envs.forage.maps import load_map
from rl_dropout.envs.forage.physics import EMPTY, EYES, RED, WHEELS, YELLOW, advance, look
from rl_dropout.errors import UserError, unknown
from rl_dropout.files import PathLike

_PROXIMITY_GAINS = {"corrected": 1.0, "doubled": 2.0}
_KINDS = {"red": RED, "yellow": YELLOW}
_ACTIONS = range(len(WHEELS))

Outcome = tuple[float, dict[str, Any]]  # An agent's reward and info.


class Arena:
    """Agents neither see nor block each other. An item goes to the first in order to reach it."""

    def __init__(self, map: PathLike, respawn: bool, proximity: str) -> None:
        if proximity not in _PROXIMITY_GAINS:
            raise unknown("proximity", proximity, _PROXIMITY_GAINS)
        if respawn not in (True, False):
            raise UserError(f"respawn must be true or false, not {respawn!r}.")
        self.map = load_map(map)
        self._respawn = respawn
        self._proximity_gain = _PROXIMITY_GAINS[proximity]
        rng = np.random.default_rng(0)
        self.reset(rng, [self.map.start], items=[])
        self.step(rng, [0])  # Compiles now, and not within a run's timed steps.

    def start(self, rng: np.random.Generator, agents: int) -> None:
        self.reset(rng, [self.map.start] * agents)

    def reset(
        self,
        rng: np.random.Generator,
        poses: Sequence[Sequence[float]],
        items: Sequence[tuple[float, float, str]] | None = None,
    ) -> None:
        self.clock = 0
        self.poses = np.array(poses, np.float64)
        if self.poses.shape != (len(poses), 3) or not np.isfinite(self.poses).all():
            raise UserError(f"A pose must be (x, y, heading), not {poses[0]!r}.")
        self.items = np.full((max(self.map.item_count, len(items or ())), 4), float(EMPTY))
        if items is None:
            for _ in self.items:
                self._add_item(rng)
        for row, (x, y, colour) in enumerate(items or ()):
            if colour not in _KINDS:
                raise unknown("item colour", colour, _KINDS)
            self.items[row] = x, y, _KINDS[colour], 0
        self.sights = np.ones((len(poses), 3 * EYES), np.float32)
        look(self.map.walls, self.items, self.poses, self.sights)

    def step(self, rng: np.random.Generator, actions: Sequence[int]) -> list[Outcome]:
        walls, items, poses, sights = self.map.walls, self.items, self.poses, self.sights
        outcomes = []
        for agent in range(len(poses)):
            action = actions[agent]
            if action not in _ACTIONS:
                raise UserError(f"An action must be 0, 1, 2, 3 or 4, not {action!r}.")
            red, yellow, food, poison, clear, straight = advance(
                walls, items, poses, sights, self.map.rewards, self._proximity_gain, agent, action
            )
            sources = food, poison, clear, straight
            info = {"red_eaten": red, "yellow_eaten": yellow, "reward_sources": sources}
            outcomes.append((food + poison + clear + straight, info))
        self.clock += 1
        if self._respawn and self.clock % 10 == 0:
            self._turn_over(rng)
        look(walls, items, poses, sights)
        return outcomes

    def _turn_over(self, rng: np.random.Generator) -> None:
        kinds = self.items[:, 2]
        if self.clock % 100 == 0:
            is_old = self.clock - self.items[:, 3] > 5000
            kinds[is_old & (rng.random(len(kinds)) < 0.1)] = EMPTY
        if rng.random() < 0.25 and np.count_nonzero(kinds != EMPTY) < self.map.item_count:
            self._add_item(rng)

    def _add_item(self, rng: np.random.Generator) -> None:
        is_yellow = rng.random() < 0.5
        left, top, right, bottom = self.map.item_areas[is_yellow]
        x, y = rng.uniform(left, right), rng.uniform(top, bottom)
        free_row = np.argmax(self.items[:, 2] == EMPTY)
        self.items[free_row] = x, y, YELLOW if is_yellow else RED, self.clock

    def state_dict(self) -> dict[str, Any]:
        return {
            "map": self.map.digest,
            "clock": self.clock,
            "poses": self.poses,
            "items": self.items,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if state["map"] != self.map.digest:
            raise UserError("The map has changed since the run was saved. Restore it to resume.")
        self.clock = state["clock"]
        self.poses[:] = state["poses"]
        self.items[:] = state["items"]
        if not np.isin(self.items[:, 2], (EMPTY, RED, YELLOW)).all():
            raise ValueError("an item is of no known kind")
        look(self.map.walls, self.items, self.poses, self.sights)
