"""Saying how long a study will take, from the pace of its runs so far."""

import logging
import time

FIRST_AFTER, AGAIN_AFTER = 5, 120  # Seconds.

logger = logging.getLogger(__name__)


class Forecast:
    """Work is counted in steps. A run that ends early has done all of its own."""

    def __init__(self, steps: float, may_end_sooner: bool) -> None:
        self._left, self._done, self._may_end_sooner = steps, 0.0, may_end_sooner
        self._started: float | None = None
        self._next_at, self._said_total = FIRST_AFTER, 0.0

    def skip(self, steps: float) -> None:
        """For runs that had finished before."""
        self._left -= steps

    def advance(self, steps: float) -> None:
        self._left -= steps
        if self._started is None:  # The first progress includes the workers' start.
            self._started = time.monotonic() if steps else None
            return
        self._done += steps
        elapsed = time.monotonic() - self._started
        if elapsed < self._next_at or self._done <= 0 or self._left <= 0:
            return
        left = self._left * elapsed / self._done
        if not 2 / 3 < self._said_total / (elapsed + left) < 3 / 2:
            bound = "up to " if self._may_end_sooner else ""
            logger.info("Estimated time left, at the pace so far: %s%s.", bound, _in_words(left))
            self._next_at, self._said_total = int(elapsed) + AGAIN_AFTER, elapsed + left


def _in_words(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
