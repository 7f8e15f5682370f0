"""Whether an agent has learned from rows that it is to be scored on, which would flatter it.

Equal inputs prove nothing, as people return, and a table may have few different ones.
"""

import numpy as np
import pandas as pd

from rl_dropout.envs.table.cases import FEWEST_ROWS, Cases
from rl_dropout.envs.table.chances import MOST_DEVIATIONS
from rl_dropout.envs.table.logs import MOST_FITTED_ROWS, Log
from rl_dropout.envs.table.payments import Array
from rl_dropout.errors import UserError
from rl_dropout.tables.learned_rows import LearnedRows, Overlap, codes_of
from rl_dropout.tables.schema import say_once

# A table of n different inputs can show an overlap by √n deviations at most, so this bar is low.
INPUT_DEVIATIONS = 3


def overlap_of(rows: Array, cases: Cases, learned: LearnedRows) -> Overlap:
    rows = np.random.default_rng(0).permutation(rows)[:MOST_FITTED_ROWS]
    keys, units = cases.schema.keys_of(cases.cells[rows]), cases.split.units[rows]
    if cases.log and len(learned.actions):
        is_found, could_hide = _actions_recur(rows, keys, units, cases.log, learned), False
    else:  # With no draws to tell by, a few learned rows look like new ones with their inputs.
        is_found = _inputs_recur(keys[np.unique(units, return_index=True)[1]], learned)
        could_hide = _are_many(np.isin(keys, learned.keys).sum(), len(rows))
    if is_found:
        return Overlap.FOUND
    return Overlap.POSSIBLE if could_hide or not learned.are_all else Overlap.NONE


def rows_new_to(trained_in: Cases, cases: Cases) -> tuple[Array, Overlap]:
    """Of a table to evaluate on. If it overlaps, no row with a training row's inputs is new."""
    rows, training = np.flatnonzero(cases.payments.is_known), trained_in.split.training
    learned = LearnedRows(trained_in.schema.keys_of(trained_in.cells[training]), are_all=True)
    if log := trained_in.log:
        learned = learned._replace(actions=codes_of(log.actions)[log.taken[training]])
    if (overlap := overlap_of(rows, cases, learned)) != Overlap.FOUND:
        return rows, overlap
    new = rows[~np.isin(cases.schema.keys_of(cases.cells[rows]), learned.keys)]
    if len(new) < FEWEST_ROWS:
        raise UserError(
            "The table to evaluate on has the rows of the table to train on. Give one of new rows, "
            "or none, so that a fifth is held out."
        )
    say_once(f"Rows to evaluate on that training has too are left out: {len(rows) - len(new):,}.")
    return new, Overlap.NONE


def _actions_recur(rows: Array, keys: Array, units: Array, log: Log, learned: LearnedRows) -> bool:
    """A new row's action is a fresh draw.

    So the share of learned rows with its inputs that took its action, over its chance, averages 1.
    """
    pairs = pd.MultiIndex.from_arrays([keys, codes_of(log.actions)[log.taken[rows]]])
    shares = pd.Series(learned.actions).groupby(learned.keys).value_counts(normalize=True)
    weights = shares.reindex(pairs, fill_value=0).to_numpy() / log.chances[rows]
    excess = np.bincount(units, (weights - 1) * np.isin(keys, learned.keys))
    return bool(excess.sum() > MOST_DEVIATIONS * max(float(np.linalg.norm(excess)), 1))


def _inputs_recur(keys: Array, learned: LearnedRows) -> bool:
    """A new row's inputs are as common among the learned rows as among its own table's others."""
    distinct, counts = np.unique(keys, return_counts=True)
    shares = pd.Series(learned.keys).value_counts(normalize=True).reindex(distinct, fill_value=0)
    excess = counts * (shares.to_numpy() - (counts - 1) / max(len(keys) - 1, 1))
    matters = _are_many(counts[shares > 0].sum(), len(keys))
    return bool(matters and excess.sum() > INPUT_DEVIATIONS * np.linalg.norm(excess))


def _are_many(some: int, total: int) -> bool:
    """Fewer than √n of n rows would move their mean by about its own error at most."""
    return bool(some > np.sqrt(total))
