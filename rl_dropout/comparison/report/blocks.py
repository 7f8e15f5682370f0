"""What a report is made of. All text here is plain: each rendering escapes it in its own way."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

Rows = Sequence[Sequence[str]]  # The first row is the header.


@dataclass(frozen=True)
class Text:
    text: str
    is_lead: bool = False


@dataclass(frozen=True)
class Items:
    texts: Sequence[str]
    are_cautions: bool = False
    links: Mapping[str, str] = field(default_factory=dict)  # From an item to a file that says more.


@dataclass(frozen=True)
class Table:
    rows: Rows


@dataclass(frozen=True)
class Picture:
    file: Path
    caption: str
    panels: Sequence[bytes] = ()  # The same figure as SVGs, each of them narrow enough for a phone.


@dataclass(frozen=True)
class Code:
    text: str


Block = Text | Items | Table | Picture | Code


@dataclass(frozen=True)
class Section:
    heading: str
    blocks: Sequence[Block]
    is_folded: bool = False


@dataclass(frozen=True)
class Report:
    """The first section gives the advice, and the second the results."""

    title: str
    sections: Sequence[Section]


def opening(
    advice: str,
    gains: Sequence[str],
    answers: Sequence[str],
    qualifiers: Sequence[str],
    cautions: Sequence[str],
) -> Section:
    """Of its lists, each adds more to the advice than the one before."""
    texts = [Text(advice, is_lead=True), *(Text(gain) for gain in gains if gain)]
    lists = [Items(answers), Items(qualifiers), Items(cautions, are_cautions=True)]
    return Section("What to do", [*texts, *lists])
