"""Q-models: distributions over Q-functions. Their noise comes from an explicit draw."""

import copy
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from rl_dropout.agents.layers import (
    Mlp,
    NoisyLinear,
    StackedMlps,
    initialised,
    layer_plan,
    make_torso,
    upload,
)
from rl_dropout.agents.settings import Model
from rl_dropout.kernels.draws import MEAN, apply_dropout, choices, mask_keys, prior_signs
from rl_dropout.uncertainty.layers import ConcreteDropout
from rl_dropout.uncertainty.sampling import sampling

Shape = tuple[int, ...]


class QModel(nn.Module):
    is_stochastic = True
    # The draw behind a transition's TD target: another one, its prediction's, or none.
    targets: Literal["fresh", "shared", "mean"] = "fresh"

    def forward(self, inputs: Tensor, draw: int) -> Tensor:
        """[rows, actions]: each row from its own sampled Q-function, or the mean for MEAN."""
        raise NotImplementedError

    def batch_values(self, inputs: Tensor, draw: int) -> Tensor:
        """[..., rows, actions]: every value that takes part in an update."""
        return self.forward(inputs, draw)

    def penalty(self) -> Tensor | None:
        """A term to add to the loss."""
        return None

    def clip_gradients(self, largest_norm: float) -> None:
        nn.utils.clip_grad_norm_(self.parameters(), largest_norm)


class DropoutMlp(QModel):
    """Bernoulli dropout with a fresh mask for every row. At probability 0 it is a plain network."""

    pool_key = pool_size = 0
    prior_scale = 0.0

    def __init__(self, shape: Shape, actions: int, model: Model) -> None:
        super().__init__()
        self.network = Mlp(shape, actions, model)
        self.hidden = model.hidden
        self.dropout = {
            layer: model.dropout for layer in model.layers_with_dropout if model.dropout
        }
        self.is_stochastic = bool(self.dropout)
        self.targets = "fresh" if model.sample_targets else "mean"

    def forward(self, inputs: Tensor, draw: int) -> Tensor:
        return self.network.forward(inputs, {} if draw == MEAN else self._masks(inputs, draw))

    def _masks(self, inputs: Tensor, draw: int) -> dict[int, Tensor]:
        keys, masks = mask_keys(draw, len(inputs), self.pool_key, self.pool_size), {}
        for layer, probability in self.dropout.items():
            mask = np.ones((len(inputs), self.hidden[layer]), np.float32)
            apply_dropout(mask, keys, layer, probability)
            masks[layer] = upload(mask, inputs.device)
        return masks


class MaskPool(DropoutMlp):
    """An ensemble in one network: member k is f(s; mask k) ± scale × a frozen g(s; mask k).

    Fixed masks follow Masksembles (Durasov et al. 2021), and the prior Osband et al. 2018. Masks
    overlap, so with one sign for all, an untried action could look bad to every member at once.
    """

    def __init__(self, shape: Shape, actions: int, model: Model, pool_key: int) -> None:
        super().__init__(shape, actions, model)
        self.prior = Mlp(shape, actions, model).requires_grad_(False)
        self.pool_key, self.pool_size, self.prior_scale = pool_key, model.members, model.prior_scale
        self.targets = "shared"

    def forward(self, inputs: Tensor, draw: int) -> Tensor:
        if draw == MEAN:
            inputs = inputs.repeat_interleave(self.pool_size, dim=0)
        masks = self._masks(inputs, draw)
        signs = upload(prior_signs(draw, len(inputs), self.pool_size), inputs.device)
        prior = signs.unsqueeze(1) * self.prior.forward(inputs, masks)
        values = self.network.forward(inputs, masks) + self.prior_scale * prior
        return (
            values.reshape(-1, self.pool_size, values.shape[1]).mean(1) if draw == MEAN else values
        )


class Ensemble(QModel):
    """Members with frozen random priors, each trained on its own targets (Osband et al. 2018)."""

    targets = "shared"

    def __init__(self, shape: Shape, actions: int, model: Model) -> None:
        super().__init__()
        self.network = StackedMlps(shape, actions, model)
        self.prior = StackedMlps(shape, actions, model).requires_grad_(False)
        self.prior_scale = model.prior_scale

    def batch_values(self, inputs: Tensor, draw: int) -> Tensor:
        return self.network.forward(inputs) + self.prior_scale * self.prior.forward(inputs)

    def forward(self, inputs: Tensor, draw: int) -> Tensor:
        values = self.batch_values(inputs, draw)
        if draw == MEAN:
            return values.mean(dim=0)
        members = upload(choices(draw, len(inputs), len(values)), inputs.device)
        return values.gather(0, members.view(1, -1, 1).expand(1, *values.shape[1:]))[0]

    def clip_gradients(self, largest_norm: float) -> None:
        """Each member alone: clipped together, more members would mean smaller steps."""
        gradients = self.network.gradients_by_member()
        squares = sum(gradient.square().sum(dim=(1, 2), keepdim=True) for gradient in gradients)
        factors = (largest_norm / (squares**0.5 + 1e-6)).clamp(max=1)
        for gradient in gradients:
            gradient.mul_(factors)
        if shared := list(self.network.torso.parameters()):
            nn.utils.clip_grad_norm_(shared, largest_norm)


class NoisyMlp(QModel):
    def __init__(self, shape: Shape, actions: int, model: Model) -> None:
        super().__init__()
        self.torso, features = make_torso(shape)
        self.layers = nn.ModuleList(
            initialised(NoisyLinear(fan_in, fan_out, model.noisy_sigma), *start)
            for fan_in, fan_out, *start in layer_plan(features, actions, model)
        )

    def forward(self, inputs: Tensor, draw: int) -> Tensor:
        rng = None if draw == MEAN else np.random.default_rng(draw)
        values: Tensor = self.torso(inputs)
        for index, layer in enumerate(self.layers):
            assert isinstance(layer, NoisyLinear)
            values = values.relu() if index else values
            values = layer(values) if rng is None else layer(values) + layer.noise(values, rng)
        return values


class SampledNetwork(QModel):
    """Any torch network, sampled as `uncertainty.predict` samples it. The draw is the seed."""

    def __init__(self, network: nn.Module, model: Model, is_stochastic: bool) -> None:
        super().__init__()
        self.network = copy.deepcopy(network).eval()
        self.is_stochastic = is_stochastic
        self.targets = "fresh" if model.sample_targets else "mean"

    def forward(self, inputs: Tensor, draw: int) -> Tensor:
        # Only an update's prediction has gradients, and only it may move BatchNorm's statistics.
        is_prediction = torch.is_grad_enabled()
        if draw != MEAN and self.is_stochastic:
            with sampling(self.network, draw, inputs.device, train_normalisation=is_prediction):
                return self._values(inputs)
        normalisations = [
            layer
            for layer in self.network.modules()
            if is_prediction and getattr(layer, "track_running_stats", False)
        ]
        try:
            for layer in normalisations:
                layer.train()
            return self._values(inputs)
        finally:
            for layer in normalisations:
                layer.eval()

    def _values(self, inputs: Tensor) -> Tensor:
        values: Tensor = self.network(inputs)
        return values

    def penalty(self) -> Tensor | None:
        layers = [layer for layer in self.modules() if isinstance(layer, ConcreteDropout)]
        return torch.stack([layer.regulariser() for layer in layers]).sum() if layers else None
