"""Stops on a mistake in params.yaml before any work, and writes each stage's plan."""

import hashlib
import json
import shutil
from pathlib import Path

from robustpath.classifiers import own_files
from robustpath.config.base import NONE
from robustpath.config.loading import load_params
from robustpath.config.params import Params
from robustpath.data import fetch
from robustpath.defences.description import describe
from robustpath.errors import explained
from robustpath.runtime.files import content_digest, files_under
from robustpath.workspace import require_current
from stages.harness.code import source_files
from stages.harness.paths import ADAPTIVE, ATTACKED, PARAMS, PLANS, PURIFIED, PURIFIERS
from stages.harness.plans import plans
from stages.harness.watching import watch


def write_plans(params: Params) -> None:
    tiles, models = fetch.files_read(params.data), []
    classifiers = {f"classifier@{name}": own_files.files_read(entry) for name, entry in params.classifiers.items()}
    shutil.rmtree(PLANS, ignore_errors=True)
    PLANS.mkdir(parents=True)
    for name, plan in plans(params).items():
        local = [Path(model) for model in plan.models if model and Path(model).exists()]
        files = [*classifiers.get(name, []), *(file for path in local for file in files_under(path))]
        code = source_files([f"stages.{name.partition('@')[0]}", *plan.modules]) if plan.settings else []
        own = _stat_digest(tiles) if name == "fetch" else content_digest(files)
        fields = {"settings": plan.settings, "code": content_digest(code), "own_files": own}
        (PLANS / f"{name}.json").write_text(json.dumps(fields, indent=1))
        models += files
    root = Path(params.data.root) if params.data.root and Path(params.data.root).is_dir() else None
    watch(root, sorted({*models, *([] if root else tiles)}))


def _stat_digest(files: list[Path]) -> str:
    """Tiles are too many to read at each edit. A false alarm costs one fetch, whose unchanged output reruns nothing."""
    stamps = [(str(file), (stat := file.stat()).st_size, stat.st_mtime_ns, stat.st_ino) for file in files]
    return hashlib.sha256(json.dumps(stamps).encode()).hexdigest()


def main() -> None:
    require_current(Path())
    params = load_params(PARAMS)
    write_plans(params)
    describe(PURIFIERS / NONE, NONE, {})  # so that an adaptive entry without a defence has a folder to depend on
    for folder in (ATTACKED, PURIFIED, ADAPTIVE):  # dependencies that an empty section would leave missing
        folder.mkdir(exist_ok=True)

    from robustpath.preflight import preflight  # last, since it waits for torch

    preflight(params)


if __name__ == "__main__":
    with explained():
        main()
