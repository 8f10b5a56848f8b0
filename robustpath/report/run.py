"""What the report is given. It reads these folders and no others."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from robustpath.config.params import Params
from robustpath.data.store import TileStore
from robustpath.evaluation.results import Results


@dataclass(frozen=True)
class Run:
    """`timings` maps a stage to its seconds and, where known, device, precision, processes, versions and resumed."""

    params: Params
    store: TileStore
    results: list[Results]
    classifier_folders: dict[str, Path]
    score_folders: dict[str, Path]
    timings: dict[str, dict[str, Any]]
