"""Tables of plain text, written as Markdown, as CSV or to the terminal. Text stays text."""

import csv
import io
import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rich import box
from rich.table import Table
from rich.text import Text

from rl_dropout.files import write_text

Rows = Sequence[Sequence[str]]  # The first row is the header.


def escaped(text: str) -> str:
    text = re.sub(r"([\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", " ".join(text.split()))
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def markdown(rows: Rows) -> str:
    lines = [f"| {' | '.join(map(escaped, row))} |" for row in rows]
    return "\n".join([lines[0], "|" + "---|" * len(rows[0]), *lines[1:]])


def terminal(rows: Rows) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for heading in rows[0]:
        table.add_column(Text(heading), overflow="fold")
    for row in rows[1:]:
        table.add_row(*map(Text, row))
    return table


def write_csv(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    def cell(value: Any) -> Any:
        if isinstance(value, str):  # A spreadsheet would run these as formulas.
            return f"'{value}" if value.lstrip().startswith(("=", "+", "-", "@")) else value
        if isinstance(value, float):
            return f"{value:.8g}" if math.isfinite(value) else ""
        return value

    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows({name: cell(value) for name, value in row.items()} for row in rows)
    write_text(path, text.getvalue())
