"""`table.tex`: a table that needs no package, and fits one column of a two-column article."""

import itertools
import re
import textwrap
from collections.abc import Container, Sequence

from rl_dropout.comparison.report.blocks import Rows
from rl_dropout.comparison.report.markup import one_line

# In points, at \footnotesize: the column of a two-column `article`, and the space between cells.
COLUMN, GAP = 229, 6
_STYLE = r"\footnotesize\setlength{\tabcolsep}{3pt}\renewcommand{\arraystretch}{1.1}"
NAME_LETTERS, HEADING_LETTERS = 18, 10  # To a line.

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


def latex(rows: Rows, caption: str, bold: Container[tuple[int, int]] = ()) -> str:
    """The caption is a comment. `bold` is by row and column.

    An interval goes under its figure, and columns that do not fit go on in a further `tabular`.
    """
    cells = [[_lines(text, r, c) for c, text in enumerate(row)] for r, row in enumerate(rows)]
    widths = [
        max(_width(line) for cell in each for line in cell) for each in zip(*cells, strict=True)
    ]

    def tabular(columns: Sequence[int]) -> str:
        lines = [rf"\begin{{tabular}}{{@{{}}l{'r' * (len(columns) - 1)}@{{}}}}", r"\hline"]
        for number, row in enumerate(cells):
            texts = [_typeset(row[column], (number, column) in bold) for column in columns]
            lines += [
                " & ".join(each) + r" \\" for each in itertools.zip_longest(*texts, fillvalue="")
            ]
            lines[-1] += r" \hline" if number in (0, len(cells) - 1) else "[2pt]"
        return "\n".join([*lines, r"\end{tabular}"])

    parts = "\n\\par\\medskip\n".join(map(tabular, _side_by_side(widths)))
    text = "{" + _STYLE + "%\n" + parts + "\\par}\n"
    if foreign := "".join(dict.fromkeys(re.findall(r"[^ -~\n]", text))):
        advice = r"use XeLaTeX, with \usepackage{fontspec} and \setmainfont{a font that has them}"
        text = f"% If pdfLaTeX lacks the letters {foreign}, {advice}.\n{text}"
    return f"% {one_line(caption)}\n{text}"


def _lines(text: str, row: int, column: int) -> list[str]:
    if row and column:
        parts = re.split(r" (?=[\[(])", " ".join(text.split()))
        return [line for part in parts for line in textwrap.wrap(part, 24)] or [""]
    if column:
        return textwrap.wrap(text, HEADING_LETTERS, break_long_words=len(text) > 24) or [""]
    return [line for part in text.splitlines() for line in textwrap.wrap(part, NAME_LETTERS)] or [
        ""
    ]


def _width(text: str) -> float:
    """A little above that of Computer Modern."""
    narrow = sum(letter in " .,:;()[]ijl" for letter in text)
    wide = sum(letter in "-+%mw" or letter.isupper() or not letter.isascii() for letter in text)
    return 2.9 * narrow + 7.2 * wide + 4.5 * (len(text) - narrow - wide)


def _side_by_side(widths: Sequence[float]) -> list[list[int]]:
    """The columns of each `tabular`. All begin with the names."""
    groups = [[0]]
    for column in range(1, len(widths)):
        used = sum(widths[each] + GAP for each in groups[-1])
        if groups[-1][1:] and used + widths[column] > COLUMN:
            groups.append([0])
        groups[-1].append(column)
    return groups


def _typeset(lines: Sequence[str], is_bold: bool) -> list[str]:
    first, *rest = map(_escaped, lines)
    return [rf"\textbf{{\boldmath {first}}}" if is_bold else first, *rest]


def _escaped(text: str) -> str:
    text = "".join(_IN_LATEX.get(letter, letter) for letter in text)
    return re.sub(r"(?<!\w)-(?=\d)", "$-$", text).replace("--", "-{}-")
