"""An ensemble inside one network, whose members are a fixed pool of dropout masks."""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from rl_dropout.errors import UserError
from rl_dropout.kernels.draws import choices, mask_keys
from rl_dropout.learning.learners.compiled_models import CompiledHeads, CompiledMlp
from rl_dropout.learning.models.base import QModel, Spec, last_layer_parameters
from rl_dropout.learning.models.dropout import by_layer, masks_of
from rl_dropout.learning.models.ensemble import Members
from rl_dropout.learning.models.layers import Mlp
from rl_dropout.learning.models.own_network import learning_pass, made_distinct
from rl_dropout.learning.types import Array, Stream


def pool_model(spec: Spec) -> QModel:
    model = spec.model
    if model.noise != "bernoulli":
        raise UserError(f"A pool holds Bernoulli masks, so its noise cannot be {model.noise!r}.")
    shares_trunk = list(model.layers_with_dropout) == [len(model.hidden) - 1]
    return HeadPool(spec) if model.train_all_members and shares_trunk else MaskPool(spec)


class HeadPool(Members):
    """Member k is W (mask k ∘ h(s)) + scale × g_k(s), so one pass of h trains them all."""

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        model = spec.model
        self.network = spec.network()
        units, self._last = (
            masked_layers(self.network)[-1].in_features,
            len(masked_layers(self.network)) - 1,
        )
        keys = mask_keys(Stream.POOL.key(spec.seed), model.members)
        self.masks: Tensor
        masks = Tensor(masks_of(keys, {0: units}, model.dropout))
        self.register_buffer("masks", masks, persistent=False)
        one_layer = dataclasses.replace(model, hidden=model.hidden[-1:], layer_norm=True)
        self.prior_spec = dataclasses.replace(
            spec, n_actions=model.members * spec.n_actions, model=one_layer
        )
        self.prior = _unit_prior(self.prior_spec)

    def training_values(self, inputs: Tensor, noise: Tensor | None) -> Tensor:
        members, rows = len(self.masks), inputs.shape[0]  # len() would fix an export's rows.
        if type(self.network) is Mlp:
            learned = self.network.layers[-1](self.network.features(inputs) * self.masks[:, None])
        else:  # Nothing is known of what follows the layer, so each member makes a whole pass.
            masks = {self._last: self.masks.repeat_interleave(rows, dim=0)}
            with masking(self.network, masks), learning_pass(self.network):
                learned = self.network(torch.cat([inputs] * members)).reshape(members, rows, -1)
        prior = self.prior.forward(inputs).reshape(rows, members, -1).transpose(0, 1)
        values: Tensor = learned + self.spec.model.prior_scale * prior
        return values

    def prior_parameters(self) -> list[nn.Parameter]:
        return last_layer_parameters(self.prior, is_frozen=True)

    def as_compiled(self) -> CompiledMlp | None:
        if type(self.network) is not Mlp:
            return None
        return CompiledHeads(self.spec, self.prior_spec, self.masks.numpy())


def _unit_prior(spec: Spec) -> Mlp:
    """A frozen network whose outputs have a deviation of 1, whatever the size of its input.

    LayerNorm and a ReLU leave a mean square of ½. Small biases let distinct inputs differ.
    """
    prior = Mlp(spec).requires_grad_(False)
    first, last = cast(list[nn.Linear], prior.layers)
    nn.init.normal_(first.weight)
    nn.init.normal_(first.bias, std=0.3)
    nn.init.normal_(last.weight, std=(2 / last.in_features) ** 0.5)
    return prior


class MaskPool(QModel):
    """Member k is f(s; mask k) ± scale × a frozen g(s; mask k). A transition trains one member.

    Fixed masks follow Masksembles (Durasov et al. 2021), and the prior Osband et al. 2018. Masks
    overlap, so with one sign for all, an untried action could look bad to every member at once.
    """

    targets, has_members = "shared", True

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        model = spec.model
        self.network, self.prior = made_distinct([spec.network(), spec.network()])
        self.prior.requires_grad_(False)
        self.is_stochastic = bool(model.dropout)
        hidden = [layer.in_features for layer in masked_layers(self.network)]
        self.widths = {layer: hidden[layer] for layer in model.with_dropout(len(hidden))}
        keys = mask_keys(Stream.POOL.key(spec.seed), model.members)
        signs = np.resize(np.array([1, -1], np.float32), model.members)
        self._members = np.column_stack([signs, masks_of(keys, self.widths, model.dropout)])
        self.every_member: Tensor
        self.register_buffer("every_member", Tensor(self._members), persistent=False)

    def draw_noise(self, draw: int, rows: int) -> Array:
        """Each row's sign, and then its masks."""
        return self._members[choices(draw, rows, len(self._members))]

    def forward(self, inputs: Tensor, noise: Tensor | None) -> Tensor:
        if noise is None:
            members = len(self.every_member)
            every = self.every_member.repeat(inputs.shape[0], 1)
            values = self.forward(inputs.repeat_interleave(members, dim=0), every)
            return values.reshape(-1, members, values.shape[1]).mean(1)
        signs, masks = noise[:, :1], by_layer(noise[:, 1:], self.widths)
        with masking(self.prior, masks), masking(self.network, masks), learning_pass(self.network):
            learned: Tensor = self.network(inputs)
            prior: Tensor = signs * self.prior(inputs)
        return learned + self.spec.model.prior_scale * prior

    def prior_parameters(self) -> list[nn.Parameter]:
        return last_layer_parameters(self.prior, is_frozen=True)


def masked_layers(network: nn.Module) -> list[nn.Linear]:
    """The linear layers whose inputs are hidden units."""
    linear = [layer for layer in network.modules() if isinstance(layer, nn.Linear)]
    if not linear:
        raise UserError("A pool masks the inputs of linear layers, and your network has none.")
    return linear[1:] or linear


@contextlib.contextmanager
def masking(network: nn.Module, masks: dict[int, Tensor]) -> Iterator[None]:
    """Multiply the inputs of the `masked_layers` with these numbers, in any network."""
    layers = masked_layers(network)

    def masked(layer: nn.Module, arguments: tuple[Tensor, ...]) -> Tensor:
        inputs, mask = arguments[0], masks[layers.index(layer)]  # type: ignore[arg-type]
        return inputs * mask.view(mask.shape[0], *[1] * (inputs.ndim - 2), -1)

    with contextlib.ExitStack() as hooks:
        for index in masks:
            hooks.enter_context(layers[index].register_forward_pre_hook(masked))
        yield
