"""Locks that a fork waits for, so that a child never inherits one that is held."""

import os
import threading
import weakref
from typing import Any

_LOCKS: weakref.WeakSet[Any] = weakref.WeakSet()
_MAKING = threading.RLock()
_held: list[Any] = []


def new_lock() -> threading.RLock:
    with _MAKING:
        _LOCKS.add(lock := threading.RLock())
    return lock


def _hold_all() -> None:
    _MAKING.acquire()
    _held[:] = [_MAKING, *_LOCKS]
    for lock in _held[1:]:
        lock.acquire()


def _release_all() -> None:
    while _held:
        _held.pop().release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_hold_all, after_in_parent=_release_all, after_in_child=_release_all)
