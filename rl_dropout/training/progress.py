"""Progress bars, on stderr."""

import importlib.util
import itertools
from collections import deque

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

from rl_dropout.storage.logs import LOG_EVERY
from rl_dropout.training.session import Session


def progress_bar(is_shown: bool) -> Progress:
    """Its tasks need a `status` field."""
    # In a notebook rich can only update a bar through ipywidgets.
    in_notebook = None if importlib.util.find_spec("ipywidgets") else False
    return Progress(
        BarColumn(bar_width=20),
        TextColumn("{task.fields[status]}", markup=False),
        TimeRemainingColumn(elapsed_when_finished=True),
        console=Console(stderr=True, force_jupyter=in_notebook),
        refresh_per_second=4,
        redirect_stdout=False,
        disable=not is_shown,
    )


def train_with_bar(session: Session, is_shown: bool) -> None:
    tracker, steps = session.lead.tracker, iter(session)
    with progress_bar(is_shown) as bar:
        task = bar.add_task("", total=1, status="starting")

        def show() -> None:
            rate, value = tracker.step / session.seconds, getattr(tracker, tracker.curve)
            figure = "" if value is None else f"{tracker.curve.replace('_', ' ')} {value:.3f}"
            status = f"step {tracker.step:,}  {figure}  {rate:,.0f} steps/s"
            bar.update(task, completed=session.lead.share_done, status=status)

        def show_now_and_then() -> bool:
            if tracker.step % LOG_EVERY == 1:
                show()
            return False

        session.lend(should_stop=show_now_and_then)
        stride = 1
        while deque(itertools.islice(steps, stride), maxlen=1):
            show()
            stride = max(1, int(tracker.step / session.seconds / 10))
