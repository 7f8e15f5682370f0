"""How often `--seeds auto` names a winner among identical arms, and the runs that it saves."""

import sys

import numpy as np

from rl_dropout.comparison.decision import decide, looks_for

CAP, MARGIN = 30, 0.1


def draw(shape: str, rng: np.random.Generator, lead: np.ndarray) -> np.ndarray:
    """[arms, seeds]. Every shape is a rising function of a normal score that has this lead."""
    normal = rng.normal(size=(len(lead), CAP)) + lead[:, None]
    return {
        "normal": normal,
        "skewed": np.exp(normal),
        "two-humped": normal + 8 * (normal > 0.3),
        "censored": np.where(normal > 0, normal.round(1), -np.inf),
    }[shape]


def study(scores: np.ndarray) -> tuple[str, int, int]:
    """As a real study goes: its kind of decision, its leader, and the runs that it used."""
    looks, going = looks_for(len(scores), CAP), range(len(scores))
    seeds = dict.fromkeys(going, 0)
    for look in looks:
        seeds |= dict.fromkeys(going, look)
        decision = decide({arm: scores[arm, None, : seeds[arm]] for arm in seeds}, MARGIN, looks)
        if decision.kind != "undecided":
            break
        going = decision.unbeaten
    return decision.kind, decision.ranking[0], sum(seeds.values())


def main(studies: int) -> None:
    print("| Scores | Arms | Identical: a winner | One better: it wins | Runs saved |")
    for shape in ("normal", "skewed", "two-humped", "censored"):
        for arms in (2, 8):
            rng, lead = np.random.default_rng(arms), np.eye(arms)[0]
            same = [study(draw(shape, rng, 0 * lead)) for _ in range(studies)]
            apart = [study(draw(shape, rng, 2 * lead)) for _ in range(studies // 5)]
            false = np.mean([kind == "winner" for kind, _, _ in same])
            found = np.mean([(kind, leader) == ("winner", 0) for kind, leader, _ in apart])
            saved = 1 - np.mean([runs for _, _, runs in apart]) / (arms * CAP)
            print(f"| {shape} | {arms} | {false:.1%} | {found:.0%} | {saved:.0%} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1000)
