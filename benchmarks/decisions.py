"""Simulated studies: how often a false winner is named, a true one found, and an interval right.

Usage: python benchmarks/decisions.py [STUDIES]
"""

import itertools
import sys
from collections.abc import Callable

import numpy as np

from rl_dropout.comparison.decision import JUDGES, beaten_arms, decide, level_of, looks_for
from rl_dropout.comparison.report.recommendation import successor
from rl_dropout.comparison.statistics import gap_interval, interquartile_mean, interval, luck_shared

CAP = 30
AUTO = looks_for(CAP)
COLUMNS = {
    "2 arms": (2, AUTO, "ranks"),
    "8 arms": (8, AUTO, "ranks"),
    "2, `--seeds 5`": (2, (5,), "ranks"),
    "2, `--seeds 10`": (2, (10,), "ranks"),
    "2, `--judge mean`": (2, AUTO, "mean"),
    "8, `--judge mean`": (8, AUTO, "mean"),
}
Draw = Callable[[np.random.Generator, int], np.ndarray]
SCORES: dict[str, Draw] = {
    "Normal": lambda rng, n: rng.normal(size=n),
    "Half hit, half miss": lambda rng, n: abs((rng.random(n) < 0.5) + 0.01 * rng.normal(size=n)),
    "One in five hits": lambda rng, n: abs((rng.random(n) < 0.2) + 0.01 * rng.normal(size=n)),
}


def cases(arms: int, rng: np.random.Generator, seeds: int = CAP) -> dict[str, np.ndarray]:
    """[questions, arms, seeds]. If an arm is better, it is the first. The questions correlate."""
    normal = (rng.normal(size=(arms, seeds)) + rng.normal(size=(2, arms, seeds))) / np.sqrt(2)
    first, two, fails = np.eye(arms, 1), np.arange(arms)[:, None] < 2, rng.random((arms, seeds))
    return {
        "Alike": normal,
        "Alike, half censored": np.where(normal > 0, normal.round(1), -np.inf),
        "Two tied, 2 deviations above the rest": normal + 2 * two,
        "Two tied, of which one spreads 4 times as far": normal * (1 + 3 * first) + 4 * two,
        "Usually better by 2, but 20% disasters of 15": normal + first * (2 - 15 * (fails < 0.2)),
        "Better by 1 deviation": normal + first,
        "Better by 2 deviations": normal + 2 * first,
        "Better: fails on 10%, the rest on 50%": normal - 10 * (fails < 0.5 - 0.4 * first),
    }


def study(
    scores: np.ndarray, looks: tuple[int, ...], judge: str, shares_seeds: bool = True
) -> list[int | None]:
    """As a real study goes with no margin: each question's winner, if any."""
    if judge == "mean":  # A run that never got there counts with the worst score.
        scores = np.maximum(scores, scores[np.isfinite(scores)].min())
    unbeaten = [dict(enumerate(question)) for question in scores]
    for seeds, left in itertools.product(looks, unbeaten):
        if len(left) > 1:
            known = {arm: left[arm][None, :seeds] for arm in left}
            for arm in beaten_arms(known, JUDGES[judge](level_of(looks), shares_seeds)):
                del left[arm]
    return [next(iter(left)) if len(left) == 1 else None for left in unbeaten]


def rates(case: str, arms: int, looks: tuple[int, ...], judge: str, studies: int) -> str:
    rng = np.random.default_rng(arms)
    winners = np.array(
        [study(cases(arms, rng, max(CAP, *looks))[case], looks, judge) for _ in range(studies)],
        float,
    )
    if case.startswith(("Better", "Usually")):
        return f"{np.mean(winners == 0):.0%}"
    return ", ".join(f"{share:.1%}" for share in np.isfinite(winners).mean(axis=0))


def coverage(draw: Draw, seeds: int, studies: int) -> str:
    """Of the interquartile mean, and of its gap from an arm of normal scores."""
    rng, arm_hits, gap_hits = np.random.default_rng(seeds), 0, 0
    truth = interquartile_mean(draw(rng, 10**6))
    for _ in range(studies):
        ours, theirs = draw(rng, seeds), SCORES["Normal"](rng, seeds)
        theirs *= 1 if draw is SCORES["Normal"] else 0.01  # Hits are measured against misses.
        low, high = interval(ours)
        arm_hits += low <= truth <= high
        low, high = gap_interval(ours, theirs, interquartile_mean)
        gap_hits += low <= truth <= high
    return f"{arm_hits / studies:.1%} | {gap_hits / studies:.1%}"


def pairing(correlation: float, seeds: int, studies: int) -> str:
    """False winners, a gap's coverage, and the power at one deviation of the difference.

    In brackets is the same where pairing is ignored.
    """
    rng, found = np.random.default_rng(seeds), np.zeros(4)
    ahead = np.eye(2, 1) * np.sqrt(2 * (1 - correlation))
    for _ in range(studies):
        shared, own = rng.normal(size=seeds), rng.normal(size=(2, seeds))
        alike = np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * own
        low, high = gap_interval(*alike, interquartile_mean, bool(luck_shared(*alike)))
        winners = study(np.array([alike, alike + ahead]), (seeds,), "ranks")
        [unpaired] = study((alike + ahead)[None], (seeds,), "ranks", shares_seeds=False)
        found += winners[0] is not None, low <= 0 <= high, winners[1] == 0, unpaired == 0
    return "{:.1%} | {:.1%} | {:.1%} ({:.1%})".format(*found / studies)


def false_switches(arms: int, seeds: int, studies: int) -> str:
    """How often the advice is to leave the baseline, where all arms are alike."""
    rng, switches = np.random.default_rng(arms), 0
    for _ in range(studies):
        scores = {str(arm): rng.normal(size=(1, seeds)) for arm in range(arms)}
        switches += bool(successor(decide(scores, margin=0, shares_seeds=True), baseline="0"))
    return f"{switches / studies:.1%}"


def main(studies: int = 4000) -> None:
    for arms, seeds in itertools.product((2, 3, 8), (5, 10)):
        print(f"False switches, {arms} arms of {seeds}: {false_switches(arms, seeds, studies)}")
    print("\n| Correlation | Seeds | False winners | Coverage | Power |")
    for correlation, seeds in itertools.product((0, 0.5, 0.95), (5, 10)):
        print(f"| {correlation} | {seeds} | {pairing(correlation, seeds, studies)} |", flush=True)
    widest = rates("Alike", 2, looks_for(1000), "ranks", studies)
    print(f"\nFalse winners with `--max-seeds 1000`: {widest}\n")
    print("| Scores | 5 seeds: an arm | A gap | 10 seeds: an arm | A gap |")
    for name, draw in SCORES.items():
        print(f"| {name} |", *(f"{coverage(draw, n, studies)} |" for n in (5, 10)), flush=True)
    print("\n| Arms |", *(f"{name} |" for name in COLUMNS))
    for case in cases(2, np.random.default_rng(0)):
        cells = [rates(case, *column, studies) for column in COLUMNS.values()]
        print(f"| {case} |", *(f"{each} |" for each in cells), flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
