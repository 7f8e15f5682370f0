"""What to do: keep the baseline, switch from it, or gather more. It follows the decisions alone."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from rl_dropout.comparison.decision import MOST_SEEDS, Decision
from rl_dropout.comparison.report.markup import listed
from rl_dropout.comparison.statistics import Estimate

# A gap must be this many times its interval's margin to be found four times in five.
MARGINS_TO_TELL = 2.8 / 1.96
MOST_TIMES_THE_ROWS = 100
_AIMS = {
    **dict.fromkeys(["exploring", "regret"], "To earn most while learning"),
    "greedy": "For the best policy once it is trained",
    "final": "For the best score at the end",
    "episodes_to_solve": "To solve it soonest",
}
_OWN_AIMS = "By each task's metric"


class Move(NamedTuple):
    action: str
    reason: str
    to_be_sure: str = ""  # What to do as well, where the question is still open.

    def __str__(self) -> str:
        return f"{self.action}{self.to_be_sure}: {self.reason}"


def successor(decision: Decision, baseline: str, deciding: Decision | None = None) -> str:
    """The arm to switch to, if any. A steady one may beat the baseline where the leader does not.

    That of the `deciding` question is kept if it will do, so that the advice names one arm.
    """
    if decision.kind == "nothing learned" or baseline not in decision.ranking:
        return ""
    is_beaten = baseline not in decision.best
    if not (is_beaten or baseline in decision.seeds_to_settle):
        return ""
    ahead = [decision.ranking[0]] if is_beaten else []
    ahead += [arm for arm in decision.best if decision.beats(arm, baseline)]
    chosen = successor(deciding, baseline) if deciding else ""
    return chosen if chosen in ahead else next(iter(ahead), "")


def challenger(decision: Decision, baseline: str, deciding: Decision | None = None) -> str:
    """The successor, or else the best of the other arms, if there is one."""
    others = (arm for arm in decision.ranking if arm != baseline)
    return successor(decision, baseline, deciding) or next(others, "")


def move_for(
    decision: Decision, baseline: str, seeds: int, gap: Estimate, deciding: Decision | None = None
) -> Move:
    """`gap` is the challenger's from the baseline, and each arm has `seeds` so far."""
    leader, rival = decision.ranking[0], challenger(decision, baseline, deciding)
    if decision.kind == "nothing learned":
        return Move("adopt none of these yet", "none is clearly better than random play")
    if not rival:
        return Move("add a second policy", f"there is nothing to compare {leader} with")
    if baseline not in decision.ranking:
        reason = f"it has no score, so it is not known whether {leader}, which leads, is better"
        return Move(f"keep {baseline}", reason, " for now")
    if successor(decision, baseline):
        others = listed([arm for arm in decision.best if arm not in (rival, baseline)])
        reason = f"it beats {baseline}, though {others} may be as good"
        beaten = "every other policy" if decision.ranking[2:] else baseline
        return Move(f"switch to {rival}", reason if others else f"it beats {beaten}")
    if decision.kind == "winner":
        beaten = "every other policy" if decision.ranking[2:] else rival
        return Move(f"keep {baseline}", f"it beats {beaten}")
    if decision.kind == "equal":
        return Move(f"keep {baseline}", "no other policy is better by enough to matter")
    # What has to be settled is the baseline, or else the best arm that might yet beat it.
    unsettled = list(decision.seeds_to_settle)
    open_arm = baseline if baseline in unsettled else next(iter(unsettled), rival)
    doubt = (
        f"{rival} is not shown to be better"
        if open_arm == baseline
        else f"{open_arm} is not shown to be worse"
    )
    needed = decision.seeds_to_settle.get(open_arm, 0)
    if open_arm in decision.needs_rows:
        return Move(f"keep {baseline}", doubt, f" for now, and {_more_rows(gap, decision.margin)}")
    if not 0 < needed < MOST_SEEDS or open_arm == decision.better_on_average:
        return Move(f"keep {baseline}", f"{doubt}, and it may take many seeds to tell", " for now")
    more_seeds = f" for now, and run about {needed} seeds in place of {seeds}"
    return Move(f"keep {baseline}", doubt, more_seeds)


def _more_rows(gap: Estimate, margin: float) -> str:
    """Enough for a win or for equality, whichever is nearer. Errors fall as 1 / √rows."""
    to_tell = max(abs(gap.centre), margin - abs(gap.centre))
    times = (MARGINS_TO_TELL * (gap.high - gap.centre) / to_tell) ** 2 if to_tell else math.inf
    if not times < MOST_TIMES_THE_ROWS:
        return "gather far more rows"
    return f"gather about {'twice' if times <= 2 else f'{math.ceil(times)} times'} as many rows"


def advice_of(moves: Mapping[str, Move]) -> str:
    """From each question's move, by its metric. The one that decides is first."""
    first, *others = moves.values()
    aimed = [(_AIMS.get(name, _OWN_AIMS), move) for name, move in moves.items()]
    if any(
        (m.action, bool(m.to_be_sure)) != (first.action, bool(first.to_be_sure)) for m in others
    ):
        return " ".join(f"{aim}, {move}." for aim, move in aimed)
    advice = first.action[0].upper() + first.action[1:] + first.to_be_sure
    if all(move.reason == first.reason for move in others):
        return f"{advice}: {first.reason}."
    return " ".join([f"{advice}.", *(f"{aim}: {move.reason}." for aim, move in aimed)])
