import csv
import os
import shutil
import signal
from pathlib import Path

import gymnasium
import numpy as np
import psutil
import pytest
import tomli_w
from PIL import Image
from support import QUICK, Toy, assert_same_run, compare, is_alive, launch, saved, train, wait_until
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import rl_dropout
from rl_dropout import UserError
from rl_dropout.cli.compare import main
from rl_dropout.storage.logs import read_log


def always(action):
    class Always(rl_dropout.Policy):
        q_model = "plain"

        def act(self, q, step, rng):
            return action

    return Always


@pytest.mark.figures
def test_a_real_gap_gets_a_verdict_and_every_output(started):
    arms = {"wrong": {"policy": always(0)}, "right": {"policy": always(2)}}
    result = compare(
        arms=arms, env=Toy, seeds=4, burn_in=0, threshold=5, steps=1000, update_every=50
    )
    assert "Best: right. It beats wrong (p = 0.029)" in result.verdict
    assert [row[:3] + row[5:6] for row in result.table[1:]] == [
        ["wrong", "4", "0.000 [0.000, 0.000]", "not reached (0/4)"],
        ["right", "4", "7.000 [7.000, 7.000]", "1,000 (4/4)"],
    ]
    assert "| right | 1.00 |  |" in Path("study/report.md").read_text()
    assert len(Path("study/results.csv").read_text().splitlines()) == 9
    picture = np.asarray(Image.open("study/curves.png"))[:500, :, :3]
    blue, green = (
        np.argwhere((abs(picture.astype(int) - c) < 30).all(-1))[:, 0]
        for c in ((0, 114, 178), (0, 158, 115))
    )
    assert green.max() < blue.min()  # Higher on the page.
    events = EventAccumulator("study/right").Reload()
    assert (
        events.Scalars("reward/episode_return")[-1].value
        == events.Scalars("over_seeds/low")[-1].value
        == 7
    )


def test_the_same_call_resumes_and_other_settings_are_refused(started):
    result = compare(policies=["greedy", "thompson"], seeds=1)
    assert result.decision == "nothing learned"
    assert "[" not in "".join(result.table[1])
    assert "| policy | greedy | thompson |" in Path("study/report.md").read_text()

    started.clear()
    compare(policies=["greedy", "thompson"], seeds=2)
    assert started == ["study/greedy/seed-1", "study/thompson/seed-1"]
    with pytest.raises(UserError, match=r"gamma = 0\.7, not 0\.5"):
        compare(policies=["greedy", "thompson"], gamma=0.5)


def test_a_sweep_chooses_on_tuning_seeds_and_reports_on_fresh_ones(started):
    arm = {"policy": always(2), "sweep": {"burn_in": [200, 0, 100]}}
    settings = {name: value for name, value in QUICK.items() if name != "burn_in"}
    result = rl_dropout.compare(
        arms={"tuned": arm}, env=Toy, out="study", progress=False, **settings,
        steps=200, seeds=1, tuning_seeds=1, tuning_steps=100,
    )  # fmt: skip
    assert started[-2:] == ["study/tuning/tuned/candidate-3/seed-1000000", "study/tuned/seed-0"]
    assert (saved(started[0])["step"], saved(started[-1])["step"]) == (100, 200)
    assert result.results[0]["exploring"] == 7
    assert "| tuned | burn_in = 0 | 7.000 | chosen |" in Path("study/report.md").read_text()


@pytest.mark.figures
def test_arm_names_stay_text(started):
    names = ["=1+1", "../a|b <i>*$\\x$[red]", "A", "a"]
    result = compare(arms={name: {} for name in names}, seeds=1, steps=100)
    assert [path.name for path in Path().iterdir()] == ["study"]
    assert len({folder.casefold() for folder in started}) == 4
    with Path("study/results.csv").open() as file:
        assert [row["arm"] for row in csv.DictReader(file)] == ["'=1+1", *names[1:]]
    assert r"| ../a\|b &lt;i&gt;\*\$\\x\$\[red\] |" in Path("study/report.md").read_text()
    assert [row[0] for row in result.table[1:]] == names


def test_the_deep_sea_study_drops_an_arm_after_the_size_that_it_fails(started):
    arms = {
        "random": {
            "policy": "epsilon-greedy",
            "epsilon_end": 1,
            "learning_starts": 0,
            "update_every": 999,
            "bonus": "count",
            "explorer": False,
        }
    }
    result = rl_dropout.compare(
        "deep-sea",
        arms=arms,
        sizes=[2, 12, 14],
        seeds=1,
        max_episodes=30,
        out="study",
        progress=False,
    )
    assert result.verdict == "Largest size solved on most seeds: random 2."
    assert result.table[1][2:] == ["not solved (0/1)", ""]
    assert [row["episodes_to_solve"] is None for row in result.results] == [False, True]
    summed = [note.split(":")[0] for note in result.notes if "a bonus is added" in note]
    assert summed == ["Size 2", "Size 12"]


def test_a_run_with_other_settings_is_not_adopted(started):
    train("study/thompson/seed-0", gamma=0.1)
    with pytest.raises(UserError, match=r"holds a run with gamma = 0\.1"):
        compare(policies=["thompson"])


@pytest.mark.figures
def test_runs_that_never_end_an_episode_or_diverge_still_count():
    def corridor(exit_after):
        return Toy(
            on_step=lambda env: {
                "reward": -1,
                "terminated": env.steps <= exit_after and env.age == 7,
            }
        )

    idle = {"env": corridor, "steps": 1200, "learning_starts": 9999, "evaluate_every": 0}
    for out, exit_after in (("never", 0), ("once", 7), ("always", 9999)):
        train(f"runs/{out}", env_kwargs={"exit_after": exit_after}, **idle)
    with pytest.raises(UserError):
        train("runs/wild", env=corridor, env_kwargs={"exit_after": 0}, learning_rate=1e9)
    always_, never, once, wild = rl_dropout.compare(runs=["runs"], out="overlay").results
    assert never["final"] < once["final"] < -500 < always_["final"] == -7
    assert never["greedy"] is None  # Its episode was cut off, and would only have got worse.
    assert wild["status"] == "diverged"


def test_existing_runs_of_different_environments_are_refused(capsys):
    train("runs/a")
    train("runs/b", env="CartPole-v1")
    assert main(["runs"]) == 2
    assert "different environments (CartPole-v1, rl_dropout/Forage-v0)" in capsys.readouterr().err


def test_existing_runs_are_grouped_and_shorter_ones_flagged(capsys):
    train("runs/a")
    train("runs/b", seed=1, steps=100)
    train("runs/c", gamma=0.5)
    shutil.copytree("runs/a", "runs/twin")
    assert main(["runs", "--out", "overlay"]) == 0
    printed = capsys.readouterr().out
    assert "(runs/b), is shorter: 100 of 200 steps" in printed
    assert "runs/twin is left out" in printed
    with Path("overlay/results.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [row["arm"] for row in rows] == ["thompson gamma=0.7"] * 2 + ["thompson gamma=0.5"]
    first_hundred = read_log(Path("runs/a/metrics.csv"))["average_reward"][0]
    assert float(rows[0]["exploring"]) == pytest.approx(first_hundred)


@pytest.mark.parametrize(
    ("arguments", "file", "message"),
    [
        ("--policies thompson ubc", "", "Did you mean 'ucb'"),
        ("--policies ucb ucb", "", "Two arms are named 'ucb'"),
        ("--seeds 0", "", "seeds must be at least 1"),
        ("--workers 0", "", "workers must be"),
        ("--baseline thomson", "", "Did you mean 'thompson'"),
        ("--env Pendulum-v1 --action-bins 3 5", "", "1 continuous dimensions"),
        ("thompson", "", "use --policies"),
        ("--metric episodes_to_solve", "", "is for Deep Sea"),
        ("--config mine.toml", "[arms.epsilon_greedy]", "Did you mean 'epsilon-greedy'"),
        ("--ray nonsense", "", "No Ray cluster answers"),
        ("--config mine.toml", "[study]\nsedes = 2", "Did you mean 'seeds'"),
        ("--config mine.toml", "[arms.a.sweep]\ngamma = [0.5, 2]", "gamma must be at most 1"),
        ("--config mine.toml", "[arms.a.sweep]\nseed = [1, 2]", "not a setting to tune"),
    ],
)
def test_a_mistake_gets_one_line_before_any_work(arguments, file, message, capsys):
    Path("mine.toml").write_text(file)
    assert main(arguments.split()) == 2
    assert message in capsys.readouterr().err.splitlines()[-1]
    assert [path.name for path in Path().iterdir()] == ["mine.toml"]


def test_workers_give_the_same_runs_and_outlive_the_runs_that_fail():
    gymnasium.register("RegisteredHere-v0", lambda: Toy())
    arms = {
        "crashes": {"env": lambda: Toy(on_step=lambda env: os._exit(9))},
        "raises": {"env": lambda: Toy(on_step=lambda env: print("noise") or 1 / 0)},
        "diverges": {"learning_rate": 1e9, "optimizer": "sgd", "env": Toy},
        "fine": {"env": "RegisteredHere-v0"},
    }
    result = compare(arms=arms, seeds=1, workers=2)
    assert [row["status"] for row in result.results] == ["failed", "failed", "diverged", "ok"]
    report = Path("study/report.md").read_text()
    assert all(cause in report for cause in ("status 9", "ZeroDivisionError", "became NaN"))
    assert_same_run("study/fine/seed-0", train(env=Toy))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_stopping_the_command_saves_and_leaves_no_workers(number):
    Path("long.toml").write_text(tomli_w.dumps(QUICK | {"steps": 200_000}))
    process = launch("compare-agents", "--config", "long.toml", "--workers", 1, "--out", "study")
    run = Path("study/thompson/seed-0")
    try:
        wait_until((run / "best.pt").exists, process)
        workers = psutil.Process(process.pid).children(recursive=True)
    finally:
        process.send_signal(number)
    errors = process.communicate()[1]
    assert ("Run the same command again" in errors) == (number == signal.SIGINT)
    assert workers
    wait_until(lambda: not any(map(is_alive, workers)))
    assert saved(run)["step"] >= 100
    assert not Path("study/epsilon-greedy").exists()
