"""How each built-in Q-model is computed from the shared layer kernels."""

import dataclasses
import functools
import itertools
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from rl_dropout.kernels.arrays import Floats, aligned_zeros
from rl_dropout.kernels.bits import derive
from rl_dropout.kernels.draws import MEAN, Draws, choices
from rl_dropout.kernels.heads import fold, widen
from rl_dropout.kernels.jit import typed_like
from rl_dropout.kernels.layers import BIASES, GAINS, LAYER, SHIFTS, outputs, outputs_at
from rl_dropout.kernels.matmul import padded
from rl_dropout.kernels.weight_noise import perturb
from rl_dropout.learning.network_spec import NetworkSpec
from rl_dropout.learning.types import Array

Views = dict[str, Tensor]

NO_FLOATS, NO_ONES = np.empty((0, 0), np.float32), np.empty((0, 0), np.int32)


def as_inputs(observations: Array) -> tuple[Array, Array]:
    """`dense` and `ones`, as the kernels take them."""
    return (NO_FLOATS, observations) if observations.dtype.kind == "i" else (observations, NO_ONES)


class CompiledMlp:
    """A plain MLP, or one with fresh dropout masks. Other models override what they add to it."""

    def __init__(self, spec: NetworkSpec, has_dropout: bool = False, members: int = 1) -> None:
        self.spec, model = spec, spec.model
        sizes = [*spec.input_shape, *model.hidden, spec.n_actions]
        layers, self.length = [], 0
        for index, (fan_in, fan_out) in enumerate(itertools.pairwise(sizes)):
            has_norm = model.layer_norm and index < len(model.hidden)
            dropout = model.dropout if has_dropout and index in model.layers_with_dropout else 0.0
            height, width = padded(fan_in), padded(fan_out)
            layers.append((fan_in, fan_out, height, width, self.length, has_norm, dropout))
            self.length += (height + 1 + 2 * has_norm) * width
        self.layers, self._n_outputs = np.array(layers, LAYER), spec.n_actions
        self.shape = (members, self.length)  # Of the parameters.

    @functools.cached_property
    def _kernel(self) -> Callable[..., None]:
        return typed_like(outputs_at, self.layers, NO_FLOATS, NO_FLOATS.ravel(), 0, NO_FLOATS)

    def views(self, parameters: Floats) -> Views:
        """The parameters under the names and in the shapes of the torch model's."""
        return self._mlp_views(parameters, "network.")

    def frozen_views(self) -> Views:
        return {}

    def values(self, parameters: Floats, inputs: Floats, draw: int, count: int) -> Floats:
        return self._outputs_at(parameters, inputs, draw, count)

    def _outputs_at(
        self, weights: Floats, inputs: Floats, draw: int = MEAN, rows: int = 1
    ) -> Floats:
        out = np.empty((rows, len(weights) * self._n_outputs), np.float32)
        self._kernel(self.layers, weights, inputs, draw, out)
        return out

    def outputs_for(self, weights: Floats, observations: Array) -> Floats:
        out = np.empty((len(observations), len(weights) * self._n_outputs), np.float32)
        outputs(self.layers, weights, *as_inputs(observations), out)
        return out

    def weights(self, online: Floats, target: Floats, draws: Draws) -> tuple[Floats, ...]:
        """Those of an update's three passes."""
        return online, target, online

    def priors(self, observations: Array) -> Floats:
        """What is added to the outputs for each of a batch's observations, if anything."""
        return NO_FLOATS

    def finish_gradient(self, gradient: Floats) -> None:
        """Turn the gradient of the passes' weights into that of the parameters, in place."""

    def refresh(self, parameters: Floats) -> None:
        """The parameters have changed, so any weights that are made from them must too."""

    def _blocks(self, weights: Floats) -> list[tuple[Tensor, Tensor]]:
        """For each layer, unpadded: [members, inputs, outputs], and the rows that follow those."""
        blocks, flat = [], torch.from_numpy(weights)
        for fan_in, fan_out, height, width, start, has_norm, _ in self.layers.tolist():
            rows = height + 1 + 2 * has_norm
            block = flat[:, start : start + rows * width].unflatten(1, (rows, width))[..., :fan_out]
            blocks.append((block[:, :fan_in], block[:, height:]))
        return blocks

    def _mlp_views(self, weights: Floats, prefix: str) -> Views:
        views = {}
        for index, ([matrix], [extras]) in enumerate(self._blocks(weights)):
            views[f"{prefix}layers.{index}.weight"] = matrix.T
            views[f"{prefix}layers.{index}.bias"] = extras[BIASES]
            if len(extras) > 1:
                views[f"{prefix}norms.{index}.weight"] = extras[GAINS]
                views[f"{prefix}norms.{index}.bias"] = extras[SHIFTS]
        return views


class CompiledEnsemble(CompiledMlp):
    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__(spec, members=spec.model.members)
        self._prior, self._scale = aligned_zeros(*self.shape), spec.model.prior_scale

    def views(self, parameters: Floats) -> Views:
        return self._stacked_views(parameters, "network.")

    def frozen_views(self) -> Views:
        return self._stacked_views(self._prior, "prior.")

    def _stacked_views(self, weights: Floats, prefix: str) -> Views:
        views = {}
        for index, (matrices, extras) in enumerate(self._blocks(weights)):
            views[f"{prefix}weights.{index}"] = matrices.mT if index else matrices.transpose(0, 1)
            for name, rows in zip(("biases", "gains", "shifts"), extras.unbind(1), strict=False):
                views[f"{prefix}{name}.{index}"] = rows.unsqueeze(-1)
        return views

    def values(self, parameters: Floats, inputs: Floats, draw: int, count: int) -> Floats:
        if draw == MEAN:
            every = self._members(parameters, inputs, slice(None))
            return every.mean(axis=0, keepdims=True).repeat(count, 0)  # type: ignore[no-any-return]
        members = choices(draw, count, len(parameters))
        if count == 1 or 4 * count < len(parameters):
            rows = [self._members(parameters, inputs, slice(at, at + 1)) for at in members]
            return np.concatenate(rows)
        return self._members(parameters, inputs, slice(None))[members]

    def _members(self, parameters: Floats, inputs: Floats, members: slice) -> Floats:
        values = self._outputs_at(parameters[members], inputs)
        values += self._scale * self._outputs_at(self._prior[members], inputs)
        return values.reshape(-1, self.spec.n_actions)

    def priors(self, observations: Array) -> Floats:
        return self._scale * self.outputs_for(self._prior, observations)


class CompiledHeads(CompiledMlp):
    """The passes see a wide last layer, with a head for each mask. Its source lies behind it."""

    def __init__(self, spec: NetworkSpec, prior: NetworkSpec, masks: Floats) -> None:
        super().__init__(dataclasses.replace(spec, n_actions=prior.n_actions))
        self._actions, self._heads = spec.n_actions, len(masks)
        units, rows = masks.shape[1], int(self.layers[-1]["height"]) + 1
        self._masks = np.zeros((rows, self._heads), np.float32)
        self._masks[:units], self._masks[-1] = masks.T, 1
        self.shape = (1, self.length + rows * padded(spec.n_actions))
        self._wide_start = int(self.layers[-1]["start"])

        self._prior_network, self._scale = CompiledMlp(prior), spec.model.prior_scale
        self._prior = aligned_zeros(*self._prior_network.shape)

    def _last_layers(self, parameters: Floats) -> tuple[Floats, Floats]:
        wide, narrow = parameters[0, self._wide_start : self.length], parameters[0, self.length :]
        return wide.reshape(len(self._masks), -1), narrow.reshape(len(self._masks), -1)

    def views(self, parameters: Floats) -> Views:
        narrow = torch.from_numpy(self._last_layers(parameters)[1])[:, : self._actions]
        last, units = f"network.layers.{len(self.layers) - 1}", self.spec.model.hidden[-1]
        own = {f"{last}.weight": narrow[:units].T, f"{last}.bias": narrow[-1]}
        return super().views(parameters) | own

    def frozen_views(self) -> Views:
        return self._prior_network._mlp_views(self._prior, "prior.")

    def values(self, parameters: Floats, inputs: Floats, draw: int, count: int) -> Floats:
        values = self._outputs_at(parameters, inputs)
        values += self._scale * self._prior_network.values(self._prior, inputs, MEAN, 1)
        every = values.reshape(self._heads, -1)
        if draw == MEAN:
            return every.mean(axis=0, keepdims=True).repeat(count, 0)  # type: ignore[no-any-return]
        return every.take(choices(draw, count, self._heads), 0)

    def priors(self, observations: Array) -> Floats:
        return self._scale * self._prior_network.outputs_for(self._prior, observations)

    def finish_gradient(self, gradient: Floats) -> None:
        wide, narrow = self._last_layers(gradient)
        fold(wide, self._masks, self._actions, narrow)

    def refresh(self, parameters: Floats) -> None:
        wide, narrow = self._last_layers(parameters)
        widen(narrow, self._masks, self._actions, wide)


class CompiledNoisy(CompiledMlp):
    """Each pass is a plain one, on weights with that pass's noise added."""

    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__(spec)
        self.shape = (1, 2 * self.length)
        self._passes = [aligned_zeros(1, self.length) for _ in range(3)]
        self._noise = aligned_zeros(1, self.length)

    def views(self, parameters: Floats) -> Views:
        means = self._mlp_views(parameters[:, : self.length], "")
        sigmas = self._mlp_views(parameters[:, self.length :], "")
        return means | {f"{name}_sigma": v for name, v in sigmas.items() if "layers" in name}

    def values(self, parameters: Floats, inputs: Floats, draw: int, count: int) -> Floats:
        if draw == MEAN:
            return super().values(parameters, inputs, MEAN, count)
        weights, rows = self._passes[0], []
        for row in range(count):
            perturb(self.layers, parameters, derive(draw, row), self._noise, weights)
            rows.append(self._outputs_at(weights, inputs))
        return rows[0] if count == 1 else np.concatenate(rows)

    def weights(self, online: Floats, target: Floats, draws: Draws) -> tuple[Floats, ...]:
        passes = list(zip((online, target, online), draws, self._passes, strict=True))
        # The prediction's comes last, as its noise is needed again for the gradient.
        for parameters, draw, weights in reversed(passes):
            perturb(self.layers, parameters, derive(draw, 0), self._noise, weights)
        return tuple(self._passes)

    def finish_gradient(self, gradient: Floats) -> None:
        np.multiply(gradient[:, : self.length], self._noise, out=gradient[:, self.length :])
