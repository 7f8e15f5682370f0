import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from support import assert_same_run, config_of, summary, train
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import rl_dropout
from rl_dropout import Config, UserError
from rl_dropout.cli.train import main
from rl_dropout.files import bundled
from rl_dropout.storage.events import shown_steps
from rl_dropout.storage.logs import read_log
from rl_dropout.storage.upgrades import read_config


@pytest.mark.figures
def test_the_command_writes_the_run_folder(capsys):
    assert main(["--policy", "epsilon-greedy", "--steps", "1.2e3", "--device", "cpu"]) == 0
    [folder] = Path("runs").iterdir()
    printed = capsys.readouterr().out
    assert (
        f"epsilon-greedy on rl_dropout/Forage-v0: device cpu, backend compiled, folder {folder}"
        in printed
    )
    assert f"watch-agent {folder}" in printed

    metrics = read_log(folder / "metrics.csv")
    assert metrics["step"].tolist() == list(range(100, 1201, 100))
    in_window = metrics["total_reward"][-1] - metrics["total_reward"][1]
    assert metrics["average_reward"][-1] == pytest.approx(in_window / 1000)
    assert np.isnan(metrics["loss"]).tolist() == [True] * 10 + [False] * 2
    assert summary(folder)["average_reward"] == pytest.approx(metrics["average_reward"][-1])
    assert summary(folder)["steps"] == 1200
    for source, item, pay in (("food", "red_eaten", 5), ("poison", "yellow_eaten", -6)):
        eaten = metrics[item][-1] - metrics[item][1]
        assert metrics[f"reward_from/{source}"][-1] == pytest.approx(pay * eaten / 1000)
    assert (folder / "episodes.csv").read_text() == "step,return,length\n"
    assert (np.asarray(Image.open(folder / "reward.png"))[..., :3] == (0, 114, 178)).all(-1).any()

    events = EventAccumulator(str(folder)).Reload()
    assert events.Scalars("reward/average")[-1].value == pytest.approx(in_window / 1000)
    assert events.Scalars("reward/average_vs_1000_log10_step")[0].step == 2000
    assert {"learning/loss", "exploration/epsilon", "items/red_eaten"} < set(
        events.Tags()["scalars"]
    )
    tags = sorted(events.Tags()["scalars"])  # TensorBoard opens on the first.
    assert tags[0] == "at_a_glance/average reward by run" and "4,000 = 10⁴" in tags[1]
    assert {"share_of_actions/veer left", "reward_from/poison"} < set(tags)
    assert (events.Tags()["images"], events.Tags()["tensors"]) == (
        ["reward"],
        ["config/text_summary"],
    )


def test_a_run_is_a_function_of_its_config_and_seed():
    global_states = torch.get_rng_state(), np.random.get_state()[1].copy()
    train("first", seed=3)
    rl_dropout.train("first/config.toml", out="again", progress=False)
    assert_same_run("first", "again")
    train("other", seed=4)
    assert Path("other/metrics.csv").read_text() != Path("first/metrics.csv").read_text()
    assert torch.equal(global_states[0], torch.get_rng_state())
    assert (global_states[1] == np.random.get_state()[1]).all()


def test_the_paper_agent_learns():
    result = rl_dropout.train(steps=40_000, progress=False, device="cpu")
    totals = read_log(result.folder / "metrics.csv")["total_reward"]
    assert (totals[-1] - totals[-101]) / 10_000 > 0.8  # Random play earns 0.57.


def test_tensorboard_gets_few_enough_points_to_keep_them_all():
    steps = shown_steps(2_000_000, 100)
    assert len(steps) < 1000
    assert {100, 200, 300, 2_000_000} < steps


@pytest.mark.parametrize("backend", ["compiled", "torch"])
def test_divergence_stops_the_run_and_spares_the_checkpoint(backend):
    with pytest.raises(
        UserError, match=r"became NaN or infinite by step 23\. Try a lower --learning-rate"
    ):
        train("run", learning_rate=1e4, backend=backend)
    assert np.isfinite(rl_dropout.load_agent("run").q_values(np.ones(27)).mean).all()


def test_importing_and_help_load_nothing_heavy():
    code = (
        "import sys, rl_dropout.cli.train, rl_dropout.cli.compare, rl_dropout.cli.watch;"
        "print({'torch', 'pygame', 'numba', 'matplotlib'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_flags_override_the_arm_the_file_and_the_default():
    Path("mine.toml").write_text(
        'env = "CartPole-v1"\nsteps = 5\n[learning]\ngamma = 0.5\nbatch_size = 3\n'
        "[arms.greedy]\nbatch_size = 4\nsteps = 6\n"
    )
    config = config_of("mine.toml", policy="greedy", steps=7)
    assert (config.steps, config.learning.batch_size, config.learning.gamma) == (7, 4, 0.5)
    assert config.learning.optimizer == "whitened-adam"  # From the general config.


def test_the_paper_config_is_the_default_and_owes_nothing_to_the_general_one():
    assert config_of() == Config()
    assert config_of("paper", env="CartPole-v1") == Config(env="CartPole-v1")


@pytest.mark.parametrize("name", bundled("configs", ".toml"))
def test_bundled_configs_survive_being_saved(name):
    config = config_of(name, env_kwargs={"nothing": None})
    assert Config().replace(**tomllib.loads(config.toml())) == config


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_saved_on_windows(encoding):
    Path("mine.toml").write_bytes(
        "# ε\r\nsteps = 1e3\r\n[learning]\r\ngamma = 1\r\n".encode(encoding)
    )
    assert read_config("mine.toml").settings == {"steps": 1000, "gamma": 1}


def test_numpy_scalars_are_settings():
    config = Config().replace(
        seed=np.int64(3), gamma=np.float32(0.9), double_q=np.True_, hidden=np.array([4])
    )
    assert config.toml() == Config().replace(seed=3, gamma=0.9, double_q=True, hidden=[4]).toml()


@pytest.mark.parametrize(
    ("arguments", "file", "message"),
    [
        ("--policy thomson", "", "Did you mean 'thompson'"),
        ("--learning-rte 1", "", "Did you mean '--learning-rate'"),
        ("--steps many", "", "steps must be a number"),
        ("--steps 0", "", "steps must be at least 1"),
        ("--steps 1.5", "", "steps must be a whole number"),
        ("--dropout 1", "", "dropout must be below 1"),
        ("--dropout 0", "", "no active noise"),
        ("--gamma nan", "", "gamma must be a finite number"),
        ("--optimizer adma", "", "Did you mean 'adam'"),
        ("--config missing.toml", "", "no config at missing.toml"),
        ("--config papr", "", "Did you mean 'paper'"),
        ("--config mine.toml", "steps = ", "mine.toml is not valid TOML"),
        ("--config mine.toml", "[learning]\ngama = 1", "mine.toml: Unknown setting 'gama'. Did"),
        ("--config mine.toml", 'steps = "5"', "steps must be a number"),
        ("--config mine.toml", "steps = true", "steps must be a number"),
        ("--config mine.toml", "hidden = 5", "hidden must be a list"),
        ("--env-kwargs {size:3}", "", "is not JSON"),
        ("--env-kwargs [1]", "", "env_kwargs must be a table"),
        ('--env-kwargs {"mapp":1}', "", "unexpected keyword argument 'mapp'"),
        ("--env CartPol-v1", "", "Did you mean: `CartPole`"),
        ("--env textwrap:fill", "", "Give its arguments with --env-kwargs"),
        ("--env textwrap:fil", "", "no function of that name"),
        ("--env nowhere:Env-v0", "", "Cannot import 'nowhere'"),
        ("--env Forage-v0", "", "Did you mean 'rl_dropout/Forage-v0'"),
        ("--policy mine.py:Mine", "", "Leave out the .py"),
        ("--policy thompson,greedy", "", "Separate names with spaces"),
        ("--lr 0.1", "", "Did you mean '--learning-rate'"),
        ("--env Pendulum-v1 --action-bins 3 5", "", "1 continuous dimensions"),
        ("--replay-size 1e12", "", "memory is free"),
        ("--noise gaussian --backend compiled", "", "--backend torch"),
        ("--out mine.toml/run", "", "Cannot write to mine.toml/run"),
        ("--resume nowhere", "", "no run to resume"),
        *[("--device cuda", "", "finds none")] * (not torch.cuda.is_available()),
    ],
)
def test_a_mistake_gets_one_line_before_any_work(arguments, file, message, capsys):
    Path("mine.toml").write_text(file)
    assert main(arguments.split()) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert message in line
    assert [path.name for path in Path().iterdir()] == ["mine.toml"]


def test_luck_before_any_learning_solves_nothing_and_a_size_has_its_deadline(capsys):
    arguments = '--config deep-sea --env-kwargs {"size":2} --burn-in 1000 --out run'
    assert main(arguments.split()) == 0
    assert "Unsolved after 103 episodes" in capsys.readouterr().out  # 2^N + 100 is too late.
    assert summary("run")["success"] > 0.1
    assert main(["--resume", "run"]) == 0
    assert "already finished" in capsys.readouterr().out


def test_a_run_is_never_overwritten(capsys):
    train("run")
    before = {path: path.read_bytes() for path in Path("run").iterdir()}
    assert main(["--out", "run"]) == 2
    assert "already holds a run" in capsys.readouterr().err
    assert before == {path: path.read_bytes() for path in Path("run").iterdir()}
