import errno
import os
import signal
from pathlib import Path

import psutil
import pytest
from support import compare, is_alive, launch, resume, train, wait_until
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

from rl_dropout import UserError
from rl_dropout.cli import compare as compare_command
from rl_dropout.cli import train as train_command
from rl_dropout.storage.folder import locked

MAP = "size = [200, 200]\nstart = [50, 50, 0]\nitems.count = 1\n"
ON_THE_MAP = """--env-kwargs {"map":"mine.toml"}"""
FILES = {
    "deep": ("a = " + "[" * 2000 + "]" * 2000, "nested more than 50 deep"),
    "parses but deep": ("env_kwargs.a = " + "[" * 200 + "]" * 200, "nested more than 50 deep"),
    "dotted": ("a" + ' . "a"' * 50_000 + ".a" * 50_000 + " = 1", "nested more than 50 deep"),
    "digits": ("steps = " + "9" * 5000, "more than 64 bits"),
    "hexadecimal": ("steps = 0x" + "f" * 5000, "more than 64 bits"),
    "space": ("steps\xa0= 100", "no-break space"),
    "quotes": ('steps = "100"', "Leave out the quotes"),
}


@pytest.mark.parametrize("case", FILES)
def test_a_bad_config_gets_a_line(case, capsys):
    Path("mine.toml").write_text(FILES[case][0], encoding="utf-8")
    assert train_command.main(["--config", "mine.toml"]) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert FILES[case][1] in line


@pytest.mark.parametrize(
    ("arguments", "map_line", "message"),
    [
        ("--steps 100.000", "", "Write 100000 or 100"),
        ("--hidden 64,64", "", "with spaces"),
        ("--env forage", "", "Did you mean 'rl_dropout/Forage-v0'"),
        ("--double-q true", "", "Write --double-q or --no-double-q"),
        ("--double-q=False", "", "Write --double-q or --no-double-q"),
        ("--out=", "", "A path is empty"),
        pytest.param("--env-kwargs " + "[" * 2000 + "]" * 2000, "", "nested more than", id="deep"),
        pytest.param(ON_THE_MAP, "rewards.red = " + "9" * 400, "more than 64 bits", id="digits"),
        (ON_THE_MAP, 'rewards.proximity = "0"', "not '0'. Leave out the quotes"),
    ],
)
def test_a_slip_gets_its_fix(arguments, map_line, message, capsys):
    Path("mine.toml").write_text(MAP + map_line)
    assert train_command.main(arguments.split()) == 2
    assert message in capsys.readouterr().err
    assert os.listdir() == ["mine.toml"]  # noqa: PTH208


@pytest.mark.parametrize(
    ("text", "notices"),
    [("", 1), ("# To do\n[study]\n[learning]", 1), ('extends = "general"', 0), ("gamma = 0.5", 0)],
)
def test_an_empty_config_gets_a_notice(text, notices, capsys):
    Path("mine.toml").write_text(text)
    assert compare_command.main(["--config", "mine.toml", "--explain"]) == 0
    assert capsys.readouterr().err.count("mine.toml holds no settings") == notices


def test_a_list_of_seeds_gets_its_fix(capsys):
    assert compare_command.main(["--seeds", "0", "1", "2"]) == 2
    assert "--seeds 3" in capsys.readouterr().err


def test_a_sweep_of_too_many_runs_is_refused():
    arms = {"greedy": {"sweep": {"gamma": [n / 20 for n in range(11)]}}}
    with pytest.raises(UserError, match="need 11,000 runs, and the limit is 10,000"):
        compare(arms=arms, tuning_seeds=1000)


@pytest.mark.parametrize(
    "settings", [{"batch_size": 65_536, "hidden": [8192, 8192]}, {"replay_size": 2e7}]
)
def test_what_would_not_fit_in_memory_is_refused(settings, monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: type("Memory", (), {"available": 2e9}))
    with pytest.raises(UserError, match="GB"):
        train("run", steps=10**8, **settings)
    assert not Path("run").exists()


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (OSError(errno.ENOSPC, "No space left"), "results.csv: No space left.$"),
        (PermissionError(errno.EACCES, "Denied"), "If another program has it open"),
    ],
)
def test_a_report_that_cannot_be_written_loses_nothing(error, message, monkeypatch, started):
    compare(policies=["greedy"], seeds=1, steps=100)
    before, replace = Path("study/results.csv").read_text(), Path.replace

    def failing(path, target):
        if target.name == "results.csv":
            raise error
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", failing)
    with pytest.raises(UserError, match=message):
        compare(policies=["greedy"], seeds=1, steps=100)
    assert Path("study/results.csv").read_text() == before


def test_the_lock_names_its_holder():
    with locked(Path("run")), pytest.raises(UserError, match=rf"\(id {os.getpid()}\)"):
        train("run")


def test_an_open_tensorboard_follows_a_resumed_run():
    train("run")
    board = EventAccumulator("run").Reload()
    resume("run", steps=400)
    steps = [event.step for event in board.Reload().Tensors("reward/average")]
    assert steps == [100, 200, 300, 400]


HANGING = """
import pathlib, sys, time
import gymnasium

class Hanging(gymnasium.Wrapper):
    def step(self, action):
        sys.modules["__main__"].GRACE_SECONDS = 0.1  # In a worker, to keep the test short.
        pathlib.Path("hangs").touch()
        while True:
            try:
                time.sleep(0.05)
            except BaseException:
                pass

gymnasium.register("Hanging-v0", lambda: Hanging(gymnasium.make("CartPole-v1")))
"""


@pytest.mark.parametrize("command", ["train-agent", "compare-agents"])
def test_an_environment_that_hangs_does_not_outlive_a_second_signal(command):
    Path("hanging.py").write_text(HANGING)
    process = launch(command, "--env", "hanging:Hanging-v0", "--backend", "torch")
    try:
        wait_until(Path("hangs").exists, process)
        workers = psutil.Process(process.pid).children(recursive=True)
        wait_until(lambda: process.terminate() or process.poll() is not None)
    finally:
        process.kill()
        process.communicate()
    assert process.returncode in (-signal.SIGTERM, 128 + signal.SIGTERM)
    wait_until(lambda: not any(map(is_alive, workers)))
