import os
import sys

import hypothesis
import pytest
import torch

from rl_dropout.comparison.workers import jobs
from rl_dropout.storage.run_folder import Failure

os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
torch.set_num_threads(1)
# No deadline: an example may be the one that compiles.
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())  # Importing a user's module adds this folder.


@pytest.fixture(autouse=True)
def short_random_play(monkeypatch):
    monkeypatch.setattr("rl_dropout.comparison.floor.STEPS", 2000)


@pytest.fixture
def started(monkeypatch):
    """Runs jobs in this process, which saves starting workers. Lists the folders of those run."""
    folders = []

    class InProcess:
        slots = 1

        def __init__(self, workers):
            self.close = lambda: None

        def run(self, job, report):
            if "random-floor" not in job.folder.path.parts:
                folders.append(str(job.folder.path))
            try:
                list(jobs.carry_out(job, job.folder, bool))
            except (Exception, SystemExit) as error:
                return Failure.of(error)

    monkeypatch.setattr("rl_dropout.comparison.compare.LocalPool", InProcess)
    return folders
