"""What all figures share: their look, their step axis, and saving them."""

import functools
import io
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from rl_dropout.files import replacing

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

CURVE_LABELS = {
    "average_reward": "Average reward (last 1,000 steps)",
    "episode_return": "Episode return (trailing mean)",
    "score": "Score",
    "regret": "Cumulative regret",
    "coverage": "Cells visited",
}
FONT = "DejaVu Sans"
BULKY = "bulky"  # The id of an artist that has many points, and need not be sharp.


def plain(text: str) -> str:
    """Keep matplotlib from reading a user's text as mathematics, or as a hidden label."""
    escaped = text.replace("$", r"\$")
    return "\N{ZERO WIDTH SPACE}" + escaped if text.startswith("_") else escaped


def new_figure(width: float = 8, height: float = 4.6) -> "Figure":
    from matplotlib.figure import Figure  # Slow to import, and not needed until a run ends.

    return Figure(figsize=(width, height), dpi=120, layout="constrained")


def tidy(axes: "Axes") -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="0.9")
    axes.set_axisbelow(True)


def new_axes(title: str, x_label: str, y_label: str) -> "Axes":
    axes = new_figure().subplots()
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.set_title(plain(title), loc="left")
    tidy(axes)
    return axes


def step_axis(axes: "Axes", curve: str, steps: int, burn_in: int) -> None:
    """Logarithmic without episodes, as in the 2015 figure."""
    from matplotlib.ticker import EngFormatter

    if curve == "average_reward":
        start = max(100, min(burn_in, steps) / 3)  # Or the burn-in would fill the axis.
        axes.set(xscale="log", xlim=(start, steps) if steps > 200 else (max(steps, 1) / 2, 200))
    else:
        axes.set_xlim(0, max(steps, 1))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    if burn_in > 100:
        first = axes.get_xlim()[0]
        axes.axvspan(first, burn_in, color="0.5", alpha=0.15, linewidth=0, label="random burn-in")


def save_with_legend(axes: "Axes", path: Path) -> None:
    figure = axes.get_figure(root=True)
    assert figure
    if labels := axes.get_legend_handles_labels()[1]:
        columns = max(1, min(len(labels), 100 // (max(map(len, labels)) + 8)))
        figure.legend(loc="outside lower center", ncols=columns, frameon=False)
    save(figure, path)


def save(figure: "Figure", path: Path) -> None:
    with replacing(path) as file:
        _write(figure, file, path.suffix[1:])


def svg(figure: "Figure") -> bytes:
    """For a page. Its bulky parts become pixels, so that more seeds do not make it larger."""
    for part in figure.findobj(lambda artist: artist.get_gid() == BULKY):
        part.set(rasterized=True, gid=None)
    file = io.BytesIO()
    _write(figure, file, "svg", metadata={"Date": None})
    return file.getvalue()


def _write(figure: "Figure", file: BinaryIO, kind: str, **options: Any) -> None:
    import matplotlib
    from matplotlib.text import Text

    for text in figure.findobj(Text):
        if not text.get_text().isascii():
            text.set_fontfamily(_installed_fonts())
    if layout := figure.get_layout_engine():  # savefig would draw all twice to do this.
        layout.execute(figure)
        figure.set_layout_engine(None)
    # Publishers refuse the Type 3 fonts that a PDF would otherwise have.
    with matplotlib.rc_context({"pdf.fonttype": 42, "svg.fonttype": "none"}):
        figure.savefig(file, format=kind, dpi=figure.dpi, **options)


@functools.cache
def _installed_fonts() -> list[str]:
    """Ours first. matplotlib takes each letter from the first font that has it."""
    from matplotlib.font_manager import fontManager

    # It warns of a family that has no regular face.
    regular = [font for font in fontManager.ttflist if (font.weight, font.style) == (400, "normal")]
    names = {font.name for font in regular if Path(font.fname).exists()}
    return [FONT, *sorted(name for name in names if "Last Resort" not in name)]
