"""The listener that counts the distinct cells that an agent has visited."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from rl_dropout.agent.action_spaces import describe_discrete
from rl_dropout.agent.agent import Agent
from rl_dropout.envs.chart import Chart
from rl_dropout.kernels.cells import cell_of
from rl_dropout.learning.types import Array, Transition
from rl_dropout.storage.visits import Visits
from rl_dropout.training.worlds import World

MOST_KEYS = 50_000  # Beyond this many cells, the count is estimated from a sample of them.
AT_ONCE = 100  # Steps that are counted together, which is far quicker than one by one.
MOST_FEATURES = 256  # Of an observation that is kept for each square of a chart.
FINEST = 16  # Cells along a bounded feature, where there are at most four continuous ones.


class Coverage:
    """This one counts nothing. It serves a run that began without a count."""

    most = math.inf  # That there are to visit.

    @property
    def count(self) -> int | None:
        return None

    def record(self, transition: Transition) -> None:
        """Called after each step."""

    def summary(self) -> dict[str, Any]:
        bound = {"most_cells": self.most} if self.most < MOST_KEYS else {}
        return {} if self.count is None else {"coverage": self.count} | bound

    def visits(self) -> Visits | None:
        return None

    def state_dict(self) -> dict[str, Any] | None:
        return None

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Takes what `state_dict` gave."""


def coverage_of(world: World, agent: Agent, seat: int = 0) -> Coverage:
    if chart := world.task.chart:
        return ChartCoverage(chart, world, agent, seat)
    space = world.env.observation_space
    grid = _grid(space, agent.encoder.divisors)
    return ObservationCoverage(grid, agent.encoder.newest, _states_in(space))


def restored(coverage: Coverage, state: dict[str, Any] | None, is_exact: bool) -> Coverage:
    """A count cannot go on if there was none, or if an edit has changed the cells."""
    if state is None or state["cells"] != (coverage.state_dict() or {})["cells"]:
        return Coverage()
    coverage.load_state_dict(state if is_exact else state | {"is_starting": True})
    return coverage


class ChartCoverage(Coverage):
    """Counts each visit to each cell of a chart. A place beyond an edge counts as on it."""

    def __init__(self, chart: Chart, world: World, agent: Agent, seat: int) -> None:
        self._chart, self._world, self._seat, self._place = chart, world, seat, chart.place
        self._agent, self.most = agent, chart.x.cells * chart.y.cells
        # The latest observation in each square, by which to show the explorer's own cells.
        is_small = math.prod(agent.problem.input_shape) <= MOST_FEATURES
        self._shows_cells = agent.config.has_explorer and is_small
        self._seen: dict[int, Array] = {}
        self._seen_waiting: dict[int, Array] = {}  # By their places in `_waiting`.
        self._x, self._y = (
            (axis.low, axis.cells / (axis.high - axis.low), axis.cells)
            for axis in (chart.x, chart.y)
        )
        self._counts = np.zeros(chart.x.cells * chart.y.cells, np.int64)
        self._waiting: list[float] = []  # x, y, x, y and so on.
        self._earlier: dict[int, Array] = {}  # The counts at steps 100, 200, 400 and so on.
        self._step, self._is_starting = 0, True

    @property
    def count(self) -> int:
        return int(np.count_nonzero(self._caught_up()))

    def record(self, transition: Transition) -> None:
        if self._is_starting and (start := self._world.starts[self._seat]) is not None:
            self._waiting.extend(start)
        self._is_starting = transition.terminated or transition.truncated
        if (place := self._place(self._seat)) is not None:
            if self._shows_cells and not transition.terminated:
                self._seen_waiting[len(self._waiting) // 2] = transition.next_observation
            self._waiting.extend(place)
        self._step += 1
        if self._step % AT_ONCE == 0:
            counts = self._caught_up()
            if self._step == AT_ONCE * 2 ** len(self._earlier):
                self._earlier[self._step] = counts.copy()

    def _caught_up(self) -> Array:
        if self._waiting:
            lows, gains, cells = np.array([self._x, self._y]).T
            places = np.array(self._waiting).reshape(-1, 2)
            columns, rows = ((places - lows) * gains).clip(0, cells - 1).astype(int).T
            squares = rows * self._chart.x.cells + columns
            np.add.at(self._counts, squares, 1)
            self._seen |= {squares.item(at): seen for at, seen in self._seen_waiting.items()}
            self._waiting.clear()
            self._seen_waiting.clear()
        return self._counts

    def visits(self) -> Visits:
        chart, counts = self._chart, self._earlier | {self._step: self._caught_up()}
        shape = len(counts), chart.y.cells, chart.x.cells
        stacked = np.reshape(list(counts.values()), shape)
        lines = np.reshape(chart.lines, (-1, 4))
        steps, cells = np.array(list(counts)), self._explorers_cells()
        return Visits(chart.x, chart.y, chart.y_grows_down, lines, steps, stacked, cells)

    def _explorers_cells(self) -> Array:
        keys = self._agent.cells_of(np.array(list(self._seen.values()))) if self._seen else None
        if keys is None:
            return np.empty((0, 0))
        cells = np.full((self._chart.y.cells, self._chart.x.cells), -1)
        cells.flat[list(self._seen)] = np.unique(keys, return_inverse=True)[1]
        return cells

    def state_dict(self) -> dict[str, Any]:
        return {
            "cells": repr((self._x, self._y)),
            "counts": self._caught_up().copy(),
            "seen": dict(self._seen),
            "earlier": dict(self._earlier),
            "step": self._step,
            "is_starting": self._is_starting,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._counts, self._earlier = np.array(state["counts"]), dict(state["earlier"])
        self._seen = dict(state["seen"])
        self._step, self._is_starting = state["step"], state["is_starting"]


class ObservationCoverage(Coverage):
    """Counts the cells of a grid over the observations, by Wegman's adaptive sampling."""

    def __init__(self, grid: Array, newest: slice = slice(None), most: float = math.inf) -> None:
        self.most = most
        self._grid, self._newest, self._is_starting = grid, newest, True
        self._keys: set[int] = set()
        self._sampling = 1  # Only the keys that this divides are kept.
        self._least = 0  # The count when the sample last shrank. It must never fall.
        self._waiting: list[tuple[Array, bool]] = []  # Each with whether it starts an episode.
        self._starts = self._new_starts = 0  # Of those that are kept: all, and those in new cells.

    @property
    def count(self) -> int:
        self._catch_up()
        return max(self._least, len(self._keys) * self._sampling)

    def record(self, transition: Transition) -> None:
        if self._is_starting:
            self._waiting.append((transition.observation, True))
        self._is_starting = transition.terminated or transition.truncated
        self._waiting.append((transition.next_observation, False))
        if len(self._waiting) >= AT_ONCE:
            self._catch_up()

    def summary(self) -> dict[str, Any]:
        """On a table, or where levels are generated anew, it is resets that find the cells."""
        self._catch_up()
        counts_resets = self._new_starts > max(1, min(self._starts, len(self._keys)) / 2)
        return super().summary() | {"coverage_counts_resets": counts_resets}

    def _catch_up(self) -> None:
        for observation, is_start in self._waiting:
            key = cell_of(observation.ravel()[self._newest], self._grid)
            if key % self._sampling == 0:
                if is_start:
                    self._starts += 1
                    self._new_starts += key not in self._keys
                self._keys.add(key)
                if len(self._keys) > MOST_KEYS:
                    self._least = max(self._least, len(self._keys) * self._sampling)
                    self._sampling *= 2
                    self._keys = {key for key in self._keys if key % self._sampling == 0}
        self._waiting.clear()

    def state_dict(self) -> dict[str, Any]:
        self._catch_up()
        return {
            "cells": repr(len(self._grid)),
            "keys": np.array(sorted(self._keys), np.int64),
            "sampling": self._sampling,
            "least": self._least,
            "starts": self._starts,
            "new_starts": self._new_starts,
            "is_starting": self._is_starting,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._keys, self._sampling = set(state["keys"].tolist()), state["sampling"]
        self._least, self._is_starting = state["least"], state["is_starting"]
        self._starts, self._new_starts = state["starts"], state["new_starts"]


def _states_in(space: spaces.Space[Any]) -> float:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return math.prod(
            map(_states_in, space.values() if isinstance(space, spaces.Dict) else space)
        )
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return math.prod(describe_discrete(space)["sizes"])
    return math.inf


def _grid(space: spaces.Space[Any], divisors: Array) -> Array:
    """From the declared space alone, so that it is the same for every arm and seed."""
    low, high, is_whole = _features(space).T
    is_continuous = is_whole == 0
    fineness = min(1, 4 / max(is_continuous.sum(), 1))
    is_bounded = is_continuous & (high - low > 0) & (high - low < 1e30)
    even = is_whole.copy()
    even[is_bounded] = max(2, FINEST * fineness) / (high - low)[is_bounded]
    # Growing steps serve a feature whose bounds are missing, or far wider than its values.
    growing = 2 * fineness * is_continuous
    return np.column_stack([divisors, 0.5 * is_whole, even, growing])


def _features(space: spaces.Space[Any]) -> Array:
    """For each of the encoder's features: its bounds, and whether it is a whole number."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.values() if isinstance(space, spaces.Dict) else space
        return np.concatenate([_features(part) for part in parts])
    flat = spaces.flatten_space(space)
    assert isinstance(flat, spaces.Box)
    is_whole = np.full(flat.shape, flat.low.dtype.kind != "f")
    return np.column_stack([flat.low, flat.high, is_whole]).astype(float).clip(-1e300, 1e300)
