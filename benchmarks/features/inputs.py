"""The two inputs, each as a folder of PNG files and a workspace that has run on them."""

import json
import re
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from PIL import Image
from torch import nn

from benchmarks.common import COMMAND, seconds_of
from robustpath import load_classifier
from robustpath.config.editing import customised
from robustpath.config.loading import load_params
from robustpath.config.presets import preset_text
from robustpath.data.sources.phantom import CLASSES, render
from robustpath.data.store import TileStore
from robustpath.pipeline.paths import CLASSIFIERS, PARAMS, PURIFIERS, TILES
from robustpath.pipeline.workspace import create_workspace
from robustpath.runtime.compute import Compute
from robustpath.runtime.job import Job

SLIDES, SHORT_SECONDS, MOST_REPEATS = 8, 2, 5


class Input(NamedTuple):
    name: str
    size: int
    tiles_per_slide: int
    attacked: int


INPUTS = (Input("small", 40, 96, 64), Input("large", 144, 32, 16))


class Row(NamedTuple):
    feature: str
    peer: str
    peer_seconds: float
    python: float
    stage: float | None = None
    """Of `dvc repro`, with the start of its process and DVC's own work."""
    command: float | None = None


def race(peer: Callable[[], object], ours: Callable[[], object]) -> tuple[float, float]:
    """The best time of each. They take turns, so that a slow spell of the machine hits both."""
    times: list[tuple[float, ...]] = []
    while len(times) < MOST_REPEATS and sum(map(sum, times)) < 2 * SHORT_SECONDS:
        times.append((seconds_of(peer), seconds_of(ours)))
    first, second = map(min, zip(*times, strict=True))
    return first, second


class Study:
    def __init__(self, given: Input, folder: Path, compute: Compute) -> None:
        self.given, self.folder, self.compute, self.job = given, folder, compute, Job(compute, 0, is_quiet=True)
        self.images, self.workspace, timings = folder / "tiles", folder / "workspace", folder / "stages.json"
        if not timings.exists():
            self._write_images()
            create_workspace(self.workspace, customised(preset_text("demo"), self._changes()))
            timings.write_text(json.dumps(self._repro()))
        self.stages: dict[str, float] = json.loads(timings.read_text())
        self.params, self.store = load_params(self.workspace / PARAMS), TileStore(self.workspace / TILES)
        self.attacked = self.store.split("test").shuffled(0).first(given.attacked)
        self.classifier, self.purifier = self.workspace / CLASSIFIERS / "resnet", self.workspace / PURIFIERS / "sawr"

    def stock_model(self) -> nn.Module:
        """As a user of the stock tools would run it."""
        model = load_classifier(self.classifier)
        model.blueprint = replace(model.blueprint, channels_last=False)
        return model

    def command(self, *arguments: object) -> float:
        command = [*COMMAND, *map(str, arguments)]
        return seconds_of(lambda: subprocess.run(command, check=True, capture_output=True))

    def _write_images(self) -> None:
        for slide in range(SLIDES):
            split = {0: "val", 1: "test", 2: "test"}.get(slide, "train")
            for tile in range(self.given.tiles_per_slide):
                label = CLASSES[tile % len(CLASSES)]
                (folder := self.images / split / label).mkdir(parents=True, exist_ok=True)
                pixels = render(label, self.given.size, 7, slide, tile).pixels
                Image.fromarray(pixels).save(folder / f"slide{slide}_{tile}.png")

    def _changes(self) -> list[str]:
        few, resnet = f"tiles: {self.given.attacked}", "arch: resnet10t, options: {cut_after: 2}, batch_size: 32"
        only = f"{few}, eps: 8/255, classifiers: [resnet]"
        return [
            f"data={{source: folder, root: '{self.images}', size: {self.given.size}, group_pattern: '(slide.)_'}}",
            f"classifiers={{resnet: {{{resnet}, epochs: 4}}, robust: {{{resnet}, epochs: 1, adversarial: {{}}}}}}",
            *(f"classifiers.{name}={{arch: {name}_tiny, epochs: 1, batch_size: 32}}" for name in ("wasa", "dct")),
            "classifiers.wasa.input_size=32",
            "autoencoder={steps: 200, batch_size: 16}",
            "teacher={steps: 100, batch_size: 16, max_timestep: 299}",
            "distill.steps=20",
            "distill.batch_size=8",
            "purifiers={sawr: {classifier: resnet}}",
            f"attacks={{pgd: {{steps: 20, {only}}}, l2: {{norm: l2, steps: 20, {only.replace('8/255', '1')}}}}}",
            *(
                f"attacks.{name.lower()}={{method: {name}, {only}}}"
                for name in ("AutoAttack", "Triage", "SmallestFlip")
            ),
            f"adaptive={{sawr: {{classifier: resnet, defence: sawr, steps: 6, draws: 2, {few}, check_tiles: 0}}}}",
            "certify={noisy: {classifier: resnet, defence: none, sigma: 0.5, eps: 1/255, draws: 1000}}",
            "certify.noisy.tiles=4",
            "certify.noisy.attack_tiles=0",
            f"lab={{{few}, classifiers: resnet, defences: none}}",
            f"evaluation={{{few}, draws: 1, triage: false}}",
            f"runtime={{device: cpu, precision: {self.compute.precision}}}",
        ]

    def _repro(self) -> dict[str, float]:
        began, streams = {}, {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
        with subprocess.Popen([sys.executable, "-u", "-m", "dvc", "repro"], cwd=self.workspace, **streams) as process:
            for line in process.stdout:
                if stage := re.match(r"Running stage '(\S+)'", line):
                    began[stage[1]] = time.perf_counter()
        if process.returncode:
            raise RuntimeError(f"`dvc repro` failed in {self.workspace}")
        ends = [*began.values(), time.perf_counter()][1:]
        return {stage: end - start for (stage, start), end in zip(began.items(), ends, strict=True)}
