"""What a comparison found, in plain words. The decision comes first."""

import numpy as np

from rl_dropout.comparison.analysis import Analysis
from rl_dropout.comparison.decision import MOST_SEEDS, Decision
from rl_dropout.comparison.report.tables import cell, number, with_interval
from rl_dropout.comparison.statistics import gap_interval, interquartile_mean, seeds_to_tell


def verdict(analysis: Analysis) -> list[str]:
    decision = analysis.decision
    if not any(len(analysis.scores(arm)) for arm in analysis.arms):
        return ["No decision: no run has a score. The notes say why."]
    unscored = [arm for arm in decision.best if not len(analysis.scores(arm))]
    if unscored:
        return [f"No decision: no run of {_listed(unscored)} has a score. The notes say why."]
    seeds = len(analysis.arms[decision.ranking[0]])
    sentences = [headline(decision, seeds), _scores(analysis)]
    if decision.kind != "nothing learned":
        sentences += _against_the_baseline(analysis)
    if len(analysis.looks) > 1:
        counts = ", ".join(f"{arm} {len(runs)}" for arm, runs in analysis.arms.items())
        sentences.append(
            f"Seeds were added until it was known, or up to {analysis.looks[-1]}: {counts}."
        )
    return sentences


def headline(decision: Decision, seeds: int) -> str:
    leader, *others = decision.ranking
    if decision.kind == "nothing learned":
        return (
            "Nothing learned: no arm did better than random play or reached the goal, so there "
            "is no winner. Try more --steps."
        )
    if not others:
        return "There is only one arm, so there is nothing to compare."
    if decision.kind == "winner":
        rivals = "every other arm" if others[1:] else others[0]
        return f"Best: {leader}. It beats {rivals} ({_p(decision.p_value)})."
    beaten = [arm for arm in others if arm not in decision.best]
    rest = f" Clearly beaten by at least one other arm: {', '.join(beaten)}." if beaten else ""
    if decision.kind == "equal":
        names = _listed(decision.best)
        return f"Practically equal: {names}, to within {number(decision.margin)}.{rest}"
    more = decision.seeds_needed - seeds
    if more >= 100:
        more = round(more, -1)
    how_many = f"{more} more seeds" if more > 1 else "1 more seed"
    advice = f"About {how_many} would tell: --seeds {decision.seeds_needed}."
    if not 0 < decision.seeds_needed < MOST_SEEDS:
        advice = "More seeds are unlikely to tell. Say with --margin what gap would not matter."
    close = _listed(decision.best[1:])
    return f"Undecided: {leader} leads, but cannot be told from {close}. {advice}{rest}"


def _scores(analysis: Analysis) -> str:
    metric, two = analysis.metric, analysis.decision.ranking[:2]
    figures = ", and ".join(f"{arm} has {cell(analysis, arm, metric)}" for arm in two)
    random = analysis.random_level(metric)
    floor = "" if random is None else f" Random play has {number(random)}."
    return f"Judged on {analysis.scope.fill(metric.in_words)}: {figures}.{_gap(analysis)}{floor}"


def _gap(analysis: Analysis) -> str:
    """Between the leader and the next, where both are known."""
    two = [analysis.figures(arm, analysis.metric) for arm in analysis.decision.ranking[:2]]
    if len(two) < 2 or not all(map(len, two)):
        return ""
    ours, theirs = two
    if analysis.metric.goal:
        medians = np.median(theirs), np.median(ours)
        return f" The gap is {np.subtract(*medians):,.0f}." if np.isfinite(medians).all() else ""
    if not np.isfinite([*ours, *theirs]).all():
        return ""
    gap = interquartile_mean(ours) - interquartile_mean(theirs)
    return f" The gap is {with_interval(gap, *gap_interval(ours, theirs))}."


def _against_the_baseline(analysis: Analysis) -> list[str]:
    baseline, findings, sentences = analysis.baseline, analysis.findings, []
    for arm, (finding, p_value) in findings.items():
        needed, p = seeds_to_tell(len(findings)), _p(p_value)
        wordings = {
            "better": f"{arm} is better than {baseline} ({p}).",
            "worse": f"{arm} is worse than {baseline} ({p}).",
            "unclear": f"No clear difference between {arm} and {baseline} ({p}).",
            "too few": f"Too few seeds to tell {arm} from {baseline}: use at least {needed}.",
        }
        sentences.append(wordings[finding])
    return [f"Against the baseline alone: {' '.join(sentences)}"] if sentences else []


def _p(p_value: float) -> str:
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"


def _listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
