"""Further folds and seeds. Each is a workspace of its own below this one, so DVC reruns only what is stale in it."""

import shutil
import subprocess
import sys

from robustpath.config.editing import customised, seen_from
from robustpath.config.params import Params
from robustpath.errors import UserError
from robustpath.pipeline.linking import link_tiles_of
from robustpath.pipeline.paths import EVALUATION, PARAMS, REPEATS, RUNS, run_name
from robustpath.pipeline.workspace import mirror_workspace


def run_repeats(params: Params) -> None:
    text = PARAMS.read_text(encoding="utf-8-sig")
    for seed, fold in params.repeats:
        name = run_name(seed, fold)
        # Another seed trains and attacks anew, but on the same tiles and split.
        changes = [f"seed={seed}", "seeds=1", f"data.seed={params.data_seed}", *[f"data.fold={fold}"] * bool(fold)]
        mirror_workspace(RUNS / name, customised(seen_from(RUNS / name, text), changes))
        print(f"Running {name} in {RUNS / name}", flush=True)
        if subprocess.run([sys.executable, "-m", "dvc", "repro"], cwd=RUNS / name, check=False).returncode:
            raise UserError(f"the run in {RUNS / name} stopped; its own message stands above")
        link_tiles_of(RUNS / name)
        shutil.copytree(RUNS / name / EVALUATION, REPEATS / name, copy_function=shutil.copyfile)
