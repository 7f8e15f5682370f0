"""A log's chances: estimating them, and checking them against what the log did."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from scipy import optimize, sparse, special

from rl_dropout.envs.table.payments import Array
from rl_dropout.errors import UserError

MOST_DEVIATIONS = 5  # From what chance would give.
NEVER_BY_CHANCE = 1e-9


def constant_chances(taken: Array, allowed: Array | None) -> Array:
    """Each action's share, among the rows that allow the same actions."""
    groups = np.zeros_like(taken)
    if allowed is not None:
        groups = np.unique(np.packbits(allowed, axis=1), axis=0, return_inverse=True)[1].ravel()
    pairs = pd.factorize(groups * (taken.max() + 1) + taken)[0]
    return np.asarray(np.bincount(pairs)[pairs] / np.bincount(groups)[groups])


def estimated_chances(
    inputs: sparse.csr_array, taken: Array, allowed: Array, fitted: Array
) -> Array:
    """By logistic regression on the `fitted` rows."""
    shape = inputs.shape[1], allowed.shape[1]

    def log_chances(weights: Array, rows: sparse.csr_array, is_allowed: Array) -> Array:
        logits = np.where(is_allowed, rows @ weights.reshape(shape), -1e9)
        return np.asarray(special.log_softmax(logits, axis=1))

    some, some_allowed, targets = inputs[fitted], allowed[fitted], np.eye(shape[1])[taken[fitted]]

    def loss(weights: Array) -> tuple[float, Array]:
        logs = log_chances(weights, some, some_allowed)
        slope = (some.T @ (np.exp(logs) - targets)).ravel() + weights
        return weights @ weights / 2 - (logs * targets).sum(), slope

    start = np.zeros(shape).ravel()
    found = optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 100})
    logs = [
        log_chances(found.x, inputs[part], allowed[part])[np.arange(len(part)), taken[part]]
        for part in np.array_split(np.arange(len(taken)), 1 + len(taken) // 10_000)
    ]
    return np.asarray(np.exp(np.concatenate(logs)))


def require_choice(columns: Mapping[str, Array], taken: Array, units: Array) -> None:
    """`columns` holds each input's bins."""
    shares = np.bincount(taken) / len(taken)
    for name, bins in columns.items():
        rows, count = np.bincount(bins)[:, None], len(shares)
        tried = np.bincount(bins * count + taken, minlength=rows.size * count).reshape(-1, count)
        is_certain = shares ** units_in(bins, units)[:, None] < NEVER_BY_CHANCE
        if ((tried == rows) & is_certain).any():
            raise UserError(
                f"For some values of {name!r} the log has one action only, so no chances can "
                'be estimated. If it came after the action, list it under "ignore". Otherwise '
                "leave those rows out."
            )


def units_in(bins: Array, units: Array) -> Array:
    """By bin, how many different units it has."""
    size = bins.max() + 1
    return np.bincount(pd.unique(units * size + bins) % size, minlength=size)


def require_room(chances: Array, units: Array) -> None:
    """Where a chance is below 1, another action was possible, so 1 / chance averages 2 or more."""
    is_drawn = chances < 1
    drawn = chances[is_drawn]
    deviations = np.sqrt(np.maximum(1 / (drawn * (1 - drawn)) - 4, 1))  # With two actions.
    error = np.linalg.norm(np.bincount(units[is_drawn], deviations))
    if (2 - 1 / drawn).sum() > MOST_DEVIATIONS * error:
        raise UserError(
            "The log's chances are too high: it takes its other actions more often than they "
            "leave room for. The propensity must be the chance of the action that the row took, "
            "and not the chance of being treated."
        )


def overused_action(
    bins: Array, taken: Array, chances: Array, units: Array, actions: Sequence[str]
) -> str | None:
    """Weighed by 1 / chance, an action's rows should stand for no more than all rows of a bin.

    A unit may keep its action, so the error adds up each unit's rows before it squares them.
    """
    count, size = len(actions), int(bins.max()) + 1
    visit_of_row, visits = pd.factorize(units * size + bins)  # A unit's rows within one bin.
    rows = np.bincount(visit_of_row).astype(float)
    pair_of_row, pairs = pd.factorize(visit_of_row * count + taken)
    weights, visit = np.bincount(pair_of_row, 1 / chances), pairs // count
    places = visits[visit] % size * count + pairs % count

    def by_bin_and_action(of_pairs: Array, of_visits: Array) -> Array:
        for_every_action = np.bincount(visits % size, of_visits, size).repeat(count)
        return np.bincount(places, of_pairs, size * count) + for_every_action

    excess = by_bin_and_action(weights, -rows)
    variance = by_bin_and_action(weights * (weights - 2 * rows[visit]), rows**2)
    deviations = excess / np.sqrt(np.maximum(variance, 1))
    worst = int(deviations.argmax())
    return actions[worst % count] if deviations[worst] > MOST_DEVIATIONS else None
