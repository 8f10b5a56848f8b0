"""Evaluations whose records are drawn at random, and laid out as the runner lays them out."""

import zlib
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
from scipy import ndimage

from robustpath.config.purifier import Backbone, Purifier
from robustpath.data.tileset import About
from robustpath.evaluation.fidelity import fidelity_of
from robustpath.evaluation.records import (
    AttackFacts,
    Check,
    ClassifierFacts,
    Condition,
    DefenceFacts,
    Evaluation,
    Trial,
)
from robustpath.report.build import write_report

CLASSES = ["<b>&_50%", "=A1", "NA", "$x^$ | [a](b) \\"]
KEPT_TILES = 8


def distilled(**losses):
    entry = Purifier(classifier="resnet50", **losses).model_dump()
    return DefenceFacts(distillation=entry | {"backbone": Backbone(kind="stable-diffusion").model_dump()})


DEFENCES = {
    "oscp": distilled(sawr=0, semantic=0),
    "sawr": distilled(),
    "jpeg": DefenceFacts(),
    "joint": DefenceFacts(joint=True),
}


@dataclass
class Sliced:
    """Pixels that, like a stage's, cannot be indexed or converted."""

    array: np.ndarray

    def __len__(self):
        return len(self.array)

    def __getitem__(self, rows):
        assert isinstance(rows, slice)
        return self.array[rows]


class Simulation:
    """It starts with the clean trials. Only the first classifier stands behind a joint defence."""

    def __init__(
        self, classifiers=None, defences=(), classes=CLASSES, count=48, groups=8, synthetic=False, shape=(16, 16)
    ):
        random, classifiers = np.random.default_rng(0), classifiers or {"model": ClassifierFacts()}
        self.pixels = random.integers(120, 230, (KEPT_TILES, *shape, 3), dtype=np.uint8)
        tiles = {
            "id": [f"@slide/<i>{row}.png" for row in range(count)],
            "group": [f"{group:03}" for group in random.integers(0, groups, count)] if groups else "",
            "label": np.resize(classes, count),
        }
        self.evaluation = Evaluation(
            About("folder", "Tiles in <u>my_dir</u>", "MIT", "A test", synthetic, 16, classes, "0", ["A *note*."]),
            pd.DataFrame(tiles, index=random.permutation(count)),
            Sliced(self.pixels),
            [],
            classifiers,
            {name: DEFENCES[name] for name in defences},
        )
        for place, (name, facts) in enumerate(classifiers.items()):
            behind = [each for each in defences if facts.attackable and not (place and DEFENCES[each].joint)]
            for defence in ("none", *behind):
                self._record(Condition(name, defence), count, has_pixels=not place and defence != "none")

    def attack(self, classifier, name, levels, n=None, fails=False, **facts):
        """On the bare classifier, and then behind each defence that can share its tiles."""
        behind = [each for each, defence in self.evaluation.defences.items() if not defence.joint]
        facts |= {"aimed_at": [classifier, "none"], "shared": bool(behind)}
        for defence in ("none", *behind):
            trial = self.add(classifier, defence, name, levels, n, **facts)
            if defence == "none":
                trial.checks.append(Check("Gradients flow", name, not fails, "3 of 8 tiles had none."))

    def adapt(self, classifier, defence, n):
        name = f"adaptive-{defence}"
        trial = self.add(classifier, defence, name, 4, n)
        trial.checks.append(Check("Twice the steps change little", name, None, "Not run."))
        self.add(classifier, defence, f"bare-{defence}", 4, n, aimed_at=[classifier, "none"], control_for=name)

    def add(self, classifier, defence, name, levels, n=None, measures=None, **facts):
        budget = f"L-inf {levels:g}/255" + ", unrounded" * (not facts.get("rounded", True))
        settings = {"method": "PGD", "steps": 100, "step": 1 / 255, "parts": ["apgd-ce", "square"]}
        usual = {"budget": budget, "aimed_at": [classifier, defence], "settings": settings, "strong": True}
        ran, n = AttackFacts(**usual | facts), n or len(self.evaluation.tiles)
        threat = "classifier" if ran.aimed_at[1] == "none" else "adaptive"
        condition = Condition(classifier, defence, name, threat, "linf", levels / 255)
        return self._record(condition, n, ran, {"unchanged": np.zeros(n, bool)} | (measures or {}))

    def _record(self, condition, n, ran=None, measures=None, has_pixels=True):
        random = np.random.default_rng(zlib.crc32(repr(condition).encode()))
        labels, count = self.evaluation.labels[:n], len(self.evaluation.about.classes)
        exposed = condition.defence == "none" or (condition.threat == "adaptive" and condition.defence != "joint")
        chance = 0.9 * np.exp(-condition.eps * (200 if exposed else 12))
        draws = 1 if condition.defence in ("none", "jpeg") else 5
        named = np.where(random.random((draws, n)) < chance, labels, (labels + 1) % count)
        pixels = self._pixels(condition, ran) if has_pixels else {}
        trial = Trial(condition, np.eye(count)[named], ran, 1234567, measures or {}, **pixels)
        self.evaluation.trials.append(trial)
        return trial

    def _pixels(self, condition, ran):
        tiles = self.pixels + np.random.default_rng(0).choice([-1, 1], self.pixels.shape) * condition.eps * 255
        tiles = tiles.astype(np.float32) if ran and not ran.rounded else tiles.round().astype(np.uint8)
        if condition.defence != "none":
            tiles = ndimage.gaussian_filter(tiles, 0.3 + 0.05 * list(DEFENCES).index(condition.defence), axes=(1, 2))
        part = "changed" if condition.defence == "none" else "purified"
        return {part: Sliced(tiles), "fidelity": fidelity_of(self.pixels, tiles)}


@pytest.fixture(scope="session")
def simulate():
    return Simulation


@pytest.fixture(scope="session")
def evaluation():
    history = [{"epoch": n, "train_loss": 2 / n, "val_loss": 2.1 / n, "val_accuracy": n / 4} for n in (1, 2, 3)]
    classifiers = {
        "resnet50": ClassifierFacts("resnet50", history=history),
        "wasa": ClassifierFacts("wasa_tiny", history=history[:2]),
        "colour": ClassifierFacts("histogram", attackable=False),
    }
    run = Simulation(classifiers, list(DEFENCES), synthetic=True)
    wasa = next(trial for trial in run.evaluation.trials if trial.condition == Condition("wasa"))
    weights = np.random.default_rng(0).dirichlet([1] * 4, len(wasa))
    wasa.measures.update(band_weights=weights, selected=np.stack([np.tri(7)] * 4))
    for levels in (2, 4):
        run.attack("resnet50", "pgd", levels, 40)
        run.attack("wasa", "pgd", levels, 40, fails=True)
    run.attack("resnet50", "aimed", 16, 8, measures={"target": (run.evaluation.labels[:8] + 1) % len(CLASSES)})
    run.attack("resnet50", "autoattack", 4, 30)
    for defence in ("sawr", "joint"):
        run.adapt("resnet50", defence, 24)
    timings = {
        "fetch": {"seconds": 2.5},
        "score": {"seconds": 200, "device": "cpu", "versions": {"torch": "2"}, "tiles_per_second": {"wasa": 900}},
    }
    census = {split: {"groups": 8, "tiles": [12] * 4} for split in ("test", "train")}
    return replace(run.evaluation, timings=timings, census=census)


@pytest.fixture(scope="session")
def report(evaluation, tmp_path_factory):
    out = tmp_path_factory.mktemp("report")
    write_report(evaluation, out, gallery_tiles=2)
    return out
