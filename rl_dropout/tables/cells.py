"""What one cell says: a number, a gap or text."""

import math
import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal
from numbers import Real

MAX_CATEGORIES = 500
TEXT_GAPS = frozenset({"", "?", "na", "n/a", "#n/a", "nan", "null", "<na>", "\\n"})
GAPS = TEXT_GAPS | {"none", "-"}  # Among categories, those two may well be meant.
TRUTHS = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}

_PLAIN = str.maketrans("−–\u2019\xa0\u202f\u2009", "--'   ", "$€£¥%")  # From typeset signs.
_NUMBER = {
    name: re.compile(
        rf"[+-]?(([1-9]\d{{0,2}}([{group} ']\d{{3}})+|\d+)([{mark}]\d+|\.)?|[{mark}]\d+)"
        r"([eE][+-]?\d+)?"
    )
    for name, mark, group in (("point", ".", ","), ("comma", ",", "."))
}
_UNGROUPED = {"point": str.maketrans("", "", ", '"), "comma": str.maketrans(",", ".", ". '")}
DECIMALS = tuple(_NUMBER)


def tidy(cell: object) -> str:
    return " ".join(unicodedata.normalize("NFC", str(cell)).split())


def spelling(text: str) -> str:
    """The same for "Gift" and "gift.", and for "01" and "1.0"."""
    return re.sub(r"\.0*$|^0+(?=\d)", "", unicodedata.normalize("NFKC", text).casefold())


def number(cell: object, decimal: str) -> float:
    """NaN if it is none."""
    if not isinstance(cell, str) and isinstance(cell, Real | Decimal):
        return float(cell)
    text = str(cell).translate(_PLAIN).strip()
    if text.startswith("(") and text.endswith(")"):  # An accountant's minus.
        text = f"-{text[1:-1]}"
    is_written_so = _NUMBER[decimal].fullmatch(text)
    return float(text.translate(_UNGROUPED[decimal])) if is_written_so else math.nan


def is_number(cell: object) -> bool:
    return any(not math.isnan(number(cell, decimal)) for decimal in DECIMALS)


def decimal_shown(cells: Iterable[str], has_semicolons: bool = False) -> str:
    """The mark by which to read a cell such as 1,500, if a sample of its table tells."""
    shown, may_be_comma = set(), has_semicolons
    for cell in {cell for cell in cells if "," in cell or "." in cell}:
        fitting = [decimal for decimal in DECIMALS if not math.isnan(number(cell, decimal))]
        if len(fitting) == 1 or (fitting and re.search("[$£]", cell)):
            shown.add(fitting[0])
        may_be_comma |= bool(fitting) and "," in cell
    if len(shown) == 1:
        return shown.pop()
    return "" if may_be_comma else "point"
