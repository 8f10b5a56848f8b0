"""The `robustpath` command. Each subcommand imports what it needs, so that the others start quickly."""

import argparse
import sys
from importlib.metadata import version
from pathlib import Path
from typing import NoReturn

from robustpath.audit_options import add_arguments
from robustpath.config.presets import PRESETS, preset_text
from robustpath.errors import UserError, explained, printable
from robustpath.runtime.starting import tune_process


def main(argv: list[str] | None = None) -> None:
    arguments = _parser().parse_args(argv)
    tune_process()
    with explained():
        arguments.command(arguments)


class _OneLineParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message}; see `{self.prog} --help`\n")


def _parser() -> argparse.ArgumentParser:
    parser = _OneLineParser(
        prog="robustpath",
        description="Adversarial robustness and purification for H&E tile classifiers.",
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {version('robustpath')}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    added = {}
    for command in (_audit, _compare, _init, _preset, _check, _doctor, _purify, _export, _upgrade):
        name = command.__name__.lstrip("_")
        added[name] = commands.add_parser(name, help=command.__doc__, description=command.__doc__)
        added[name].set_defaults(command=command)

    add_arguments(added["audit"])
    for name in ("first", "second"):
        added["compare"].add_argument(name, metavar=name.upper(), help="an audit, a workspace or a saved evaluation")
    added["compare"].add_argument(
        "--names", nargs=2, default=[None] * 2, metavar="NAME", help="CLASSIFIER[+DEFENCE] in each"
    )
    added["compare"].add_argument("--csv", type=Path, metavar="FILE", help="a new file for the table")
    presets = f"one of: {', '.join(PRESETS)}"
    added["init"].add_argument("folder", type=Path, metavar="DIR", help="a new or empty folder")
    added["init"].add_argument("--preset", default="demo", metavar="NAME", help=presets)
    added["preset"].add_argument("preset", metavar="NAME", help=presets)
    for name in ("init", "preset"):
        change = "change a parameter, such as data.size=64; '~KEY' removes one"
        added[name].add_argument("--set", action="extend", nargs="+", default=[], metavar="KEY=VALUE", help=change)
    for name in ("purify", "export"):
        added[name].add_argument("model", type=Path, metavar="MODEL", help="such as data/models/purifiers/sawr")
    added["purify"].add_argument("source", type=Path, metavar="IN", help="a folder of images, or one image")
    added["purify"].add_argument("out", type=Path, metavar="OUT", help="a folder for the result")
    added["export"].add_argument("out", type=Path, metavar="OUT", help="a folder, or for a classifier a file")
    added["purify"].add_argument(
        "--seed", type=int, help="fix the noise; an attacker who knows it can undo the defence"
    )
    for name in ("purify", "doctor"):
        added[name].add_argument("--device", help="default: cuda, then mps, then cpu")
    return parser


def _audit(arguments: argparse.Namespace) -> None:
    """Attack your own model on your own tiles, and write a report. Run it again to continue after a kill."""
    from robustpath import audit

    audit.run(arguments)


def _compare(arguments: argparse.Namespace) -> None:
    """Set two models or two runs side by side, paired on the tiles that they share."""
    if arguments.csv and arguments.csv.exists():
        raise UserError(f"{arguments.csv} exists; give a new name")
    from robustpath.comparing import compare
    from robustpath.report.console import compared

    table = compare(arguments.first, arguments.second, names=tuple(arguments.names))
    print(compared(table))
    if arguments.csv:
        table.to_csv(arguments.csv, index=False)


def _init(arguments: argparse.Namespace) -> None:
    """Make a workspace that `dvc repro` runs."""
    from robustpath.config.editing import customised
    from robustpath.pipeline import workspace

    params = customised(preset_text(arguments.preset), arguments.set, absolute_paths=True)
    workspace.create_workspace(arguments.folder, params)
    print(f"Made {arguments.folder} from the {arguments.preset} preset. Run `dvc repro` inside it.")


def _preset(arguments: argparse.Namespace) -> None:
    """Rewrite params.yaml here from a preset. An edited one is kept beside it."""
    from robustpath.config.editing import customised
    from robustpath.pipeline import workspace

    backup = workspace.write_params(Path(), customised(preset_text(arguments.preset), arguments.set))
    print(f"params.yaml is now the {arguments.preset} preset." + (f" Your old one is {backup}." if backup else ""))


def _check(arguments: argparse.Namespace) -> None:
    """Validate params.yaml here. It explains the mistakes that stop DVC from reading dvc.yaml."""
    from robustpath.config.loading import load_params

    load_params(Path("params.yaml"))


def _doctor(arguments: argparse.Namespace) -> None:
    """Try every kind of stage on this machine. In a workspace, also estimate each stage's time, memory and disk."""
    from robustpath.doctor import examine

    examine(arguments.device)


def _purify(arguments: argparse.Namespace) -> None:
    """Purify images: the same names, tree and sizes, written losslessly. Run it again to continue after a kill."""
    from robustpath.defences.folders import purify_folder

    count, skipped = purify_folder(arguments.model, arguments.source, arguments.out, arguments.seed, arguments.device)
    print(f"{arguments.out} holds {count:,} purified image{'s' * (count != 1)}.")
    if skipped:
        print(*map(printable, skipped), sep="\n", file=sys.stderr)
        raise UserError(f"{len(skipped):,} could not be read; mend or remove them, and run the same command again")


def _export(arguments: argparse.Namespace) -> None:
    """Write a classifier's weights as a plain state dict, or copy a purifier into a folder that needs no other."""
    from robustpath.classifiers.own_files import DESCRIPTION_FILE

    if arguments.out.exists():
        raise UserError(f"{arguments.out} exists; give a new name")
    if (arguments.model / DESCRIPTION_FILE).exists():
        from robustpath.classifiers.exporting import export_weights

        export_weights(arguments.model, arguments.out)
    else:
        from robustpath.defences.diffusion.storage import export

        export(arguments.model, arguments.out)
    print(f"Wrote {arguments.out}.")


def _upgrade(arguments: argparse.Namespace) -> None:
    """Give this workspace the installed release's dvc.yaml and stages/, and say which models will be retrained."""
    from robustpath.pipeline.upgrading import upgrade

    print(upgrade())
