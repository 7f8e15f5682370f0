"""Whether an agent has learned from rows that it is to be scored on, which would flatter it.

Equal inputs prove nothing, as people return, and a table may have few different ones.
"""

from collections.abc import Sequence

import numpy as np
from scipy import special

from rl_dropout.envs.table.cases import FEWEST_ROWS, Cases
from rl_dropout.envs.table.chances import MOST_DEVIATIONS
from rl_dropout.envs.table.logs import MOST_FITTED_ROWS
from rl_dropout.envs.table.payments import Array
from rl_dropout.errors import UserError
from rl_dropout.kernels.graph import keys_of
from rl_dropout.tables.learned_rows import LearnedRows, Overlap
from rl_dropout.tables.schema import say_once

# A table of n different inputs can show an overlap by √n deviations at most, so this bar is low.
INPUT_DEVIATIONS = 3


def overlaps_of(sides: Sequence[Array], cases: Cases, learned: LearnedRows) -> list[Overlap]:
    """For each of these sets of a table's rows."""
    log = cases.log if len(learned.actions) else None
    events = _events(learned) if log else np.empty(0)
    is_copy = log and _is_copied(cases.as_learned(np.concatenate(sides)), learned.keys, events)
    overlaps = []
    for side in sides:
        rows = np.random.default_rng(0).permutation(side)[:MOST_FITTED_ROWS]
        own, units = cases.as_learned(rows), cases.split.units[rows]
        if log:
            many_match = _are_many(np.isin(_events(own), events))
            chances = log.chances[rows]
            is_found = (is_copy and many_match) or _actions_recur(own, chances, units, learned)
        else:
            many_match = _are_many(np.isin(own.keys, learned.keys))
            one_of_each_unit = own.keys[np.unique(units, return_index=True)[1]]
            is_found = _inputs_recur(one_of_each_unit, learned)
        could_hide = many_match or not learned.are_all
        overlaps.append(
            Overlap.FOUND if is_found else Overlap.POSSIBLE if could_hide else Overlap.NONE
        )
    return overlaps


def rows_new_to(trained_in: Cases, cases: Cases) -> tuple[Array, Overlap]:
    """Of a table to evaluate on. If it overlaps, no row with a training row's inputs is new."""
    rows = np.flatnonzero(cases.payments.is_known)
    learned = trained_in.as_learned(trained_in.split.training)
    [overlap] = overlaps_of([rows], cases, learned)
    if overlap != Overlap.FOUND:
        return rows, overlap
    new = rows[~np.isin(cases.schema.keys_of(cases.cells[rows]), learned.keys)]
    if len(new) < FEWEST_ROWS:
        raise UserError(
            "The table to evaluate on has the rows of the table to train on. Give one of new rows, "
            "or none, so that a fifth is held out."
        )
    say_once(f"Rows to evaluate on that training has too are left out: {len(rows) - len(new):,}.")
    return new, Overlap.NONE


def _events(rows: LearnedRows) -> Array:
    """A hash of each row's inputs, action and reward together."""
    outcomes = keys_of(np.column_stack([rows.rewards, rows.actions]))
    return np.asarray(rows.keys + 3 * outcomes)  # Or an input could swap places with the reward.


def _is_copied(own: LearnedRows, learned_keys: Array, learned_events: Array) -> bool:
    """Wherever the inputs are known, no event is more frequent than it was learned.

    New rows would break that by chance, unless far more were learned than there are here.
    """
    is_known = np.isin(own.keys, learned_keys)
    keys, events = own.keys[is_known], _events(own)[is_known]
    events, first, counts = np.unique(events, return_index=True, return_counts=True)
    learned_counts = _counts(events, learned_events)
    if (counts > learned_counts).any():
        return False
    here, there = (_counts(keys[first], each) for each in (keys, learned_keys))
    both = counts + learned_counts
    chances = special.bdtr(both // 2, both, here / (here + there))
    return bool(np.log(chances).sum() < special.log_ndtr(-MOST_DEVIATIONS))


def _counts(values: Array, among: Array) -> Array:
    among = np.sort(among)
    return np.searchsorted(among, values, "right") - np.searchsorted(among, values, "left")


def _actions_recur(own: LearnedRows, chances: Array, units: Array, learned: LearnedRows) -> bool:
    """A new row's action is a fresh draw.

    So the share of learned rows with its inputs that took its action, over its chance, averages 1.
    """
    alike = _counts(own.keys, learned.keys)
    agreeing = _counts(own.keys ^ own.actions, learned.keys ^ learned.actions)
    excess = np.bincount(units, (agreeing / np.maximum(alike, 1) / chances - 1) * (alike > 0))
    return bool(excess.sum() > MOST_DEVIATIONS * max(float(np.linalg.norm(excess)), 1))


def _inputs_recur(keys: Array, learned: LearnedRows) -> bool:
    """A new row's inputs are as common among the learned rows as among its own table's others."""
    distinct, counts = np.unique(keys, return_counts=True)
    shares = _counts(distinct, learned.keys) / max(len(learned.keys), 1)
    excess = counts * (shares - (counts - 1) / max(len(keys) - 1, 1))
    matters = _are_many(np.isin(keys, learned.keys))
    return bool(matters and excess.sum() > INPUT_DEVIATIONS * np.linalg.norm(excess))


def _are_many(marked: Array) -> bool:
    """Fewer than √n of n rows would move their mean by about its own error at most."""
    return bool(marked.sum() > np.sqrt(len(marked)))
