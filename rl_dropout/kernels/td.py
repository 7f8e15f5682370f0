"""The gradient of the TD error. This mirrors the torch learner, and a test holds the two equal."""

import math
from typing import Any

import numpy as np

from rl_dropout.kernels.arrays import Floats
from rl_dropout.kernels.draws import mask_keys
from rl_dropout.kernels.jit import allocating_kernel, inner_kernel
from rl_dropout.kernels.layers import Layers, backward, forward

# numba takes a plain tuple from Python several times faster than a named one.
Fields = tuple[Any, ...]


@inner_kernel
def _add_priors(values: Floats, priors: Floats, first_row: Any, member: int, count: int) -> None:
    if len(priors):
        for row in range(len(values)):
            for output in range(count):
                values[row, output] += priors[first_row + row, member * count + output]


@inner_kernel
def _best_legal(ranking: Floats, legal: Any, row: int, head: int, n_actions: int) -> int:
    best = -1
    for action in range(n_actions):
        if len(legal) and not legal[row, action]:
            continue
        if best < 0 or ranking[row, head + action] > ranking[row, best]:
            best = head + action
    return best


@allocating_kernel
def td_gradient(
    layers: Layers,
    rule: Fields,
    weights: Fields,
    draws: Fields,
    batch: Fields,
    priors: Floats,
    gradient: Floats,
    predicted: Floats,
) -> float:
    """Fill `gradient` and any `predicted` [heads of all members, rows]. Return the mean loss.

    `weights` and `draws` are those of the prediction, the target and double Q-learning's choice.
    `batch` holds the observations and then any next ones, and so does `priors` unless it is empty.
    Its rewards are [1, rows], or [heads of all members, rows].
    A member's outputs may be several heads of `n_actions` each, and each head has its own target.
    """
    n_actions, largest_slope, double_q = rule
    dense, ones, actions, rewards, discounts, legal = batch
    rows, count, loss = len(actions), layers[-1]["outputs"], 0.0
    now, later = (dense[:rows], ones[:rows]), (dense[rows:], ones[rows:])
    keys = mask_keys(draws[0], rows), mask_keys(draws[1], rows), mask_keys(draws[2], rows)
    looks_ahead, heads = max(len(dense), len(ones)) > rows, count // n_actions
    for member in range(len(gradient)):
        trace = forward(layers, weights[0], member, *now, keys[0])
        ranking = next_values = predictions = trace[-1]
        _add_priors(predictions, priors, np.int64(0), member, count)
        if looks_ahead:
            ranking = next_values = forward(layers, weights[1], member, *later, keys[1])[-1]
            _add_priors(next_values, priors, rows, member, count)
        if looks_ahead and double_q:
            ranking = forward(layers, weights[2], member, *later, keys[2])[-1]
            _add_priors(ranking, priors, rows, member, count)

        errors = np.zeros(predictions.shape, np.float32)
        for index in range(heads):
            head, number = index * n_actions, member * heads + index
            targets = rewards[number % len(rewards)]
            for row in range(rows):
                target, prediction = targets[row], predictions[row, head + actions[row]]
                if looks_ahead:
                    future = next_values[row, _best_legal(ranking, legal, row, head, n_actions)]
                    target += discounts[row] * future
                if len(predicted):
                    predicted[number, row] = prediction
                error = prediction - target
                slope = math.copysign(min(abs(error), largest_slope), error)
                loss += slope * (error - slope / 2)
                errors[row, head + actions[row]] = slope / rows
        backward(layers, weights[0], gradient, member, now[0], now[1], trace, errors)
    return float(loss / (rows * len(gradient) * heads))
