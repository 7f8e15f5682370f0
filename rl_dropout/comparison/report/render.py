"""A report as Markdown, as a page, and in a terminal. A user's text stays text in each."""

import base64
import functools
import io
import re
import textwrap
from pathlib import Path

import jinja2
import rich.box
import rich.console
import rich.table
import rich.text
from PIL import Image

from rl_dropout.comparison.report.blocks import Block, Code, Items, Picture, Report, Table, Text
from rl_dropout.files import write_text
from rl_dropout.storage.study_folder import PAGE, REPORT

SCREEN_LINES = 20
WEBP_SIDE = 16_383  # The most pixels that the format allows.
KEPT_COLUMNS = 4  # The names, the runs and both answers.


def write_report(report: Report, out: Path) -> None:
    write_text(out / REPORT, markdown(report))
    write_text(out / PAGE, _template("page.html").render(report=report))


def markdown(report: Report) -> str:
    parts = [f"# {_escaped(report.title)}"]
    for section in report.sections:
        parts += [f"## {_escaped(section.heading)}", *map(_block_in_markdown, section.blocks)]
    return "\n\n".join(filter(None, parts)) + "\n"


def _block_in_markdown(block: Block) -> str:
    match block:
        case Text(text, is_lead):
            return f"**{_escaped(text)}**" if is_lead else _escaped(text)
        case Items(texts, are_cautions, links):
            return "\n".join(
                f"- {'Note: ' * are_cautions}{_escaped(text)}"
                + (f" [More]({links[text]})" if text in links else "")
                for text in texts
            )
        case Table(rows):
            header, *body = (f"| {' | '.join(map(_escaped, row))} |" for row in rows)
            return "\n".join([header, "|" + "---|" * len(rows[0]), *body])
        case Picture(file, caption):
            return f"![{_escaped(caption)}]({file.name})\n\n{_escaped(caption)}"
        case Code(text):
            fence = max(["``", *re.findall("`+", text)], key=len) + "`"
            return f"{fence}\n{text.rstrip()}\n{fence}"


def _escaped(text: str) -> str:
    text = re.sub(r"([\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", " ".join(text.split()))
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def notebook(report: Report) -> str:
    """The advice and the results, without the page's style."""
    return _template("notebook.html").render(report=report)


@functools.cache
def _template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"kind": lambda block: type(block).__name__, "inline": _inline}
    return environment.get_template(name)


def _inline(image: Path | bytes) -> str:
    """A picture's file, or an SVG, as an address that holds it."""
    kind, content = ("webp", _as_webp(image)) if isinstance(image, Path) else ("svg+xml", image)
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _as_webp(path: Path) -> bytes:
    """A figure is then a third of its size."""
    if path.suffix == ".webp":
        return path.read_bytes()
    file = io.BytesIO()
    with Image.open(path) as picture:
        picture.thumbnail((WEBP_SIDE, WEBP_SIDE))
        picture.save(file, "WEBP", quality=70, method=2)
    return file.getvalue()


def terminal(report: Report, console: rich.console.Console, page: Path, next_steps: str) -> str:
    """The advice and the first table, and then as many cautions and findings as fit on a screen."""

    def wrapped(text: str) -> list[str]:
        return textwrap.wrap(text, console.width, subsequent_indent="  ", break_on_hyphens=False)

    opening, results = (section.blocks for section in report.sections[:2])
    lines = [line for block in opening if isinstance(block, Text) for line in wrapped(block.text)]
    table = next(block for block in results if isinstance(block, Table))
    lines += ["", *_table_lines(table, console), ""]

    lists = [block for block in reversed(opening) if isinstance(block, Items)]
    unshown = 0
    for items in lists:
        for text in items.texts:
            more = wrapped("Note: " * items.are_cautions + text)
            if len(lines) + len(more) + 2 <= SCREEN_LINES:
                lines += more
            else:
                unshown += items.are_cautions
    rest = f", with {unshown} more {'notes' if unshown > 1 else 'note'} to read," if unshown else ""
    return "\n".join([*lines, f"The report{rest} is {page}", next_steps]).rstrip()


def _table_lines(table: Table, console: rich.console.Console) -> list[str]:
    """The last columns are left to the report, if they would make the rows wrap."""
    drawn = rich.table.Table(
        box=rich.box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True
    )
    header, *body = table.rows
    for heading in header:
        drawn.add_column(rich.text.Text(heading), overflow="fold")
    for row in body:
        drawn.add_row(*map(rich.text.Text, row))
    unlimited = console.options.update_width(10 * console.width)
    while (
        drawn.columns[KEPT_COLUMNS:]
        and console.measure(drawn, options=unlimited)[1] > console.width
    ):
        drawn.columns.pop()
    with console.capture() as captured:
        console.print(drawn)
    return [line.rstrip() for line in captured.get().splitlines()]
