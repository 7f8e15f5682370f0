"""Runs that were stopped, have lost their logs, or failed."""

import itertools
from pathlib import Path

import pytest
from support import QUICK, Toy, assert_same_run, compare, config_of, resume, saved, train

import rl_dropout
from rl_dropout import UserError
from rl_dropout.comparison.workers import jobs
from rl_dropout.storage.logs import read_log
from rl_dropout.training import start_or_resume


def rising():
    return Toy(on_step=lambda env: {"reward": env.steps / 100})


def stop_at(step, out, **settings):
    with start_or_resume.start([config_of(**QUICK | settings)], [Path(out)]) as session:
        list(itertools.islice(session, step))


def test_stopped_runs_with_an_episode_limit_are_compared_over_what_all_reached():
    settings = {"env": rising, "max_episodes": 100, "steps": 10_000}
    train("runs/whole", **settings, policy="greedy")
    stop_at(300, "runs/stopped", **settings)
    result = rl_dropout.compare(runs=["runs"], out="overlay")
    stopped, whole = result.results
    assert (stopped["exploring"], stopped["final"]) == (whole["exploring"], whole["final"])
    assert "is shorter: 300 of 700 steps" in result.notes[0]


def test_steps_that_a_log_has_lost_get_no_score(caplog):
    train("runs/a", env=rising, steps=300)
    Path("runs/a/metrics.csv").unlink()
    resume("runs/a", env=rising, steps=800)
    assert "lacks 3 of this run's rows" in caplog.text
    result = rl_dropout.compare(runs=["runs"], out="overlay")
    [row] = result.results
    assert (row["exploring"], row["steps_to_threshold"]) == (None, None)
    assert row["final"] > 0
    assert "has no log of steps 100 to 300" in result.notes[0]


def test_a_failed_run_beside_its_retry_counts_once():
    for retry in ("runs/a", "runs/z"):
        train(retry)
    train("runs/failed", steps=100)
    Path("runs/failed/error.txt").write_text("diverged: The loss became NaN")
    [row] = rl_dropout.compare(runs=["runs"], out="overlay").results
    assert (row["status"], row["folder"]) == ("ok", "runs/a")


def test_a_study_that_was_stopped_half_way_ends_as_one_that_was_not(started, monkeypatch):
    settings = {"policies": ["greedy", "thompson"], "steps": 300}
    whole = compare("whole", **settings)
    carry_out, calls = jobs.carry_out, itertools.count()

    def stopping(job, folder, should_stop):
        if "seed-1" not in str(folder.path):
            return carry_out(job, folder, should_stop)
        if job.arm == "thompson":
            raise KeyboardInterrupt
        return carry_out(job, folder, lambda share: next(calls) == 149)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(jobs, "REPORT_SECONDS", -1)
        patch.setattr(jobs, "carry_out", stopping)
        compare(**settings)
    assert saved("study/greedy/seed-1")["step"] == 150
    started.clear()
    result = compare(**settings)
    assert started == ["study/greedy/seed-1", "study/thompson/seed-1"]
    assert [row[:-1] for row in result.table] == [row[:-1] for row in whole.table]
    assert_same_run("study/greedy/seed-1", "whole/greedy/seed-1")


def test_sizes_are_refused_where_there_is_nothing_to_solve():
    with pytest.raises(UserError, match="--sizes is for Deep Sea only"):
        compare(env=lambda size=3: Toy(), sizes=[3, 4])


def test_the_best_step_is_that_of_the_best_weights_when_the_first_episode_ends_late():
    made = []

    def late():
        """Evaluation's reward a step falls, but the length of its episodes rises."""
        made.append(len(made))
        if len(made) == 1:
            return Toy(on_step=lambda env: {"terminated": env.steps == 250})
        return Toy(on_step=lambda e: {"reward": 1 / e.steps**0.2, "terminated": e.age**2 > e.steps})

    result = train(env=late, steps=300)
    assert result.summary["best_step"] == rl_dropout.load_agent(result.folder / "best.pt").steps


@pytest.mark.parametrize(
    "text",
    [
        "step,return\n1,2",
        "step,return\n1,2\n3,-",
        "step,return\n1,2\n3",
        "step, return\r\n1, 2\r\n,\r\n",
        "\ufeffstep,return\r1,2\r",
    ],
)
def test_a_log_is_read_as_a_crash_or_a_spreadsheet_leaves_it(text):
    Path("log.csv").write_bytes(text.encode())
    columns = {name: column.tolist() for name, column in read_log(Path("log.csv")).items()}
    assert columns == {"step": [1], "return": [2]}
