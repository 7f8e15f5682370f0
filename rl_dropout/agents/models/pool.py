"""An ensemble inside one network, whose members are a fixed pool of dropout masks."""

import contextlib
from collections.abc import Iterator

import numpy as np
from torch import Tensor, nn

from rl_dropout.agents.learners.forms import Form, PoolForm
from rl_dropout.agents.models.base import QModel, Spec
from rl_dropout.agents.models.dropout import by_layer, masks_of
from rl_dropout.agents.models.layers import Mlp
from rl_dropout.agents.models.own_network import learning_pass, made_distinct
from rl_dropout.agents.types import Array, Stream
from rl_dropout.errors import UserError
from rl_dropout.kernels.draws import MEAN, mask_keys, prior_signs


class MaskPool(QModel):
    """Member k is f(s; mask k) ± scale × a frozen g(s; mask k). A transition trains one member.

    Fixed masks follow Masksembles (Durasov et al. 2021), and the prior Osband et al. 2018. Masks
    overlap, so with one sign for all, an untried action could look bad to every member at once.
    """

    targets = "shared"

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        model = spec.model
        if model.noise != "bernoulli":
            raise UserError(
                f"A pool holds Bernoulli masks, so its noise cannot be {model.noise!r}."
            )
        self.network, self.prior = made_distinct([spec.network(), spec.network()])
        self.prior.requires_grad_(False)
        self.is_stochastic = bool(model.dropout)
        hidden = [layer.in_features for layer in masked_layers(self.network)]
        self.widths = {layer: hidden[layer] for layer in model.with_dropout(len(hidden))}
        self.every_member: Tensor
        noise = Tensor(self.draw_noise(MEAN, model.members))
        self.register_buffer("every_member", noise, persistent=False)

    def draw_noise(self, draw: int, rows: int) -> Array:
        """Each row's sign, and then its masks."""
        model = self.spec.model
        keys = mask_keys(draw, rows, Stream.POOL.key(self.spec.seed), model.members)
        masks = masks_of(keys, self.widths, model.dropout)
        return np.column_stack([prior_signs(draw, rows, model.members), masks])

    def forward(self, inputs: Tensor, noise: Tensor | None) -> Tensor:
        if noise is None:
            members = len(self.every_member)
            every = self.every_member.repeat(len(inputs), 1)
            values = self.forward(inputs.repeat_interleave(members, dim=0), every)
            return values.reshape(-1, members, values.shape[1]).mean(1)
        signs, masks = noise[:, :1], by_layer(noise[:, 1:], self.widths)
        with masking(self.prior, masks), masking(self.network, masks), learning_pass(self.network):
            learned: Tensor = self.network(inputs)
            prior: Tensor = signs * self.prior(inputs)
        return learned + self.spec.model.prior_scale * prior

    def compiled_form(self) -> Form | None:
        return PoolForm(self.spec) if type(self.network) is Mlp else None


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
        return inputs * mask.view(len(mask), *[1] * (inputs.ndim - 2), -1)

    with contextlib.ExitStack() as hooks:
        for index in masks:
            hooks.enter_context(layers[index].register_forward_pre_hook(masked))
        yield
