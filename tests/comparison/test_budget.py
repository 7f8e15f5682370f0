from pathlib import Path
from types import SimpleNamespace

import pytest
from support import compare

from rl_dropout import UserError
from rl_dropout.comparison import budget


def test_short_memory_means_fewer_workers_and_then_a_refusal(monkeypatch):
    monkeypatch.setattr(budget, "free_memory", lambda: 4e9)
    assert budget.workers_that_fit(1e9, wanted=8) == 2
    assert budget.workers_that_fit(1e6, wanted=3) == 3
    with pytest.raises(UserError, match=r"needs about 4\.4 GB"):
        budget.workers_that_fit(4e9, wanted=1)


def test_checkpoints_that_would_not_fit_the_disk_are_refused(monkeypatch, started):
    monkeypatch.setattr(budget.shutil, "disk_usage", lambda path: SimpleNamespace(free=100))
    with pytest.raises(UserError, match="The checkpoints of these 4 runs"):
        compare(policies=["greedy", "thompson"], seeds=2)
    assert started == []
    assert not Path("study/greedy").exists()
