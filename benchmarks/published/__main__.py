"""Copies the results of finished workspaces into docs/results, and rewrites the manual's tables from that folder."""

import argparse
from pathlib import Path

from benchmarks.published.collecting import collect
from benchmarks.published.pages import PAGES, with_current_tables


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspaces", nargs="*", type=Path, help="each made from a preset; the demo gives the picture")
    for workspace in parser.parse_args().workspaces:
        collect(workspace)
    for page in PAGES:
        page.write_text(with_current_tables(page.read_text(encoding="utf-8")), encoding="utf-8")


if __name__ == "__main__":
    main()
