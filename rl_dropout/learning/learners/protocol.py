"""What the two learners have in common."""

from collections.abc import Iterable
from typing import Any, Protocol

import torch
from torch import nn

from rl_dropout.learning.models.base import QModel
from rl_dropout.learning.types import Array, Batch


class Learner(Protocol):
    backend: str
    device: torch.device
    model: QModel
    updates: int

    def values(self, inputs: Array, draw: int, count: int) -> Array:
        """[count, actions]: that many sampled Q-functions at one input, or their MEAN."""

    def update(self, batch: Batch, draw: int) -> None:
        """One gradient step. The draw decides the noise."""

    def regress(self, inputs: Array, actions: Array, targets: Array, draw: int) -> Array:
        """One gradient step towards `targets` [members, rows]. Returns what it said before."""

    def take_loss(self) -> float:
        """The sum of the losses since the last call. This waits for the device."""

    def state_dict(self) -> dict[str, Any]:
        """`weights`, `target`, Adam's `moments`, any `whitening`, `updates` and `loss`.

        They are alike for all learners: on the CPU, and named as in `model.state_dict()`.
        """

    def load_state_dict(self, state: dict[str, Any]) -> None: ...


def target_rule(model: QModel) -> tuple[bool, bool, bool]:
    """As `pass_draws` takes it."""
    return bool(model.is_stochastic), model.targets == "fresh", model.targets == "shared"


def decays(name: str, parameter: torch.Tensor) -> bool:
    """Weight decay spares biases and LayerNorm."""
    return parameter.ndim > 1 and not any(word in name for word in ("bias", ".gains.", ".shifts."))


def multiply(learner: Learner, parameters: Iterable[nn.Parameter], factor: float) -> None:
    """Scale some of the model's parameters, in the online network and in its target."""
    chosen, state = set(parameters), learner.state_dict()
    for name, parameter in learner.model.named_parameters():
        if parameter in chosen:
            state["weights"][name] *= factor
            state["target"][name] *= factor
    learner.load_state_dict(state)
