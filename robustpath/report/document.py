"""The blocks that a report is made of. They hold plain text; each format escapes it."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Heading:
    """In the page, one of level 2 folds away all up to the next."""

    text: str
    level: int = 2


@dataclass(frozen=True)
class Paragraph:
    text: str
    alert: bool = False


@dataclass(frozen=True)
class Bullets:
    items: list[str]


@dataclass(frozen=True)
class Cell:
    """`detail` is set smaller, beneath. `tone` is empty, `strong` or `bad`. `shade` runs from 0 to 1."""

    text: str
    detail: str = ""
    tone: str = ""
    shade: float = 0


@dataclass(frozen=True)
class Table:
    """The first `text_columns` align left. A table with a `name` is also written as tables/NAME.tex."""

    caption: str
    header: list[str | Cell]
    rows: list[list[str | Cell]]
    note: str = ""
    name: str = ""
    text_columns: int = 1
    folded: bool = False


@dataclass(frozen=True)
class Picture:
    """A PNG, saved as figures/NAME.png."""

    name: str
    png: bytes = field(repr=False)
    caption: Cell


@dataclass(frozen=True)
class Figures:
    pictures: list[Picture]


@dataclass(frozen=True)
class Strip:
    """Variants of one tile, side by side."""

    title: str
    pictures: list[Picture]


@dataclass(frozen=True)
class Browser:
    """What the page's script needs to browse the failures."""

    data: dict[str, Any] = field(repr=False)


Block = Heading | Paragraph | Bullets | Table | Figures | Strip | Browser
