"""Tables of plain text, written as Markdown, CSV, LaTeX, HTML or to the terminal.

Text stays text.
"""

import csv
import html
import io
import itertools
import math
import re
from collections.abc import Container, Mapping, Sequence
from pathlib import Path
from typing import Any

from rich import box
from rich.table import Table
from rich.text import Text

from rl_dropout.files import write_text

Rows = Sequence[Sequence[str]]  # The first row is the header.

_SYMBOLS = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ≤≥≠≈±×→∞"
_COMMANDS = (
    "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega "
    "leq geq neq approx pm times to infty"
)
_IN_LATEX = {
    **{symbol: f"$\\{name}$" for symbol, name in zip(_SYMBOLS, _COMMANDS.split(), strict=True)},
    **{letter: f"\\{letter}" for letter in "&%$#_{}"},
    **{letter: f"{{{letter}}}" for letter in "[]*"},  # After a row's end they would be options.
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}


def escaped(text: str) -> str:
    text = re.sub(r"([\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", " ".join(text.split()))
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def markdown(rows: Rows) -> str:
    lines = [f"| {' | '.join(map(escaped, row))} |" for row in rows]
    return "\n".join([lines[0], "|" + "---|" * len(rows[0]), *lines[1:]])


def latex(rows: Rows, caption: str, bold: Container[tuple[int, int]] = ()) -> str:
    """A tabular that needs no package. The caption is a comment. `bold` is by row and column."""

    def cell(text: str) -> str:
        text = "".join(_IN_LATEX.get(letter, letter) for letter in " ".join(text.split()))
        return re.sub(r"(?<!\w)-(?=\d)", "$-$", text).replace("--", "-{}-")

    def line(number: int, row: Sequence[str]) -> str:
        cells = [
            rf"\textbf{{\boldmath {cell(text)}}}" if (number, column) in bold else cell(text)
            for column, text in enumerate(row)
        ]
        return " & ".join(cells) + r" \\"

    header, *body = itertools.starmap(line, enumerate(rows))
    begin = rf"\begin{{tabular}}{{l{'r' * (len(rows[0]) - 1)}}}"
    lines = [begin, r"\hline", header, r"\hline", *body, r"\hline", r"\end{tabular}", ""]
    if foreign := "".join(dict.fromkeys(re.findall(r"[^ -~]", "".join(lines)))):
        advice = r"use XeLaTeX, with \usepackage{fontspec} and \setmainfont{a font that has them}"
        lines.insert(0, f"% If pdfLaTeX lacks the letters {foreign}, {advice}.")
    return "\n".join([f"% {one_line(caption)}", *lines])


def html_table(rows: Rows) -> str:
    def line(row: Sequence[str], tag: str) -> str:
        return "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in row)

    lines = [line(rows[0], "th"), *(line(row, "td") for row in rows[1:])]
    return f"<table><tr>{'</tr><tr>'.join(lines)}</tr></table>"


def one_line(text: str) -> str:
    """For a comment, which a line break would end."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


def listed(names: Sequence[str], last_word: str = "and") -> str:
    return f" {last_word} ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def terminal(rows: Rows) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for heading in rows[0]:
        table.add_column(Text(heading), overflow="fold")
    for row in rows[1:]:
        table.add_row(*map(Text, row))
    return table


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


def write_report(
    path: Path,
    title: str,
    verdict: Sequence[str],
    notes: Sequence[str],
    sections: Mapping[str, str],
) -> None:
    """The verdict, its cautions, and then those sections, in Markdown, that are not empty."""
    first = {
        "Verdict": "\n\n".join(map(escaped, verdict)),
        "Cautions": "\n".join(f"- Note: {escaped(note)}" for note in notes),
    }
    body = [f"## {heading}\n\n{text}\n" for heading, text in {**first, **sections}.items() if text]
    write_text(path, "\n".join([f"# {escaped(title)}\n", *body]))
