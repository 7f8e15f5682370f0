"""Many one-hidden-layer dropout networks, trained side by side in one compiled call.

A network is one array. Row j holds hidden unit j's input weights, its bias, padding, and in the
last column its output weight. The output's own bias ends the last row. Activations are held as
(units, batch), so that every inner loop runs along the batch in whole vectors.
"""

import math

import numpy as np
from numpy.typing import NDArray

from rl_dropout.kernels.arrays import Floats, aligned_zeros
from rl_dropout.kernels.bits import derive, uniform
from rl_dropout.kernels.jit import allocating_kernel, kernel
from rl_dropout.kernels.matmul import TILE_ROWS, matmul, padded

Doubles = NDArray[np.float64]

BATCH = 128
BETA_1, BETA_2, EPSILON = 0.9, 0.999, 1e-8


class Networks:
    """A network for each split and grid point, which standardises by its own training rows.

    Shapes: `x` (splits, rows, features), `y` (splits, rows), `drop` and `decay` (splits, grid).
    The loss is the mean squared error + `decay` × the sum of squared weights.
    """

    def __init__(
        self, x: Doubles, y: Doubles, drop: Doubles, decay: Doubles, hidden: int, seed: int
    ) -> None:
        self._x_centre, self._x_scale = _centre_and_scale(x)
        self._y_centre, self._y_scale = _centre_and_scale(y)
        self.x = np.ascontiguousarray((x - self._x_centre) / self._x_scale, np.float32)
        self.y = np.ascontiguousarray((y - self._y_centre) / self._y_scale, np.float32)
        self.drop, self.decay = drop.astype(np.float32, "C"), decay.astype(np.float32, "C")
        self._epochs = 0

        random, features = np.random.default_rng(seed), x.shape[-1]
        self.keys = random.integers(2**63, size=drop.shape)
        # Units added as padding start at zero, where ReLU passes them no gradient.
        units = math.ceil(hidden / TILE_ROWS) * TILE_ROWS
        self.parameters = aligned_zeros(*drop.shape, units + 1, padded(features + 2))
        self._moments = aligned_zeros(*drop.shape, 2, *self.parameters.shape[2:])
        glorot = random.uniform(-1, 1, (*drop.shape, hidden, features + 1))
        self.parameters[..., :hidden, :features] = (
            glorot[..., 1:] * (6 / (features + hidden)) ** 0.5
        )
        self.parameters[..., :hidden, -1] = glorot[..., 0] * (6 / (hidden + 1)) ** 0.5

    def train(self, learning_rates: Doubles) -> None:
        """An epoch of Adam at each rate. Dividing them between calls changes nothing."""
        state = (self.parameters, self._moments, self.drop, self.decay, self.keys)
        _train_all(self.x, self.y, *state, self._epochs, learning_rates)
        self._epochs += len(learning_rates)

    def sample(self, split: int, point: int, x: Doubles, passes: int, seed: int) -> Floats:
        """One network's stochastic passes, (passes, rows), in the target's own units."""
        inputs = ((x - self._x_centre[split]) / self._x_scale[split]).astype(np.float32, "C")
        at = (split, point)
        outputs = _sample(inputs, self.parameters[at], self.drop[at], seed, passes)
        outputs *= np.float32(self._y_scale[split, 0])
        outputs += np.float32(self._y_centre[split, 0])
        return outputs


def _centre_and_scale(values: Doubles) -> tuple[Doubles, Doubles]:
    # A constant column's deviation is rounding error, and not always zero.
    varies = np.ptp(values, 1, keepdims=True) > 0
    return values.mean(1, keepdims=True), np.where(varies, values.std(1, keepdims=True), 1.0)


@allocating_kernel
def shuffled(count: int, key: int) -> NDArray[np.int64]:
    order = np.arange(count)
    for last in range(count - 1, 0, -1):
        other = derive(key, last) % (last + 1)
        order[last], order[other] = order[other], order[last]
    return order


@kernel
def zero_at_random(values: Floats, drop: np.float32, key: int) -> None:
    """Zero each value with probability `drop`. Few are dropped, so draw the gaps between them."""
    if drop == 0:
        return
    mean_gap, index = np.float32(-1) / np.log1p(-drop), -1
    for draw in range(len(values)):
        index += 1 + int(-np.log(np.float32(1) - uniform(key, draw)) * mean_gap)
        if index >= len(values):
            return
        values[index] = 0


@allocating_kernel
def _forward(
    inputs: Floats, network: Floats, drop: np.float32, key: int, gates: Floats, outputs: Floats
) -> None:
    """Drop `inputs` in place, and leave in `gates` each unit's mask × the slope of its ReLU."""
    scale = np.float32(1) / (np.float32(1) - drop)
    features = inputs[:-1].ravel()  # The last row is the biases' constant 1.
    for index in range(len(features)):
        features[index] *= scale
    zero_at_random(features, drop, derive(key, 0))
    matmul(network, inputs, gates, len(inputs))
    zero_at_random(gates.ravel(), drop, derive(key, 1))
    outputs.fill(network[-1, -1])
    for unit in range(len(gates)):
        weight = network[unit, -1]
        for row in range(len(outputs)):
            gate = scale if gates[unit, row] > 0 else np.float32(0)
            outputs[row] += weight * gate * gates[unit, row]
            gates[unit, row] = gate


@allocating_kernel
def _backward(
    inputs: Floats, network: Floats, gates: Floats, errors: Floats, work: Floats, gradient: Floats
) -> None:
    for row in range(BATCH):
        for feature in range(len(inputs)):
            work[row, feature] = errors[row] * inputs[feature, row]
    matmul(gates, work, gradient[:-1], BATCH)
    # With its gates fixed the network is bilinear, so that one product gives both layers' slopes.
    for unit in range(len(gates)):
        weight, slope = network[unit, -1], np.float32(0)
        for feature in range(len(inputs)):
            slope += network[unit, feature] * gradient[unit, feature]
            gradient[unit, feature] *= weight
        gradient[unit, -1] = slope
    gradient[-1, -1] = errors.sum()


@kernel
def _adam(
    values: Floats,
    gradient: Floats,
    decay: Floats,
    moments: Floats,
    step: int,
    learning_rate: float,
) -> None:
    rate = np.float32(learning_rate / (1 - BETA_1**step))
    correction = np.float32(1 / (1 - BETA_2**step))
    tiny, zero = np.float32(1e-18), np.float32(0)
    for index in range(len(values)):
        slope = gradient[index] + decay[index] * values[index]
        mean = np.float32(BETA_1) * moments[0, index] + np.float32(1 - BETA_1) * slope
        square = np.float32(BETA_2) * moments[1, index] + np.float32(1 - BETA_2) * slope * slope
        value = values[index] - rate * mean / (np.sqrt(square * correction) + np.float32(EPSILON))
        # A dead unit would decay into denormal numbers, which are very slow.
        moments[0, index] = mean if abs(mean) > tiny else zero
        moments[1, index] = max(square, tiny * tiny)
        values[index] = value if abs(value) > np.float32(1e-9) else zero


@allocating_kernel
def _train_all(
    x: Floats,
    y: Floats,
    parameters: Floats,
    moments: Floats,
    drop: Floats,
    decay: Floats,
    keys: NDArray[np.int64],
    first_epoch: int,
    learning_rates: Doubles,
) -> None:
    _, count, features = x.shape
    shape = parameters.shape[2:]
    inputs, errors = np.ones((features + 1, BATCH), np.float32), np.zeros(BATCH, np.float32)
    gates = np.zeros((shape[0] - 1, BATCH), np.float32)
    work, gradient = np.zeros((BATCH, shape[1]), np.float32), np.zeros(shape, np.float32)
    decays = np.zeros(shape, np.float32)
    for split, point in np.ndindex(keys.shape):
        network, key = parameters[split, point], int(keys[split][point])
        p = np.float32(drop[split][point])
        state = moments[split, point].reshape(2, -1)
        decays[:-1, :features] = decays[:-1, -1] = 2 * decay[split, point]
        step = first_epoch * math.ceil(count / BATCH)
        for epoch, rate in enumerate(learning_rates, first_epoch):
            order = shuffled(count, derive(key, 2 * epoch))
            for start in range(0, count, BATCH):
                size, step = min(BATCH, count - start), step + 1
                for row in range(size):
                    source = order[start + row]
                    for feature in range(features):
                        inputs[feature, row] = x[split, source, feature]
                if size < BATCH:
                    inputs[:features, size:] = 0
                _forward(inputs, network, p, derive(key, 2 * step + 1), gates, errors)
                for row in range(size):
                    errors[row] = (errors[row] - y[split, order[start + row]]) * np.float32(
                        2 / size
                    )
                errors[size:] = 0
                _backward(inputs, network, gates, errors, work, gradient)
                _adam(network.ravel(), gradient.ravel(), decays.ravel(), state, step, rate)


@allocating_kernel
def _sample(x: Floats, network: Floats, drop: np.float32, key: int, passes: int) -> Floats:
    """Each batch is one row of `x` under 128 masks."""
    count, features = x.shape
    inputs = np.ones((features + 1, BATCH), np.float32)
    gates = np.zeros((len(network) - 1, BATCH), np.float32)
    batches = math.ceil(passes / BATCH)
    outputs = np.empty((count, batches, BATCH), np.float32)
    for row, batch in np.ndindex(count, batches):
        for feature in range(features):
            inputs[feature].fill(x[row, feature])
        masks = derive(key, row * batches + batch)
        _forward(inputs, network, drop, masks, gates, outputs[row, batch])
    return outputs.reshape(count, -1)[:, :passes].T
