"""Whether an agent has learned from rows that it is to be scored on, which would flatter it."""

import numpy as np
import pandas as pd

from rl_dropout.envs.table.cases import Cases
from rl_dropout.envs.table.chances import MOST_DEVIATIONS
from rl_dropout.envs.table.logs import MOST_FITTED_ROWS, Log
from rl_dropout.envs.table.payments import Array
from rl_dropout.kernels.graph import keys_of
from rl_dropout.tables.learned_rows import LearnedRows


def were_learned(rows: Array, cases: Cases, log: Log, learned: LearnedRows) -> bool:
    """Equal inputs prove nothing, as people return. But a new row's action is a fresh draw.

    So the share of learned rows with its inputs that took its action, over its chance, averages 1.
    """
    rows = np.random.default_rng(0).permutation(rows)[:MOST_FITTED_ROWS]
    keys = keys_of(cases.schema.observation(cases.cells[rows]))
    pairs = pd.MultiIndex.from_arrays([keys, np.take(log.actions, log.taken[rows])])
    shares = pd.Series(learned.actions).groupby(learned.keys).value_counts(normalize=True)
    weights = shares.reindex(pairs, fill_value=0).to_numpy() / log.chances[rows]
    excess = np.bincount(cases.split.units[rows], (weights - 1) * np.isin(keys, learned.keys))
    return bool(excess.sum() > MOST_DEVIATIONS * max(float(np.linalg.norm(excess)), 1))
