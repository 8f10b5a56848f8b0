"""Blocks as HTML, Markdown and LaTeX, with users' text kept as text in each."""

import base64
import hashlib
import html
import re
from importlib import resources
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from robustpath.report.document import Block, Cell, Figures, Strip, Table

PAGES = ("index.html", "report.md")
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


def rendered(template: str, **values: Any) -> bytes:
    return TEMPLATES.get_template(template).render(values).encode()


def pages(title: str, blocks: list[Block], marks: list[str]) -> dict[str, bytes]:
    """The two pages with their tables and pictures, each by its path in the report's folder."""
    script = resources.files("robustpath.report").joinpath("templates/browser.js").read_text(encoding="utf-8")
    # The page's policy lets this script run, and no other.
    values = {"script": script, "script_hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}
    files = {name: rendered(name, title=title, blocks=blocks, marks=marks, **values) for name in PAGES}
    for block in blocks:
        if isinstance(block, Table) and block.name:
            files[f"tables/{block.name}.tex"] = rendered("table.tex", table=block, marks=marks)
        if isinstance(block, Figures | Strip):
            files |= {f"figures/{picture.name}.png": picture.png for picture in block.pictures}
    return files
