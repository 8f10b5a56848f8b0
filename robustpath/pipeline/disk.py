"""How much disk a run will take, and whether there is that much."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from torch import nn

from robustpath.config.base import NONE
from robustpath.config.classifier import Classifier
from robustpath.config.params import Params
from robustpath.errors import UserError
from robustpath.evaluation.records import example_count
from robustpath.evaluation.runner import BRIEF_SHARE, FAILURES_KEPT
from robustpath.pipeline import paths
from robustpath.pipeline.linking import cache_takes_room, can_link
from robustpath.pipeline.sizes import Sizes
from robustpath.pipeline.workload import Work, workload

TILE_ROW, RECORD, CSV_ROW, PAGES = 50, 100, 130, 3e6  # bytes
NEARLY_ALL = 0.7
CHECKPOINT = 6  # in trained weights: they and Adam's two moments, twice while a new file replaces the old


class Weights(NamedTuple):
    """In bytes."""

    stored: float
    trained: float

    @classmethod
    def of_classifier(cls, model: nn.Module, entry: Classifier) -> "Weights":
        return cls(bytes_of(model), bytes_of(model) * (not entry.is_imported))


class Disk(NamedTuple):
    folder: Path
    kept: float
    passing: float = 0
    """What the stage holds besides while it runs."""


def bytes_of(model: nn.Module) -> int:
    return sum(weight.nbytes for weight in model.parameters())


def disk_by_stage(params: Params, sizes: Sizes, weights: Mapping[str, Weights]) -> dict[str, Disk]:
    """In bytes, with each file counted once. A model that `weights` lacks is too small to count."""
    tile, count = 3 * params.data.size**2, sum(sizes[:3])
    found = {"fetch": Disk(paths.TILES, count * (tile + TILE_ROW))}
    for stage, (stored, trained) in weights.items():
        kind, _, name = stage.partition("@")
        folder = (
            (paths.CLASSIFIERS if kind == "classifier" else paths.PURIFIERS) / name if name else paths.MODELS / kind
        )
        found[stage] = Disk(folder, stored, CHECKPOINT * trained)
    report = PAGES
    for stage, (folder, works) in workload(params, sizes).items():
        kept = sum(_bytes(work, params, sizes, stage, work.keeps_all) for work in works)
        found[stage] = Disk(folder, kept, kept)  # its chunks, until it has joined them
        report += sum(work.trials * work.tiles * CSV_ROW for work in works)
        report += sum(_bytes(work, params, sizes, stage, False) for work in works)
    return found | {"report": Disk(paths.EVALUATION, report)}


def peak(params: Params, stages: Mapping[str, Disk]) -> float:
    """DVC's cache may hold a copy of each output. That of the tiles lasts only until a link replaces it."""
    held = highest = 0.0
    copies, is_linked = 1 + cache_takes_room(), can_link()
    for run in range(1 + len(params.repeats)):
        for stage, disk in stages.items():
            highest = max(highest, held + disk.kept + max(disk.passing, (copies - 1) * disk.kept))
            held += disk.kept * (not run if stage == "fetch" and is_linked else copies)
    return highest


def require_disk(params: Params, sizes: Sizes, weights: Mapping[str, Weights]) -> None:
    """For the stages whose folders do not yet hold about what they will write."""
    stages = disk_by_stage(params, sizes, weights)
    missing = {stage: each for stage, each in stages.items() if _held(each.folder) < NEARLY_ALL * each.kept}
    if (needed := peak(params, missing)) > (free := free_bytes()):
        raise UserError(
            f"this run needs about {needed / 1e9:,.1f} GB more disk, and {free / 1e9:,.1f} GB is free; free some, or "
            "move the workspace"
        )


def free_bytes() -> int:
    return shutil.disk_usage(paths.DATA if paths.DATA.exists() else ".").free


def _held(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def _bytes(work: Work, params: Params, sizes: Sizes, stage: str, keeps_all: bool) -> float:
    """A failure is kept clean, changed and purified. Little of the room for failures is used."""
    side, is_defended = params.data.size, work.defence != NONE
    examples = min(work.tiles, example_count((side, side)))
    failures = min(FAILURES_KEPT // (BRIEF_SHARE if work.is_lab else 1), examples) / 4 * (2 + is_defended)
    versions = 0 if stage == "score" or work.is_lab else 1 + (is_defended and not stage.startswith("purify"))
    pixels = (versions * (work.tiles if keeps_all else examples) + failures) * 3 * side**2
    draws = params.evaluation.draws if is_defended and not work.is_lab else 1
    return work.trials * (pixels + work.tiles * (RECORD + 4 * draws * sizes.classes))
