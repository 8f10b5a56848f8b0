"""The other files that a factory runs."""

import shutil
from pathlib import Path

import pytest

from robustpath.classifiers.imported import import_classifier
from robustpath.classifiers.own_files import files_read
from robustpath.classifiers.storage import load_classifier, save_classifier
from robustpath.config.classifier import Classifier
from robustpath.errors import UserError

START = "from pathlib import Path\nHERE = Path(__file__).parent\n"
MAKE = """
from torch import nn
def make(): return nn.Sequential(nn.AvgPool2d(8), nn.Flatten(), nn.LeakyReLU(SLOPE), nn.Linear(3, 2))
"""
ENTRY = Classifier(factory="lab/nets/make.py:make", classes=("a", "b"))
WAYS = {
    "lab/shared/slopes.py": "from ..shared.slopes import SLOPE",
    "lab/above.py": "import sys; sys.path.append(str(HERE.parent))\nfrom above import *",
    "lab/third/party/deep.py": "from sys import path; path.insert(0, str(HERE / '..' / 'third' / 'party'))\n"
    "from deep import SLOPE",
    "lab/nets/zoo/kind_2.py": "import importlib\nSLOPE = importlib.import_module(f'zoo.kind_{1 + 1}').SLOPE",
    "lab/nets/pack/member.py": "from pack import *\nSLOPE = member.SLOPE",
    "lab/by_path.py": "import runpy\nSLOPE = runpy.run_path(str(HERE.parent / 'by_path.py'))['SLOPE']",
}


@pytest.fixture(autouse=True)
def in_a_workspace(tmp_path, monkeypatch):
    (tmp_path / "study").mkdir()
    monkeypatch.chdir(tmp_path / "study")


def write(name, code):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(code)


@pytest.mark.parametrize("helper", WAYS)
def test_a_helper_is_listed_and_a_saved_classifier_notices_its_edit(helper):
    write("lab/nets/make.py", START + WAYS[helper] + MAKE)
    write("lab/nets/pack/__init__.py", "__all__ = ['member']")
    write("lab/nets/env/pyvenv.cfg", "")
    write("lab/nets/env/library.py", "")
    write(helper, "SLOPE = 0.25")
    assert Path(helper) in files_read(ENTRY)
    assert Path("lab/nets/env/library.py") not in files_read(ENTRY)
    save_classifier(import_classifier(ENTRY, ["a", "b"], 8), Path("saved"))
    write(helper, "SLOPE = 0.25  # as published")
    assert load_classifier("saved", trust_code=True).net[2].negative_slope == 0.25
    write(helper, "SLOPE = 0.5")
    with pytest.raises(UserError, match=f"{Path(helper).name} changed"):
        load_classifier("saved", trust_code=True)
    assert import_classifier(ENTRY, ["a", "b"], 8).net[2].negative_slope == 0.5


def test_a_helper_that_cannot_be_foreseen_is_refused_and_pythonpath_is_followed(tmp_path, monkeypatch):
    write(tmp_path / "far/away/hidden.py", "SLOPE = 0.25")
    monkeypatch.setenv("NETS", str(tmp_path / "far/away"))
    write("lab/nets/make.py", "import os, sys; sys.path.append(os.environ['NETS'])\nfrom hidden import SLOPE" + MAKE)
    with pytest.raises(UserError, match=r"hidden\.py, where an edit would go unseen"):
        import_classifier(ENTRY, ["a", "b"], 8)
    monkeypatch.syspath_prepend(tmp_path / "far/away")
    assert tmp_path / "far/away/hidden.py" in [path.resolve() for path in files_read(ENTRY)]


def test_a_moved_workspace_uses_its_own_helpers(tmp_path, monkeypatch):
    write("lab/nets/make.py", "from slopes import SLOPE" + MAKE)
    write("lab/nets/slopes.py", "SLOPE = 0.25")
    save_classifier(import_classifier(ENTRY, ["a", "b"], 8), Path("saved"))
    monkeypatch.chdir(shutil.move(tmp_path / "study", tmp_path / "moved"))
    assert load_classifier("saved", trust_code=True).net[2].negative_slope == 0.25
