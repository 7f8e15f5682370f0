"""Simulated studies: how often a false winner is named, a true one is found, and at what cost.

Usage: python benchmarks/decisions.py [STUDIES]
"""

import itertools
import sys

import numpy as np

from rl_dropout.comparison.decision import JUDGES, beaten_arms, level_of, looks_for

CAP = 30
ARMS = (2, 4, 8)


def draw(arms: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """[arms, seeds] for each case. If an arm is better, it is the first."""
    normal, first, two = rng.normal(size=(arms, CAP)), np.eye(arms, 1), np.arange(arms)[:, None] < 2
    fails = rng.random((arms, CAP))
    return {
        "Alike": normal,
        "Alike, half censored": np.where(normal > 0, normal.round(1), -np.inf),
        "Two tied, 2 deviations above the rest": normal + 2 * two,
        "The same, censored": np.where(normal + 2 * two > 2, (normal + 2 * two).round(1), -np.inf),
        "Alike, but one spreads 4 times as far": normal * (1 + 3 * first),
        "Two tied, of which one does": normal * (1 + 3 * first) + 4 * two,
        "One mean, but one has 10% disasters": normal + first * (1 - 10 * (fails < 0.1)),
        "Better by 1 deviation": normal + first,
        "Better by 2 deviations": normal + 2 * first,
        "Better: fails on 10%, the rest on 50%": normal - 10 * (fails < 0.5 - 0.4 * first),
    }


def study(scores: np.ndarray, looks: tuple[int, ...], judge: str) -> tuple[int | None, int]:
    """As a real study goes with no margin: its winner, if any, and the runs that it used."""
    if judge == "mean":  # A run that never got there counts with the worst score.
        scores = np.maximum(scores, scores[np.isfinite(scores)].min())
    left, runs = dict(enumerate(scores)), 0
    for before, seeds in itertools.pairwise((0, *looks)):
        runs += len(left) * (seeds - before)
        known = {arm: left[arm][None, :seeds] for arm in left}
        for arm in beaten_arms(known, level_of(len(looks)), JUDGES[judge]):
            del left[arm]
        if len(left) == 1:
            return next(iter(left)), runs
    return None, runs


def cell(case: str, arms: int, looks: tuple[int, ...], judge: str, studies: int) -> str:
    rng = np.random.default_rng(arms)
    winners, runs = zip(
        *(study(draw(arms, rng)[case], looks, judge) for _ in range(studies)), strict=True
    )
    if case.startswith("Better"):
        return f"{winners.count(0) / studies:.0%} ({np.mean(runs):.0f})"
    return f"{1 - winners.count(None) / studies:.1%}"


def main(studies: int = 4000) -> None:
    columns = list(itertools.product(("ranks", "mean"), ARMS))
    print("| Arms |", *(f"{judge}, {arms} |" for judge, arms in columns), "ranks, 2, 5 seeds |")
    for case in draw(2, np.random.default_rng(0)):
        cells = [cell(case, arms, looks_for(CAP), judge, studies) for judge, arms in columns]
        cells.append(cell(case, 2, (5,), "ranks", studies))
        print(f"| {case} |", *(f"{each} |" for each in cells), flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
