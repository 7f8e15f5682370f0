"""Which directions of measured observations tell one place from another, and on what scale.

Everything is found from steps that were taken, and is unchanged by the inputs' units or by a
rotation that mixes them. A direction is *signal* if either holds:

- It moves by more than its own noise, or the action moves it, and the last step predicts it.
- It holds still within an episode and differs between them, as a goal does.

That leaves out pure noise, and whatever only wanders by itself.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg, spatial, special

from rl_dropout.learning.types import Array, Mask

MOST_DIRECTIONS = 32  # The principal ones.
MOST_TWINS = 4096
CLEARLY = 6.0  # A ratio of variances that chance does not reach.
CORE = 0.3  # Of twin steps, the share that is taken to have had the same luck.
CELL_IN_STEPS = 0.35  # A cell's radius, so that a short step leaves it.
CELL_IN_DEVIATIONS = 0.2  # The same, along what holds still.
TINY = 1e-8  # A variance, where the observations' is 1.


class Signal(NamedTuple):
    """(x − centre) @ axes is a place, in radii of a cell. That @ back + centre is x's signal."""

    centre: Array
    axes: Array
    back: Array


def find_signal(before: Array, actions: Array, after: Array, first: Array) -> Signal:
    """From [steps, features], where `first` is the observation that began each one's episode."""
    centre = before.mean(axis=0, dtype=float)
    centred = before - centre
    whitening = _principal_axes(np.concatenate([centred, after - centre]))
    before, after, first = centred @ whitening, *((x - centre) @ whitening for x in (after, first))
    axes = whitening @ _cell_axes(before, actions, after, first) if whitening.size else whitening
    return Signal(centre, axes, np.linalg.lstsq(centred @ axes, centred)[0])


def _cell_axes(before: Array, actions: Array, after: Array, first: Array) -> Array:
    moves = after - before
    noise, reach = _noise(before, actions, moves), _reach(moves)
    ratios, axes = linalg.eigh(reach + _effect_of_actions(before, actions, after), noise)
    moving, others = axes[:, ratios > CLEARLY], axes[:, ratios <= CLEARLY]
    moving = moving @ _predicted(before @ moving, actions, after @ moving)
    still = others @ _still(before @ others, (after - first) @ others)

    axes = np.hstack([moving, still])
    if not axes.size:
        return np.empty((len(axes), 0))
    of_noise = _chi_squared(0.999, axes.shape[1]) * axes.T @ noise @ axes
    reach, moves = axes.T @ reach @ axes, moves @ axes
    real_moves = moves[_squared_lengths(moves, of_noise) > 1]
    short_step = np.quantile(_squared_lengths(real_moves, reach), 0.25) if len(real_moves) else 0
    of_still = np.diag(np.arange(axes.shape[1]) >= moving.shape[1]) * CELL_IN_DEVIATIONS**2
    cell = of_noise + CELL_IN_STEPS**2 * short_step * reach + of_still
    return np.asarray(axes @ _whitening(cell))


def _principal_axes(centred: Array) -> Array:
    deviations = centred.std(axis=0)
    gains = np.divide(1, deviations, out=np.zeros_like(deviations), where=deviations > 0)
    some = centred[:: len(centred) // MOST_TWINS + 1] if len(gains) > MOST_DIRECTIONS else centred
    _, sizes, axes = np.linalg.svd(some * gains / np.sqrt(len(some)), full_matrices=False)
    kept = min(np.count_nonzero(sizes**2 > TINY), MOST_DIRECTIONS)
    return np.asarray(gains[:, None] * axes[:kept].T / sizes[:kept])


def _noise(before: Array, actions: Array, moves: Array) -> Array:
    """The covariance of the gap between the moves of twins: one action, from nearly one place.

    A twin that slipped, or hit a wall, is an outlier. So this starts from the `CORE` with the
    least determinant, and then takes in all that fit it (Rousseeuw and Van Driessen 1999).
    """
    some = slice(None, None, len(moves) // MOST_TWINS + 1)
    before, actions, moves = before[some], actions[some], moves[some]
    points = np.column_stack([before @ _whitening(_moment(moves)), actions / TINY])
    twins = spatial.KDTree(points).query(points, k=2, eps=1)[1][:, 1]
    apart, gaps = before - before[twins], moves - moves[twins]

    def fit(inliers: Mask) -> tuple[Array, Array]:
        misses = gaps - apart @ np.linalg.lstsq(apart[inliers], gaps[inliers])[0]
        covariance = _moment(misses[inliers])
        return covariance, _squared_lengths(misses, covariance)

    covariance, lengths = fit(np.ones(len(gaps), bool))
    for _ in range(12):
        covariance, lengths = fit(lengths <= np.quantile(lengths, CORE))
    usual = np.quantile(lengths, CORE) / _chi_squared(CORE, len(covariance))
    for _ in range(6):
        covariance, lengths = fit(lengths <= usual * _chi_squared(0.999, len(covariance)))
        usual = 1.0
    return covariance


def _reach(moves: Array) -> Array:
    """Their second moment, weighted to the unusual ones, so that picking up a key once counts."""
    weights = _squared_lengths(moves, _moment(moves)) + TINY
    return _moment(moves * np.sqrt(weights / weights.mean())[:, None])


def _effect_of_actions(before: Array, actions: Array, after: Array) -> Array:
    """The covariance that they explain, scaled so that by chance it is about that of the rest."""
    explained = _unexplained(before, 0 * actions, after) - _unexplained(before, actions, after)
    steps, directions = after.shape
    return np.asarray(explained / _by_chance(len(np.unique(actions)), steps, directions))


def _predicted(before: Array, actions: Array, after: Array) -> Array:
    """The directions whose R² is above chance."""
    if not after.size:
        return np.eye(0)
    left, axes = linalg.eigh(_unexplained(before, actions, after), _moment(after - after.mean(0)))
    regressors = before.shape[1] + len(np.unique(actions))
    return np.asarray(axes[:, 1 - left > 2 * _by_chance(regressors, *after.shape)])


def _still(before: Array, since_first: Array) -> Array:
    """The directions that vary far more between episodes than within, each with a variance of 1."""
    if not before.size:
        return np.eye(0)
    within, axes = linalg.eigh(_moment(since_first), _moment(before))
    return np.asarray(axes[:, within < CLEARLY**-2])


def _unexplained(before: Array, actions: Array, after: Array) -> Array:
    """The covariance of what a linear fit leaves, with an intercept for each action."""
    both, counts = np.hstack([before, after]), np.bincount(actions).clip(1)
    means = np.column_stack([np.bincount(actions, column) / counts for column in both.T])
    before, after = np.hsplit(both - means[actions], 2)
    return _moment(after - before @ np.linalg.lstsq(before, after)[0])


def _by_chance(regressors: int, steps: int, directions: int) -> float:
    """The largest R² of any direction that is only noise (Marchenko and Pastur 1967)."""
    return float((regressors**0.5 + directions**0.5) ** 2 / steps)


def _moment(rows: Array) -> Array:
    return np.asarray(rows.T @ rows / len(rows) + TINY * np.eye(rows.shape[1]))


def _whitening(covariance: Array) -> Array:
    variances, axes = np.linalg.eigh(covariance)
    return np.asarray(axes / np.sqrt(variances.clip(TINY**2)))


def _squared_lengths(rows: Array, covariance: Array) -> Array:
    return np.asarray(np.square(rows @ _whitening(covariance)).sum(axis=1))


def _chi_squared(quantile: float, degrees: int) -> float:
    return float(special.chdtri(degrees, 1 - quantile))
