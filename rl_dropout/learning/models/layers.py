"""The pieces that the Q-models are built from."""

import contextlib
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn

from rl_dropout.learning.network_spec import NetworkSpec
from rl_dropout.learning.settings import Model
from rl_dropout.learning.types import stretches

HIDDEN_BIAS = 0.1


def make_torso(spec: NetworkSpec) -> tuple[nn.Module, int]:
    """What turns an input into features, and their number: convolutions for any pictures."""
    if spec.pictures:
        torso = PicturesAndNumbers(spec)
        return torso, torso.features
    if len(spec.input_shape) == 1:
        return nn.Identity(), spec.input_shape[0]
    return _convolutions(*spec.input_shape)


class Convolutions(nn.Sequential):
    """The channels go last, where a gradient takes about half the time."""

    is_in_bfloat16 = False

    def forward(self, pictures: Tensor) -> Tensor:
        relaid = pictures.permute(0, 2, 3, 1).contiguous().permute(0, 3, 1, 2)
        with torch.autocast("cpu") if self.is_in_bfloat16 else contextlib.nullcontext():
            features: Tensor = super().forward(relaid)  # type: ignore[no-untyped-call]
        return features.float()


@contextlib.contextmanager
def in_bfloat16(parts: list[Convolutions]) -> Iterator[None]:
    """Their weights stay in float32. The layers after them do too, as Q-values need the digits."""
    for part in parts:
        part.is_in_bfloat16 = True
    try:
        yield
    finally:
        for part in parts:
            part.is_in_bfloat16 = False


def _convolutions(channels: int, height: int, width: int) -> tuple[nn.Module, int]:
    layers: list[nn.Module] = []
    while not layers or max(height, width) > 10:
        stride = 2 if max(height, width) > 10 else 1
        filters = 32 if layers else 16
        layers += [nn.Conv2d(channels, filters, 3, stride, padding=1), nn.ReLU(inplace=True)]
        channels, height, width = filters, math.ceil(height / stride), math.ceil(width / stride)
    return Convolutions(*layers, nn.Flatten()), channels * height * width


class PicturesAndNumbers(nn.Module):
    """Each picture has its own convolutions, to which the steps of a history are more channels."""

    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__()
        self._pictures, self._steps = spec.pictures, spec.model.history
        parts = stretches(spec.input_shape[0] // self._steps, spec.pictures)
        self._numbers = [at for at, is_picture in parts if not is_picture and at.start < at.stop]
        self.features = self._steps * sum(at.stop - at.start for at in self._numbers)
        self.convolutions = nn.ModuleList()
        for _, (channels, height, width) in spec.pictures:
            layers, features = _convolutions(self._steps * channels, height, width)
            self.convolutions.append(layers)
            self.features += features

    def forward(self, inputs: Tensor) -> Tensor:
        rows = inputs.shape[0]
        by_step = inputs.reshape(rows, self._steps, -1)
        seen = [
            layers(by_step[..., picture.place].reshape(rows, -1, *picture.shape[1:]))
            for layers, picture in zip(self.convolutions, self._pictures, strict=True)
        ]
        return torch.cat(seen + [by_step[..., at].flatten(1) for at in self._numbers], dim=1)


class Start(NamedTuple):
    """How a layer's parameters are first drawn."""

    deviation: float  # Of its weights.
    bias: float
    spreads_biases: bool  # As its weights, in place of `bias`.

    def biases(self, *shape: int) -> Tensor:
        if self.spreads_biases:
            return self.deviation * torch.randn(shape)
        return torch.full(shape, self.bias)


def layer_plan(inputs: int, actions: int, model: Model) -> list[tuple[int, int, Start]]:
    """Each layer's inputs, outputs and start."""
    plan = []
    for index, (fan_in, fan_out) in enumerate(itertools.pairwise([inputs, *model.hidden, actions])):
        deviation = (index == 0 and model.input_weight_std) or fan_in**-0.5
        bias = HIDDEN_BIAS if index < len(model.hidden) and not model.layer_norm else 0.0
        # LayerNorm removes equal biases, so the first units would all bend at the inputs' mean.
        plan.append((fan_in, fan_out, Start(deviation, bias, index == 0 and model.layer_norm)))
    return plan


def initialised(layer: nn.Linear, start: Start) -> nn.Linear:
    nn.init.normal_(layer.weight, std=start.deviation)
    layer.bias.detach().copy_(start.biases(layer.out_features))
    return layer


def side_by_side(matrix: Tensor, widths: Iterable[int]) -> list[Tensor]:
    """Its blocks of columns. `split` does not work on the `lazy` device, which tests use."""
    edges = itertools.accumulate(widths, initial=0)
    return [matrix[:, start:end] for start, end in itertools.pairwise(edges)]


def make_norms(model: Model) -> nn.ModuleList:
    """What comes before each hidden layer's ReLU."""
    return nn.ModuleList(
        nn.LayerNorm(n) if model.layer_norm else nn.Identity() for n in model.hidden
    )


class Mlp(nn.Module):
    """ReLU layers, each of which may be multiplied by a given mask."""

    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__()
        model, actions = spec.model, spec.n_actions
        self.torso, features = make_torso(spec)
        self.layers = nn.ModuleList(
            initialised(nn.Linear(fan_in, fan_out), start)
            for fan_in, fan_out, start in layer_plan(features, actions, model)
        )
        self.norms = make_norms(model)

    def forward(self, inputs: Tensor, masks: Mapping[int, Tensor] | None = None) -> Tensor:
        return self.layers[-1](self.features(inputs, masks))  # type: ignore[no-any-return]

    def features(self, inputs: Tensor, masks: Mapping[int, Tensor] | None = None) -> Tensor:
        """The last hidden layer's outputs."""
        values: Tensor = self.torso(inputs)
        for index, (norm, layer) in enumerate(zip(self.norms, self.layers, strict=False)):
            values = norm(layer(values)).relu()
            if masks and index in masks:
                values = values * masks[index]
        return values


class StackedMlps(nn.Module):
    """`members` MLPs on one torso, computed together: [rows, ...] to [members, rows, actions]."""

    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__()
        model, actions = spec.model, spec.n_actions
        self.torso, features = make_torso(spec)
        members = model.members
        self.weights, self.biases = nn.ParameterList(), nn.ParameterList()
        for fan_in, fan_out, start in layer_plan(features, actions, model):
            # The members share their input, so the first layer is one wide matrix.
            size = (members, fan_out, fan_in) if self.weights else (fan_in, members, fan_out)
            self.weights.append(torch.randn(size) * start.deviation)
            self.biases.append(start.biases(members, fan_out, 1))
        normalised = model.hidden if model.layer_norm else ()
        self.gains = nn.ParameterList(torch.ones(members, width, 1) for width in normalised)
        self.shifts = nn.ParameterList(torch.zeros(members, width, 1) for width in normalised)

    def forward(self, inputs: Tensor) -> Tensor:
        (first, first_bias), *rest = zip(self.weights, self.biases, strict=True)
        values: Tensor = self.torso(inputs) @ first.flatten(1)
        # Rows go last: a batched product is slow when its last axis is as short as the actions.
        values = values.unflatten(1, first.shape[1:]).permute(1, 2, 0) + first_bias
        for index, (weight, bias) in enumerate(rest):
            if self.gains:
                standard = nn.functional.layer_norm(values.mT, values.shape[1:2]).mT
                values = standard * self.gains[index] + self.shifts[index]
            values = torch.baddbmm(bias, weight, values.relu_())
        return values.transpose(1, 2)

    def gradients_by_member(self) -> list[Tensor]:
        """Views of the layers' gradients, with the members on the first axis."""
        parameters = [*self.weights, *self.biases, *self.gains, *self.shifts]
        first, *rest = (parameter.grad for parameter in parameters)
        return [first.transpose(0, 1), *rest]
