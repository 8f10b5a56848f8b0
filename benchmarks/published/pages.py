"""A page marks a generated table with `<!-- table: NAME -->` above it and `<!-- end -->` below it."""

import re
from pathlib import Path

from benchmarks.published import tables

CHECKOUT = Path(__file__).parents[2]
PAGES = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/*.md"))]
MARKED = re.compile(r"^<!-- table: (\w+) -->$.*?^<!-- end -->$", re.DOTALL | re.MULTILINE)


def with_current_tables(page: str) -> str:
    def current(marked: re.Match[str]) -> str:
        header, *rows = getattr(tables, marked[1])()
        lines = [f"| {' | '.join(cells)} |" for cells in (header, ["---"] * len(header), *rows)]
        return "\n".join([f"<!-- table: {marked[1]} -->", *lines, "<!-- end -->"])

    return MARKED.sub(current, page)
