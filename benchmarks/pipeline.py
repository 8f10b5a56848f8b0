"""How the stages grow with the number of tiles, and what DVC costs by itself."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.common import Setting
from robustpath.classifiers.model import create
from robustpath.classifiers.storage import save_classifier
from robustpath.config.editing import customised
from robustpath.config.presets import preset_text
from robustpath.data.sources.phantom import CLASSES
from robustpath.data.store import TileStore
from robustpath.pipeline.paths import TILES
from robustpath.pipeline.workspace import create_workspace

SIZE = 64
# The first shows what starting a stage costs. The last is 310 MB of tiles, so holding them all would show.
TILES_PER_SLIDE = (9, 252, 2520)
MIN_WORK = 1.2  # in start-ups; below it, the time that is left without start-up is noise
MEASURED = ["fetch", "score", "attack net pgd", "purify saved"]
STAGES = ["plan", "fetch", "classifier net", "score", "defence saved", "attack net pgd", "purify saved"]


def _stage(command: str, folder: Path) -> tuple[float, float]:
    """Seconds, and the peak of private memory in MB. Mapped files do not count: the kernel can drop them."""
    module, *entries = command.split()
    began, peak = time.perf_counter(), 0
    process = psutil.Popen([sys.executable, "-m", f"stages.{module}", *entries], cwd=folder, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            memory = process.memory_info()
            peak = max(peak, memory.rss - getattr(memory, "shared", 0))
        time.sleep(0.02)
    if process.returncode:
        raise RuntimeError(f"the stage `{command}` failed")
    return time.perf_counter() - began, peak / 1e6


def _measure(setting: Setting, folder: Path, tiles_per_slide: int) -> dict[str, tuple[float, float]]:
    changes = [
        f"data={{source: phantom, size: {SIZE}, slides: 10, val_share: 0.1, test_share: 0.8}}",
        f"data.tiles_per_slide={tiles_per_slide}",
        f"classifiers={{net: {{checkpoint: '{folder.parent / 'net'}'}}}}",
        "purifiers={}",
        f"defences={{saved: {{kind: saved, path: '{setting.purifier.absolute()}'}}}}",
        "attacks={pgd: {steps: 2, tiles: all}}",
        "adaptive={}",
        "evaluation.draws=1",
    ]
    create_workspace(folder, customised(preset_text("demo"), changes))
    return {command: _stage(command, folder) for command in STAGES}


def scaling(setting: Setting) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as scratch:
        save_classifier(create("dct_tiny", len(CLASSES), SIZE, classes=CLASSES), Path(scratch) / "net")
        folders = [Path(scratch) / str(count) for count in TILES_PER_SLIDE]
        least, few, many = (_measure(setting, *run) for run in zip(folders, TILES_PER_SLIDE, strict=True))
        indexes = [TileStore(folder / TILES).index for folder in folders]
    for command in MEASURED:
        counts = [len(index if command == "fetch" else index.query("split == 'test'")) for index in indexes]
        (start, _), (short, small), (long, large) = least[command], few[command], many[command]
        name = f"`{command.split()[0]}`, {counts[2]:,} phantom tiles against {counts[1]:,}"
        net = f"{(long - start) / (short - start):.1f}x after taking off the {start:.2g} s for {counts[0]} tiles"
        if short < MIN_WORK * start:
            net = f"the smaller run is too close to the {start:.2g} s of start-up to take that off"
        memory = f"private memory {large:.0f} MB against {small:.0f}: {large / small:.2f}x"
        yield f"| {name} | {long:.3g} s | {short:.3g} s | {long / short:.1f}x | {net}; {memory} |"


def idle(setting: Setting) -> Iterator[str]:
    subprocess.run(["dvc", "repro", "--quiet", "plan"], cwd=setting.workspace, check=True)
    status = subprocess.check_output(["dvc", "status", "--json"], cwd=setting.workspace)
    if set(json.loads(status)) != {"plan"}:  # which always runs
        yield "| `dvc repro` with nothing to do | | | | not measured: the workspace is not up to date |"
        return
    began = time.perf_counter()
    output = subprocess.run(["dvc", "repro"], cwd=setting.workspace, check=True, capture_output=True, text=True).stdout
    seconds, stages = time.perf_counter() - began, output.count("skipping")
    yield f"| `dvc repro` with nothing to do | | {seconds:.3g} s | | {stages} stages |"
