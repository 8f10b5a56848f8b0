"""Running a stage: on the processes asked for, from where it left off, and with mistakes as one line."""

import hashlib
import json
import os
import resource
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from importlib.metadata import distributions
from pathlib import Path
from typing import TYPE_CHECKING, Any

from robustpath.config.loading import load_params
from robustpath.config.params import Params
from robustpath.errors import UserError, explained
from robustpath.pipeline.linking import link_own_tiles
from robustpath.pipeline.paths import CHECKS, HISTORY, PARAMS, TILES, TIMINGS
from robustpath.pipeline.planning import plan_file, require_as_planned
from robustpath.pipeline.plans import Plan, plans, stage_name
from robustpath.pipeline.processes import end_with_parent, launch
from robustpath.pipeline.progress import clear_finished, discard_progress, mark_finished, progress_folder
from robustpath.runtime.files import content_digest, files_under

if TYPE_CHECKING:
    import pandas as pd

    from robustpath.runtime.job import Job

RECORDED_VERSIONS = ("robustpath", "torch", "timm", "diffusers", "torchattacks", "pyautoattack")


@dataclass
class Stage:
    name: str
    params: Params
    plan: Plan
    timing: dict[str, Any] = field(default_factory=dict)
    """Kept outside the stage's outputs, so that the same result always has the same hash."""

    @property
    def is_main(self) -> bool:
        return os.environ.get("RANK", "0") == "0"

    @cached_property
    def job(self) -> "Job":
        from robustpath.data.store import TileStore
        from robustpath.runtime.compute import choose_compute
        from robustpath.runtime.job import Job

        compute = choose_compute(self.params.runtime)
        # The store's description holds a digest of its tiles, which saves reading them all.
        inputs = [file for path in self.plan.inputs if path != TILES for file in files_under(path)]
        digest = content_digest([plan_file(self.name), *inputs]) + TileStore(TILES).about.digest
        versions = {name: found.version for name in RECORDED_VERSIONS for found in list(distributions(name=name))[:1]}
        key = hashlib.sha256(f"{digest} {compute.device.type} {compute.precision} {versions}".encode()).hexdigest()
        progress = progress_folder(self.name, key[:16])
        self.timing |= {
            "device": compute.device_name,
            "precision": compute.precision,
            "processes": compute.processes,
            "versions": versions,
            "resumed": progress.exists(),
        }
        return Job(compute, self.params.seed, progress, self.params.runtime.checkpoint_seconds)


def run(work: Callable[..., None], *, parallel: bool = True) -> None:
    """Calls `work(stage, *entries)`, with the entries named on the command line."""
    module, entries = Path(sys.argv[0]).stem, sys.argv[1:]
    name = stage_name(module, *entries)
    end_with_parent()
    with explained():
        params = load_params(PARAMS)
        stage = Stage(name, params, plans(params).get(name, Plan({"removed": True})))
        require_as_planned(name, stage.plan)
        if "RANK" not in os.environ:  # started by DVC, not by torchrun
            clear_finished()
            link_own_tiles()
            runtime = params.runtime
            if parallel and stage.plan.settings and (runtime.processes > 1 or runtime.torchrun):
                sys.exit(launch(runtime, module, entries))
        with _recorded(stage):
            work(stage, *entries)


def leave_unused(folder: Path) -> None:
    """DVC needs every output to exist."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "unused.txt").write_text("params.yaml gives this stage nothing to do.\n")


def mark_passed(check: str) -> None:
    """Always the same text: later stages wait for a check, but do not rerun because it did."""
    CHECKS.mkdir(parents=True, exist_ok=True)
    (CHECKS / f"{check}.txt").write_text("Passed.\n")


def save_history(history: "pd.DataFrame | None", folder: Path) -> None:
    if history is not None:
        history.to_csv(folder / HISTORY, index=False)


@contextmanager
def _recorded(stage: Stage) -> Iterator[None]:
    began = time.monotonic()
    yield
    if "job" in vars(stage):
        stage.job.compute.finish()
    if stage.is_main:
        try:
            require_as_planned(stage.name, stage.plan)
        except UserError:
            discard_progress(stage.name)  # it may mix what the stage read before the change and after
            raise
        TIMINGS.mkdir(parents=True, exist_ok=True)
        timing = {"seconds": round(time.monotonic() - began, 1), **stage.timing}
        timing["peak_megabytes"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> (
            20 if sys.platform == "darwin" else 10
        )
        (TIMINGS / f"{stage.name}.json").write_text(json.dumps(timing))
        mark_finished(stage.name)
