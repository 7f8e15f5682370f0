import csv
import functools
import re
import tomllib
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from PIL import Image
from support import QUICK, Toy, assert_same_run, compare, saved, train

import rl_dropout
from rl_dropout import UserError, figures
from rl_dropout.cli.compare import main
from rl_dropout.cli.train import main as train_main
from rl_dropout.comparison.report.latex import latex

IDLE = {"burn_in": 0, "learning_starts": 9999, "steps": 200, "evaluation_steps": 7}


pytestmark = pytest.mark.usefixtures("started")


class Skilled(rl_dropout.Policy):
    """Takes the toy's paying action this often, and else one that pays nothing."""

    q_model = "plain"

    def __init__(self, skill=1.0, from_step=0):
        self.skill, self.from_step = skill, from_step

    def act(self, q, step, rng):
        return 2 if step >= self.from_step and rng.random() < self.skill else 0


def skilled(**skills):
    return {arm: {"policy": Skilled, "policy_kwargs.skill": skill} for arm, skill in skills.items()}


def test_arms_that_do_no_better_than_random_play_get_no_winner():
    result = compare(
        arms=skilled(poor=0.25, none=0), env=Toy, seeds=4, **IDLE | {"evaluation_steps": 0}
    )
    assert result.decision == "nothing learned"
    assert result.verdict.startswith("Nothing learned")
    assert "better than none" not in result.verdict
    floor = float(result.verdict.rpartition("Random play has ")[2].partition(". ")[0])
    assert floor == pytest.approx(7 / 3, abs=0.2)
    assert "not shown to beat" in Path("study/winner.toml").read_text()


def test_auto_drops_a_beaten_arm_and_resumes(started):
    settings = {"arms": skilled(a=0.8, b=0.8, poor=0.1), "env": Toy, "margin": 0} | IDLE
    settings["arms"]["b"]["seed"] = 50  # On the same seeds the two would be shown to tie.
    result = compare(seeds="auto", max_seeds=8, **settings)
    assert [row[1] for row in result.table[1:]] == ["8", "8", "6"]
    assert (result.decision, result.best) == ("undecided", ["a", "b"])
    started.clear()
    assert compare(seeds="auto", max_seeds=8, **settings).verdict == result.verdict
    assert started == []


@pytest.mark.figures
def test_auto_stops_when_the_answer_is_known(started):
    result = compare(arms=skilled(poor=0.1, good=1), env=Toy, seeds="auto", **IDLE)
    assert (result.decision, result.best, len(started)) == ("winner", ["good"], 10)
    assert "steps 0 to 200). Best: good. It beats poor (p = 0.033)." in result.verdict
    assert "not significant" not in Path("study/winner.toml").read_text()

    with Path("study/curves.csv").open() as file:
        last = list(csv.DictReader(file))[-1]
    assert last == {
        "arm": "good",
        "step": "200",
        "interquartile_mean": "7",
        "low": "7",
        "high": "7",
    }
    pdf = Path("study/curves.pdf").read_bytes()
    assert b"/Type3" not in pdf and b"/Subtype /Image" not in pdf and b"0 0 237.6 " in pdf
    tex = Path("study/table.tex").read_text()
    assert (
        "good & \\textbf{\\boldmath 7.000} & n/a \\\\\n & {[}7.000, 7.000{]}" in tex
        and "5 runs" in tex
    )
    assert re.search(r"poor & 0\.\d{3} .*random play & 2\.\d{3} ", tex, re.DOTALL)
    assert "<td>good</td>" in result._repr_html_() and "data:image/svg" in result._repr_html_()


def test_the_winner_s_file_repeats_its_tuned_run():
    arms = {"greedy": {"sweep": {"learning_rate": [1e-9, 0.01]}}}
    result = compare(arms=arms, env="CartPole-v1", seeds=1, tuning_seeds=1)
    rate = tomllib.loads(Path("study/winner.toml").read_text())["learning"]["learning_rate"]
    assert f"learning_rate = {rate}" in next(n for n in result.notes if "edge of a sweep" in n)
    assert train_main(["--config", "study/winner.toml", "--out", "again"]) == 0
    assert_same_run("again", "study/greedy/seed-0")


def test_a_rising_curve_gets_a_caution():
    late = {"policy": Skilled, "policy_kwargs.from_step": 2000, "learning_starts": 0}
    arms = {"steady": skilled(a=0.9)["a"] | {"learning_starts": 9999}, "late": late}
    result = rl_dropout.compare(
        arms=arms, env=Toy, seeds=1, steps=3000, burn_in=0, out="study", progress=False, seed=1,
        evaluation_steps=70,
    )  # fmt: skip
    assert any(note.startswith("Still rising at the end: late.") for note in result.notes)


def test_cautions_of_a_slow_schedule_a_tied_sweep_and_no_success(started):
    class Hopeless(Toy):
        def __init__(self, depth):
            super().__init__()

        def step(self, action):
            *outcome, _ = super().step(action)
            return *outcome, {"is_success": False}

    slow = {"policy": "epsilon-greedy", "epsilon_decay_steps": 400}
    tied = {"policy": Skilled, "sweep": {"gamma": [0.5, 0.9]}}
    arms = {"slow": slow, "fast": slow | {"epsilon_decay_steps": 50}, "tied": tied}
    settings = {"env": Hopeless, "env_kwargs": {"depth": 3}, "seeds": 1, "tuning_seeds": 1}
    notes = " ".join(compare(arms=arms, **settings, **IDLE).notes)
    assert "still high and falling at the end: slow (0.50). " in notes
    assert "All candidates of tied scored the same" in notes
    assert "No run's final greedy policy ever succeeded" in notes
    assert Path("study/report.md").read_text().startswith("# Comparison on Hopeless (depth = 3)")


def test_more_steps_extend_the_runs_to_what_fresh_ones_would_be():
    compare(policies=["thompson"], seeds=1, steps=200)
    compare(policies=["thompson"], seeds=1, steps=400)
    assert not Path("study/set-aside").exists()
    fresh = saved(train("fresh", steps=400))["weights"]
    for name, weights in saved("study/thompson/seed-0")["weights"].items():
        assert np.array_equal(weights, fresh[name])
    with pytest.raises(UserError, match="steps = 400, not 300"):
        compare(policies=["thompson"], seeds=1, steps=300)


@pytest.mark.figures
def test_several_tasks_weigh_alike_whatever_their_units():
    def costly():
        return gymnasium.wrappers.TransformReward(Toy(), lambda reward: 1000 * reward - 5000)

    envs = {"toy": {"env": Toy}, "costly": {"env": costly}}
    result = compare(arms=skilled(half=2 / 3, whole=1), envs=envs, seeds=3, **IDLE)
    assert result.verdict.startswith(
        "While learning, overall. Best: whole. It beats half (p = 0.005)."
    )
    assert "200). Undecided: whole leads" in result.verdict  # Three seeds cannot tell on one task.
    header, whole, half = result.table
    assert (header, whole[2:]) == (["Arm", "Overall", "toy", "costly"], ["1.00", "1.00"])
    assert half[2] == half[3] and float(half[2]) == pytest.approx(0.5, abs=0.1)
    assert "the best policy is 1 on: toy, costly" in result.notes[0]
    assert Image.open("study/overview.png").width > 500
    assert Path("study/costly/winner.toml").exists()


def test_each_of_several_environments_has_its_own_defaults():
    envs = ["rl_dropout/Forage-v0", "CartPole-v1"]
    flags = "--policies greedy --seeds 1 --steps 100 --evaluation-steps 0 --out study"
    assert main(["--envs", *envs, *flags.split()]) == 0
    with Path("study/results.csv").open() as file:
        folders = [row["folder"] for row in csv.DictReader(file)]
    assert [saved(folder)["config"]["learning"]["gamma"] for folder in folders] == [0.7, 0.99]


@pytest.mark.figures
def test_coverage_is_drawn_for_many_arms_and_can_decide():
    arms = {f"rate {rate}": {"learning_rate": rate / 100} for rate in range(1, 6)}
    settings = QUICK | {"env": "rl_dropout/DeepSea-v0", "evaluation_steps": 0}
    result = compare(arms=arms, seeds=1, metric="coverage", **settings)
    assert "distinct cells visited in the first 200 steps" in result.verdict
    assert Image.open("study/coverage.png").height > 1000  # With maps.


def test_names_stay_text_in_latex():
    table = latex([["Arm", "x"], [r"[a_b] 5% & \input{x}", "-1.5 [-2, 0]"]], "one\n\\two")
    assert table.splitlines()[0] == r"% one \two"
    assert r"{[}a\_b{]} 5\% \& & $-$1.5 \\" in table
    assert r"\textbackslash{}input\{x\} & {[}$-$2, 0{]} \\" in table


def test_latex_spells_out_symbols_and_names_an_engine_for_other_letters():
    table = latex([["Arm"], ["α≤β"]], "")
    assert r"$\alpha$$\leq$$\beta$" in table and table.isascii() and "XeLaTeX" not in table
    assert "% If pdfLaTeX lacks the letters 中文, use XeLaTeX" in latex([["中文"], ["文"]], "")


def test_columns_that_would_overflow_go_on_in_a_further_tabular():
    figure = "-1,005.7 [-1,094.3, -917.1]"
    narrow, wide = (
        latex([["Arm", *"abcde"[:count]], ["epsilon-greedy", *[figure] * count]], "")
        for count in (2, 5)
    )
    assert [each.count("epsilon-greedy") for each in (narrow, wide)] == [1, 3]
    assert wide.count("1,005.7") == 5


def test_candidates_that_are_functions_can_be_told_apart():
    partials = [functools.partial(Toy, None, first_action=first) for first in (0, 1)]
    sweep = {"env": [*partials, lambda: Toy(), lambda: Toy(first_action=2)]}
    compare(arms={"greedy": {"sweep": sweep}}, seeds=1, tuning_seeds=1, **IDLE)
    report = Path("study/report.md").read_text()
    for name in (
        "Toy(None, first_action=0)",
        "Toy(None, first_action=1)",
        "(number 3)",
        "(number 4)",
    ):
        assert f"{name} |" in report


@pytest.mark.figures
def test_a_letter_that_our_font_lacks_comes_from_another(recwarn):
    figures.save_with_legend(figures.new_axes("\N{SCRIPT SMALL G}", "", ""), Path("figure.png"))
    assert not recwarn.list  # matplotlib's own STIX has it, and DejaVu Sans does not.
    with pytest.warns(UserWarning, match="missing from font"):
        figures.save_with_legend(figures.new_axes("\U00030000", "", ""), Path("figure.png"))
