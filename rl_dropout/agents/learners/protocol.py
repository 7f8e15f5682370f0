"""What the two learners have in common."""

from typing import Any, Protocol

import torch

from rl_dropout.agents.models import QModel
from rl_dropout.agents.replay import Array, Replay

ADAM_BETAS = (0.9, 0.999)
ADAM_EPSILON = 1e-8


class Learner(Protocol):
    backend: str
    device: torch.device
    model: QModel
    updates: int

    def values(self, observation: Array, draw: int, count: int) -> Array:
        """[count, actions]: that many sampled Q-functions at one observation, or their MEAN."""

    def update(self, replay: Replay, draw: int) -> None:
        """One gradient step. The draw decides the batch and the masks."""

    def take_loss(self) -> float:
        """The sum of the losses since the last call. This waits for the device."""

    def state_dict(self) -> dict[str, Any]:
        """`weights`, `target`, Adam's `moments`, `updates` and `loss`, alike for all learners.

        Tensors are on the CPU, and named as in `model.state_dict()`.
        """

    def load_state_dict(self, state: dict[str, Any]) -> None: ...
