"""The replay memory. It hands out batches of n-step returns, and lives in the host's memory."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from rl_dropout.kernels import replay as kernels
from rl_dropout.kernels.bits import derive
from rl_dropout.kernels.jit import typed_like
from rl_dropout.kernels.replay import LENGTH, NEXT_FREE, NONE, PATH, TERMINATED, USES
from rl_dropout.learning.frames import Frames, PictureFrames, require_memory
from rl_dropout.learning.settings import Learning
from rl_dropout.learning.types import (
    Array,
    Batch,
    Mask,
    Picture,
    Problem,
    Steps,
    Transition,
)

NEWEST_STEPS = 20_000  # Most of a batch is of these, as early steps lie far from good play.


class Replay:
    def __init__(
        self, problem: Problem, learning: Learning, key: int, pictures: Sequence[Picture] = ()
    ) -> None:
        self.capacity, self.added = learning.replay_size, 0
        self._problem, self._key, self._n_step = problem, key, learning.n_step
        self._evicts_oldest = learning.replay_eviction == "oldest"
        # Random eviction leaves the rows in no order.
        self._newest = NEWEST_STEPS if self._evicts_oldest else self.capacity
        # Random eviction leaves rows without their neighbours, with which they share frames.
        share = 1.1 if self._evicts_oldest else 1 + learning.n_step / 2
        count = self._frames_expected = int(share * self.capacity) + 4
        require_memory(self.capacity, self.bytes_when_full())
        shape, self._batch_size = problem.input_shape, learning.batch_size
        self._frames = (
            PictureFrames(shape[0], pictures, count, self.capacity)
            if pictures
            else Frames(shape, count, self.capacity)
        )
        self._legal = np.ones((0, problem.n_actions), bool)  # By frame, from the first mask on.
        # By the frame that a step led to, from the first that is not 1 on.
        self._bonus_weights = np.ones(0, np.float32)
        self._ledger = np.zeros((count, 2), np.int64)
        self._table = np.zeros((self.capacity, PATH + 2 * learning.n_step + 1), np.int32)
        self._returns = np.zeros(self.capacity, np.float32)
        self._growing = np.full(learning.n_step, NONE)  # The newest rows of this episode.
        self._powers = learning.gamma ** np.arange(learning.n_step + 1.0)
        self._arrays = self._table, self._returns, self._growing, self._powers, self._ledger
        self._latest = self._first_free = NONE  # Frames.
        self._add = typed_like(kernels.add, self._arrays, 0, 0, 0, 0.0, 0, False, 0)
        self._frames_sampled: Array | None = None
        self._sample = kernels.sample
        self._out: tuple[Array, ...] = ()  # What the kernel fills.

    def __len__(self) -> int:
        return min(self.added, self.capacity)

    def bytes_when_full(self, inputs: Array | None = None) -> float:
        """With inputs such as these. Without any, the least that it can take."""
        dtype, width = (np.dtype(np.int32), 1) if inputs is None else self._frames.form_of(inputs)
        rows = self.capacity * 4 * (PATH + 2 * self._n_step + 2)
        return rows + self._frames_expected * (width * dtype.itemsize + 16)

    def row_of(self, step: int) -> int:
        """Where the step with this number is put."""
        if step < self.capacity or self._evicts_oldest:
            return step % self.capacity
        return derive(self._key, step) % self.capacity

    def start_episode(self) -> None:
        """The next transition does not follow from the last."""
        self._growing[:] = self._latest = NONE

    def cut_returns(self) -> None:
        """The next transition follows from the last, but joins no earlier step's return."""
        self._growing[:] = NONE

    def add(self, transition: Transition, bonus_weight: float = 1.0) -> None:
        observation, action, reward, following, terminated, truncated, _, legal = transition
        if self._latest == NONE:
            self._latest = self._store(observation, None)
        before = self._latest
        after = self._latest = self._store(following, legal)
        if bonus_weight != 1 and not len(self._bonus_weights):
            self._bonus_weights = np.ones(len(self._ledger), np.float32)
        if len(self._bonus_weights):
            self._bonus_weights[after] = bonus_weight
        row = self.row_of(self.added)
        self._first_free = self._add(
            self._arrays, row, before, action, reward, after, terminated, self._first_free
        )
        self.added += 1
        if terminated or truncated:
            self.start_episode()

    def _store(self, observation: Array, legal: Mask | None) -> int:
        frames, index = self._frames, self._first_free
        if index == NONE:
            index = frames.used
            if index == len(self._ledger):
                self._grow(index + index // 4)
            frames.put(index, observation)
            frames.used += 1
        else:
            frames.put(index, observation)
            self._first_free = self._ledger.item(index, NEXT_FREE)
        if legal is not None:
            self._keep_mask(index, legal)
        elif len(self._legal):
            self._legal[index] = True
        return index

    def _keep_mask(self, index: int, legal: Mask) -> None:
        if not len(self._legal):
            self._legal = np.ones((len(self._ledger), self._problem.n_actions), bool)
        self._legal[index] = legal

    def mask_latest(self, legal: Mask) -> None:
        """For a mask that comes after its observation."""
        if self._latest != NONE:
            self._keep_mask(self._latest, legal)

    def _grow(self, count: int) -> None:
        more = ((0, count - len(self._ledger)), (0, 0))
        self._frames.grow(count)
        self._ledger = np.pad(self._ledger, more)
        self._legal = np.pad(self._legal, more) if len(self._legal) else self._legal
        if len(self._bonus_weights):
            self._bonus_weights = np.pad(self._bonus_weights, more[0])
        self._arrays = (*self._arrays[:-1], self._ledger)

    def sample(self, draw: int) -> Batch:
        """Its arrays are reused by the next call."""
        rows, frames = self._batch_size, self._frames.array
        if frames is not self._frames_sampled:  # They have taken another form.
            self._frames_sampled = frames
            indices = np.empty(rows, np.int64), np.empty(2 * rows, np.int64)
            columns = np.empty(rows, np.int64), np.empty(rows), np.empty(rows)
            gathered = np.empty((2 * rows, frames.shape[1]), frames.dtype)
            out = self._out = (*indices, gathered, *columns)
            self._sample = typed_like(kernels.sample, self._arrays, 0, 0, 0, frames, out)
        self._sample(self._arrays, self.added, self._newest, draw, frames, self._out)
        _, picked, gathered, actions, rewards, discounts = self._out
        legal = self._legal.take(picked[len(actions) :], 0) if len(self._legal) else self._legal
        return Batch(self._inputs_at(picked, gathered), actions, rewards, discounts, legal)

    def _inputs_at(self, frames: Array, gathered: Array | None = None) -> Array:
        """`gathered` holds these frames' contents, if they have been fetched already."""
        contents = self._frames.array.take(frames, 0) if gathered is None else gathered
        return self._frames.as_observations(contents)

    def every_row(self, at_once: int = 2048) -> Iterator[Batch]:
        for start in range(0, len(self), at_once):
            rows = slice(start, min(start + at_once, len(self)))
            table = self._table[rows]
            lengths = table[:, LENGTH]
            last = table[np.arange(len(table)), PATH + 2 * lengths]
            yield Batch(
                self._inputs_at(np.concatenate([table[:, PATH], last])),
                table[:, PATH + 1].astype(np.int64),
                self._returns[rows].astype(np.float64),
                np.where(table[:, TERMINATED], 0, self._powers[lengths]),
                self._legal[last] if len(self._legal) else self._legal,
            )

    def steps_of_last_sample(self) -> tuple[Steps, Array, Array]:
        """The steps behind its returns, each with its row of the batch and its weight there."""
        drawn = self._out[0]
        rows, ages = np.nonzero(np.arange(self._n_step) < self._table[drawn, LENGTH, None])
        return self.steps_at(drawn[rows], ages), rows, self._powers[ages]

    def steps_at(self, rows: Array, ages: Array | int = 0) -> Steps:
        """The first step of each of these rows, or a later one."""
        table = self._table[rows]
        columns = PATH + 2 * np.reshape(ages, (-1, 1)) + np.arange(3)
        before, actions, after = self._table[rows[:, None], columns].T.astype(np.int64, order="C")
        return Steps(
            self._inputs_at(before),
            actions,
            self._inputs_at(after),
            (table[:, TERMINATED] == 1) & (table[:, LENGTH] == ages + 1),
            self._legal[after] if len(self._legal) else self._legal,
            self._bonus_weights[after] if len(self._bonus_weights) else 1.0,
            rows,
            after[:-1] == before[1:],
        )

    def state_dict(self) -> dict[str, Any]:
        used = self._frames.used
        return {
            "added": self.added,
            "table": self._table[: len(self)],
            "returns": self._returns[: len(self)],
            "growing": self._growing,
            "latest": self._latest,
            "frames": self._frames.array[:used],
            "legal": self._legal[:used],
            "bonus_weights": self._bonus_weights[:used],
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.added, self._latest, used = int(state["added"]), state["latest"], len(state["frames"])
        if used >= len(self._ledger):
            self._grow(used + 4)
        self._frames.load(state["frames"])
        table = self._table[: len(self)]
        table[:], self._returns[: len(self)] = state["table"], state["returns"]
        self._growing[:] = state["growing"]
        if len(state["legal"]):
            self._legal = np.ones((len(self._ledger), self._problem.n_actions), bool)
            self._legal[:used] = state["legal"]
        if len(state["bonus_weights"]):
            self._bonus_weights = np.ones(len(self._ledger), np.float32)
            self._bonus_weights[:used] = state["bonus_weights"]

        # The kernels index with all of these unchecked.
        lengths, steps = table[:, LENGTH, None], np.arange(len(self._growing) + 1)
        frames = table[:, PATH::2][steps <= lengths]
        actions = table[:, PATH + 1 :: 2][steps[:-1] < lengths]
        growing = self._growing != NONE
        is_sound = (
            self.added >= 0
            and np.isin(lengths, steps[1:]).all()
            and np.isin(actions, range(self._problem.n_actions)).all()
            and ((frames >= 0) & (frames < used)).all()
            and (self._latest == NONE or self._latest in frames)
            and (self._growing >= NONE).all()
            and (lengths[self._growing[growing], 0] == steps[1:][growing]).all()
            and self._legal[:used].any(axis=1).all()
        )
        if not is_sound:
            raise ValueError("the replay holds impossible actions or rows")
        self._ledger[:used, USES] = np.bincount(self._frames_in_use(state, frames), minlength=used)
        for index in np.flatnonzero(self._ledger[:used, USES] == 0).tolist():
            self._ledger[index, NEXT_FREE], self._first_free = self._first_free, index

    def _frames_in_use(self, state: dict[str, Any], on_paths: Array) -> Array:
        """Each as often as rows use it."""
        return on_paths
