"""The decorator for compiled functions, with a cache that cannot go stale or fail to open."""

import contextlib
import functools
import hashlib
import logging
import os
import tempfile
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import caching, event

Function = TypeVar("Function", bound=Callable[..., Any])

# Without numba's runtime, no array is reference-counted, and none can be made.
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}


@functools.cache
def _cache_folder() -> Path | None:
    """The first writable place, under a name that changes with this package's source.

    numba only notices edits to a function's own file. So a kernel may call kernels of its own
    file and of this package, and no others.
    """
    here = Path(__file__).parent
    sources = b"".join(path.read_bytes() for path in sorted(here.glob("*.py")))
    name = f"rl-dropout-{hashlib.sha256(sources).hexdigest()[:12]}"
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    for root in (os.environ.get("NUMBA_CACHE_DIR"), here / "__pycache__", user_cache):
        if not root or str(root).startswith("~"):  # No home folder.
            continue
        folder = Path(root, name)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
        except OSError:
            continue
        return folder
    return None


def inner_kernel(function: Function, **options: Any) -> Function:
    """One that only kernels can call. Without a way in from Python, it compiles far sooner."""
    options = _OPTIONS | {"no_cpython_wrapper": True} | options
    return cast(Function, numba.njit(**options)(function))


def reordering_kernel(function: Function) -> Function:
    """An inner kernel whose sums may be taken in any order, so that they vectorise."""
    return inner_kernel(function, fastmath={"reassoc", "contract"})


def inlined_kernel(function: Function) -> Function:
    """One that mostly calls others, which numba would optimise again at each level."""
    return cast(Function, numba.njit(error_model="numpy", inline="always")(function))


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    def save_overload(self, signature: Any, compiled: Any) -> None:
        # numba numbers its files from 1, so two processes could each index the other's code.
        self._cache_file._data_name_pattern = f"{uuid.uuid4().hex}.nbc"
        with contextlib.suppress(OSError):  # A full disk only costs the next run a compilation.
            super().save_overload(signature, compiled)


def kernel(function: Function, **options: Any) -> Function:
    """Compile `function` on its first call. There are no bounds checks: validate outside."""
    compiled = numba.njit(**_OPTIONS | options)(function)
    if folder := _cache_folder():
        users_folder, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
        with contextlib.suppress(RuntimeError):  # There is no room for its own subfolder.
            compiled._cache = _Cache(function)
        numba.config.CACHE_DIR = users_folder
    return cast(Function, compiled)


def allocating_kernel(function: Function) -> Function:
    """One that makes arrays, and so needs numba's runtime."""
    return kernel(function, _nrt=True)


def allocating_inner_kernel(function: Function) -> Function:
    return inner_kernel(function, _nrt=True)


def typed_like(function: Function, *examples: Any) -> Function:
    """A kernel for arguments of just these types. Calling it skips working out their types."""
    signature = tuple(map(numba.typeof, examples))
    return cast(Function, cast(Any, function).compile(signature))


def constants(count: int) -> list[int]:
    """0, 1, 2, ... as NumPy integers. For each plain one, numba would compile a kernel anew."""
    return list(np.arange(count, dtype=np.int64))


@functools.cache
def _announce_once() -> None:
    outlook = "Later runs use the cache." if _cache_folder() else "Set NUMBA_CACHE_DIR to keep it."
    logging.getLogger(__name__).info("Compiling for this machine. %s", outlook)


class _CompileNotice(event.Listener):  # type: ignore[misc]
    def on_start(self, compilation: Any) -> None:
        if compilation.data["dispatcher"].py_func.__module__.startswith("rl_dropout."):
            _announce_once()

    def on_end(self, compilation: Any) -> None:
        """Only the start is of interest."""


event.register("numba:compile", _CompileNotice())
