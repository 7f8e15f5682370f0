"""What every demo shows and leaves behind: a progress bar, a figure and its numbers."""

import contextlib
import json
import logging
import os
import warnings
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn

from rl_dropout.errors import UserError
from rl_dropout.files import make_writable_folder, replacing, write_text

BLUE, ORANGE, GREY = "#1f63b5", "#d9600f", "#8a8a8a"
STYLE: dict[Any, Any] = {
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "figure.constrained_layout.use": True,
    "font.size": 9,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # Many journals refuse the default Type 3 fonts.
    "savefig.dpi": 150,
    "text.parse_math": False,  # A column may well be called "cost in $".
    "text.usetex": False,
}
SUFFIXES = ("json", "png", "pdf")

Save = Callable[[Mapping[str, Any], Figure], None]
Advance = Callable[[float], None]


@contextlib.contextmanager
def results(folder: Path, name: str, settings: Mapping[str, Any]) -> Iterator[Save]:
    """Claim `name`.json, .png and .pdf in `folder`. Saving again replaces this run's own files."""
    paths = {suffix: folder / f"{name}.{suffix}" for suffix in SUFFIXES}

    def save(numbers: Mapping[str, Any], figure: Figure) -> None:
        text = json.dumps({"settings": settings, **numbers}, indent=2, default=str)
        write_text(paths["json"], f"{text}\n")
        for suffix in ("png", "pdf"):
            _save_figure(figure, paths[suffix])

    new_folders = [path for path in (folder, *folder.parents) if not os.path.lexists(path)]
    try:
        make_writable_folder(folder)
        for path in paths.values():
            if path.exists():
                raise UserError(f"{path} already exists. Move it, or choose another --out.")
        with matplotlib.rc_context(STYLE):
            yield save
    finally:
        for path in new_folders:
            with contextlib.suppress(OSError):
                path.rmdir()  # It succeeds only where a failed run left nothing.


@contextlib.contextmanager
def progress(description: str, total: float) -> Iterator[Advance]:
    columns = (*Progress.get_default_columns(), TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task(description, total=total)
        yield lambda amount: bar.advance(task, amount)


def _save_figure(figure: Figure, path: Path) -> None:
    with replacing(path) as file, warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", "Glyph")
        figure.savefig(file, format=path.suffix[1:])
    if path.suffix == ".png" and any("Glyph" in str(warning.message) for warning in caught):
        logging.getLogger(__name__).info(
            "The figure's font lacks some letters. Set font.family in a matplotlibrc file."
        )
