"""What a comparison found, in plain words: its answers, the gaps, and the agent to take away."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rl_dropout.comparison.analysis import Analysis
from rl_dropout.comparison.best_agent import BestAgent
from rl_dropout.comparison.decision import MOST_SEEDS, Decision
from rl_dropout.comparison.evidence import Evidence
from rl_dropout.comparison.metrics import PLAIN_MEAN
from rl_dropout.comparison.question import Question
from rl_dropout.comparison.report.advice import advice
from rl_dropout.comparison.report.attribution import attribution
from rl_dropout.comparison.report.cautions import best_action_in_words
from rl_dropout.comparison.report.markup import listed
from rl_dropout.comparison.report.periods import drift
from rl_dropout.comparison.report.recommendation import advice_of, challenger, move_for
from rl_dropout.comparison.report.tables import (
    cell,
    described,
    digits_for_gaps,
    number,
    with_interval,
)
from rl_dropout.config.user_code import is_object, names_module, recorded
from rl_dropout.envs.task import BEST_ACTION
from rl_dropout.storage.run_folder import BEST

WHILE_LEARNING, FINAL_POLICY, USERS_METRIC = "While learning", "Final policy", "By your metric"
AT_THE_END, BY_SCORE = "At the end", "By score"  # Of scores from elsewhere.


def answers(analysis: Evidence) -> list[str]:
    questions = analysis.questions.values()
    if len(analysis.names) > 1 and any(each.learned and not each.unscored for each in questions):
        return [f"{_label(analysis, each)}. {answer(analysis, each)}" for each in questions]
    return [answer(analysis, analysis.deciding)]


class Verdict(NamedTuple):
    answers: list[str]
    gaps: dict[str, str]  # Each arm's from the baseline.
    qualifiers: Sequence[str] = ()  # What the gaps may be credited to, and what they assume.

    def __str__(self) -> str:
        return "\n".join([*self.answers, *self.gaps.values(), *self.qualifiers])


def verdict(analysis: Analysis, best: BestAgent | None) -> Verdict:
    found, gaps, lines = answers(analysis), {}, []
    if analysis.deciding.decision.kind == "nothing learned":
        found[0] += _what_to_try(analysis)
    else:
        gaps = {arm: text + _payback(analysis, arm) for arm, text in gaps_of(analysis).items()}
    if len(analysis.arms) > 1:
        lines += attribution([analysis]) + _against_the_placebo(analysis)
        lines += _of_earlier_training(analysis)
    if analysis.learner:
        lines.append(f"Tuning gave all policies the learner {described(analysis.learner)}.")
    lines += drift(analysis) + _best_single_action(analysis)
    lines += analysis.facts("assumes") + analysis.facts("limits")
    return Verdict(found, gaps, [*lines, *filter(None, [_handed_over(analysis, best)])])


def what_to_do(analysis: Evidence) -> str:
    if unscored := analysis.deciding.unscored:
        if set(unscored) <= set(analysis.deciding.row_errors.unjudged):
            return f"Gather new rows: these cannot judge {listed(unscored)}. The notes say why."
        return f"Mend {listed(unscored)} first: no run has a score. The notes say why."
    baseline, deciding, moves = analysis.baseline, analysis.deciding.decision, {}
    for name, question in _advising(analysis).items():
        decision = question.decision
        gap = question.gap(challenger(decision, baseline, deciding) or baseline, baseline)
        _, seeds = analysis.runs_of(decision.ranking[0])
        moves[name] = move_for(decision, baseline, seeds, gap, deciding)
    return advice_of(moves)


def gain(analysis: Evidence) -> str:
    """Of the best arm but the baseline, on each question that the advice rests on."""
    baseline, parts = analysis.baseline, defaultdict(list)
    gaps, caveat = _gaps(analysis), ""
    for question in _advising(analysis).values():
        arm = challenger(question.decision, baseline, analysis.deciding.decision)
        if question.learned and (gap := gaps.get((arm, question.metric.name))):
            parts[arm].append(gap)
            _, low, high = question.gap(arm, baseline)
            decision = question.decision
            is_won = decision.kind == "winner" and decision.ranking[0] in (arm, baseline)
            if is_won and low < 0 < high and analysis.study.judge == "ranks":
                caveat = " A win rests on the order of the runs, so a gap's interval may span 0."
    each = [f"{arm} has {listed(parts[arm])}" for arm in parts]
    is_of_curve = all(each.metric.unit == "curve" for each in _advising(analysis).values())
    start = f"In {analysis.curve_in_words}, against" if is_of_curve else "Against"
    return f"{start} {baseline}, {', and '.join(each)}.{caveat}" if each else ""


def _advising(analysis: Evidence) -> dict[str, Question]:
    """The user's metric, or else both of the usual questions."""
    is_auto = analysis.study.metric == "auto"
    return {
        name: question
        for name, question in analysis.questions.items()
        if question is analysis.deciding or (is_auto and question.learned and not question.unscored)
    }


def _label(analysis: Evidence, question: Question) -> str:
    if question.metric.name == "score":
        return BY_SCORE
    is_usual = question is analysis.while_learning
    at_the_end = FINAL_POLICY if question.metric.is_evaluated else AT_THE_END
    label = WHILE_LEARNING if is_usual else at_the_end if question is analysis.final else ""
    return f"{label or USERS_METRIC} ({analysis.scope.fill(question.metric.in_words)})"


def answer(analysis: Evidence, question: Question) -> str:
    if question.unscored:
        return f"No decision: no run of {listed(question.unscored)} has a score. The notes say why."
    text = headline(
        question.decision,
        analysis.runs_of(question.decision.ranking[0])[1],
        isinstance(analysis, Analysis),
    )
    if question.left_out:
        is_unjudged = set(question.left_out) <= set(question.row_errors.unjudged)
        why = "which the data cannot judge" if is_unjudged else "with no score"
        text += f" That leaves out {listed(question.left_out)}, {why}."
    return text


def headline(decision: Decision, seeds: int, is_of_runs: bool = True) -> str:
    leader, *others = decision.ranking
    if decision.kind == "nothing learned":
        return (
            "Nothing learned: no policy is clearly better than random play, so there is no winner."
        )
    if not others:
        return "There is only one policy, so there is nothing to compare."
    if decision.kind == "winner":
        rivals = "every other policy" if others[1:] else others[0]
        return f"Best: {leader}. It beats {rivals} ({_p(decision.p_value)})."
    beaten = [arm for arm in others if arm not in decision.best]
    rest = f" Clearly beaten: {', '.join(beaten)}." if beaten else ""
    names = listed(decision.best)
    if decision.kind == "equal":
        within = f"Practically equal: {names}, to within {number(decision.margin)}."
        return (within if decision.margin else f"A tie: {names}.") + rest
    if steadier := decision.better_on_average:
        return (
            f"Undecided: {leader} usually does better than {steadier}, but its bad seeds put its "
            f"mean behind. If a bad seed costs you in full, use --judge mean.{rest}"
        )
    more = decision.seeds_needed - seeds
    how_many = f"{more} more seeds" if more > 1 else "1 more seed"
    flag = f": --seeds {decision.seeds_needed}" if is_of_runs else ""
    advice = f"About {how_many} would tell which is best{flag}."
    if not 0 < decision.seeds_needed < MOST_SEEDS:
        advice = "More seeds are unlikely to tell. Say with --margin what gap would not matter."
    if decision.needs_rows:
        advice = "It takes more rows to tell which is best, and not more seeds."
    if decision.is_level:
        return f"Undecided: none of {names} is shown to be best. {advice}{rest}"
    close = listed(decision.best[1:])
    return f"Undecided: {leader} leads, but cannot be told from {close}. {advice}{rest}"


def _what_to_try(analysis: Analysis) -> str:
    question, metric = analysis.deciding, analysis.metric
    two = [f"{arm} has {cell(question, arm)}" for arm in question.decision.ranking[:2]]
    text = f" In {analysis.scope.fill(metric.in_words)}, {listed(two)}."
    if floor := analysis.floor_under(metric):
        level, bar = (number(metric.direction * each) for each in (floor.level, floor.reach))
        text += f" Random play has {level}. Allowing for its error, the bar is {bar}."
    return f"{text} {advice(analysis, list(analysis.arms))}".rstrip()


def gaps_of(analysis: Evidence) -> dict[str, str]:
    """A sentence for each arm."""
    parts = defaultdict(list)
    for (arm, _), gap in _gaps(analysis).items():
        parts[arm].append(gap)
    return {arm: f"{arm} against {analysis.baseline}: {listed(parts[arm])}." for arm in parts}


def _gaps(analysis: Evidence) -> dict[tuple[str, str], str]:
    """From the baseline, by arm and metric. Those in the same units have the same decimals."""
    usual = {
        "exploring": "while learning",
        "greedy": "with the final policy",
        "final": "in the last quarter",
    }
    known = [
        (arm, question.metric, gap)
        for arm in analysis.names
        for question in analysis.questions.values()
        if arm != analysis.baseline
        and math.isfinite((gap := question.gap(arm, analysis.baseline)).centre)
    ]
    texts = {}
    for arm, metric, gap in known:
        alike = [each for _, other, each in known if other.unit == metric.unit]
        when = usual.get(metric.name) or f"in {analysis.scope.fill(metric.in_words)}"
        texts[arm, metric.name] = f"{with_interval(gap, digits_for_gaps(alike), sign='+')} {when}"
    return texts


def _against_the_placebo(analysis: Analysis) -> list[str]:
    """Only this gap is due to what drives an explorer."""
    driven = [arm for arm, config in analysis.configs.items() if config.has_explorer]
    placebo = next((arm for arm in driven if analysis.configs[arm].is_placebo), None)
    if not placebo or not (others := [arm for arm in driven if arm != placebo]):
        return []
    question = analysis.deciding
    findings = []
    for arm in others:
        decision = question.between(arm, placebo).decision
        finding = "is not shown to be better"
        if decision.kind == "winner":
            finding = f"is {'better' if decision.ranking[0] == arm else 'worse'}"
            finding += f" ({_p(decision.p_value)})"
        if math.isfinite((gap := question.gap(arm, placebo)).centre):
            finding += f", with a gap of {with_interval(gap, sign='+')}"
        findings.append(f"{arm} {finding}")
    return [
        f"Against {placebo}, the same explorer with a constant bonus, in "
        f"{analysis.scope.fill(question.metric.in_words)}: {'; '.join(findings)}."
    ]


def _of_earlier_training(analysis: Analysis) -> list[str]:
    """Any function may hide a trained model."""
    fixed = {arm: runs for arm, runs in analysis.whole.items() if arm not in analysis.learners}
    if trained := [a for a in fixed if any(run.summary.get("was_trained") for run in fixed[a])]:
        were = "were" if trained[1:] else "was"
        return [f"{listed(trained)} {were} trained beforehand, and those steps are not counted."]
    leader = analysis.while_learning.decision.ranking[0]
    rule = recorded(analysis.configs[leader].fixed)
    if analysis.learners and (is_object(rule) or names_module(rule)):
        return [f"{leader} is fixed, so any training that it had beforehand is not counted."]
    return []


def _best_single_action(analysis: Analysis) -> list[str]:
    """On few or noisy rows, a learner may lead by luck. The plain choice is then the safe one."""
    plain = [arm for arm, config in analysis.configs.items() if config.fixed == BEST_ACTION]
    if not (
        analysis.is_of_a_log
        and analysis.final
        and any(len(analysis.final.scores(arm)) for arm in analysis.learners)
        and set(plain) & set(analysis.final.decision.unbeaten)
    ):
        return []
    return [f"No final policy is shown to beat {plain[0]}, which {best_action_in_words(analysis)}."]


def _payback(analysis: Analysis, arm: str) -> str:
    """Against as many episodes of the baseline or, without episodes, as many steps."""
    runs, steps = analysis.whole[arm], analysis.scope.last_step
    loss = analysis.ask(PLAIN_MEAN).gap(arm, analysis.baseline).times(-1)
    if analysis.scope.shortest < steps or arm not in analysis.learners or math.isnan(loss.centre):
        return ""  # Where runs end by their episodes, they have no length in common.
    unit, count, length = "steps", float(steps), 1.0
    if analysis.curve == "episode_return":
        counts = [len(run.samples(analysis.curve, 0, steps)) for run in runs]
        lengths = [run.summary.get("greedy_episode_length", math.nan) for run in runs]
        unit, count, length = "episodes", float(np.mean(counts)), float(np.median(lengths))
    text = f" Over {count:,.0f} {unit} of each, learning"
    if loss.centre <= 0:
        return f"{text} gained {with_interval(loss.times(-count))} in all."
    text += f" cost {with_interval(loss.times(count))} in all"
    gain = analysis.final and analysis.final.gap(arm, analysis.baseline)
    if gain and gain.low > 0 and math.isfinite(length):
        payback = float(f"{length * count * loss.centre / gain.centre:.2g}")
        text += f", which the final policy pays back in about {max(payback, 1):,.0f} steps"
    return f"{text}."


def _handed_over(analysis: Analysis, best: BestAgent | None) -> str:
    if best and not best.file:
        return f"No agent is kept: {best.arm} leads, and has saved nothing by save(path)."
    if best:
        text = f"{best.file} is {best.arm}, seed {best.seed}."
        text += f" It was chosen for {number(best.chosen_with)}"
        if best.trouble:
            return f"{text}, which flatters it. It was not scored again ({best.trouble})."
        if not math.isfinite(best.fresh):
            return f"{text}, but a fresh episode would not end."
        return f"{text}, and scores {number(best.fresh)} on fresh episodes."
    question = analysis.of_agents
    if not question or not analysis.learners or question.unscored:
        return ""
    if (leader := question.decision.ranking[0]) in analysis.learners:
        return ""
    does = "wins" if question.decision.kind == "winner" else "is not behind"
    words = analysis.scope.fill(question.metric.in_words)
    return f"The fixed policy {leader} {does} in {words}, so no agent is kept as {BEST}."


def _p(p_value: float) -> str:
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"
