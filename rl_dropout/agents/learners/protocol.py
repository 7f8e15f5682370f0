"""What the two learners have in common."""

from typing import Any, Protocol

import torch

from rl_dropout.agents.models.base import QModel
from rl_dropout.agents.types import Array, Batch
from rl_dropout.kernels.bits import derive
from rl_dropout.kernels.draws import MEAN, PREDICTION, SELECTION, TARGET


class Learner(Protocol):
    backend: str
    device: torch.device
    model: QModel
    updates: int
    needs_ids: bool  # In its batches.

    def values(self, inputs: Array, draw: int, count: int) -> Array:
        """[count, actions]: that many sampled Q-functions at one input, or their MEAN."""

    def update(self, batch: Batch, draw: int) -> None:
        """One gradient step. The draw decides the noise."""

    def forget_inputs(self) -> None:
        """From now on, an observation with a known id may come scaled in another way."""

    def take_loss(self) -> float:
        """The sum of the losses since the last call. This waits for the device."""

    def state_dict(self) -> dict[str, Any]:
        """`weights`, `target`, Adam's `moments`, `updates` and `loss`, alike for all learners.

        Tensors are on the CPU, and named as in `model.state_dict()`.
        """

    def load_state_dict(self, state: dict[str, Any]) -> None: ...


def pass_draws(model: QModel, draw: int) -> tuple[int, int, int]:
    """The draws of an update's prediction, its target, and double Q-learning's choice."""
    prediction = derive(draw, PREDICTION) if model.is_stochastic else MEAN
    if model.targets == "fresh" and model.is_stochastic:
        return prediction, derive(draw, TARGET), derive(draw, SELECTION)
    later = prediction if model.targets == "shared" else MEAN
    return prediction, later, later


def decays(name: str, parameter: torch.Tensor) -> bool:
    """Weight decay spares biases and LayerNorm."""
    return parameter.ndim > 1 and not any(word in name for word in ("bias", ".gains.", ".shifts."))


def rescale_values(learner: Learner, factor: float) -> None:
    """Multiply what the network has learned, as PopArt does (van Hasselt et al. 2016)."""
    outputs, state = set(learner.model.output_parameters()), learner.state_dict()
    for name, parameter in learner.model.named_parameters():
        if parameter in outputs:
            state["weights"][name] *= factor
            state["target"][name] *= factor
    learner.load_state_dict(state)
