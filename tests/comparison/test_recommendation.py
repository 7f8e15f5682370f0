import math

import numpy as np
import pandas as pd
import pytest

import rl_dropout
from rl_dropout.comparison.decision import decide
from rl_dropout.comparison.report.recommendation import Move, advice_of, move_for
from rl_dropout.comparison.statistics import Estimate

SPREAD = np.linspace(-1, 1, 10)


def advice(margin=0.01, **scores):
    return rl_dropout.compare(scores=pd.DataFrame(scores), margin=margin, out="study").advice


@pytest.mark.parametrize(
    ("gaps", "margin", "expected"),
    [
        ([5], 0.01, "Switch to new: it beats today."),
        ([-5], 0.01, "Keep today: it beats new."),
        ([5, 4.9], 0.01, "Switch to new: it beats today, though newer may be as good."),
        ([5], 20, "Keep today: no other policy is better by enough to matter."),
        ([0.5], 0.01, "Keep today for now, and run about 28 seeds in place of 10: new is not"),
        ([-0.5], 0.01, "Keep today for now, and run about 28 seeds in place of 10: new is not"),
    ],
)
def test_the_advice_follows_the_decision(gaps, margin, expected):
    others = {name: SPREAD + gap for name, gap in zip(["new", "newer"], gaps, strict=False)}
    assert advice(margin, today=SPREAD, **others).startswith(expected)


def test_questions_that_disagree_get_a_sentence_each():
    rows = [
        {"policy": policy, "seed": seed, "step": step, "score": score(step) + seed / 100}
        for policy, score in {"today": lambda _: 6, "slow": lambda step: step / 10}.items()
        for seed in range(5)
        for step in range(1, 101)
    ]
    assert rl_dropout.compare(scores=pd.DataFrame(rows)).advice == (
        "To earn most while learning, keep today: it beats slow. "
        "For the best score at the end, switch to slow: it beats today."
    )
    by_the_end = rl_dropout.compare(scores=pd.DataFrame(rows), metric="final")
    assert by_the_end.advice == "Switch to slow: it beats today."


def test_one_questions_reason_is_not_given_for_the_other():
    moves = {
        "exploring": Move("switch to b", "it wins"),
        "greedy": Move("switch to b", "c may tie"),
    }
    assert advice_of(moves) == (
        "Switch to b. To earn most while learning: it wins. "
        "For the best policy once it is trained: c may tie."
    )


def test_the_tasks_own_metrics_are_not_called_learning():
    moves = {"overall": Move("switch to b", "it wins"), "exploring": Move("keep a", "it wins")}
    assert advice_of(moves) == (
        "By each task's metric, switch to b: it wins. To earn most while learning, keep a: it wins."
    )


@pytest.mark.parametrize(("gap", "expected"), [(0.1, "8 times as many rows"), (5, "6 seeds")])
def test_rows_are_asked_for_only_if_they_hide_the_gap_from_the_baseline(gap, expected):
    seeds = np.arange(4) / 1000
    scores = {"today": seeds, "new": seeds + gap, "alike": seeds + gap - 0.0005}
    decision = decide(
        {arm: each[None] for arm, each in scores.items()}, 0, (), "ranks", lambda *_: 0.1
    )
    assert "alike" in decision.needs_rows
    move = move_for(decision, "today", 4, Estimate(gap, gap - 0.196, gap + 0.196))
    assert expected in move.to_be_sure


def test_an_open_question_is_of_the_arm_that_is_open():
    scores = {"today": 100 + SPREAD / 10, "alike": 101 + SPREAD / 10, "wild": 90 + 90 * SPREAD}
    assert advice(5, **scores).endswith(": wild is not shown to be worse.")


def test_a_steady_arm_that_beats_the_baseline_is_advised_though_a_wild_one_leads():
    assert advice(today=SPREAD, wild=4 + 30 * SPREAD, steady=3 + SPREAD) == (
        "Switch to steady: it beats today, though wild may be as good."
    )


def test_the_more_arms_might_beat_the_baseline_the_clearer_one_must():
    few = {"today": SPREAD[:5], "wild": 4 + 90 * SPREAD[1::2], "steady": 3 + SPREAD[:5]}
    assert advice(**few).startswith("Switch to steady")
    many = few | {f"other{n}": SPREAD[:5] for n in range(6)}
    assert advice(**many).startswith("Keep today for now")


def test_a_tie_at_the_end_goes_to_the_arm_that_learns_best():
    firsts = {"today": math.inf, "slow": 50, "quick": 10}
    rows = [
        {"policy": policy, "seed": seed, "step": step, "score": float(step > first + seed)}
        for policy, first in firsts.items()
        for seed in range(5)
        for step in range(1, 101)
    ]
    assert rl_dropout.compare(scores=pd.DataFrame(rows)).advice == (
        "Switch to quick. To earn most while learning: it beats every other policy. "
        "For the best score at the end: it beats today, though slow may be as good."
    )


def test_gaps_have_one_precision():
    scores = {"today": SPREAD, "near": SPREAD + 2, "far": SPREAD + 5000}
    verdict = rl_dropout.compare(scores=pd.DataFrame(scores)).verdict
    assert "today: +2.000 [" in verdict and "today: +5,000.000 [" in verdict


def test_a_win_whose_interval_spans_0_is_explained():
    def page(new):
        study = rl_dropout.compare(scores=pd.DataFrame({"today": [0, 0.1, 0.2, 0.3], "new": new}))
        assert study.advice.startswith("Switch to new")
        return (study.folder / "report.md").read_text()

    assert "may span 0" in page([1, 1.1, 1.2, 9])
    assert "may span 0" not in page([1, 1.1, 1.2, 1.3])
