"""A verdict on scores from elsewhere."""

from pathlib import Path

import gymnasium
import numpy as np
import pandas as pd
import pytest
from stable_baselines3 import A2C
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.monitor import Monitor, load_results
from stable_baselines3.common.results_plotter import ts2xy
from support import train
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.utils.tensorboard import SummaryWriter

import rl_dropout
from rl_dropout.cli.compare import main
from rl_dropout.comparison.scores.logs import read_logs

WIDE = pd.DataFrame({"ours": [5.5, 6, 7, 6.5, 8, 7.5], "theirs": [1.0, 2, 1.5, 3, 2.5, 2]})
LONG = WIDE.melt(var_name="policy", value_name="score", ignore_index=False).reset_index(
    names="seed"
)


def judge(scores, **settings):
    return rl_dropout.compare(scores=scores, **settings)


def curves(slopes, steps=range(100, 1100, 100), seeds=6, **more):
    rng = np.random.default_rng(0)
    rows = [
        {"policy": name, "seed": seed, "step": step, "score": slope(step) + rng.normal(), **more}
        for name, slope in slopes.items()
        for seed in range(seeds)
        for step in steps
    ]
    return pd.DataFrame(rows)


@pytest.mark.parametrize("layout", [WIDE, LONG, WIDE.rename_axis("seed"), WIDE.assign(empty=None)])
@pytest.mark.parametrize("form", ["frame", "csv", "indexed", "semicolons", "xlsx"])
def test_every_layout_and_form_gives_one_verdict(layout, form):
    layout.to_csv("csv", index=False)
    layout.to_csv("indexed")
    layout.to_csv("semicolons", sep=";", decimal=",", index=False, encoding="utf-8-sig")
    layout.to_excel("scores.xlsx", index=False)
    study = judge({"frame": layout, "xlsx": "scores.xlsx"}.get(form, form))
    assert (study.decision, study.best) == ("winner", ["ours"])
    assert [row["gap"] for row in study.gaps] == [pytest.approx(2 - 6.75)]
    assert r"\textbf{\boldmath 6.750" in (study.folder / "table.tex").read_text()


@pytest.mark.figures
@pytest.mark.parametrize("scores", [LONG, curves({"a": np.sqrt, "b": np.log})])
def test_the_command_writes_the_report_and_figures(scores, capsys):
    scores.to_csv("scores.csv", index=False)
    assert main(["scores.csv", "--out", "out"]) == 0
    printed = capsys.readouterr().out
    assert "Best: " in printed
    assert "tensorboard" not in printed
    written = {path.name for path in Path("out").iterdir()}
    assert written >= {"report.md", "curves.png", "curves.pdf", "gaps.csv", "results.csv"}


def test_less_can_be_better():
    assert judge(WIDE, metric="min:score").best == ["theirs"]


def test_episodes_are_never_counted_as_seeds():
    episodes = pd.concat([LONG[LONG["seed"] < 2]] * 50)
    study = judge(episodes)
    assert study.decision == "undecided"
    assert [row[1] for row in study.summary[1:]] == ["2", "2"]
    assert "--seeds" not in study.verdict


def test_seeds_from_elsewhere_are_not_paired():
    luck = np.arange(8) * 100.0
    assert judge(pd.DataFrame({"a": luck + 1, "b": luck})).decision == "undecided"


def test_curves_get_both_answers_and_are_cut_to_the_shortest():
    early, late = (
        (lambda step: 50),
        (lambda step: 0 if step < 800 else 100 if step < 1100 else -999),
    )
    scores = pd.concat([curves({"early": early}), curves({"late": late}, range(100, 3000, 100))])
    study = judge(scores.sample(frac=1, random_state=0), baseline="early")
    assert {name: answer.best for name, answer in study.answers.items()} == {
        "exploring": ["early"],
        "final": ["late"],
    }
    assert [row["gap"] for row in study.gaps] == pytest.approx([-20, 50], abs=1)
    assert "cut to the shortest, at step 1,000 of up to 2,900" in str(study.notes)


def test_several_tasks_are_judged_together_without_a_policy_that_misses_one():
    other = LONG.assign(task="b", score=-1000 / LONG["score"])[:-1]
    partial = LONG[:6].assign(task="a", policy="partial", score=3.0)
    study = judge(pd.concat([LONG.assign(task="a"), other, partial]))
    assert (study.decision, study.best) == ("winner", ["ours"])
    assert "leaves out partial" in study.verdict.splitlines()[0]
    assert "nan" not in study.verdict + str(study.table) + str(study.summary)
    assert (study.folder / "b/report.md").exists()


@pytest.mark.parametrize(
    ("scores", "message"),
    [
        (LONG.drop(columns="seed"), "episodes could pass for seeds"),
        (LONG.rename(columns={"score": "return"}), "no column 'score'"),
        (WIDE.assign(episode=range(6)), "rows are not seeds"),
        (LONG.assign(score=[np.nan] + [1] * 11), "score is missing"),
        (pd.concat([LONG.assign(env="a"), LONG.assign(env="b")]), "differ in 'env'"),
        (LONG.rename(columns={"policy": "method", "score": "value"}), "should hold numbers"),
        (LONG.assign(policy=["Ours", *LONG["policy"][1:]]), "Spell them alike"),
        (LONG[:0], "no scores"),
        (pd.DataFrame(np.ones((2, 51))), "limits"),
    ],
)
def test_what_could_mislead_is_refused(scores, message):
    with pytest.raises(rl_dropout.UserError, match=message):
        judge(scores)
    assert not Path("runs").exists()


def test_real_logs_of_stable_baselines3_give_the_curves_of_its_own_reader():
    Path("logs/one/0").mkdir(parents=True)
    env = Monitor(gymnasium.make("CartPole-v1"), "logs/one/0")
    A2C("MlpPolicy", env, seed=0, tensorboard_log="logs/one/0").learn(300, log_interval=10)
    several = make_vec_env("CartPole-v1", 3, seed=0, monitor_dir="logs/several/0")
    A2C("MlpPolicy", several, seed=0).learn(300)

    found, _ = read_logs([Path("logs/one"), Path("logs/several")])
    assert [(each.task, each.policy) for each in found] == [
        ("CartPole-v1", "one"),
        ("CartPole-v1", "several"),
    ]
    for curve in found:
        steps, returns = ts2xy(load_results(f"logs/{curve.policy}/0"), "timesteps")
        assert (curve.steps.tolist(), curve.scores.tolist()) == (steps.tolist(), returns.tolist())
    [curve], _ = read_logs([Path("logs/one")], "rollout/ep_rew_mean")
    theirs = EventAccumulator("logs/one/0/A2C_1").Reload().Scalars("rollout/ep_rew_mean")
    assert list(zip(curve.steps, curve.scores, strict=True)) == [(e.step, e.value) for e in theirs]


def write_events(folder, level, tag="charts/episodic_return"):
    with SummaryWriter(folder) as writer:
        for step in range(20, 220, 20):
            writer.add_scalar(tag, level + step / 100, step)


def test_cleanrls_folders_name_their_task_policy_and_seed():
    for policy, level in (("ppo", 10), ("c51", 0)):
        for seed in range(4):
            write_events(f"logs/CartPole-v1__{policy}__{seed}__1700000000", level + seed / 10)
    write_events("logs/CartPole-v1__ppo__3__1700000999", 10)
    for sources in ("logs", sorted(Path("logs").iterdir())):
        study = judge(sources)
        assert study.best == ["ppo"]
        assert [row[:2] for row in study.summary[1:]] == [["c51", "4"], ["ppo", "4"]]
        assert "seed 3 twice" in str(study.notes)
    with pytest.raises(rl_dropout.UserError, match="charts/episodic_return"):
        judge("logs", tag="charts/episodic_retrun")


@pytest.mark.parametrize(
    "folders",
    [
        ["td3/0", "td3/1", "ppo/seed-0", "ppo/seed-0/eval", "ppo/eval"],
        ["td3_1", "td3_2", "ppo_seed7"],
        ["td3/TD3_1", "td3/TD3_2", "ppo"],
    ],
)
def test_usual_layouts_of_folders_name_their_policies(folders):
    for folder in folders:
        write_events(f"logs/{folder}", 0)
    for sources in ([Path("logs")], sorted(Path("logs").iterdir())):
        assert sorted(each.policy for each in read_logs(sources)[0]) == ["ppo", "td3", "td3"]


def test_a_number_above_the_seeds_is_a_setting():
    for folder in ("batch-32/0", "batch-32/1", "batch-64/0"):
        write_events(f"logs/{folder}", 0)
    assert [row[:2] for row in judge("logs").summary[1:]] == [["batch-32", "2"], ["batch-64", "1"]]


def test_the_columns_of_a_monitor_file_are_no_policies():
    Path("monitor.csv").write_text('#{"t_start": 0}\nr,l,t\n9,9,0.1\n20,20,0.2\n')
    with pytest.raises(rl_dropout.UserError, match="folders of logs"):
        judge("monitor.csv")


def test_our_runs_can_stand_beside_others_logs():
    train("ours", env="CartPole-v1", policy="greedy")
    write_events("theirs/0", 0)
    assert [row[0] for row in judge(["ours", "theirs"]).summary[1:]] == ["greedy", "theirs"]
