"""Writes, for each stage, the settings that it uses and digests of its code and of the user's models."""

import json
import shutil
from itertools import chain
from pathlib import Path

from robustpath.config.base import NONE
from robustpath.config.loading import load_params
from robustpath.data.fetch import files_read
from robustpath.defences.description import describe
from robustpath.errors import explained
from robustpath.pipeline.code import code_digest
from robustpath.pipeline.own_models import own_models
from robustpath.pipeline.paths import ADAPTIVE, ATTACKED, PARAMS, PLANS, PURIFIED, PURIFIERS
from robustpath.pipeline.plans import plans
from robustpath.pipeline.watching import NOT_EMPTY, list_targets, refuse_generated, watch_files
from robustpath.pipeline.workspace import require_current
from robustpath.runtime.files import content_digest


def main() -> None:
    require_current(Path())
    params = load_params(PARAMS)
    # An edit to a manifest or to a factory can name new files while params.yaml stays as it is.
    tiles, models = files_read(params.data) if params.data.source == "manifest" else [], own_models(params)
    refuse_generated(chain(tiles, *models.values()))
    shutil.rmtree(PLANS, ignore_errors=True)
    PLANS.mkdir(parents=True)
    list_targets(PLANS / "targets.txt", watch_files("tiles", tiles) + watch_files("models", chain(*models.values())))
    for name, plan in plans(params).items():
        fields = {"settings": plan.settings, "code": code_digest(name, plan), "models": content_digest(models[name])}
        (PLANS / f"{name}.json").write_text(json.dumps(fields, indent=1))
    describe(PURIFIERS / NONE, NONE, {})  # so that an adaptive entry without a defence has a folder to depend on
    for folder in (ATTACKED, PURIFIED, ADAPTIVE):  # dependencies that an empty section would leave missing
        folder.mkdir(exist_ok=True)
        (folder / "about.txt").write_text(NOT_EMPTY)


if __name__ == "__main__":
    with explained():
        main()
