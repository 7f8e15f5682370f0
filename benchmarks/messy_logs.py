"""How far a verdict holds on simulated logs where people return, tastes drift and policies change.

Usage: python benchmarks/messy_logs.py [--logs N] [CASE ...]
"""

import argparse
import functools
import logging
import multiprocessing
import tempfile

import numpy as np
import pandas as pd
from logs import studied, true_value

from rl_dropout import UserError

ROWS = 12_000
COLUMNS = {"action": "offer", "reward": "bought", "propensity": "chance"}
ARMS = {"ucb": {"policy": "linear-ucb"}, "logged": {"fixed": "logged"}}
CASES = {
    "A/A, 1 visit": {"effect": 0},
    "A/A, 4 visits": {"effect": 0, "visits": 4},
    "A/A, 50 visits": {"effect": 0, "visits": 50},
    "returning": {"visits": 4},
    "drift": {"drifts": True},
    "changed policy": {"changes": True},
    "all three": {"visits": 4, "drifts": True, "changes": True},
    "tidy": {},
    "tidy, with no id or date": {"is_bare": True},
}


def drawn(rng, effect=0.08, visits=1, drifts=False, changes=False, is_bare=False):
    """A log, with its people's inputs, what each offer pays them now, and today's chances.

    A person has a habit and a bucket. Tastes flip for the last fifth, and the policy at half time.
    """
    count = ROWS // visits
    people = pd.DataFrame(
        {
            "age": rng.integers(18, 75, count),
            "tenure": rng.integers(1000, size=count),
            "city": rng.choice([f"city {n}" for n in range(15)], count),
            "mobile": rng.integers(2, size=count),
        }
    )
    habit, bucket = 0.8 * rng.beta(0.3, 1.5, count), rng.random(count)
    who, times = rng.permutation(ROWS) % count, np.arange(ROWS) / ROWS
    mobile = people.mobile.to_numpy()

    def chance_of_b(person, time):
        return np.where(changes & (time > 0.5), 0.15 + 0.7 * mobile[person], 0.5)

    def lift(person, is_b, time):
        return effect * ((mobile[person] == is_b) != (drifts & (time >= 0.8)))

    is_b = bucket[who] < (of_b := chance_of_b(who, times))
    log = people.iloc[who].reset_index(drop=True)
    log["offer"], log["chance"] = np.where(is_b, "b", "a"), np.where(is_b, of_b, 1 - of_b)
    log["bought"] = 1 * (rng.random(ROWS) < habit[who] + lift(who, is_b, times))
    if not is_bare:
        log["user_id"] = who + 1000
        log["ts"] = pd.Timestamp("2026-01-01") + pd.to_timedelta(180 * times, "D")
    everyone, now = np.arange(count), np.ones(count)
    lifts = np.column_stack([lift(everyone, each, now) for each in (0, 1)])
    today = lifts[:, 0] + chance_of_b(everyone, now) * (lifts[:, 1] - lifts[:, 0])
    return log, people, lifts - today[:, None]


def interval_of_gap(question) -> tuple[float, float]:
    """From one seed, so that it rests on the rows alone."""
    gap = question.figure("ucb") - question.figure("logged")
    margin = 1.96 * question.row_errors("ucb", "logged")
    return gap - margin, gap + margin


def judged(case: str, number: int) -> tuple[bool, ...]:
    """Whether it was refused, held the true gain, and showed a gain: finally, and in learning."""
    logging.disable(logging.WARNING)
    log, people, gains = drawn(np.random.default_rng(number), **CASES[case])
    with tempfile.TemporaryDirectory() as out:
        try:
            study = studied({"data": log} | COLUMNS, ARMS, 1, 500, out)
        except UserError:
            return True, False, False, False
        (low, high), (early, _) = map(interval_of_gap, (study.final, study.while_learning))
        truth = true_value(study.arms["ucb"][0].folder, people, gains)
    return np.isnan(low), low <= truth <= high, low > 0, early > 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--logs", type=int, default=200)
    parsed = parser.parse_args()
    with multiprocessing.Pool() as pool:
        for case in parsed.cases:
            shares = np.mean(pool.map(functools.partial(judged, case), range(parsed.logs)), axis=0)
            words = "refused {:.1%}, held the truth {:.1%}, a gain {:.1%}, one in learning {:.1%}"
            print(f"{case}: {words.format(*shares)}", flush=True)
