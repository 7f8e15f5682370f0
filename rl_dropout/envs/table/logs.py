"""A log: for each row, the one action that was taken, its reward, and the chance that it had."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import lsqr

from rl_dropout.envs.table import chances
from rl_dropout.envs.table.chances import NEVER_BY_CHANCE
from rl_dropout.envs.table.payments import Array, Payments
from rl_dropout.envs.table.split import Split
from rl_dropout.errors import UserError
from rl_dropout.tables.schema import Categories, Limit, Schema
from rl_dropout.tables.sheet import Column, Sheet

BINS = 10  # Of a column of numbers, for the models here, which add up an effect for each bin.
FINE_BINS = 50  # For a check on what those models miss.
MOST_FITTED_ROWS = 50_000
SHRINKAGE = 10  # Rows that speak for no effect, in each bin.
CONSTANT, ESTIMATE = "constant", "estimate"


class Log(Payments):
    """It pays doubly robust estimates (Dudík et al. 2011), whose means are unbiased."""

    def __init__(self, taken: Column, rewards: Array, given: Array | str) -> None:
        """`given` is the chances, or else how to find them."""
        self.actions, self.taken = taken.categories or [], taken.values.astype(int)
        self.rewards, self.least_reward = rewards, float(rewards.min())
        self.is_known, self.method = np.ones(len(rewards), bool), ""
        if isinstance(given, str):
            self.method = given
        else:
            self.chances = given
        # With rare and heavy-tailed revenue, the largest alone would drown every gap.
        sizes = np.abs(rewards - np.quantile(rewards, 0.5, method="lower"))
        self.span = float(sizes @ sizes / (sizes.sum() or 1))

    def fit(self, schema: Schema, cells: Array, split: Split, allowed: Array | None) -> None:
        """Settle the chances, and model the rewards on rows that no policy is scored on."""
        bins = {
            each.name: _bins(cells[:, at], isinstance(each, Categories))
            for at, each in enumerate(schema.inputs)
        }
        self._design = _Design(len(cells), list(bins.values()))
        if self.method == CONSTANT:
            self.chances = chances.constant_chances(self.taken, allowed)
        elif self.method == ESTIMATE:
            self._estimate_chances(bins, split, allowed)
        else:
            chances.require_room(self.chances, split.units)
        for where, each in self._groupings(schema, cells, bins, split):
            self._require_balance(where, each, split.units)
        rows = split.training[-MOST_FITTED_ROWS:]
        self._effects = np.zeros((self._design.width, len(self.actions)))
        for action in np.unique(self.taken[rows]):
            own = rows[self.taken[rows] == action]
            mean, inputs = self.rewards[own].mean(), self._design.one_hots(own)
            self._effects[:, action] = lsqr(inputs, self.rewards[own] - mean, SHRINKAGE**0.5)[0]
            self._effects[0, action] += mean

    def _estimate_chances(
        self, bins: dict[str, Array], split: Split, allowed: Array | None
    ) -> None:
        count = len(self.taken)
        if allowed is None:
            chances.require_choice(bins, self.taken, split.units)
            allowed = np.ones((count, len(self.actions)), bool)
        periods = [] if split.ranks is None else [split.ranks * BINS // count]
        inputs = _Design(count, [*bins.values(), *periods]).one_hots(np.arange(count))
        fitted = np.random.default_rng(0).permutation(count)[:MOST_FITTED_ROWS]
        self.chances = chances.estimated_chances(inputs, self.taken, allowed, fitted)

    def _groupings(
        self, schema: Schema, cells: Array, bins: dict[str, Array], split: Split
    ) -> Iterator[tuple[str, Array]]:
        """The bins within which the chances must hold, each with words for a failure."""
        count = len(self.taken)
        yield "than its propensity says.", np.zeros(count, int)
        if split.ranks is not None:
            yield "in some periods than its propensity says.", split.ranks * BINS // count
        elif self.method == CONSTANT:
            words = 'in some parts of the file, so its chances were not "constant". If it is only '
            yield f"{words}sorted by action, shuffle it.", np.arange(count) * BINS // count
        for at, each in enumerate(schema.inputs):
            words = (
                f"for some values of {each.name!r} than its propensity says. If {each.name!r} "
                'came after the action, list it under "ignore".'
            )
            yield words, bins[each.name]
            if self.method and not isinstance(each, Categories):
                yield words, _bins(cells[:, at], False, FINE_BINS)
            if self.method and split.ranks is not None:  # The logging policy may have changed.
                is_recent = split.ranks >= split.ranks[split.held_out[0]]
                yield f"lately {words}", 2 * bins[each.name] + is_recent

    def _require_balance(self, where: str, bins: Array, units: Array) -> None:
        if action := chances.overused_action(bins, self.taken, self.chances, units, self.actions):
            other_way = "" if self.method == ESTIMATE else ', or "estimate"'
            raise UserError(
                f"The log takes {action!r} more often {where} If the chances are wrong, give the "
                f"true ones{other_way}."
            )

    def at(self, row: int) -> Array:
        expected, taken = self._effects[self._design.places[row]].sum(axis=0), self.taken[row]
        expected[taken] += (self.rewards[row] - expected[taken]) / self.chances[row]
        return np.asarray(expected)

    def means(self, rows: Array, allowed: Array | None) -> Array:
        taken, weights, count = self.taken[rows], 1 / self.chances[rows], len(self.actions)
        covered = np.bincount(taken, weights, count)
        earned = np.bincount(taken, weights * self.rewards[rows], count)
        # What the log has not seen of an action counts as its least reward.
        offered = len(rows) if allowed is None else np.maximum(allowed[rows].sum(axis=0), 1)
        unseen = np.maximum(offered / 2 - covered, 0)
        return np.asarray((earned + unseen * self.least_reward) / (covered + unseen))

    def limits(self, schema: Schema, cells: Array, split: Split) -> list[Limit]:
        """Where it never takes an action, although its least chance would have shown it."""
        every, found = np.arange(len(cells)), {}
        least_of_period = self._least_of_periods(every if split.ranks is None else split.ranks)
        # A limit may be new. If so, the newest rows give the tighter one, which is kept.
        parts = [(every, cells)]
        if split.ranks is not None:
            parts.append((split.held_out, cells[split.held_out]))
        for action, name in enumerate(self.actions):
            took = self.taken == action
            least = np.maximum(least_of_period, min(self.chances[took].min(), 0.5))
            log_missed = np.log1p(-least)
            for rows, their_cells in parts:
                for limit, is_beyond in _edges(name, schema, their_cells, took[rows]):
                    if _is_beyond_chance(rows[is_beyond], log_missed, split.units):
                        found[name, limit.feature, math.isinf(limit.low)] = limit
        return list(found.values())

    def _least_of_periods(self, ranks: Array) -> Array:
        """By row, the least chance in its part of the log. Joined logs explore unequally."""
        periods, is_drawn = ranks * BINS // len(ranks), self.chances < 1
        of_others = (1 - self.chances) / (len(self.actions) - 1)
        least = np.full(BINS, 0.5)
        np.minimum.at(least, periods[is_drawn], np.minimum(self.chances, of_others)[is_drawn])
        return np.asarray(np.where(np.isin(periods, periods[is_drawn]), least[periods], 0))


def _is_beyond_chance(rows: Array, log_missed: Array, units: Array) -> bool:
    """Whether all these rows would hardly have missed an action. A unit counts once."""
    if log_missed[rows].sum() > (bar := math.log(NEVER_BY_CHANCE)):
        return False
    return bool(log_missed[rows[np.unique(units[rows], return_index=True)[1]]].sum() < bar)


def _edges(action: str, schema: Schema, cells: Array, took: Array) -> Iterator[tuple[Limit, Array]]:
    """Each limit that the rows which took this action keep to, with the rows beyond it."""
    if not took.any():
        yield Limit(action, schema.features[0], math.inf, math.inf), ~took
        return
    for at, each in enumerate(schema.inputs):
        values = cells[:, at]
        if isinstance(each, Categories):
            for code in np.setdiff1d(np.arange(len(each.categories)), values[took]):
                feature = f"{each.name} = {each.categories[code]}"
                yield Limit(action, feature, -math.inf, 0.0), values == code
        else:
            values = np.nan_to_num(values, nan=each.median)
            low, high = values[took].min().item(), values[took].max().item()
            yield Limit(action, each.name, low, math.inf), values < low
            yield Limit(action, each.name, -math.inf, high), values > high


class _Design:
    """The inputs of a model that adds up an effect for each column's bin, and one for all rows."""

    def __init__(self, rows: int, columns: Sequence[Array]) -> None:
        self.places, self.width = np.zeros((rows, len(columns) + 1), np.int32), 1
        for at, bins in enumerate(columns):
            self.places[:, at] = bins + self.width
            self.width += int(bins.max()) + 1

    def one_hots(self, rows: Array) -> sparse.csr_array:
        places = self.places[rows]
        starts = np.arange(0, places.size + 1, places.shape[1])
        ones = np.ones(places.size), places.ravel(), starts
        return sparse.csr_array(ones, (len(rows), self.width))


def read_log(sheet: Sheet, taken: Column, positions: Sequence[int], propensity: object) -> Log:
    """`positions` are those of the reward, and of any column of chances."""
    rewards, *given = columns = [sheet.numbers(at) for at in positions]
    for column in (taken, *columns):
        sheet.require_no_gaps(column)
    if not given:
        return Log(taken, rewards.values, str(propensity))
    shares, cells = given[0].values, sheet.frame.iloc[:, positions[1]]
    if cells.dtype.kind not in "biuf":
        shares = np.where(cells.map(lambda cell: "%" in str(cell)), shares / 100, shares)
    if (is_impossible := (shares <= 0) | (shares > 1)).any():
        row = int(is_impossible.argmax())
        raise UserError(
            f"{sheet.place(row)}: {given[0].name!r} is {shares[row]:g}. A chance must be above 0 "
            "and at most 1, or have a % sign."
        )
    return Log(taken, rewards.values, shares)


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


def _bins(values: Array, are_categories: bool, count: int = BINS) -> Array:
    """From 1, with 0 for a gap."""
    is_gap = np.isnan(values)
    if not are_categories:
        edges = np.unique(np.quantile(values[~is_gap], np.arange(count) / count))
        values = edges.searchsorted(values)
    return np.where(is_gap, 0, values + 1).astype(np.int32)
