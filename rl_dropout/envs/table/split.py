"""Which rows train, and which score the final policy. No unit is on both sides."""

from dataclasses import dataclass

import numpy as np

from rl_dropout.envs.table.payments import Array
from rl_dropout.errors import UserError

HELD_OUT_EVERY = 5


@dataclass(frozen=True)
class Split:
    units: Array  # By row.
    ranks: Array | None  # By row: its place in time, if that is known.
    training: Array  # Rows. With times, they are from the oldest.
    held_out: Array

    def count_units(self, rows: Array) -> int:
        return int(np.count_nonzero(np.bincount(self.units[rows])))


def split_rows(rows: Array, units: Array, ranks: Array | None) -> Split:
    """It is the same for every seed, so that no run trains on a row that any is scored on."""
    rng = np.random.default_rng(0)
    if ranks is None:
        every = rng.permutation(np.unique(units[rows]))
        place = np.zeros(len(units), int)
        place[every] = np.arange(len(every))
        rows = rows[place[units[rows]].argsort(kind="stable")]
        is_held_out = place[units[rows]] < len(every) // HELD_OUT_EVERY
        training, held_out = rows[~is_held_out], rows[is_held_out]
    else:
        rows = rows[ranks[rows].argsort()]
        older, newest = np.split(rows, [len(rows) - len(rows) // HELD_OUT_EVERY])
        # To hold a unit out costs training its older rows. It may cost half of them all.
        present = rng.permutation(np.unique(units[newest]))
        costs = np.bincount(units[older], minlength=len(units))[present].cumsum()
        chosen = present[costs <= len(older) / 2]
        training = older[~np.isin(units[older], chosen)]
        held_out = newest[np.isin(units[newest], chosen)]
    if not len(held_out):
        raise UserError('The table has too few units to hold some out. Name another "unit".')
    return Split(units, ranks, training, held_out)
