"""Prints a Markdown table of ours beside each peer. It needs a workspace in which `dvc repro` has finished."""

import argparse
from pathlib import Path

from benchmarks.common import Setting
from benchmarks.interfaces import first_figure, memory, overhead
from benchmarks.pipeline import idle, scaling
from benchmarks.purifiers import purifiers
from benchmarks.stain import standard_set
from benchmarks.training import epoch
from robustpath.config.run import Runtime
from robustpath.pipeline.paths import CLASSIFIERS, PURIFIERS
from robustpath.runtime.compute import choose_compute

FUNCTIONS = (first_figure, standard_set, overhead, memory, epoch, purifiers, scaling, idle)
BENCHMARKS = {function.__name__: function for function in FUNCTIONS}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument(
        "--workspace", type=Path, default=Path(), help="the defaults below suit kather-quick and kather"
    )
    parser.add_argument("--classifier", default="plain", help="a classifier that was trained as usual")
    parser.add_argument("--robust", default="robust", help="an adversarially trained classifier")
    parser.add_argument("--purifier", default="sawr", help="a compact purifier")
    parser.add_argument("--only", nargs="+", choices=BENCHMARKS, default=list(BENCHMARKS), help="the benchmarks to run")
    arguments = parser.parse_args()
    root, compute = arguments.workspace, choose_compute(Runtime())
    models = [root / CLASSIFIERS / arguments.classifier, root / CLASSIFIERS / arguments.robust]
    models.append(root / PURIFIERS / arguments.purifier)
    for model in models:
        if not model.is_dir():
            parser.error(f"{model} does not exist; run the kather-quick preset first, or name another model")
    print(f"{compute.device_name}, {compute.precision}\n\n| Benchmark | Peer | Ours | Ratio | |\n|---|---|---|---|---|")
    for name in arguments.only:
        for line in BENCHMARKS[name](Setting(root, compute, *models)):
            print(line, flush=True)


if __name__ == "__main__":
    main()
