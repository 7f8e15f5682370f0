"""Factorised noise on the weights. The parameters are the means, and then their deviations."""

from rl_dropout.kernels.arrays import Floats
from rl_dropout.kernels.draws import noise_factors
from rl_dropout.kernels.jit import allocating_kernel, kernel
from rl_dropout.kernels.layers import Layers, block_of


@allocating_kernel
def fill_noise(layers: Layers, draw: int, noise: Floats) -> None:
    """One draw's noise on each weight and bias, laid out as the weights are."""
    factors = noise_factors(draw, (layers["inputs"] + layers["outputs"]).sum())
    for index in range(len(layers)):
        inputs, outputs = layers[index]["inputs"], layers[index]["outputs"]
        before, after = factors[:inputs], factors[inputs : inputs + outputs]
        block = block_of(layers, index, noise, 0)
        for row in range(inputs):
            for unit in range(outputs):
                block[row, unit] = before[row] * after[unit]
        for unit in range(outputs):
            block[layers[index]["height"], unit] = after[unit]
        factors = factors[inputs + outputs :]


@kernel
def perturb(layers: Layers, parameters: Floats, draw: int, noise: Floats, weights: Floats) -> None:
    fill_noise(layers, draw, noise)
    means, deviations = parameters[0, : noise.size], parameters[0, noise.size :]
    for at in range(noise.size):
        weights[0, at] = means[at] + deviations[at] * noise[0, at]
