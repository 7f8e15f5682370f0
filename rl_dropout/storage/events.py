"""TensorBoard events. They are derived from the CSV files, and written anew on a resume."""

import contextlib
import math
import textwrap
import time
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from PIL import Image
from tensorboard.compat.proto import event_pb2
from tensorboard.summary.writer.record_writer import RecordWriter
from torch.utils.tensorboard import summary

EVENT_FILES = "events.out.tfevents.*.rl-dropout"
_TAGS = {
    "average_reward": "reward/average",
    "episode_return": "reward/episode_return",
    "greedy_average_reward": "greedy/average_reward",
    "greedy_episode_return": "greedy/episode_return",
    "success": "reward/success",
    "greedy_success": "greedy/success",
    "regret": "reward/regret",
    "loss": "learning/loss",
    "q_value": "learning/q_value",
    "episode_length": "reward/episode_length",
}
_CURVES = ("average_reward", "episode_return")
# TensorBoard opens on the group that sorts first, so the curves are repeated in this one.
_FIRST_GROUP = "at_a_glance"
_LOG_STEPS = "log axis (3,000 = 10³, 4,000 = 10⁴)"  # First, as a long title is cut short.


def tag_of(column: str) -> str:
    names_its_group = "/" in column
    return column if names_its_group else _TAGS.get(column, f"exploration/{column}")


def shown_steps(total: int, spacing: int) -> set[int]:
    """Under 1,000 multiples of `spacing`, dense at the start.

    Of any more points TensorBoard would keep a random 1,000, and so lose the early steps.
    """
    rows = max(total // spacing, 1)
    chosen = np.concatenate([np.geomspace(1, rows, 250), np.linspace(1, rows, 250)])
    return {int(row) * spacing for row in chosen.round()}


class Board:
    """Writes in the caller's thread, so that a full disk is an ordinary error there."""

    def __init__(self, folder: Path, kind: str, tags: Mapping[str, str] | None = None) -> None:
        """Of a "run" or a whole "policy". `tags` are for columns that do not have the usual."""
        self._kind, self._tags = kind, tags or {}
        folder.mkdir(parents=True, exist_ok=True)
        for earlier in folder.glob(EVENT_FILES):
            earlier.write_bytes(b"")  # TensorBoard's Python loader freezes if its file is removed.
        self._file = (folder / EVENT_FILES.replace("*", f"{time.time():.6f}")).open("wb")
        self._records = RecordWriter(self._file)
        self._last_log_steps: dict[str, int] = {}
        self._write(0, file_version="brain.Event:2")
        # As purge_step=0: a TensorBoard that is already open forgets the earlier file.
        self._write(0, session_log=event_pb2.SessionLog(status=event_pb2.SessionLog.START))

    def _write(self, step: int, **content: object) -> None:
        event = event_pb2.Event(wall_time=time.time(), step=step, **content)
        self._records.write(event.SerializeToString())

    def scalars(self, step: int, values: Mapping[str, float]) -> None:
        if tagged := [{"tag": tag, "simple_value": value} for tag, value in values.items()]:
            self._write(step, summary={"value": tagged})

    def row(self, step: int, columns: Mapping[str, float | None]) -> None:
        known = {
            name: value
            for name, value in columns.items()
            if value is not None and not math.isnan(value) and name not in ("step", "total_reward")
        }
        self.scalars(step, {self._tags.get(name) or tag_of(name): known[name] for name in known})
        # TensorBoard has no logarithmic step axis, so the logarithm is logged as the step.
        log_step = round(1000 * math.log10(step))
        for name in [name for name in _CURVES if name in known]:
            title = f"{name.replace('_', ' ')} by {self._kind}"
            self.scalars(step, {f"{_FIRST_GROUP}/{title}": known[name]})
            if log_step > self._last_log_steps.get(name, -1):
                self._last_log_steps[name] = log_step
                tags = f"{tag_of(name)}_vs_1000_log10_step", f"{_FIRST_GROUP}/{_LOG_STEPS}: {title}"
                self.scalars(log_step, dict.fromkeys(tags, known[name]))

    def text(self, tag: str, text: str) -> None:
        self._write(0, summary=summary.text(tag, textwrap.indent(text, "    ")))

    def image(self, tag: str, step: int, png: Path) -> None:
        with Image.open(png) as picture:
            self._write(step, summary=summary.image(tag, np.array(picture), dataformats="HWC"))

    def band(self, title: str, *middle_low_and_high: str) -> None:
        """Show three tags as a line with a margin, under Custom Scalars."""
        layout = {"comparison": {title: ["Margin", middle_low_and_high]}}
        self._write(0, summary=summary.custom_scalars(layout))

    def flush(self) -> None:
        self._file.flush()

    def close(self) -> None:
        with contextlib.suppress(OSError):  # The events can always be derived again.
            self._file.close()
