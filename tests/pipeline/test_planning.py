"""The plans must follow what the user's files hold, and nothing else about them."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

from robustpath.config.loading import load_params
from robustpath.errors import UserError
from robustpath.pipeline import digests, running
from robustpath.pipeline.paths import BOOKKEEPING, PARAMS, PLANS, PROGRESS
from robustpath.pipeline.planning import write_plans

CHANGES = [
    "data={source: folder, root: own/tiles, size: 16}",
    "classifiers={mine: {factory: 'own/net.py:build', checkpoint: own/weights.pt, classes: [class0, class1]}}",
    "backbone.vae=own/vae",
    "defences={earlier: {kind: saved, path: own/saved}, trip: {kind: autoencoder}}",
    *(f"{section}={{}}" for section in ("purifiers", "hardened", "attacks", "adaptive")),
]
FILES = {
    "net.py": "from helper import build\n",
    "helper.py": "def build():\n    return 1\n",
    "weights.pt": "1",
    "elsewhere/config.json": "1",
    "vae/weights": "1",
    "saved/purifier.json": "1",
}


def write_tiles(folder, phantom, count):
    for number in range(count):
        (folder / f"class{number % 2}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(phantom.tiles[number]).save(folder / f"class{number % 2}/{number}.png")


@pytest.fixture
def workspace(workspace_at, tmp_path, monkeypatch, phantom):
    made = workspace_at(tmp_path / "first")
    made.set(*CHANGES)
    write_tiles(made / "own/tiles", phantom, 16)
    for name, text in FILES.items():
        (made / "own" / name).parent.mkdir(exist_ok=True)
        (made / "own" / name).write_text(text)
    (made / "own/vae/linked").symlink_to("../elsewhere")
    monkeypatch.chdir(made.folder)
    monkeypatch.setattr(digests, "SETTLED_SECONDS", -1)  # so that even these new files are remembered
    return made


def planned():
    write_plans(load_params(PARAMS))
    return {file.stem: file.read_text() for file in PLANS.iterdir()}


def changed_since(before):
    return {name for name, text in planned().items() if text != before[name]}


def test_an_edit_shows_though_the_size_and_the_time_are_kept(workspace):
    for name, stages in {
        "helper.py": {"check", "rehearse", "classifier@mine"},
        "weights.pt": {"check", "rehearse", "classifier@mine"},
        "elsewhere/config.json": {"check", "autoencoder"},
        "saved/purifier.json": {"check", "defence@earlier"},
    }.items():
        before, file = planned(), workspace / "own" / name
        status = file.stat()
        file.write_text(FILES[name].replace("1", "2"))
        os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
        assert changed_since(before) == stages, name


def test_a_removed_relabelled_or_replaced_tile_shows_and_a_note_does_not(workspace):
    tiles = workspace / "own/tiles"
    for edit, stages in [
        (lambda: (tiles / "README.txt").write_text("A note."), set()),
        (lambda: (tiles / "class0/0.png").unlink(), {"fetch"}),
        (lambda: (tiles / "class1/1.png").rename(tiles / "class0/9.png"), {"fetch"}),
        (lambda: shutil.copy2(tiles / "class0/2.png", tiles / "class0/4.png"), {"fetch"}),
    ]:
        before = planned()
        edit()
        assert changed_since(before) == stages


def test_untouched_files_are_not_read_again(workspace, monkeypatch):
    before = planned()
    monkeypatch.setattr(digests, "_meaning", None)
    assert planned() == before


@pytest.mark.parametrize(
    ("code", "is_same"),
    [
        ('"""A module."""\n\ndef f(x = None):  # why\n    """What."""\n    return (x,\n        "a")\n', True),
        ("def f(x=0): return x, 'a'", False),
        ("def f(x): return x, 'a'", False),
        ("def f(x=None): return x, 'a '", False),
        ("def f(x=None): return 'a', x", False),
        ("def f(x=None: return", False),
    ],
)
def test_code_is_digested_without_comments_docstrings_and_layout(code, is_same, tmp_path):
    (tmp_path / "a.py").write_text("def f(x=None): return x, 'a'")
    (tmp_path / "b.py").write_text(code)
    first, second = (digests.Digests().of({"": tmp_path / name}) for name in ("a.py", "b.py"))
    assert (first == second) == is_same


def test_the_plans_are_the_same_wherever_the_workspace_and_the_files_lie(workspace, workspace_at, tmp_path):
    found = []
    for place in (tmp_path / "here", tmp_path / "far/away"):
        copy = workspace_at(shutil.copytree(workspace.folder, place, copy_function=shutil.copyfile))
        (copy / "params.yaml").write_text((copy / "params.yaml").read_text().replace("own/", f"{place}/own/"))
        os.chdir(place)
        found.append(planned())
    assert found[0] == found[1] and str(tmp_path) not in str(found)


def test_planning_needs_no_torch(workspace):
    script = "import runpy, sys; sys.modules['torch'] = None; runpy.run_module('stages.plan', run_name='__main__')"
    subprocess.run([sys.executable, "-c", script], check=True)
    assert (PLANS / "report.json").exists()


def test_a_stage_whose_files_changed_as_it_ran_fails_and_keeps_no_progress(workspace, monkeypatch):
    def work(stage, name):
        (PROGRESS / stage.name / "key").mkdir(parents=True)
        Path("own/weights.pt").write_text("2")

    planned()
    monkeypatch.setattr(sys, "argv", ["stages/classifier.py", "mine"])
    monkeypatch.setattr(running, "end_with_parent", lambda: None)
    with pytest.raises(SystemExit, match="one of your files has changed since the `plan` stage read it"):
        running.run(work)
    assert not list(PROGRESS.iterdir())


def test_files_in_a_generated_folder_are_refused_and_survive(workspace, phantom):
    write_tiles(workspace / "data/tiles", phantom, 16)
    workspace.set("data.root=data/tiles")
    assert "deletes and writes anew; copy it elsewhere" in workspace.run("dvc", "repro", fails=True)
    assert len(workspace.contents("data/tiles")) == 16
    workspace.set("data.root=own/tiles")
    Path("own/tiles/class0/linked.png").symlink_to(workspace / "data/tiles/class0/0.png")
    with pytest.raises(UserError, match=r"linked\.png lies in a folder"):
        planned()


def test_a_checkout_a_clone_and_a_copy_retrain_nothing_and_see_their_own_tiles(workspace, workspace_at, phantom):
    def stored(where):
        return len((where / "data/tiles/index.csv").read_text().splitlines()) - 1

    workspace.set("classifiers={colour: {arch: histogram}}", "defences={}")
    write_tiles(workspace / "many", phantom, 20)
    workspace.repro("classifier@colour")
    committed = {name: (workspace / name).read_bytes() for name in ("params.yaml", "dvc.lock")}
    workspace.set("data.root=many")
    assert workspace.repro("fetch") == {"fetch"} and stored(workspace) == 20
    for name, content in committed.items():
        (workspace / name).write_bytes(content)

    # A clone has the files under Git, and takes the rest from DVC's cache.
    clone = workspace_at(shutil.copytree(workspace.folder, workspace / "../clone", copy_function=shutil.copyfile))
    for folder in [*BOOKKEEPING, "data/tiles", "data/models", ".dvc/tmp"]:
        shutil.rmtree(clone / folder, ignore_errors=True)
    clone.run("dvc", "checkout", "fetch", "classifier@colour")
    assert clone.repro("classifier@colour") == set() and stored(clone) == 16
    (clone / "own/tiles/class0/0.png").unlink()
    assert clone.repro("fetch") == {"fetch"} and stored(clone) == 15
