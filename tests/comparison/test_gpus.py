"""A study on several GPUs, with stand-ins for them."""

import io
from types import SimpleNamespace

import pytest
import torch
from support import compare

from rl_dropout import UserError
from rl_dropout.comparison.workers import local_pool


@pytest.mark.parametrize(
    ("visible", "expected"), [("", ["0", "1", "0"]), ("5, GPU-8f", ["5", "GPU-8f", "5"])]
)
def test_workers_take_the_gpus_in_turns_by_their_names(visible, expected, monkeypatch):
    def pool(*arguments):
        raise InterruptedError(*arguments)

    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr("rl_dropout.comparison.compare.LocalPool", pool)
    for device, gpus in (("cuda", expected), ("auto", [])):  # Its network is small.
        with pytest.raises(InterruptedError) as stop:
            compare(policies=["greedy"], device=device, workers=3)
        assert stop.value.args == (3, gpus)


def test_a_study_on_a_gpu_that_is_missing_is_refused(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(UserError, match="finds none"):
        compare(policies=["greedy"], device="cuda")


def test_a_worker_that_dies_leaves_its_gpu_to_the_next(monkeypatch):
    given = []

    class Dying:
        def __init__(self, command, env, **_):
            given.append(env["CUDA_VISIBLE_DEVICES"])
            self.stdin, self.stdout, self.wait = io.BytesIO(), io.BytesIO(), lambda: 1

    monkeypatch.setattr(local_pool.subprocess, "Popen", Dying)
    pool = local_pool.LocalPool(3, ["4", "6", "4"])
    pool._take_worker()  # It stays busy.
    for _ in range(2):
        assert "status 1" in pool.run(SimpleNamespace(packed=bytes), print).cause
    assert given == ["4", "6", "6"]


def test_rocm_gets_its_own_variable(monkeypatch):
    monkeypatch.setenv("HIP_VISIBLE_DEVICES", "2,3")
    monkeypatch.setattr(torch.version, "hip", "6.4")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    assert local_pool.gpus_for_workers([SimpleNamespace(wants_gpu=True)], 2) == ["2", "3"]
    assert local_pool._gpu_variable() == "HIP_VISIBLE_DEVICES"


def test_a_study_says_which_runs_could_not_use_the_gpu(monkeypatch, started):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr("rl_dropout.learning.devices.LARGE_NETWORK", 1)
    monkeypatch.setattr("rl_dropout.learning.devices.why_unusable", {"cuda": "it is busy"}.get)
    report = (compare(policies=["greedy"], device="auto").folder / "report.md").read_text()
    assert "It ran on the CPU" in report
