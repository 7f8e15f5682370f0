"""Turning Ctrl-C and SIGTERM into a request to stop at a safe point."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from dataclasses import dataclass


class Interrupted(KeyboardInterrupt):
    """Work was stopped by a signal, and is saved. The message says how to go on."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.exit_status = 128 + signal_number


@dataclass
class StopRequest:
    signal_number: int = 0


@contextlib.contextmanager
def deferred_signals() -> Iterator[StopRequest]:
    """A second signal stops at once, for an environment that hangs or a long evaluation."""
    request = StopRequest()

    def handle(number: int, frame: object) -> None:
        if request.signal_number:
            raise KeyboardInterrupt("Interrupted twice, so stopped at the last checkpoint.")
        request.signal_number = number
        signal.signal(signal.SIGTERM, signal.SIG_DFL)  # No code can catch or delay this.

    is_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if is_main else ()
    previous = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield request
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler or signal.SIG_DFL)
