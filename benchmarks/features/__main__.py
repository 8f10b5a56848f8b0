"""Prints one Markdown table. It makes its own tiles and workspaces, and needs no download."""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

from benchmarks.features import attacks, changes, images, others, training
from benchmarks.features.inputs import INPUTS, Row, Study
from robustpath.runtime.compute import compute_on

GROUPS = {module.__name__.rpartition(".")[2]: module.rows for module in (images, training, attacks, changes, others)}


def cells(row: Row) -> list[str]:
    seconds = ["" if each is None else f"{each:.2g}" if each < 10 else f"{each:.0f}" for each in row[2:]]
    return [*seconds[:2], f"**{row.peer_seconds / row.python:.1f}x**", *seconds[2:]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=list(GROUPS))
    parser.add_argument("--bfloat16", action="store_true", help="for us; the peers always run in float32")
    parser.add_argument(
        "--keep", type=Path, metavar="DIR", help="a folder for the workspaces, which a later run reuses"
    )
    arguments = parser.parse_args()
    compute = replace(compute_on("cpu"), bfloat16=arguments.bfloat16)
    with tempfile.TemporaryDirectory() as scratch:
        studies = [Study(each, (arguments.keep or Path(scratch)).absolute() / each.name, compute) for each in INPUTS]
        header = ["Feature", "Stock peer"]
        for each in INPUTS:
            header += [f"{each.name.title()}: peer", "Python", "Ratio", "Stage", "Command"]
        print(
            f"{compute.device_name}, {compute.precision}; seconds\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}"
        )
        for group in arguments.only:
            for rows in zip(*map(GROUPS[group], studies), strict=True):
                print(f"| {' | '.join([*rows[0][:2], *(cell for row in rows for cell in cells(row))])} |", flush=True)


if __name__ == "__main__":
    main()
