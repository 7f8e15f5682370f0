"""Learned, factorised Gaussian noise on the weights (Fortunato et al. 2018)."""

import numpy as np
import torch
from torch import Tensor, nn

from rl_dropout.errors import UserError
from rl_dropout.kernels.bits import derive
from rl_dropout.kernels.draws import noise_factors
from rl_dropout.learning.learners.compiled_models import CompiledMlp, CompiledNoisy
from rl_dropout.learning.models.base import QModel, Spec
from rl_dropout.learning.models.layers import (
    initialised,
    layer_plan,
    make_norms,
    make_torso,
    side_by_side,
)
from rl_dropout.learning.types import Array


class NoisyLinear(nn.Linear):
    def __init__(self, fan_in: int, fan_out: int, sigma: float) -> None:
        super().__init__(fan_in, fan_out)
        self.weight_sigma = nn.Parameter(torch.full((fan_out, fan_in), sigma / fan_in**0.5))
        self.bias_sigma = nn.Parameter(torch.full((fan_out,), sigma / fan_in**0.5))

    def noise(self, inputs: Tensor, factors: Tensor) -> Tensor:
        before, after = side_by_side(factors, [self.in_features, self.out_features])
        noise: Tensor = nn.functional.linear(inputs * before, self.weight_sigma, self.bias_sigma)
        return noise.mul(after)


class NoisyMlp(QModel):
    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        if spec.model.network:
            raise UserError("The noisy model builds its own layers, so it cannot use your network.")
        self.torso, features = make_torso(spec)
        plan = layer_plan(features, spec.n_actions, spec.model)
        self.layers = nn.ModuleList(
            initialised(NoisyLinear(fan_in, fan_out, spec.model.noisy_sigma), start)
            for fan_in, fan_out, start in plan
        )
        self.norms = make_norms(spec.model)
        self.widths = [fan_in + fan_out for fan_in, fan_out, *_ in plan]

    def draw_noise(self, draw: int, rows: int) -> Array:
        if not self.spec.model.noisy_per_row:
            size = sum(self.widths)
            return np.stack([noise_factors(derive(draw, row), size) for row in range(rows)])
        rng = np.random.default_rng(draw)
        normal = np.hstack([rng.standard_normal((rows, n), np.float32) for n in self.widths])
        return np.copysign(np.sqrt(np.abs(normal)), normal)

    def training_noise(self, draw: int, rows: int) -> Array:
        return self.draw_noise(draw, rows if self.spec.model.noisy_per_row else 1)

    def forward(self, inputs: Tensor, noise: Tensor | None) -> Tensor:
        factors = None if noise is None else side_by_side(noise, self.widths)
        values: Tensor = self.torso(inputs)
        for index, layer in enumerate(self.layers):
            assert isinstance(layer, NoisyLinear)
            if index:
                values = self.norms[index - 1](values).relu()
            sums = layer(values)
            values = sums if factors is None else sums + layer.noise(values, factors[index])
        return values

    def as_compiled(self) -> CompiledMlp | None:
        return None if self.spec.model.noisy_per_row else CompiledNoisy(self.spec)
