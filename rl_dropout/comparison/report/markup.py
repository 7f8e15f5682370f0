"""Lists in words, comments and CSV files, in which a user's text stays text."""

import csv
import io
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rl_dropout.files import write_text


def one_line(text: str) -> str:
    """For a comment, which a line break would end."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


def listed(names: Sequence[str], last_word: str = "and") -> str:
    return f" {last_word} ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def write_csv(path: Path, rows: Sequence[Mapping[str, Any]], columns: Sequence[str] = ()) -> None:
    def cell(value: Any) -> Any:
        if isinstance(value, str):  # A spreadsheet would run these as formulas.
            return f"'{value}" if value.lstrip().startswith(("=", "+", "-", "@")) else value
        if isinstance(value, float):
            return f"{value:.8g}" if math.isfinite(value) else ""
        return value

    text = io.StringIO()
    writer = csv.DictWriter(text, columns or _columns(rows), lineterminator="\n")
    writer.writeheader()
    writer.writerows({name: cell(value) for name, value in row.items()} for row in rows)
    write_text(path, text.getvalue())


def _columns(rows: Sequence[Mapping[str, Any]]) -> list[str]:
    return list(dict.fromkeys(name for row in rows for name in row))
