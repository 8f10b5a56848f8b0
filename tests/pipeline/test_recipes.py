"""docs/recipes.md, block by block. Only the sizes of the runs are changed."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import timm
import torch
from PIL import Image
from ruamel.yaml import YAML
from transformers import ConvNextImageProcessor, ResNetConfig, ResNetForImageClassification

from robustpath.data.sources.phantom import render

RECIPES = Path(__file__).parents[2] / "docs/recipes.md"
NOTHING_ELSE = [
    "evaluation.triage=false",
    "defences={}",
    "hardened={}",
    "adaptive={}",
    "certify={}",
    "lab={changes: []}",
]
SHRUNK = {
    "study": [
        "classifiers={resnet50: {arch: dct_tiny, epochs: 1, batch_size: 8}}",
        *(f"{section}.steps=1" for section in ("autoencoder", "teacher", "distill")),
        "purifiers={sawr: {classifier: resnet50}}",
        "attacks={}",
        *NOTHING_ELSE,
    ],
    "listed": ["classifiers={histogram: {arch: histogram}}", "purifiers={}", "attacks={}", *NOTHING_ELSE],
    "audit": [
        "attacks={pgd: {steps: 2, classifiers: [custom]}}",
        "evaluation.triage=0.05",
        "lab.changes=[]",
        *("~defences.jpeg", "~adaptive.jpeg", "adaptive.earlier.steps=2", "adaptive.earlier.check_tiles=0"),
    ],
}
NETWORK = """
from torch import nn

def build():
    return nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 2))
"""


def write_users_files(folder):
    rows = []
    for label, tissue in (("normal", "mucosa"), ("tumour", "tumour")):
        (folder / "tiles" / label).mkdir(parents=True)
        for patient in range(8):
            rows.append((f"tiles/{label}/p{patient}_tile.png", label, patient))
            Image.fromarray(render(tissue, 64, slide=patient).pixels).save(folder / rows[-1][0])
    pd.DataFrame(rows, columns=["path", "label", "patient"]).to_csv(folder / "tiles.csv", index=False)
    torch.save(timm.create_model("resnet18", num_classes=2).state_dict(), folder / "model.pt")
    config = ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1], id2label={0: "tumour", 1: "normal"})
    ResNetForImageClassification(config).save_pretrained(folder / "exported")
    ConvNextImageProcessor(size={"shortest_edge": 32}).save_pretrained(folder / "exported")
    (folder / "network.py").write_text(NETWORK)
    write_custom_checkpoint(folder)


def write_custom_checkpoint(folder):
    exec(NETWORK, scope := {})
    torch.save(scope["build"]().state_dict(), folder / "custom.pt")


def users_files(folder):
    paths = [*folder.glob("*.*"), *folder.glob("tiles/*/*"), *folder.glob("exported/*")]
    return {path: path.read_bytes() for path in paths}


@pytest.fixture(scope="module")
def followed(tmp_path_factory, workspace_at):
    folder = tmp_path_factory.mktemp("recipes")
    write_users_files(folder)
    before = users_files(folder)
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for language, block in re.findall(r"```(\w+)\n(.*?)```", RECIPES.read_text(), re.DOTALL):
        if language == "yaml":
            sections = YAML(typ="safe").load(block).items()
            entries = [(f"{section}.{name}", entry) for section, named in sections for name, entry in named.items()]
            workspace_at(folder / "audit").set(*(f"{key}={json.dumps(entry)}" for key, entry in entries))
        elif language == "python":
            subprocess.run([sys.executable, "-c", block], cwd=folder, check=True)
        else:
            for command in block.replace("\\\n", "").splitlines():
                if match := re.match(r"\(cd (\w+) && dvc repro", command):
                    workspace_at(folder / match[1]).set(*SHRUNK[match[1]])
                subprocess.run(["bash", "-c", command], cwd=folder, env=env, check=True)
    assert users_files(folder) == before
    return folder


def test_the_recipes_do_what_they_say(followed, workspace_at):
    for name in ("study", "listed"):
        index = pd.read_csv(followed / name / "data/tiles/index.csv")
        assert index.groupby("group").split.nunique().tolist() == [1] * 8
    audit = workspace_at(followed / "audit")
    assert set(audit.results().classifier) == {"mine", "hub", "custom"} and not audit.results().synthetic.any()
    assert audit.results().query("threat == 'adaptive'").defence.unique().tolist() == ["earlier"]
    assert not list((audit / "data/models").glob("teacher/*/*")) and not list(
        (audit / "data/models").glob("classifiers/*/*.csv")
    )
    assert len(list(followed.glob("purified/*/*.png"))) == 16


def test_a_changed_checkpoint_reruns_what_depends_on_it(followed, workspace_at):
    write_custom_checkpoint(followed)
    targets = [f"classifier@{name}" for name in ("mine", "hub", "custom")]
    assert workspace_at(followed / "audit").repro(*targets) == {"classifier@custom"}


def test_a_changed_new_or_removed_tile_is_fetched_again(followed, workspace_at):
    study, listed = workspace_at(followed / "study"), workspace_at(followed / "listed")
    assert listed.all_that_ran() == {"plan"}
    before = listed.contents("data/tiles")
    Image.fromarray(render("debris", 64).pixels).save(followed / "tiles/normal/p0_tile.png")
    assert listed.repro("fetch") == {"fetch"} and listed.contents("data/tiles") != before

    assert study.repro("fetch") == {"fetch"}
    Image.fromarray(render("stroma", 64).pixels).save(followed / "tiles/normal/p0_new.png")
    assert study.repro("fetch") == {"fetch"} and len(pd.read_csv(study / "data/tiles/index.csv")) == 17

    (followed / "tiles/tumour/p7_tile.png").unlink()
    assert "tumour/p7_tile.png" in listed.run("dvc", "repro", "fetch", fails=True)
    pd.read_csv(followed / "tiles.csv")[:-1].to_csv(followed / "tiles.csv", index=False)
    assert listed.repro("fetch") == {"fetch"} and len(pd.read_csv(listed / "data/tiles/index.csv")) == 15


@pytest.mark.slow
def test_a_real_manifest_of_two_classes_runs_end_to_end(real_data, workspace_at, tmp_path):
    workspace = workspace_at(
        tmp_path,
        f"data={{source: manifest, root: '{real_data / 'idc/tiles.csv'}', size: 50}}",
        "classifiers={resnet50: {arch: dct_tiny, epochs: 3}}",
        "attacks.autoattack={method: AutoAttack, eps: 4/255, tiles: 8}",
    )
    workspace.repro()
    index = pd.read_csv(workspace / "data/tiles/index.csv")
    assert len(index) == 1544 and index.groupby("group").split.nunique().tolist() == [1] * 40
    accuracy = workspace.results().query("defence == 'none' and rule == 'mean'").set_index("attack").accuracy
    assert accuracy["autoattack"] < accuracy["none"]
    assert "apgd-ce, fab-t, square" in (workspace / "reports/report.md").read_text().replace("\\", "")
