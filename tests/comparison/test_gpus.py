"""A study on several GPUs, with stand-ins for them."""

import io
from types import SimpleNamespace

import pytest
import torch
from support import QUICK, compare, config_of

from rl_dropout import UserError
from rl_dropout.comparison.preflight import Preflight
from rl_dropout.comparison.settings import Study
from rl_dropout.comparison.workers import gpus, local_pool


def plan(memory, wants_gpu=True):
    return SimpleNamespace(gpu_memory=memory, wants_gpu=wants_gpu, config=config_of())


@pytest.fixture
def free(monkeypatch):
    """The free bytes of each GPU."""
    found = {}
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(gpus, "_survey", lambda: found)
    return found


def test_workers_take_the_gpus_in_turns_while_the_largest_run_fits(free):
    free |= {"0": 3e9, "1": 1e9, "2": 8e9, "3": 5e9}
    assert gpus.gpus_for_workers([plan(0), plan(1e9), plan(9e9, False)]) == list("023232")
    assert gpus.gpus_for_workers([plan(0, False)]) == []
    with pytest.raises(UserError, match=r"10\.0 GB on a GPU.* 7\.2 GB.*--device cpu"):
        gpus.gpus_for_workers([plan(9e9)])


def test_a_study_starts_no_more_workers_than_its_gpus_hold(free, monkeypatch):
    def pool(*arguments):
        raise InterruptedError(*arguments)

    free |= {"0": 1.5e9, "1": 2.5e9}
    monkeypatch.setattr("rl_dropout.comparison.compare.LocalPool", pool)
    with pytest.raises(InterruptedError) as stop:
        compare(policies=["greedy"], device="cuda", workers=8)
    assert stop.value.args == (3, ["0", "1", "1"])


def test_a_study_without_a_usable_gpu_says_so_or_is_refused(free, monkeypatch, caplog):
    monkeypatch.setattr(gpus, "why_unusable", lambda _: "it is too old")
    assert gpus.gpus_for_workers([plan(0)]) == []
    assert "The runs take the CPU, as it is too old." in caplog.text
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(UserError, match="finds none"):
        compare(policies=["greedy"], device="cuda")


def test_the_memory_on_a_gpu_grows_with_the_batch_and_not_the_replay():
    def memory(**settings):
        config = config_of(env="CartPole-v1", **QUICK | settings)
        return Preflight(Study(), is_local=False).plan_of(config).gpu_memory

    assert memory(replay_size=10_000) == memory() < memory(batch_size=16)


def test_gpus_keep_the_names_that_the_job_was_given(monkeypatch):
    def memory(index):
        if index == 2:
            raise RuntimeError("CUDA error: out of memory")
        return 7, 9

    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,GPU-8f,3")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)
    monkeypatch.setattr(torch.cuda, "mem_get_info", memory)
    monkeypatch.setattr(gpus, "why_unusable", lambda device: "too old" * (device == "cuda:0"))
    assert gpus._free_bytes() == {"GPU-8f": 7, "3": 0}


def test_the_survey_finds_no_gpu_that_is_hidden(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert gpus._survey() == {}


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
