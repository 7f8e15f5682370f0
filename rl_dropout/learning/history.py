"""An agent's last few steps as one input, and a replay that stores each of them only once."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rl_dropout.kernels.replay import LENGTH, NEXT_FREE, NONE, PATH, USES
from rl_dropout.learning.replay import Replay
from rl_dropout.learning.settings import Learning
from rl_dropout.learning.types import Array, Mask, Picture, Problem, Transition, dense


class History:
    """The inputs are `steps` blocks, from the oldest to the newest.

    A block is an observation, and then the action (one-hot) and the reward that led to it. Those
    two are zero in the oldest block. Early in an episode, its first observation fills the rest.
    """

    def __init__(self, steps: int, size: int, n_actions: int) -> None:
        self.steps, self.size, self.width = steps, size, size + n_actions + 1

    def joined(self, observation: Array, before: Array | None, action: int, reward: float) -> Array:
        """`before` is what this gave for the last step, and `action` was taken on it."""
        size, blocks = self.size, np.zeros((self.steps, self.width), observation.dtype)
        if before is None:
            blocks[:, :size] = observation
        else:
            blocks[:-1] = before[self.width :].reshape(-1, self.width)
            blocks[0, size:], blocks[-1, :size] = 0, observation
            blocks[-1, size + action], blocks[-1, -1] = 1, np.float32(reward)
        return blocks.ravel()

    def of_batch(self, observations: Array, actions: Array, rewards: Array) -> Array:
        """Each is [rows, steps, ...]. An action is NONE where none led to the observation."""
        blocks = np.zeros((*actions.shape, self.width), observations.dtype)
        blocks[..., : self.size] = observations
        blocks[:, 1:, self.size : -1] = actions[:, 1:, None] == range(self.width - self.size - 1)
        blocks[:, 1:, -1] = rewards[:, 1:]
        return blocks.reshape(len(blocks), -1)

    def step_at(self, inputs: Array, index: int) -> tuple[Array, int, float]:
        """One block's observation, action and reward."""
        block = inputs[index * self.width : (index + 1) * self.width]
        taken = block[self.size : -1].nonzero()[0]
        return block[: self.size], taken[0] if len(taken) else NONE, block[-1]


# The frame that came before one, which is itself at an episode's start, and what lay between.
_LINK = np.dtype([("earlier", np.int32), ("action", np.int32), ("reward", np.float32)])


class HistoryReplay(Replay):
    """A frame is one observation. A row also keeps the frames before its first one in use."""

    def __init__(
        self,
        problem: Problem,
        learning: Learning,
        key: int,
        pictures: Sequence[Picture],
        steps: int,
    ) -> None:
        size = problem.input_shape[0] // steps - problem.n_actions - 1
        super().__init__(Problem((size,), problem.n_actions), learning, key, pictures)
        self._history = History(steps, size, problem.n_actions)
        self._links = np.zeros(len(self._ledger), _LINK)

    def bytes_when_full(self, inputs: Array | None = None) -> float:
        observation = None if inputs is None else self._history.step_at(inputs, 0)[0]
        return super().bytes_when_full(observation) + self._frames_expected * _LINK.itemsize

    def add(self, transition: Transition, bonus_weight: float = 1.0) -> None:
        evicted = self._table[self.row_of(self.added)]
        released = self._before(evicted.item(PATH)) if evicted[LENGTH] else []
        super().add(transition, bonus_weight)
        for frame in released:
            self._ledger[frame, USES] -= 1
            if not self._ledger[frame, USES]:
                self._ledger[frame, NEXT_FREE], self._first_free = self._first_free, frame

    def _store(self, inputs: Array, legal: Mask | None) -> int:
        history, frame = self._history, self._latest
        if frame == NONE:  # Nothing that these inputs remember is known to be here.
            steps = [history.step_at(inputs, index) for index in range(history.steps)]
            steps = steps[sum(action == NONE for _, action, _ in steps[1:]) :]
        else:  # A row is about to start at the latest frame.
            steps = [history.step_at(inputs, history.steps - 1)]
            for earlier in self._before(frame):
                self._ledger[earlier, USES] += 1
        for observation, action, reward in steps:
            earlier, frame = frame, super()._store(observation, legal)
            self._links[frame] = frame if earlier == NONE else earlier, action, reward
        return frame

    def _before(self, frame: int) -> list[int]:
        earlier, frames = self._links["earlier"], [frame]
        for _ in range(self._history.steps - 1):
            frames.append(earlier.item(frames[-1]))
        return frames[1:]

    def _windows(self, frames: Array) -> Array:
        """[frames, steps]: each with those before it, from the oldest."""
        windows = np.empty((len(frames), self._history.steps), np.int64)
        for column in reversed(range(self._history.steps)):
            windows[:, column], frames = frames, self._links["earlier"][frames]
        return windows

    def _inputs_at(self, frames: Array, gathered: Array | None = None) -> Array:
        windows = self._windows(frames)
        observations = dense(super()._inputs_at(windows.ravel()), self._history.size)
        links = self._links.take(windows)
        by_step = observations.reshape(*windows.shape, -1)
        return self._history.of_batch(by_step, links["action"], links["reward"])

    def _grow(self, count: int) -> None:
        super()._grow(count)
        self._links = np.resize(self._links, count)

    def state_dict(self) -> dict[str, Any]:
        links = self._links[: self._frames.used]
        return super().state_dict() | {name: links[name].copy() for name in _LINK.names or ()}

    def _frames_in_use(self, state: dict[str, Any], on_paths: Array) -> Array:
        for name in _LINK.names or ():
            self._links[name][: self._frames.used] = state[name]
        if not np.isin(state["earlier"], range(self._frames.used)).all():
            raise ValueError("the replay holds impossible histories")
        before = self._windows(self._table[: len(self), PATH])[:, :-1]
        return np.concatenate([on_paths, before.ravel()])
