"""The replay memory, held on the learner's device."""

from typing import Any, NamedTuple

import numpy as np
import psutil
import torch
from numpy.typing import NDArray
from torch import Tensor

from rl_dropout.agents.layers import upload
from rl_dropout.agents.settings import Learning
from rl_dropout.errors import UserError
from rl_dropout.kernels.bits import derive

Array = NDArray[Any]


class Problem(NamedTuple):
    """What an agent needs to know of an environment."""

    input_shape: tuple[int, ...]  # (features,) as float32, or (channels, height, width) as bytes.
    n_actions: int

    @property
    def dtype(self) -> torch.dtype:
        return torch.float32 if len(self.input_shape) == 1 else torch.uint8


class Transition(NamedTuple):
    observation: Array
    action: int
    reward: float
    next_observation: Array
    terminated: bool
    truncated: bool
    info: dict[str, Any]


class Replay:
    def __init__(
        self, problem: Problem, learning: Learning, key: int, device: torch.device
    ) -> None:
        self.capacity, self.added = learning.replay_size, 0
        self._problem, self._key, self._device = problem, key, device
        self._evicts_oldest = learning.replay_eviction == "oldest"
        _require_memory(problem, self.capacity, device)
        observation = (problem.input_shape, problem.dtype)
        layout = [
            observation,
            ((), torch.int64),
            ((), torch.float32),
            observation,
            ((), torch.bool),
        ]
        self.columns = [  # The first five fields of Transition.
            torch.empty((self.capacity, *shape), dtype=dtype, device=device)
            for shape, dtype in layout
        ]
        self.arrays = tuple(column.numpy() for column in self.columns if column.is_cpu)

    def __len__(self) -> int:
        return min(self.added, self.capacity)

    def add(self, transition: Transition) -> None:
        slot = self.added
        if slot >= self.capacity:
            slot = (slot if self._evicts_oldest else derive(self._key, slot)) % self.capacity
        self.added += 1
        if self.arrays:
            before, actions, rewards, after, ended = self.arrays
            before[slot], actions[slot], rewards[slot], after[slot], ended[slot], _, _ = transition
        else:
            for column, value in zip(self.columns, transition, strict=False):
                row = np.array([value], np.float32 if isinstance(value, float) else None)
                column[slot : slot + 1] = upload(row, self._device)

    def batch(self, rows: NDArray[np.int64]) -> list[Tensor]:
        indices = upload(rows, self._device)
        return [column.index_select(0, indices) for column in self.columns]

    def state_dict(self) -> dict[str, Any]:
        # Through NumPy, since a slice of a tensor would be saved with the whole of its storage.
        filled = [column[: len(self)].cpu().numpy() for column in self.columns]
        return {"added": self.added, "columns": filled}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.added = state["added"]
        # The compiled learner indexes with these unchecked.
        actions = state["columns"][1]
        if self.added < 0 or not np.isin(actions, range(self._problem.n_actions)).all():
            raise ValueError("the replay holds impossible actions")
        for column, saved in zip(self.columns, state["columns"], strict=True):
            column[: len(self)] = upload(saved, self._device)


def _require_memory(problem: Problem, capacity: int, device: torch.device) -> None:
    row = 2 * int(np.prod(problem.input_shape)) * problem.dtype.itemsize + 13
    on_gpu = device.type == "cuda"
    free = torch.cuda.mem_get_info(device)[0] if on_gpu else psutil.virtual_memory().available
    if row * capacity > 0.9 * free:
        raise UserError(
            f"A replay of {capacity:,} transitions needs {row * capacity / 1e9:,.1f} GB, but only "
            f"{free / 1e9:,.1f} GB of {'GPU ' * on_gpu}memory is free. "
            f"Use --replay-size {int(0.5 * free / row)} or less, or smaller observations."
        )
