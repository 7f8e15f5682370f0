"""One network, with or without dropout."""

import numpy as np
import torch
from torch import Tensor, nn

from rl_dropout.kernels.draws import Integers, apply_dropout, mask_keys
from rl_dropout.learning.learners.compiled_models import CompiledMlp
from rl_dropout.learning.models.base import QModel, Spec
from rl_dropout.learning.models.layers import Mlp, initialised, layer_plan, make_torso, side_by_side
from rl_dropout.learning.models.own_network import learning_pass
from rl_dropout.learning.types import Array
from rl_dropout.uncertainty.layers import ConcreteDropout, DropConnect, GaussianDropout
from rl_dropout.uncertainty.sampling import noise_on, require_noise


def masks_of(keys: Integers, widths: dict[int, int], probability: float) -> Array:
    """[rows, the widths together]: the masks of the layers with these numbers, side by side."""
    masks = [np.ones((len(keys), width), np.float32) for width in widths.values()]
    for layer, mask in zip(widths, masks, strict=True):
        apply_dropout(mask, keys, layer, probability)
    return np.hstack([np.empty((len(keys), 0), np.float32), *masks])


def by_layer(masks: Tensor, widths: dict[int, int]) -> dict[int, Tensor]:
    return dict(zip(widths, side_by_side(masks, widths.values()), strict=True))


def plain_model(spec: Spec) -> QModel:
    if spec.model.network:
        return SampledNetwork(spec, spec.network(), is_stochastic=False)
    return PlainMlp(spec)


def dropout_model(spec: Spec) -> QModel:
    if spec.model.network:
        network = spec.network()
        require_noise(network, torch.ones(2, *spec.input_shape))
        return SampledNetwork(spec, network, is_stochastic=True)
    if not spec.model.dropout:
        return PlainMlp(spec)
    if spec.model.noise == "bernoulli":
        return DropoutMlp(spec)
    return SampledNetwork(spec, _with_noise_layers(spec), is_stochastic=True)


class PlainMlp(QModel):
    is_stochastic = False
    targets = "mean"

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self.network = Mlp(spec)

    def forward(self, inputs: Tensor, noise: Tensor | None) -> Tensor:
        return self.network.forward(inputs)

    def as_compiled(self) -> CompiledMlp:
        return CompiledMlp(self.spec)


class DropoutMlp(QModel):
    """Bernoulli dropout, with a fresh mask for every row."""

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self.network = Mlp(spec)
        self.widths = {layer: spec.model.hidden[layer] for layer in spec.model.layers_with_dropout}
        self.targets = "fresh" if spec.model.sample_targets else "mean"

    def draw_noise(self, draw: int, rows: int) -> Array:
        return masks_of(mask_keys(draw, rows), self.widths, self.spec.model.dropout)

    def forward(self, inputs: Tensor, noise: Tensor | None) -> Tensor:
        return self.network.forward(inputs, None if noise is None else by_layer(noise, self.widths))

    def as_compiled(self) -> CompiledMlp:
        return CompiledMlp(self.spec, has_dropout=True)


class SampledNetwork(QModel):
    """Any torch network, sampled as `uncertainty.predict` samples it."""

    def __init__(self, spec: Spec, network: nn.Module, is_stochastic: bool) -> None:
        super().__init__(spec)
        self.network, self.is_stochastic = network.eval(), is_stochastic
        self.targets = "fresh" if spec.model.sample_targets else "mean"

    def forward(self, inputs: Tensor, noise: Tensor | None) -> Tensor:
        if noise is None or not self.is_stochastic:
            mode = learning_pass(self.network)
        else:
            mode = noise_on(self.network, train_normalisation=torch.is_grad_enabled())
        with mode:
            values: Tensor = self.network(inputs)
        return values

    def penalty(self) -> Tensor | None:
        layers = [layer for layer in self.modules() if isinstance(layer, ConcreteDropout)]
        return torch.stack([layer.regulariser() for layer in layers]).sum() if layers else None


def _with_noise_layers(spec: Spec) -> nn.Module:
    """The usual network, with another of `uncertainty`'s noise layers in place of dropout."""
    model = spec.model
    torso, features = make_torso(spec)
    layers = [torso]
    for index, (fan_in, fan_out, start) in enumerate(layer_plan(features, spec.n_actions, model)):
        noise = model.noise if index - 1 in model.layers_with_dropout else None
        linear = nn.Linear(fan_in, fan_out)
        if noise == "dropconnect":
            linear = DropConnect(fan_in, fan_out, model.dropout)
        layer: nn.Module = initialised(linear, start)
        if noise == "gaussian":
            layer = nn.Sequential(GaussianDropout(model.dropout), linear)
        if noise == "concrete":  # The data set is the replay; weight_decay does the rest.
            layer = ConcreteDropout(linear, model.dropout, 0, 1 / spec.learning.replay_size)
        layers.append(layer)
        if index < len(model.hidden):
            layers += [nn.LayerNorm(fan_out), nn.ReLU()] if model.layer_norm else [nn.ReLU()]
    return nn.Sequential(*layers)
