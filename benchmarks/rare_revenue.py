"""Whether the best offer is found in logs where few rows pay, and what they pay is heavy-tailed.

Usage: python benchmarks/rare_revenue.py [LOGS]
"""

import logging
import multiprocessing
import sys
import tempfile

import numpy as np
import pandas as pd
from logs import LOG, studied, true_value

from rl_dropout.envs.table.env import TableEnv

ROWS = 100_000
SALE_CHANCES, PRICES = np.array([0.015, 0.03, 0.025, 0.015]), np.array([20, 15, 25, 90])
WORTH = SALE_CHANCES * PRICES  # The last offer earns twice the mean.
SPREAD = 1.5  # Of a sale's logarithm.


def judged(number: int) -> tuple[bool, bool]:
    """Whether the best offer is `best-action`, and `linear-ucb` earns 90% of what it does."""
    logging.disable(logging.WARNING)
    rng = np.random.default_rng(number)
    people = pd.DataFrame(
        {
            "age": rng.integers(18, 75, ROWS),
            "tenure": rng.integers(1000, size=ROWS),
            "region": rng.choice(list("NSEW"), ROWS),
        }
    )
    offers = rng.integers(len(PRICES), size=ROWS)
    sales = PRICES[offers] * rng.lognormal(-(SPREAD**2) / 2, SPREAD, ROWS)
    revenue = sales * (rng.random(ROWS) < SALE_CHANCES[offers])
    table = {"data": people.assign(action=offers, reward=revenue, chance=1 / len(PRICES))} | LOG
    with tempfile.TemporaryDirectory() as out:
        study = studied(table, {"ucb": {"policy": "linear-ucb"}}, 1, 500, out)
        earned = true_value(study.arms["ucb"][0].folder, people, np.tile(WORTH, (ROWS, 1)))
    return TableEnv(**table).cases.rankings[0][0] == WORTH.argmax(), earned >= 0.9 * WORTH.max()


if __name__ == "__main__":
    logs = int(sys.argv[1]) if sys.argv[1:] else 40
    with multiprocessing.Pool() as pool:
        found, near = np.sum(pool.map(judged, range(logs)), axis=0)
    print(f"Of {logs} logs, best-action was the best offer in {found}.")
    print(f"linear-ucb earned 90% of it in {near}.")
