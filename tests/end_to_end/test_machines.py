"""Job schedulers, other systems and closed pipes."""

import errno
import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
from support import resume, train

from rl_dropout import resources
from rl_dropout.cli.command import command
from rl_dropout.storage.run_folder import RunFolder

V2 = {"memory.max": "5000", "memory.stat": "anon 1000\nfile 3000", "cpu.max": "250000 100000"}
V1 = {
    "memory/job/memory.limit_in_bytes": "5000",
    "memory/job/memory.stat": "rss 0\ntotal_rss 1000",
    "cpu,cpuacct/job/cpu.cfs_quota_us": "250000\n",
    "cpu,cpuacct/job/cpu.cfs_period_us": "100000\n",
    "cpu,cpuacct/cpu.cfs_quota_us": "-1\n",
    "cpu,cpuacct/cpu.cfs_period_us": "100000\n",
}
UNLIMITED = {"memory.max": "max", "memory.stat": "anon 9", "cpu.max": "max 100000"}


def within(folder, files):
    return {f"{folder}/{name}": text for name, text in files.items()}


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/", V2),
        ("0::/job/step", within("job", V2) | within("job/step", UNLIMITED)),
        ("4:memory:/job/step\n2:cpu,cpuacct:/job/step\n0::/", V1),
    ],
)
def test_the_limits_of_a_job_are_seen(membership, files, monkeypatch):
    for name, text in within("groups", files).items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    Path("membership").write_text(membership)
    monkeypatch.setattr(resources, "_CGROUP", Path("groups"))
    monkeypatch.setattr(resources, "_MEMBERSHIP", Path("membership"))
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert (resources.free_memory(), resources.cores()) == (4000, 3)


def test_an_open_tensorboard_follows_a_run_that_is_sent_from_a_node():
    train("node")
    node, home = RunFolder(Path("node")), RunFolder(Path("home"))
    files = node.pack()
    [events] = [name for name in files if name.startswith("events")]
    home.unpack(files | {events: files[events][:100]})
    with Path("home", events).open("rb") as held:  # As TensorBoard's default loader holds it.
        home.unpack(files)
        assert held.read() == files[events]
    resume("node", steps=400)
    home.unpack(node.pack())
    assert home.pack() == node.pack()


ORPHAN_ON_WINDOWS = """
import errno, pathlib, pickle, sys, types
from rl_dropout.comparison.workers import process

def closed(*_):
    raise OSError(errno.EINVAL, "Invalid argument")

def carry_out_packed(*_):
    yield 0.5, 0
    pathlib.Path("saved").touch()
    raise KeyboardInterrupt

pickle.dump = closed
sys.modules["rl_dropout.comparison.workers.jobs"] = sys.modules[__name__]
sys.modules["rl_dropout.storage.run_folder"] = types.SimpleNamespace(Failure=None)
process.main()
"""


def test_a_worker_that_cannot_reply_still_saves():
    arguments = [sys.executable, "-c", ORPHAN_ON_WINDOWS]
    with subprocess.Popen(arguments, stdin=subprocess.PIPE) as worker:
        pickle.dump(b"job", worker.stdin)
        worker.stdin.flush()
        assert worker.wait() == 0
    assert Path("saved").exists()


TALKER = """
import pathlib, sys
from rl_dropout.cli.command import command

@command
def main(_):
    print("a line" * int(sys.argv[1]))
    pathlib.Path("saved").touch()

sys.exit(main())
"""


@pytest.mark.parametrize("length", ["1", "10000"])
def test_a_command_whose_reader_has_left_ends_its_work_quietly(length):
    reading, writing = os.pipe()
    os.close(reading)
    arguments = [sys.executable, "-c", TALKER, length]
    ended = subprocess.run(arguments, stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (ended.returncode, ended.stderr, Path("saved").exists()) == (0, b"", True)


def test_a_broken_pipe_in_the_users_code_is_not_hidden():
    def main(_):
        raise BrokenPipeError(errno.EPIPE, "The simulator has gone")

    with pytest.raises(BrokenPipeError):
        command(main)([])
