"""The options of `robustpath audit`. They import nothing slow, so that `--help` answers at once."""

import argparse
from pathlib import Path

from robustpath.config.tables import CHANGES


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a robustpath or Hugging Face folder or id, a checkpoint, or file.py:function")
    add("tiles", type=Path, metavar="TILES", help="a folder of class folders, or a CSV with the columns path and label")
    add("--out", type=Path, required=True, metavar="DIR", help="a folder for the report")

    add = parser.add_argument_group("the model").add_argument
    add("--arch", help="a checkpoint's architecture, such as resnet18")
    add("--weights", metavar="FILE", help="the checkpoint for file.py:function")
    add("--checkpoint-key", metavar="KEY", help="which weights to take from a checkpoint that holds several")
    add("--options", default="{}", metavar="YAML", help="arguments of the architecture or function: '{width: 8}'")
    add("--classes", nargs="+", metavar="NAME", help="its outputs in order; default: its own, or the tiles' sorted")
    add("--mean", nargs="+", metavar="X", help="its normalisation; default: its own, or ImageNet's")
    add("--std", nargs="+", metavar="X", help="as --mean")
    add("--input-size", type=int, metavar="PX", help="resize tiles to this inside the model")
    add("--defence", help="a purifier's folder, or jpeg, blur, noise, macenko or reinhard")
    add("--fit-on", type=Path, metavar="DIR", help="the training images that macenko or reinhard is fitted on")

    add = parser.add_argument_group("the tiles").add_argument
    add("--size", type=int, metavar="PX", help="resize tiles to this before the attack; default: their commonest size")
    add("--path-pattern", metavar="PATTERN", help="where the file of a manifest's id lies, such as train/{}.tif")
    add("--group-pattern", metavar="REGEX", help="its first bracket reads the patient or slide from a file's name")
    add("--positive", nargs="+", default=(), metavar="NAME", help="the classes that count as a finding")
    add(
        "--threshold",
        type=float,
        metavar="P",
        help="flag a tile from this probability on; default: the likeliest class",
    )

    add = parser.add_argument_group("the attack").add_argument
    add("--eps", nargs="+", default=["4/255"], metavar="BUDGET", help="on pixels in [0, 1]; default: 4/255")
    add("--norm", default="linf", help="linf, the default, or l2")
    add("--unrounded", action="store_true", help="do not round attacked tiles to 8 bits; for budgets under 1/255")
    add("--attack", default="Triage", metavar="METHOD", help="Triage, the default, SmallestFlip, PGD or AutoAttack")
    add("--effort", metavar="X", help="2 makes Triage spend about twice the time on a tile that resists")

    add = parser.add_argument_group("stain and scanner").add_argument
    add("--changes", nargs="+", metavar="NAME", help=f"none, or some of {', '.join(CHANGES)}; default: all")
    add("--stain", nargs="+", metavar="S", help="the strength of the change in stain; default: 0.2")
    add("--severities", nargs="+", metavar="N", help="of each corruption; default: 1 2 3 4 5")
    add("--references", nargs="+", metavar="PATH", help="images or folders for other_slide; default: the other groups")

    add = parser.add_argument_group("certificates").add_argument
    add("--certify", metavar="SIGMA", help="prove each --eps by randomised smoothing, with noise of this deviation")
    add("--draws", metavar="N", help="the most noisy copies for one tile; default: 10000")
    add("--alpha", metavar="P", help="the chance that one tile's certificate is wrong; default: 0.001")
    add("--no-early-stopping", action="store_true", help="give every tile all the draws, for its largest radius")
    add = parser.add_argument_group("the run").add_argument
    add("--seed", type=_count, default=0)
    add("--device", help="default: cuda, then mps, then cpu")
    add("--batch-size", type=int, metavar="N", help="tiles in one pass; lower it if memory runs out")
    add("--gallery-tiles", type=_count, default=6, metavar="N", help="0 leaves no tissue in DIR")


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"write a whole number of 0 or more, not {text!r}")
    return int(text)
