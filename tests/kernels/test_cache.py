import errno
import os
from pathlib import Path

import pytest

from rl_dropout.kernels import jit


def doubled(x):
    return 2 * x


@pytest.fixture(autouse=True)
def own_cache(monkeypatch, tmp_path):
    monkeypatch.setattr(jit, "_cache_folder", lambda: tmp_path)


@pytest.mark.parametrize("refused", ["replace", "makedirs"])
def test_a_kernel_runs_in_a_home_that_is_over_its_quota(refused, monkeypatch):
    def over_quota(*_, **__):
        raise OSError(errno.EDQUOT, "Disk quota exceeded")

    monkeypatch.setattr(os, refused, over_quota)
    assert jit.kernel(doubled)(2) == 4


def test_two_first_compilations_do_not_cross_their_entries():
    """As on two CPUs: each finds no index, and the first to write its code is the last to index."""
    jit.kernel(doubled)(1)
    [index] = Path().rglob("*.nbi")
    of_the_first = index.read_bytes()
    index.unlink()
    jit.kernel(doubled)(1.5)
    index.write_bytes(of_the_first)
    later = jit.kernel(doubled)
    assert type(later(1)) is int
    assert later.stats.cache_hits and not later.stats.cache_misses
