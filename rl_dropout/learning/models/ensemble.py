"""Members with frozen random priors, each trained on its own targets (Osband et al. 2018)."""

import numpy as np
import torch
from torch import Tensor, nn

from rl_dropout.kernels.draws import choices
from rl_dropout.learning.learners.compiled_models import CompiledEnsemble, CompiledMlp
from rl_dropout.learning.models.base import QModel, Spec, last_layer_parameters
from rl_dropout.learning.models.layers import StackedMlps
from rl_dropout.learning.models.own_network import learning_pass, made_distinct
from rl_dropout.learning.types import Array


def ensemble_model(spec: Spec) -> QModel:
    return EnsembleOfOwn(spec) if spec.model.network else Ensemble(spec)


class Members(QModel):
    """Its `training_values` are those of all the members, and a row's noise is the one it gets."""

    targets, has_members = "shared", True

    def draw_noise(self, draw: int, rows: int) -> Array:
        return choices(draw, rows, self.spec.model.members)

    def training_noise(self, draw: int, rows: int) -> Array:
        return np.empty(0, np.float32)

    def forward(self, inputs: Tensor, noise: Tensor | None) -> Tensor:
        values = self.training_values(inputs, None)
        if noise is None:
            return values.mean(dim=0)
        return values.gather(0, noise.view(1, -1, 1).expand(1, *values.shape[1:]))[0]


class Ensemble(Members):
    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self.network = StackedMlps(spec)
        self.prior = StackedMlps(spec).requires_grad_(False)

    def training_values(self, inputs: Tensor, noise: Tensor | None) -> Tensor:
        learned, prior = self.network.forward(inputs), self.prior.forward(inputs)
        return learned + self.spec.model.prior_scale * prior

    def clip_gradients(self, largest_norm: float) -> None:
        """Each member alone: clipped together, more members would mean smaller steps."""
        gradients = self.network.gradients_by_member()
        squares = sum(gradient.square().sum(dim=(1, 2), keepdim=True) for gradient in gradients)
        factors = (largest_norm / (squares**0.5 + 1e-6)).clamp(max=1)
        for gradient in gradients:
            gradient.mul_(factors)
        if shared := list(self.network.torso.parameters()):
            nn.utils.clip_grad_norm_(shared, largest_norm)

    def output_parameters(self) -> list[nn.Parameter]:
        return [self.network.weights[-1], self.network.biases[-1]]

    def prior_parameters(self) -> list[nn.Parameter]:
        return [self.prior.weights[-1], self.prior.biases[-1]]

    def as_compiled(self) -> CompiledMlp:
        return CompiledEnsemble(self.spec)


class EnsembleOfOwn(Members):
    """Each member and each prior is the user's network, with any noise of its own off."""

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        members = spec.model.members
        networks = made_distinct([spec.network() for _ in range(2 * members)])
        self.networks = nn.ModuleList(networks[:members])
        self.priors = nn.ModuleList(networks[members:]).requires_grad_(False)

    def training_values(self, inputs: Tensor, noise: Tensor | None) -> Tensor:
        with learning_pass(self.networks):
            values = torch.stack([network(inputs) for network in self.networks])
        priors = torch.stack([prior(inputs) for prior in self.priors])
        return values + self.spec.model.prior_scale * priors

    def clip_gradients(self, largest_norm: float) -> None:
        for network in self.networks:
            nn.utils.clip_grad_norm_(network.parameters(), largest_norm)

    def output_parameters(self) -> list[nn.Parameter]:
        return [each for network in self.networks for each in last_layer_parameters(network)]

    def prior_parameters(self) -> list[nn.Parameter]:
        layers = [last_layer_parameters(prior, is_frozen=True) for prior in self.priors]
        return [each for layer in layers for each in layer]
