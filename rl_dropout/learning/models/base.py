"""`QModel`, and the `Spec` that one is built from."""

import dataclasses
from typing import Literal

import numpy as np
from torch import Tensor, nn

from rl_dropout.learning.learners.compiled_models import CompiledMlp
from rl_dropout.learning.models.layers import Mlp
from rl_dropout.learning.models.own_network import build_own_network
from rl_dropout.learning.network_spec import NetworkSpec
from rl_dropout.learning.tally import Loggable
from rl_dropout.learning.types import Array


class Spec(NetworkSpec):
    """What a Q-model or a bonus is told of its run."""

    def network(self, outputs: int | None = None) -> nn.Module:
        """A new network as the settings describe it, with an output for each action by default."""
        outputs = outputs or self.n_actions
        if self.model.network:
            return build_own_network(self.model.network, self.input_shape, outputs)
        return Mlp(dataclasses.replace(self, n_actions=outputs))


class QModel(nn.Module, Loggable):
    """Subclass this, build the layers in `__init__(self, spec)`, and write `forward`."""

    noise_size = 0  # How many standard normal numbers `forward` gets for each row.
    is_stochastic = True
    has_members = False  # Whether its noise picks one of `spec.model.members`, by `choices`.
    # The noise behind a transition's TD target: new noise, its prediction's, or none.
    targets: Literal["fresh", "shared", "mean"] = "fresh"

    def __init__(self, spec: Spec) -> None:
        super().__init__()
        self.spec = spec

    def __init_subclass__(cls) -> None:
        """A subclass may compute something else, so its parent's word does not hold for it."""
        if "as_compiled" not in vars(cls):
            cls.as_compiled = QModel.as_compiled  # type: ignore[method-assign]

    def forward(self, inputs: Tensor, noise: Tensor | None) -> Tensor:
        """[rows, actions]: each row from the Q-function that its noise picks; for None, the mean.

        It may also use torch's random functions, which are seeded for each pass.
        """
        raise NotImplementedError

    def draw_noise(self, draw: int, rows: int) -> Array:
        """The noise of one pass, as a function of an integer."""
        return np.random.default_rng(draw).standard_normal((rows, self.noise_size), np.float32)

    def training_values(self, inputs: Tensor, noise: Tensor | None) -> Tensor:
        """What an update trains. As [members, rows, actions], each member has its own target."""
        return self.forward(inputs, noise)

    def training_noise(self, draw: int, rows: int) -> Array:
        return self.draw_noise(draw, rows)

    def penalty(self) -> Tensor | None:
        """A term to add to the loss."""
        return None

    def clip_gradients(self, largest_norm: float) -> None:
        nn.utils.clip_grad_norm_(self.parameters(), largest_norm)

    def output_parameters(self) -> list[nn.Parameter]:
        """Those that the values are proportional to. They follow a change of the rewards' scale."""
        return last_layer_parameters(self)

    def prior_parameters(self) -> list[nn.Parameter]:
        """Those that a frozen prior is proportional to. They follow the size of the returns."""
        return []

    def as_compiled(self) -> CompiledMlp | None:
        """How the compiled learner computes this model, if it can."""
        return None


def last_layer_parameters(network: nn.Module, is_frozen: bool = False) -> list[nn.Parameter]:
    linear = [layer for layer in network.modules() if isinstance(layer, nn.Linear)]
    chosen = [layer for layer in linear if layer.weight.requires_grad != is_frozen]
    return list(chosen[-1].parameters()) if chosen else []
