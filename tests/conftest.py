import gc
import os
import sys
from dataclasses import replace
from pathlib import Path

import hypothesis
import pytest
import threadpoolctl
import torch
from PIL import Image

from rl_dropout import figures
from rl_dropout.comparison.report import behaviour, overview, publish
from rl_dropout.comparison.report.blocks import Text
from rl_dropout.comparison.workers import jobs
from rl_dropout.config import user_modules
from rl_dropout.resources import collect_rarely
from rl_dropout.storage.run_folder import Failure
from rl_dropout.training import run

os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
torch.set_num_threads(1)
threadpoolctl.threadpool_limits(1, "blas")
collect_rarely()
# No deadline: an example may be the one that compiles.
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25)
hypothesis.settings.load_profile("seeded")


def pytest_collection_finish():
    gc.freeze()  # Or every full collection walks all of torch's and SciPy's objects.


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())  # Importing a user's module adds this folder.
    yield
    for name in user_modules.imported_modules():  # The next test may write another of its name.
        if Path(sys.modules[name].__file__).is_relative_to(tmp_path):
            del sys.modules[name]


@pytest.fixture(autouse=True)
def no_waiting_for_the_disk(monkeypatch):
    """It takes a tenth of the time, and only a power cut could tell."""
    monkeypatch.setattr(os, "fsync", lambda file: None)


@pytest.fixture(autouse=True)
def short_random_play(monkeypatch):
    monkeypatch.setattr("rl_dropout.comparison.floor.STEPS", 2000)


@pytest.fixture(autouse=True)
def blank_figures(request, monkeypatch):
    """Rendering is slow. A test that looks at a figure is marked `figures`."""
    if not request.node.get_closest_marker("figures"):
        blank = Image.new("RGB", (1, 1))
        monkeypatch.setattr(figures, "save", lambda _, path: blank.save(path, "PNG"))
        monkeypatch.setattr(run, "draw_run", lambda folder, *_: blank.save(folder.figure))
        monkeypatch.setattr(publish, "write_coverage", lambda *_: None)
        monkeypatch.setattr(publish, "write_curves", lambda *_: Text("The curves"))
        monkeypatch.setattr(overview, "write_curves_by_task", lambda *_: [])
        monkeypatch.setattr(behaviour, "_recording", lambda *_: [])
        packed = jobs.Job.packed  # A worker draws only the runs that are reported.
        monkeypatch.setattr(
            jobs.Job, "packed", lambda job: packed(replace(job, plan=job.plan.unreported()))
        )


@pytest.fixture(scope="session")
def lazy_device():
    import torch._lazy.ts_backend

    torch._lazy.ts_backend.init()
    return torch.device("lazy")


@pytest.fixture
def started(monkeypatch):
    """Runs jobs in this process, which saves starting workers. Lists the folders of those run."""
    folders = []

    class InProcess:
        slots = 1

        def __init__(self, workers, gpus):
            self.close = lambda: None

        def run(self, job, report):
            if "random-floor" not in job.folder.path.parts:
                folders.append(str(job.folder.path))
            try:
                list(jobs.carry_out(job, job.folder, lambda share: False))
            except (Exception, SystemExit) as error:
                return Failure.of(error)

    monkeypatch.setattr("rl_dropout.comparison.compare.LocalPool", InProcess)
    return folders
