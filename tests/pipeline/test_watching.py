"""DVC must see the files that the parameters name now, and never delete them."""

import shutil

import pytest
from PIL import Image

BARE = [
    "classifiers={colour: {arch: histogram}}",
    *(f"{s}={{}}" for s in ("purifiers", "hardened", "attacks", "adaptive")),
]


def write_tiles(folder, phantom, count):
    for number in range(count):
        (folder / f"class{number % 2}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(phantom.tiles[number]).save(folder / f"class{number % 2}/{number}.png")


def stored(workspace):
    return len((workspace / "data/tiles/index.csv").read_text().splitlines()) - 1


@pytest.fixture
def workspace(workspace_at, tmp_path):
    return workspace_at(tmp_path / "first", "data={source: folder, root: few, size: 16}", *BARE)


def test_files_in_a_generated_folder_are_refused_and_survive(workspace, phantom):
    write_tiles(workspace / "data/tiles", phantom, 16)
    workspace.set("data.root=data/tiles")
    assert "deletes and writes anew; copy it elsewhere" in workspace.run("dvc", "repro", fails=True)
    assert len(workspace.contents("data/tiles")) == 16


def test_the_links_follow_a_checkout_and_a_copy(workspace, workspace_at, phantom, tmp_path):
    write_tiles(workspace / "few", phantom, 16)
    write_tiles(workspace / "many", phantom, 20)
    workspace.repro("classifier@colour")
    committed = {name: (workspace / name).read_bytes() for name in ("params.yaml", "dvc.lock")}
    workspace.set("data.root=many")
    workspace.repro("fetch")
    for name, content in committed.items():
        (workspace / name).write_bytes(content)
    workspace.run("dvc", "checkout", "fetch", "plan")
    (workspace / "few/README.txt").write_text("A note changes no tile.")
    assert workspace.repro("classifier@colour") == {"fetch"} and stored(workspace) == 16

    copy = workspace_at(shutil.copytree(workspace.folder, tmp_path / "second", symlinks=True))
    (copy / "few/class0/0.png").unlink()
    assert copy.repro("fetch") == {"fetch"} and stored(copy) == 15
