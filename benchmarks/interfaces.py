"""What `audit` and `evaluate` cost beyond the attack itself."""

import json
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil
import torch
from PIL import Image

from benchmarks.common import COMMAND, Setting
from robustpath import evaluate, load_classifier
from robustpath.attacks.named import attack_named
from robustpath.attacks.target import Target
from robustpath.data.batches import labelled_batch
from robustpath.data.store import TileStore
from robustpath.data.tileset import TileSet
from robustpath.perturbations import Linf
from robustpath.pipeline.paths import TILES
from robustpath.runtime.job import spans_of
from robustpath.runtime.seeds import TileGenerators

BUDGET = Linf(4 / 255)


@contextmanager
def _audit(setting: Setting, tiles: TileSet, *options: str) -> Iterator[psutil.Popen]:
    """The running command, on PNG files and a checkpoint as a user would have them."""
    classifier = load_classifier(setting.classifier)
    with tempfile.TemporaryDirectory() as scratch:
        for row, label in enumerate(tiles.index["label"]):
            Path(scratch, "tiles", label).mkdir(parents=True, exist_ok=True)
            Image.fromarray(tiles.tiles[row : row + 1][0]).save(Path(scratch, "tiles", label, f"{row}.png"))
        torch.save(classifier.net.state_dict(), Path(scratch, "model.pt"))
        given = ["model.pt", "tiles", "--arch", classifier.blueprint.arch, "--out", "out", *options]
        given += ["--options", json.dumps(classifier.blueprint.options)]
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
        with psutil.Popen(
            [*COMMAND, "audit", *given, "--classes", *classifier.classes], cwd=scratch, **streams
        ) as process:
            yield process
            if process.wait():
                raise RuntimeError("the audit failed")


def first_figure(setting: Setting) -> Iterator[str]:
    tiles = TileStore(setting.workspace / TILES).split("test")
    with _audit(setting, tiles) as process:
        began = time.perf_counter()
        seconds = [time.perf_counter() - began for line in process.stdout if "%" in line]
        total = time.perf_counter() - began
    name = f"`audit`'s first figure, {setting.classifier.name}, {len(tiles)} tiles"
    yield f"| {name} | | {seconds[0]:.3g} s | | the next after {seconds[1]:.3g} s, the report after {total:.3g} s |"


def _overhead(setting: Setting, folder: Path, method: str, count: int | None) -> str:
    tiles, attack = TileStore(setting.workspace / TILES).split("test").shuffled(0).first(count), attack_named(method)
    model, pixels = load_classifier(folder), tiles.tiles[:]
    ordered = tiles.shuffled(0)
    began = time.perf_counter()
    target = Target(
        load_classifier(folder), labelled_batch(tiles, slice(2), setting.compute.device)[0], setting.compute
    )
    for span in spans_of(len(tiles), attack.tiles_at_once(target)):
        batch, labels = labelled_batch(ordered, span, setting.compute.device)
        attack(target, batch, labels, BUDGET, TileGenerators.of(batch, 0, "attack")).tiles.cpu()
    alone, began = time.perf_counter() - began, time.perf_counter()
    evaluate(model, pixels, tiles.labels, perturbations=BUDGET, attack=attack)
    whole = time.perf_counter() - began
    name = f"`evaluate` against {method} alone, {folder.name}, {len(tiles)} tiles"
    return f"| {name} | {alone:.3g} s | {whole:.3g} s | {whole / alone:.2f}x the time | |"


def overhead(setting: Setting) -> Iterator[str]:
    yield _overhead(setting, setting.classifier, "PGD", 32)
    for folder in (setting.classifier, setting.robust):
        yield _overhead(setting, folder, "Triage", None)


def memory(setting: Setting) -> Iterator[str]:
    store, peaks, seconds = TileStore(setting.workspace / TILES).shuffled(0), [], []
    counts = (len(store) // 10, len(store) // 10 * 10)
    for count in counts:
        with _audit(setting, store.first(count), "--changes", "none") as process:
            began, peak = time.perf_counter(), 0
            while process.status() != psutil.STATUS_ZOMBIE:
                peak = max(peak, process.memory_info().rss)
                time.sleep(0.02)
        peaks.append(peak / 1e6)
        seconds.append(time.perf_counter() - began)
    times = f"{seconds[1]:.0f} s against {seconds[0]:.0f} s"
    name, ratio = f"`audit`'s peak memory, {counts[1]:,} tiles against {counts[0]:,}", peaks[1] / peaks[0]
    yield f"| {name} | {peaks[0]:.0f} MB | {peaks[1]:.0f} MB | {ratio:.2f}x | {times} |"
