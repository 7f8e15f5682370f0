"""A log: for each row, the one action that was taken, its reward, and the chance that it had."""

from collections.abc import Sequence

import numpy as np
from scipy import optimize, sparse, special
from scipy.sparse.linalg import lsqr

from rl_dropout.envs.table.payments import Array, Payments
from rl_dropout.errors import UserError
from rl_dropout.tables.schema import Categories, Schema
from rl_dropout.tables.sheet import Column, Sheet

BINS = 10  # Of a column of numbers, for the models here, which add up an effect for each bin.
MOST_FITTED_ROWS = 50_000
SHRINKAGE = 10  # Rows that speak for no effect, in each bin.
MOST_DEVIATIONS = 5  # From what chance would give.
NEVER_BY_CHANCE = 1e-9


class Log(Payments):
    """It pays doubly robust estimates (Dudík et al. 2011), whose means are unbiased."""

    def __init__(self, taken: Column, rewards: Array, chances: Array | None) -> None:
        """Without `chances`, they are estimated."""
        self.actions, self.taken = taken.categories or [], taken.values.astype(int)
        self.rewards, self.span = rewards, float(np.ptp(rewards))
        self.is_known, self.is_estimated = np.ones(len(rewards), bool), chances is None
        self.chances = np.ones(len(rewards)) if chances is None else chances

    def fit(self, schema: Schema, cells: Array, training: Array) -> None:
        """Model the rewards on rows that no policy is scored on, and settle the chances."""
        self._bins = np.zeros(
            (len(cells), cells.shape[1] + 1), np.int32
        )  # The last is every row's.
        sizes: list[int] = []
        for index, each in enumerate(schema.inputs):
            bins = _bins(cells[:, index], isinstance(each, Categories))
            self._bins[:, index] = bins + 1 + sum(sizes)
            sizes.append(int(bins.max()) + 1)
        self._width, rows = 1 + sum(sizes), training[:MOST_FITTED_ROWS]
        if self.is_estimated:
            self._require_choice([each.name for each in schema.inputs])
            self.chances = self._estimated_chances(rows)
        else:
            self._require_balance([*(each.name for each in schema.inputs), ""])
        self._effects = np.zeros((self._width, len(self.actions)))
        for action in np.unique(self.taken[rows]):
            own = rows[self.taken[rows] == action]
            mean = self.rewards[own].mean()
            effects = lsqr(self._one_hots(own), self.rewards[own] - mean, SHRINKAGE**0.5)[0]
            self._effects[:, action] = effects
            self._effects[0, action] += mean

    def at(self, row: int) -> Array:
        expected, taken = self._effects[self._bins[row]].sum(axis=0), self.taken[row]
        expected[taken] += (self.rewards[row] - expected[taken]) / self.chances[row]
        return np.asarray(expected)

    def totals(self, rows: Array) -> Array:
        taken, weights, count = self.taken[rows], 1 / self.chances[rows], len(self.actions)
        covered = np.bincount(taken, weights, count)
        earned = np.bincount(taken, weights * self.rewards[rows], count)
        # What the log has not seen of an action counts as its least reward.
        unseen = np.maximum(len(rows) / 2 - covered, 0)
        return np.asarray((earned + unseen * self.rewards.min()) / (covered + unseen) * len(rows))

    def _one_hots(self, rows: Array) -> sparse.csr_array:
        bins = self._bins[rows]
        starts = np.arange(0, bins.size + 1, bins.shape[1])
        return sparse.csr_array(
            (np.ones(bins.size), bins.ravel(), starts), (len(rows), self._width)
        )

    def _estimated_chances(self, rows: Array) -> Array:
        """By logistic regression."""
        inputs, taken = self._one_hots(rows), np.eye(len(self.actions))[self.taken[rows]]

        def loss(flat: Array) -> tuple[float, Array]:
            weights = flat.reshape(self._width, -1)
            logs = special.log_softmax(inputs @ weights, axis=1)
            slope = inputs.T @ (np.exp(logs) - taken) + weights
            return flat @ flat / 2 - (logs * taken).sum(), slope.ravel()

        start = np.zeros(self._width * len(self.actions))
        found = optimize.minimize(
            loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 100}
        )
        weights, chances = found.x.reshape(self._width, -1), []
        for part in np.array_split(np.arange(len(self.taken)), 1 + len(self.taken) // 10_000):
            every = special.softmax(self._one_hots(part) @ weights, axis=1)
            chances.append(every[np.arange(len(part)), self.taken[part]])
        return np.concatenate(chances)

    def _require_choice(self, names: list[str]) -> None:
        count, shares = len(self.actions), np.bincount(self.taken) / len(self.taken)
        for index, name in enumerate(names):
            bins = self._bins[:, index] - self._bins[:, index].min()
            rows = np.bincount(bins)[:, None]
            tried = np.bincount(bins * count + self.taken, minlength=rows.size * count)
            if ((tried.reshape(-1, count) == rows) & (shares**rows < NEVER_BY_CHANCE)).any():
                raise UserError(
                    f"For some values of {name!r} the log has one action only, so no chances can "
                    'be estimated. If it came after the action, list it under "ignore". Otherwise '
                    "leave those rows out."
                )

    def _require_balance(self, names: list[str]) -> None:
        """Weighed by 1 / chance, an action's rows stand for no more than all rows of any bin."""
        count, weights = len(self.actions), 1 / self.chances
        for index in (-1, *range(len(names) - 1)):
            bins = self._bins[:, index] - self._bins[:, index].min()
            rows, pairs = np.bincount(bins).repeat(count), bins * count + self.taken
            sums, squares = (np.bincount(pairs, w, len(rows)) for w in (weights, weights**2))
            deviations = (sums - rows) / np.sqrt(np.maximum(squares - 2 * sums + rows, 1))
            if deviations.max() > MOST_DEVIATIONS:
                action, name = self.actions[deviations.argmax() % count], names[index]
                where = f" for some values of {name!r}" if name else ""
                later = f' If {name!r} came after the action, list it under "ignore".' * bool(name)
                raise UserError(
                    f"The log takes {action!r} more often{where} than its propensity says.{later} "
                    'If the chances are wrong, give the true ones, or "estimate".'
                )


def read_log(sheet: Sheet, taken: Column, positions: Sequence[int], estimates: bool) -> Log:
    """`positions` are those of the reward, and of any column of chances."""
    rewards, *given = columns = [sheet.numbers(at) for at in positions]
    for column in (taken, *columns):
        sheet.require_no_gaps(column)
    codes = taken.values.astype(int)
    chances = given[0].values if given else (np.bincount(codes) / len(codes))[codes]
    if given and (cells := sheet.frame.iloc[:, positions[1]]).dtype.kind not in "biuf":
        chances = np.where(cells.astype(str).str.contains("%"), chances / 100, chances)
    if (is_impossible := (chances <= 0) | (chances > 1)).any():
        row = int(is_impossible.argmax())
        raise UserError(
            f"{sheet.place(row)}: {given[0].name!r} is {chances[row]:g}. A chance must be above 0 "
            "and at most 1, or have a % sign."
        )
    return Log(taken, rewards.values, None if estimates else chances)


def gives_reward_away(column: Column, log: Log) -> bool:
    """Whether it is a copy of the reward, or makes the rarer outcome certain under any action."""
    values, paid = column.values, log.rewards != 0
    both_vary = column.categories is None and np.ptp(values) > 0 and log.span
    if both_vary and abs(np.corrcoef(values, log.rewards)[0, 1]) > 0.999:
        return True
    rarer = paid if paid.mean() < 0.5 else ~paid
    bins, count = _bins(values, column.categories is not None), len(log.actions)
    rows = np.bincount(bins)
    tried = np.bincount(bins * count + log.taken, minlength=len(rows) * count).reshape(-1, count)
    # Nothing may be earned where the right action was never tried, so that must be under all.
    enough = 2 if rarer is paid else count
    is_certain = (np.bincount(bins, rarer) == rows) & (np.count_nonzero(tried, axis=1) >= enough)
    return bool((is_certain & (rarer.mean() ** rows < NEVER_BY_CHANCE)).any())


def _bins(values: Array, are_categories: bool) -> Array:
    """From 1, with 0 for a gap."""
    is_gap = np.isnan(values)
    if not are_categories:
        edges = np.unique(np.quantile(values[~is_gap], np.arange(BINS) / BINS))
        values = edges.searchsorted(values)
    return np.where(is_gap, 0, values + 1).astype(np.int32)
