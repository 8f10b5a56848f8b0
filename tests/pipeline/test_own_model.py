"""A lab's own model through `dvc repro`: audited, hardened, exported, and the same by every way in."""

import runpy
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import robustpath
from robustpath.classifiers.model import IMAGENET_MEAN, IMAGENET_STD
from robustpath.cli import main
from robustpath.data.sources.phantom import render
from robustpath.perturbations import Corruption, Linf, Stain

NETWORK = """
from torch import nn

def build():
    body = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU()
    return nn.Sequential(*body, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 2))
"""
WITHOUT_US = """
import json, sys, torch, net
from PIL import Image
from torchvision.transforms.functional import normalize, to_tensor

model = net.build().eval()
model.load_state_dict(torch.load("hardened.pt"))
tiles = torch.stack([to_tensor(Image.open(f"tiles/{name}")) for name in sys.argv[1:]])
print(*model(normalize(tiles, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225))).softmax(1)[:, 0].tolist())
assert "robustpath" not in sys.modules
"""
CLASSES = ["tumour", "normal"]


@pytest.fixture(scope="module")
def study(workspace_at, tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    for label, tissue in (("normal", "mucosa"), ("tumour", "tumour")):
        for slide in range(20):
            file = folder / "tiles" / ("train", "val", "test", "test")[slide % 4] / label / f"{slide}.png"
            file.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(render(tissue, 16, slide=slide).pixels).save(file)
    (folder / "net.py").write_text(NETWORK)
    torch.manual_seed(0)
    torch.save(runpy.run_path(folder / "net.py")["build"]().state_dict(), folder / "mine.pt")
    workspace = workspace_at(
        folder / "study",
        f"data={{source: folder, root: '{folder / 'tiles'}', size: 16}}",
        f"classifiers.mine={{factory: '{folder}/net.py:build', checkpoint: '{folder}/mine.pt', classes: {CLASSES}}}",
        "classifiers.hardened={start_from: mine, lr: 0.02, batch_size: 4, keep: last}",
        "classifiers.hardened.adversarial={steps: 1, eps: 1/255}",
        "defences={reinhard: {kind: reinhard}}",
        "lab={changes: [stain, jpeg], severities: 5}",
        "evaluation.positive=tumour",
        preset="harden",
    )
    workspace.repro()
    return workspace


def test_the_exported_weights_give_the_reports_probabilities_without_robustpath(study):
    folder = study.folder.parent
    main(["export", str(study / "data/models/classifiers/hardened"), str(folder / "hardened.pt")])
    rows = pd.read_csv(study / "reports/predictions.csv")
    rows = rows.query("classifier == 'hardened' and defence == 'none' and attack == 'none'")
    done = subprocess.run([sys.executable, "-c", WITHOUT_US, *rows.id], cwd=folder, capture_output=True, check=True)
    np.testing.assert_allclose(np.array(done.stdout.split(), float), rows.positive_probability, atol=1e-5)
    assert rows.positive_probability.std() > 1e-4 and "Before and after" in (study / "reports/report.md").read_text()


def test_evaluate_audit_and_the_pipeline_give_the_same_records(study):
    folder = study.folder.parent
    torch.save(torch.load(folder / "hardened.pt"), weights := folder / "again.pt")
    net = runpy.run_path(folder / "net.py")["build"]()
    net.load_state_dict(torch.load(weights))
    settings = {"classes": CLASSES, "positive": "tumour", "mean": IMAGENET_MEAN, "std": IMAGENET_STD}
    changes = [Linf(4 / 255), Stain(0.2), Corruption("jpeg", 5)]
    called = robustpath.evaluate(net, folder / "tiles/test", perturbations=changes, **settings)
    given = [f"{folder}/net.py:build", folder / "tiles/test", "--weights", weights, "--out", folder / "audit"]
    options = "--classes tumour normal --positive tumour --changes stain jpeg --severities 5"
    main(["audit", *map(str, given), *options.split()])
    piped = robustpath.load_evaluation(study / "data/evaluation").predictions
    piped = piped.query("classifier == 'hardened' and defence == 'none'").assign(classifier="model")
    piped = piped.assign(id=piped.id.str.removeprefix("test/"))
    assert set(piped.attack) == {"none", "triage", "random-stain", "worst-stain", "corruption"}
    for found in (robustpath.load_evaluation(folder / "audit/evaluation").predictions, piped):
        ours, theirs = (each.sort_values(["attack", "id"], ignore_index=True) for each in (found, called.predictions))
        pd.testing.assert_frame_equal(ours, theirs, atol=1e-5)


def test_the_normaliser_is_fitted_on_the_training_tiles_and_meets_every_change(study):
    from robustpath.defences.normalisers import Reinhard

    fitted = robustpath.load_purifier(study / "data/models/purifiers/reinhard")
    torch.testing.assert_close(fitted.target, Reinhard.fit(study.folder.parent / "tiles/train").target)
    changes = pd.read_csv(study / "reports/tables/changes.csv")
    assert changes.groupby(["classifier", "defence"]).size().tolist() == [3] * 4


def test_a_threshold_from_the_validation_tiles_reruns_no_training(study):
    study.set("evaluation.threshold=validation", "lab.changes=[]", "defences={}")
    assert not [name for name in study.repro() if name.startswith("classifier")]
    threshold = pd.read_csv(study / "reports/tables/clinical.csv").query("classifier == 'hardened'").threshold.iloc[0]
    model = robustpath.load_classifier(study / "data/models/classifiers/hardened", trust_code=True)
    rows = robustpath.evaluate(
        model, study.folder.parent / "tiles/val", perturbations=[], positive="tumour"
    ).predictions

    def right_at(line):
        return ((rows.positive_probability >= line) == (rows.label == "tumour")).sum()

    assert right_at(threshold) == max(map(right_at, rows.positive_probability))
