"""Blocks as HTML, Markdown and LaTeX, with users' text kept as text in each."""

import base64
import html
import re
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from robustpath.report.document import Block, Cell, Figures, Strip, Table

MARKDOWN_MARKUP = re.compile(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])|^[-+]")
LIST_NUMBER = re.compile(r"^\d+(?=[.)]( |$))")
LATEX_ESCAPES = str.maketrans(
    {
        **{sign: f"\\{sign}" for sign in "&%$#_{}"},
        **{sign: f"{{{sign}}}" for sign in "[]*"},  # at the start of a row they would be arguments of \\
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)


def markdown_text(text: str) -> str:
    escaped = MARKDOWN_MARKUP.sub(r"\\\g<0>", html.escape(" ".join(text.split()), quote=False))
    return LIST_NUMBER.sub(r"\g<0>\\", escaped)


def latex_text(text: str) -> str:
    return " ".join(text.split()).translate(LATEX_ESCAPES)


TEMPLATES = Environment(
    loader=PackageLoader("robustpath.report"),
    autoescape=select_autoescape(["html"]),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
TEMPLATES.filters.update(
    md=markdown_text,
    tex=latex_text,
    base64=lambda png: base64.b64encode(png).decode(),
    cell=lambda value: value if isinstance(value, Cell) else Cell(value),
    kind=lambda block: type(block).__name__,
)


def write_template(name: str, path: Path, **values: Any) -> None:
    path.write_text(TEMPLATES.get_template(name).render(values), encoding="utf-8", newline="\n")


def write_pages(title: str, blocks: list[Block], marks: list[str], out: Path) -> None:
    write_template("index.html", out / "index.html", title=title, blocks=blocks, marks=marks)
    write_template("report.md", out / "report.md", title=title, blocks=blocks, marks=marks)
    for block in blocks:
        if isinstance(block, Table) and block.name:
            write_template("table.tex", out / "tables" / f"{block.name}.tex", table=block, marks=marks)
        if isinstance(block, Figures | Strip):
            for picture in block.pictures:
                path = out / "figures" / f"{picture.name}.png"
                path.parent.mkdir(exist_ok=True)
                path.write_bytes(picture.png)
