"""The one answer to "is this the same place?", for the graph, the counts, first visits and loops.

Whole numbers, and any observations that recur, are each their own cell. Measured ones never recur.
Such a one joins the nearest *prototype* in the directions that are signal, or founds a new cell.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from rl_dropout.kernels.graph import keys_of
from rl_dropout.kernels.prototypes import join
from rl_dropout.learning.features import count_features, features
from rl_dropout.learning.network_spec import NetworkSpec
from rl_dropout.learning.replay import Replay
from rl_dropout.learning.signal import Signal, find_signal
from rl_dropout.learning.types import Array, Steps, Transition, dense

FIRST_DRAWING, GROWTH = 64, 1.4  # Cells are drawn at this step, and anew as the steps grow.
RECURRENCE = 4  # Steps for each distinct observation, from which they recur.
# Cells are *fine*, about as wide as a step, if each can then have had this many steps. Otherwise
# they are *coarse*: each has had so many that its count says how new its region is.
STEPS_PER_FINE_CELL, STEPS_PER_COARSE_CELL = 16, 128
FEWEST_CELLS, MOST_CELLS = 16, 2048  # That may be drawn. As many again may be founded after.
WIDENING, MOST_FINE_WIDENINGS = math.sqrt(2), 3  # Of a cell's radius, until there are few enough.
MOST_NUMBERS = 2**22  # In the observations that the signal is found from.
AT_ONCE = 1024  # Rows of the replay.
_KEY_STRIDE = 4099  # A prime above any number of actions, so that a key plus an action is unique.


class Replayed(NamedTuple):
    steps: Steps
    before: Array  # The cell of each step's observation,
    after: Array  # and of its next one.


class Cells:
    def __init__(self, spec: NetworkSpec, replay: Replay) -> None:
        self._spec, self._replay = spec, replay
        self._signal: Signal | None = None  # Without one, cells are exact.
        self._prototypes, self._count = np.empty((0, 0), np.float32), 0
        self._distances = np.empty(2 * MOST_CELLS, np.float32)
        self._drawings, self._next_drawing, self._widenings = 0, FIRST_DRAWING, 0
        self.latest = (0, 0)  # The cells that the step being observed left and reached.
        self._reached: Array | None = None  # Its next observation, which is asked about often.
        self.has_founded = False  # Whether it reached a measured cell that is new.
        self.are_new = False  # Whether they were drawn anew for that step, so all keys changed.

    @property
    def are_exact(self) -> bool:
        return self._signal is None

    @property
    def are_fine(self) -> bool:
        return self._widenings <= MOST_FINE_WIDENINGS

    def of(self, observations: Array) -> Array:
        """A whole number for each row, which is the same for the same place.

        It holds until the cells are drawn anew. Measured places that no step reached share one.
        """
        return self._keys(observations, most=0)

    def of_one(self, observation: Array) -> int:
        return self.latest[1] if observation is self._reached else self.of(observation[None]).item()

    def signal_of(self, observations: Array) -> Array:
        """These rows in their own units, with whatever is not signal taken out."""
        if self._signal is None or self._spec.has_pictures:
            return observations
        centre, axes, back = self._signal
        if axes.shape[1] == len(axes):
            return observations
        return np.asarray(centre + (observations - centre) @ axes @ back, observations.dtype)

    def observe(self, step: Transition) -> None:
        """Before the replay stores it."""
        self.are_new = self._replay.added >= self._next_drawing and self._draw()
        before = self.latest[1]
        if self.are_new or step.observation is not self._reached:
            before = self._keys(step.observation[None], 2 * MOST_CELLS).item()
        # What follows an episode's end is no place, and may be a blank.
        known, most = self._count, 0 if step.terminated else 2 * MOST_CELLS
        self.latest = before, self._keys(step.next_observation[None], most).item()
        self.has_founded = self._count > known
        self._reached = None if step.terminated else step.next_observation

    def of_replay(self) -> Iterator[Replayed]:
        for steps in self._steps(len(self._replay)):
            yield Replayed(steps, self.of(steps.observations), self.of(steps.next_observations))

    @property
    def steps_kept(self) -> int:
        return self._replay.capacity

    def _keys(self, observations: Array, most: int) -> Array:
        if self._signal is None:
            return keys_of(observations)
        numbers = self._join(self._places(observations), most)
        return np.asarray((numbers + (self._drawings << 16)) * _KEY_STRIDE)

    def _features(self, observations: Array) -> Array:
        return features(self._spec, dense(observations, self._spec.input_shape[0]))

    def _places(self, observations: Array) -> Array:
        assert self._signal
        centre, axes, _ = self._signal
        return np.asarray((self._features(observations) - centre) @ axes, np.float32)

    def _join(self, places: Array, most: int) -> Array:
        numbers = np.empty(len(places), np.int64)
        self._count = join(places, self._prototypes, self._count, most, self._distances, numbers)
        return numbers

    def _steps(self, count: int) -> Iterator[Steps]:
        """The newest of the replay, in order."""
        replay = self._replay
        rows = np.arange(replay.added - min(count, len(replay)), replay.added) % replay.capacity
        for start in range(0, len(rows), AT_ONCE):
            yield replay.steps_at(rows[start : start + AT_ONCE])

    def _draw(self) -> bool:
        """Whether any key has changed."""
        self._next_drawing = math.ceil(GROWTH * self._replay.added)
        were_exact = self.are_exact
        self._signal, self._widenings, self._count = None, 0, 0
        if not self._recur():
            self._drawings += 1
            self._found_cells(self._find_signal())
        return not (were_exact and self.are_exact)

    def _recur(self) -> bool:
        stored, distinct = len(self._replay), set[int]()
        are_whole = (not (steps.observations % 1).any() for steps in self._steps(stored))
        if not self._spec.has_pictures and all(are_whole):
            return True
        for steps in self._steps(stored):
            distinct.update(keys_of(steps.observations).tolist())
        return RECURRENCE * len(distinct) <= stored

    def _find_signal(self) -> Signal:
        size = count_features(self._spec)
        parts = []
        for steps in self._steps(max(MOST_NUMBERS // size, FIRST_DRAWING)):
            before, after = map(self._features, (steps.observations, steps.next_observations))
            is_first = np.append(True, ~steps.leads_to_next)
            firsts = np.maximum.accumulate(is_first * np.arange(len(before)))
            parts.append((before, steps.actions, after, before[firsts], ~steps.is_terminal))
        before, actions, after, first, goes_on = map(np.concatenate, zip(*parts, strict=True))
        if goes_on.sum() < FEWEST_CELLS:  # As in a bandit, where all of a case holds still.
            return find_signal(before, actions, before, before)
        return find_signal(before[goes_on], actions[goes_on], after[goes_on], first[goes_on])

    def _found_cells(self, signal: Signal) -> None:
        self._signal = signal
        self._prototypes = np.zeros((signal.axes.shape[1], 2 * MOST_CELLS), np.float32)
        places = [self._places(steps.observations) for steps in self._steps(len(self._replay))]
        while not self._are_few_enough(places, gain := WIDENING**-self._widenings):
            self._widenings += 1
        self._signal = Signal(signal.centre, signal.axes * gain, signal.back / gain)

    def _are_few_enough(self, places: list[Array], gain: float) -> bool:
        steps_per_cell = STEPS_PER_FINE_CELL if self.are_fine else STEPS_PER_COARSE_CELL
        most = min(max(len(self._replay) // steps_per_cell, FEWEST_CELLS), MOST_CELLS)
        self._count = 0
        for some in places:
            self._join(some * np.float32(gain), most + 1)
            if self._count > most:
                return False
        return True

    def state_dict(self) -> dict[str, Any]:
        return {
            "signal": self._signal and tuple(self._signal),
            "prototypes": self._prototypes[:, : self._count].copy(),
            "drawings": (self._drawings, self._next_drawing, self._widenings),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._signal = state["signal"] and Signal(*state["signal"])
        self._drawings, self._next_drawing, self._widenings = state["drawings"]
        self._reached = None
        self._count = state["prototypes"].shape[1]
        axes = self._signal.axes.shape[1] if self._signal else 0
        self._prototypes = np.zeros((axes, 2 * MOST_CELLS), np.float32)
        self._prototypes[:, : self._count] = state["prototypes"]
