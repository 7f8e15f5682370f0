"""Environments, disks and machines that are less usual."""

import errno
import json
import os
from pathlib import Path

import filelock
import gymnasium
import numpy as np
import pytest
import threadpoolctl
import torch
from gymnasium import spaces
from support import Toy, compare, resume, train

import rl_dropout
from rl_dropout import Agent, UserError, files
from rl_dropout.comparison.workers.ray_pool import RayPool
from rl_dropout.learning.devices import upload
from rl_dropout.storage import checkpoint
from rl_dropout.storage.folder import locked
from rl_dropout.storage.study_folder import arm_folders

ANYWHERE = spaces.Box(0, 1, (2,))


class Saying(gymnasium.Wrapper):
    def __init__(self, said):
        super().__init__(gymnasium.make("CartPole-v1"))
        self.said = said

    def step(self, action):
        return *super().step(action)[:4], {"success": self.said}


@pytest.mark.parametrize(
    ("said", "share"), [(True, 1), (np.float32(0), 0), (0.37, None), ("yes", None), ([1, 1], None)]
)
def test_info_success_counts_if_it_is_a_yes_or_a_no(said, share):
    summary = train(env=Saying, env_kwargs={"said": said}, fixed=0).summary
    assert (summary.get("success"), summary.get("greedy_success")) == (share, share)


@pytest.mark.parametrize(("high", "count"), [([5], 6), ([5, 9], 60), ([10**6], 5), ([20, 20], 9)])
def test_a_box_of_a_few_whole_numbers_offers_them_all(high, count):
    actions = spaces.Box(0, np.array(high), dtype=np.int64)
    assert Agent(ANYWHERE, actions).problem.n_actions == count


def test_an_older_agent_keeps_its_coarser_grid(monkeypatch):
    agent = Agent(ANYWHERE, spaces.Box(0, 5, (1,), np.int64), action_bins=5)
    saved = agent.acting_state()
    saved["config"]["model"]["action_bins"] = []
    with monkeypatch.context() as patch:
        patch.setattr(checkpoint, "FORMAT", 4)
        checkpoint.write(Path("old.pt"), saved)
    assert rl_dropout.load_agent("old.pt").grid == agent.grid != ""


@pytest.mark.parametrize("settings", [{}, {"history": 2}])
def test_an_action_with_an_empty_part_exports(settings):
    actions = spaces.Tuple((spaces.Discrete(3), spaces.Box(0, 1, (0,))))
    Agent(ANYWHERE, actions, **settings).export("agent.pt2")  # This checks its answers.
    assert Path("agent.pt2").exists()


def test_a_game_of_several_agents_is_called_that():
    game = type("Game", (), {"possible_agents": ["a", "b"], "step": None})
    with pytest.raises(UserError, match="Game has several agents"):
        train(env=game)


@pytest.mark.parametrize(
    "attempt",
    [
        lambda: train(fixed=""),
        lambda: compare(fixed=""),
        lambda: compare(arms={"a": {"fixed": ""}}),
    ],
)
def test_an_empty_fixed_is_refused(attempt):
    with pytest.raises(UserError, match="fixed is empty"):
        attempt()


def test_too_many_actions_are_refused():
    with pytest.raises(UserError, match="1,000,000,000 actions, and the limit"):
        Agent(ANYWHERE, spaces.Discrete(10**9))
    rows = [f"{index % 7},a{index % 500}" for index in range(2000)]
    Path("wide.csv").write_text("\n".join(["x,y", *rows]))
    env = gymnasium.make("rl_dropout/Table-v0", data="wide.csv", label="y")
    with pytest.raises(UserError, match="at most 500 actions"):
        Agent(env.observation_space, env.action_space).add_action("one more")


class Centred(gymnasium.Wrapper):
    def __init__(self):
        super().__init__(gymnasium.make("CartPole-v1"))
        self.mean = 0

    def step(self, action):
        observation, *rest = super().step(action)
        self.mean = 0.9 * self.mean + 0.1 * observation
        return observation - self.mean, *rest


class CentredInEachEpisode(Centred):
    def reset(self, **arguments):
        self.mean = 0
        return super().reset(**arguments)


class Noisy(Centred):
    def step(self, action):
        self.mean = np.float32(np.random.default_rng().normal(size=4))
        return super().step(action)


def test_running_statistics_in_a_wrapper_of_ones_own_are_refused(started):
    for attempt in (train, compare):
        with pytest.raises(UserError, match=r"wrapper \(Centred\) changes the observations"):
            attempt(env=Centred)
    for number, env in enumerate((CentredInEachEpisode, Noisy)):
        assert train(f"run-{number}", env=env).summary["finished"]


def test_threads_reach_blas():
    seen = set()

    def look(env):
        if env.age == 1:
            pools = threadpoolctl.threadpool_info()
            seen.update(each["num_threads"] for each in pools if each["user_api"] == "blas")
        return {}

    with threadpoolctl.threadpool_limits(2, "blas"):
        train(env=lambda: Toy(on_step=look), steps=5, evaluation_steps=0)
    assert seen == {1}


@pytest.mark.parametrize("is_home", [False, True])
def test_a_run_names_no_private_folder_and_still_sees_edits(is_home, tmp_path, monkeypatch, caplog):
    data = tmp_path / "data.txt"
    data.write_text("1")
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setenv("HOME", str(tmp_path if is_home else tmp_path / "elsewhere"))

    def make():
        return data.read_text() and gymnasium.make("rl_dropout/Forage-v0")

    train("run", env=make, steps=5)
    sources = json.loads(Path("run/run.json").read_text())["sources"]
    assert [name for name in sources if "/" in name] == ["~/data.txt" if is_home else "../data.txt"]
    data.write_text("2")
    resume("run", env=make, steps=10)
    assert "data.txt was edited" in caplog.text


@pytest.mark.parametrize("refusals", [1, 30])
def test_a_reader_that_holds_a_file_does_not_end_the_run(refusals, monkeypatch):
    left, replace = {"checkpoint.pt": refusals, "best.pt": refusals}, Path.replace

    def as_on_windows(partial, path):
        if path.exists() and left.get(path.name):
            left[path.name] -= 1
            raise PermissionError(errno.EACCES, "Access is denied")
        return replace(partial, path)

    monkeypatch.setattr(Path, "replace", as_on_windows)
    monkeypatch.setattr(files, "_WAITS", (0,))
    run = train(steps=60, evaluate_every=5, checkpoint_seconds=1e-9)
    assert left["checkpoint.pt"] == 0 and rl_dropout.load_agent(run).steps == 60


def test_a_disk_without_locks_still_has_one_writer(monkeypatch):
    def no_locks(*arguments, **options):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(filelock.FileLock, "acquire", no_locks)
    assert train("run").summary["finished"]
    with locked(Path("run")), pytest.raises(UserError, match=f"id {os.getpid()}"):
        resume("run", steps=999)
    Path("run/.lock-holder").write_text(str(os.getpid()))
    os.utime("run/.lock-holder", (0, 0))  # An earlier process had this id.
    assert resume("run", steps=210).summary["steps"] == 210


def test_a_run_resumes_after_the_host_is_renamed(monkeypatch):
    train("run", env="support:Toy", steps=5)
    monkeypatch.setattr("platform.node", lambda: "another-network.local")
    assert resume("run", steps=10).summary["steps"] == 10


def test_no_folder_has_a_name_that_windows_reserves():
    names = ["aux", "CON", "nul.x", "com1", "auxiliary"]
    assert arm_folders(names) == ["_aux", "_CON", "_nul.x", "_com1", "auxiliary"]


def test_a_large_whole_number_reaches_a_device_exactly(lazy_device):
    _, key = upload([np.zeros(3, np.float32), np.array([123456789])], lazy_device)
    assert (key.device.type, key.cpu().item()) == ("lazy", 123456789)


def test_ray_s_client_is_refused_also_from_the_environment(monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", "ray://127.0.0.1:10001")
    with pytest.raises(UserError, match="RAY_ADDRESS, not a ray://"):
        RayPool("auto", 1)


@pytest.mark.parametrize("has_cuda", [False, True])
def test_ray_s_gpus_count_only_if_torch_can_use_them(has_cuda, monkeypatch):
    ray = pytest.importorskip("ray")

    def remote(**resources):
        return lambda function: type("Task", (), {"remote": staticmethod(function)})

    stand_ins = {"is_initialized": lambda: True, "cluster_resources": lambda: {"GPU": 1}}
    for name, stand_in in (stand_ins | {"remote": remote, "get": lambda value: value}).items():
        monkeypatch.setattr(ray, name, stand_in)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: has_cuda)
    assert RayPool("auto", 1)._has_usable_gpu() == has_cuda
