"""Starting worker processes. This imports nothing slow, so they can start before their parent."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Iterator

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
_OWN_GROUP_ON_WINDOWS = getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0)

Worker = subprocess.Popen[bytes]
_early: list[tuple[Worker, dict[str, str]]] = []  # Each with its environment variables.


def _variables() -> dict[str, str]:
    search_path = os.pathsep.join(entry or os.curdir for entry in sys.path)
    return ONE_THREAD | {"PYTHONPATH": search_path}


def _start(variables: dict[str, str]) -> Worker:
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "rl_dropout.comparison.workers.process"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | variables,
        start_new_session=True,  # Ctrl-C reaches the parent alone, which winds all down.
        creationflags=_OWN_GROUP_ON_WINDOWS,
    )


def new_worker(gpu: dict[str, str]) -> Worker:
    """An early one serves only if no GPU and no module of the user's has come up since."""
    variables = _variables() | gpu
    return _early.pop()[0] if _early and _early[-1][1] == variables else _start(variables)


@contextlib.contextmanager
def early_workers(count: int) -> Iterator[None]:
    """They import torch while this process does."""
    if "torch" not in sys.modules:
        _early.extend((_start(_variables()), _variables()) for _ in range(count))
    try:
        yield
    finally:
        while _early:
            with _early.pop()[0] as unused:
                unused.kill()
