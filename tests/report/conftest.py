"""Runs whose records are drawn at random and stored as the stages store them."""

import json
import zlib
from dataclasses import asdict, replace

import numpy as np
import pandas as pd
import pytest
from scipy import ndimage

from robustpath.config.loading import parse_params
from robustpath.data.store import TileStore
from robustpath.data.tileset import About
from robustpath.evaluation.fidelity import fidelity_records
from robustpath.evaluation.records import Condition, prediction_records
from robustpath.evaluation.results import Check, Results
from robustpath.report.build import write_report
from robustpath.report.run import Run

CLASSES = ["<b>&_50%", "=A1", "NA", "$x^$ | [a](b) \\"]
PARAMS = {
    "seed": 0,
    **{section: {} for section in ("data", "backbone", "autoencoder", "teacher", "distill", "evaluation")},
    "classifiers": {"resnet50": {"arch": "resnet50"}, "wasa": {"arch": "wasa_tiny"}, "colour": {"arch": "histogram"}},
    "purifiers": {"oscp": {"classifier": "resnet50", "sawr": 0, "semantic": 0}, "sawr": {"classifier": "resnet50"}},
    "defences": {"jpeg": {"kind": "jpeg"}},
    "hardened": {"joint": {"purifier": "sawr", "classifier": "resnet50", "joint": True}},
    "attacks": {
        "pgd": {"eps": ["2/255", "4/255"], "tiles": 40},
        "aimed": {"eps": "16/255", "targeted": True, "tiles": 8, "classifiers": "resnet50"},
        "autoattack": {"method": "AutoAttack", "tiles": 30, "classifiers": "resnet50"},
    },
    "adaptive": {
        "sawr": {"classifier": "resnet50", "defence": "sawr", "tiles": 24},
        "joint": {"classifier": "resnet50", "defence": "joint", "tiles": 24},
    },
    "report": {"gallery_tiles": 2},
}


class Simulation:
    def __init__(self, folder, params, store, failing):
        self.folder, self.params, self.store, self.failing = folder, params, store, failing
        self.rows = (
            store.split(params.evaluation.split).shuffled(params.seed).index.index.to_numpy()[: params.evaluation.tiles]
        )
        self.classes = store.about.classes

    def run(self):
        params = self.params
        scores = {name: self.score(name) for name in params.classifiers}
        attacks = {(c, a): self.attack(c, a) for c in params.attackable for a in params.attacks}
        results = [*scores.values(), *attacks.values(), *map(self.defend, params.defence_names)]
        results += map(self.adapt, params.adaptive)
        timings = {
            "fetch": {"seconds": 2.5},
            "score": {"seconds": 200, "device": "cpu", "versions": {"torch": "2"}, "tiles_per_second": {"wasa": 900}},
        }
        folders = {name: score.folder for name, score in scores.items()}
        return Run(params, self.store, results, folders, folders, timings)

    def predictions(self, condition, n):
        random = np.random.default_rng(zlib.crc32(repr(condition).encode()))
        labels, count = self.store.labels[self.rows[:n]], len(self.classes)
        exposed = condition.defence == "none" or (condition.threat == "adaptive" and condition.defence != "joint")
        chance = 0.9 * np.exp(-condition.eps * (200 if exposed else 12))
        draws = 1 if condition.defence in ("none", "jpeg") else 5
        wrong = (labels + 1) % count
        probabilities = np.eye(count)[np.where(random.random((draws, len(labels))) < chance, labels, wrong)]
        targeted = condition.attack in self.params.attacks and self.params.attacks[condition.attack].targeted
        tiles = self.store.index.iloc[self.rows[:n]]
        return prediction_records(tiles, condition, probabilities, self.classes, wrong if targeted else None)

    def change_tiles(self, out, condition):
        clean = self.store.tiles[self.rows[:8]]
        noise = np.random.default_rng(0).choice([-1, 1], clean.shape) * round(condition.eps * 255)
        tiles = (clean + noise).clip(0, 255).astype(np.uint8)
        path = out.attacked_file(condition)
        if condition.defence != "none":
            blur = 0.3 + 0.05 * self.params.defence_names.index(condition.defence)
            tiles, path = ndimage.gaussian_filter(tiles, blur, axes=(1, 2)), out.purified_file(condition)
        path.parent.mkdir(exist_ok=True)
        np.save(path, tiles)
        return fidelity_records(self.store.index["id"].iloc[self.rows[:8]], condition, clean, tiles)

    def results(self, name, counts, changed=(), checked=False):
        out = Results(self.folder / name)
        out.folder.mkdir()
        out.write_table("predictions", [self.predictions(condition, n) for condition, n in counts.items()])
        out.write_table("fidelity", [self.change_tiles(out, condition) for condition in changed])
        if checked and counts:
            checks = [Check("Gradients flow", name, name not in self.failing, "3 of 8 tiles had none.")]
            checks += [Check("Twice the steps change little", name, None, "Not run.")] * name.startswith("adaptive")
            settings = {"steps": 100, "step": 1 / 255, "parts": ["apgd-ce", "square"]}
            out.write_notes(checks, [{**asdict(condition), "settings": settings} for condition in counts])
        return out

    def attacks(self, classifier, name, defence="none"):
        entry = self.params.attacks[name]
        budgets = entry.eps if name in self.params.attacks_on(classifier) else ()
        return {Condition(classifier, defence, name, "classifier", entry.norm, eps): entry.tiles for eps in budgets}

    def score(self, name):
        out = self.results(f"score-{name}", {Condition(name): None})
        records, arch = out.table("predictions"), self.params.classifiers[name].arch
        confusion = pd.crosstab(records["label"], records["prediction"])
        metrics = dict.fromkeys(["balanced_accuracy", "macro_precision", "macro_recall", "macro_f1", "kappa"], 0.875)
        metrics |= {"macro_auc": None, "absent_classes": [], "parameters": 1234567}
        metrics["confusion"] = confusion.reindex(index=self.classes, columns=self.classes, fill_value=0).values.tolist()
        (out.folder / "metrics.json").write_text(json.dumps(metrics))
        if arch != "histogram":
            loss = np.array([2.0, 1.0, 0.7]) * 6 / len(name)
            history = {"epoch": [1, 2, 3], "train_loss": loss, "val_loss": loss + 0.1, "val_accuracy": 1 - loss / 4}
            if self.params.classifiers[name].adversarial:
                history["val_robust_accuracy"] = [0.1, 0.2, 0.3]
            pd.DataFrame(history).to_csv(out.folder / "history.csv", index=False)
        if arch.startswith("wasa"):
            weights = np.random.default_rng(0).dirichlet([1] * 4, len(records))
            np.savez(out.folder / "attention.npz", band_weights=weights, selected=np.stack([np.tri(7)] * 4))
        return out

    def attack(self, classifier, name):
        counts = self.attacks(classifier, name)
        return self.results(f"attack-{classifier}-{name}", counts, counts, checked=True)

    def defend(self, name):
        classifiers = self.params.classifiers_behind(name)
        attacked = {}
        for classifier in [] if self.params.is_joint(name) else classifiers:
            for attack in self.params.attacks:
                attacked |= self.attacks(classifier, attack, name)
        clean = {Condition(classifier, name): None for classifier in classifiers}
        return self.results(f"purify-{name}", clean | attacked, [Condition("none", name), *attacked])

    def adapt(self, name):
        entry = self.params.adaptive[name]
        pair = entry.classifier, entry.defence
        adaptive = [Condition(*pair, f"adaptive-{name}", "adaptive", entry.norm, eps) for eps in entry.eps]
        bare = [replace(c, attack=f"bare-{name}", threat="classifier") for c in adaptive if entry.defence != "none"]
        return self.results(f"adaptive-{name}", dict.fromkeys(adaptive + bare, entry.tiles), adaptive, checked=True)


def _store(folder, classes, count, groups, synthetic, split):
    folder.mkdir()
    random = np.random.default_rng(0)
    np.save(folder / "tiles.npy", random.integers(120, 230, (count, 16, 16, 3), dtype=np.uint8))
    index = {
        "id": [f"@slide/<i>{row}.png" for row in range(count)],
        "label": [classes[row % len(classes)] for row in range(count)],
        "group": [f"{group:03}" for group in random.integers(0, groups, count)] if groups else "",
        "split": split,
    }
    pd.DataFrame(index).to_csv(folder / "index.csv", index=False)
    about = About("folder", "Tiles in <u>my_dir</u>", "MIT", "A test", synthetic, 16, classes, "0", ["A *note*."])
    (folder / "tiles.json").write_text(json.dumps({"format_version": 1, **asdict(about)}))
    return TileStore(folder)


@pytest.fixture(scope="session")
def make_run(tmp_path_factory):
    """Keywords beyond the named ones replace whole sections of the parameters."""

    def make(classes=CLASSES, count=48, groups=8, synthetic=True, failing=(), **sections):
        folder, params = tmp_path_factory.mktemp("run"), parse_params(PARAMS | sections)
        store = _store(folder / "tiles", classes, count, groups, synthetic, params.evaluation.split)
        return Simulation(folder, params, store, failing).run()

    return make


@pytest.fixture(scope="session")
def run(make_run):
    return make_run(failing=["attack-wasa-pgd"])


@pytest.fixture(scope="session")
def report(run, tmp_path_factory):
    out = tmp_path_factory.mktemp("report")
    write_report(run, out)
    return out
