import re
import runpy
import shlex
from pathlib import Path

import pandas as pd
import pytest
import timm
import torch
from PIL import Image

from robustpath import load_evaluation
from robustpath.attacks.pgd import PGD
from robustpath.classifiers import create
from robustpath.classifiers.storage import save_classifier
from robustpath.cli import main
from robustpath.data.sources.phantom import render

README = Path(__file__).parents[1] / "README.md"
NETWORK = """
from torch import nn

def build():
    return nn.Sequential(nn.Conv2d(3, 4, 3, 2), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 1))
"""
QUICK = "--attack PGD"


@pytest.fixture(autouse=True)
def _users_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for label, tissue in (("normal", "mucosa"), ("tumour", "tumour")):
        Path("tiles", label).mkdir(parents=True)
        for patient in range(3):
            Image.fromarray(render(tissue, 16, slide=patient).pixels).save(f"tiles/{label}/p{patient}_tile.png")
    Path("net.py").write_text(NETWORK)
    torch.save(runpy.run_path("net.py")["build"]().state_dict(), "net.pt")


def audit(line):
    main(["audit", *shlex.split(line)])


def test_the_readmes_examples_run(capsys, monkeypatch):
    """Only the network is made smaller than the ResNet-18 that they name."""
    create_model = timm.create_model
    tiny = {"layers": [1, 1, 1, 1], "channels": [4, 4, 4, 4]}
    monkeypatch.setattr(timm, "create_model", lambda *given, **options: create_model(*given, **options, **tiny))
    torch.save(timm.create_model("resnet18", num_classes=2).state_dict(), "model.pt")
    (command,) = re.findall(r"^robustpath audit (.*?)(?<!\\)$", README.read_text(), re.MULTILINE | re.DOTALL)
    audit(command.replace("\\\n", ""))
    printed = capsys.readouterr().out
    assert "Clean accuracy" in printed and printed.strip().endswith("The report is audit/index.html")

    (program,) = re.findall(r"```python\n(.*?)```", README.read_text(), re.DOTALL)
    exec(program, scope := {})
    ours, theirs = (
        each.predictions.query("norm == 'none'").filter(regex="^(?!positive)")
        for each in (scope["result"], load_evaluation("audit/evaluation"))
    )
    pd.testing.assert_frame_equal(ours, theirs)
    assert len(ours) == 6 and Path("report/index.html").exists()


def test_it_continues_after_a_kill_and_can_leave_no_tissue(monkeypatch):
    calls, attack = [], PGD.__call__

    def fragile(*arguments):
        calls.append(1)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return attack(*arguments)

    monkeypatch.setattr(PGD, "__call__", fragile)
    line = rf"net.py:build tiles --weights net.pt {QUICK} --eps 0.031 --batch-size 2 --group-pattern '(p\d)'"
    with pytest.raises(SystemExit):
        audit(f"{line} --out broken")
    audit(f"{line} --out broken --gallery-tiles 0")
    assert len(calls) == 2 + 2
    audit(f"{line} --out whole")
    assert Path("broken/predictions.csv").read_bytes() == Path("whole/predictions.csv").read_bytes()
    records = pd.read_csv("whole/predictions.csv").query("attack == 'pgd'")
    assert (set(records.group), records.eps.tolist()) == ({"p0", "p1", "p2"}, pytest.approx([8 / 255] * 6))
    for out, has_tissue in (("broken", False), ("whole", True)):
        assert any(Path(out).rglob("*.npy")) == Path(out, "figures/tiles").exists() == has_tissue
        assert not Path(out, "progress").exists()


def test_a_saved_classifier_brings_its_size_and_classes_and_the_tiles_may_lack_some():
    save_classifier(create("dct_tiny", 3, 24, classes=["tumour", "fat", "normal"]), Path("saved"))
    audit(f"saved tiles --out out {QUICK} --eps 0")
    about = load_evaluation("out/evaluation").about
    assert (about.size, about.classes) == (24, ["fat", "normal", "tumour"])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("net.pt tiles", "name their architecture with --arch"),
        ("gone.pt tiles", "gone.pt does not exist"),
        ("net.py tiles", "file.py:function"),
        ("net.py:build gone", "gone does not exist"),
        ("net.py:build tiles --eps 8", "--eps: pixels run from 0 to 1, so write 8/255"),
        ("net.py:build tiles --eps 0.001", "add --unrounded"),
        ("net.py:build tiles --mean 0.5 0.5", "--mean: give one number for each"),
        ("net.py:build tiles --std 0", "--std: "),
        ("net.py:build tiles --classes normal cancer", "--classes: the tiles have tumour, but"),
        ("net.py:build tiles --positive cancer", "--positive: there is no class cancer"),
        ("net.py:build tiles --attack PDG", "--attack: no attack is called 'PDG'"),
        ("net.pt tiles --arch test_resnet", "does not fit the model"),
        ("net.py:build tiles --out tiles/out", "lies among the tiles"),
        ("net.py:build tiles --out .", "holds other files"),
    ],
)
def test_a_mistake_gets_one_line_in_the_commands_own_words(line, message):
    with pytest.raises(SystemExit, match=f"^error: .*{message}") as caught:
        audit(f"--out out {line}")
    assert "\n" not in str(caught.value) and "params.yaml" not in str(caught.value)


def test_it_certifies_and_names_a_mistake_by_its_option(capsys):
    start = f"net.py:build tiles --weights net.pt --changes none {QUICK} --out out"
    for mistake, message in (("--draws 200", "add --certify"), ("--certify x", "--certify: write a number")):
        with pytest.raises(SystemExit, match=message):
            audit(f"{start} {mistake}")
    audit(f"{start} --eps 1/255 16/255 --certify 0.25 --draws 300 --alpha 0.01 --no-early-stopping")
    result = load_evaluation("out/evaluation")
    assert "L-inf 16/255 cannot be certified" in capsys.readouterr().out and set(result.radii().draws) == {400}
    assert result.certified()[["sigma", "alpha", "in_reach"]].values.tolist() == [
        [0.25, 0.01, True],
        [0.25, 0.01, False],
    ]
