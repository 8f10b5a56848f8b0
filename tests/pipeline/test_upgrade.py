"""A real workspace of the first release, through `robustpath upgrade` and real DVC."""

import shutil
import subprocess
from contextlib import chdir
from pathlib import Path

import pytest
from dvc.repo import Repo
from scmrepo.git import Git

import robustpath
from robustpath.cli import main

TRAINED = [
    *(f"classifier@{name}" for name in ("timm", "wasa", "dct", "histogram")),
    *("autoencoder", "teacher", "distill@sawr", "harden@joint"),
]


@pytest.fixture
def old(workspace_at, tmp_path, monkeypatch):
    subprocess.run(["tar", "-xzf", Path(__file__).parents[1] / "fixtures/format-1.tar.gz", "-C", tmp_path], check=True)
    Git.init(str(tmp_path)).close()
    for name in ("models", "tiles"):
        (tmp_path / "data/watch" / name).mkdir(parents=True)
    (tmp_path / "data/watch/package").symlink_to(robustpath.__path__[0])
    monkeypatch.chdir(tmp_path)
    return workspace_at(tmp_path)


def test_it_asks_for_the_upgrade_and_then_runs_on_the_models_that_it_has(old, capsys):
    old.set("~classifiers.weights", "defences={}", "lab={changes: jpeg, defences: none, classifiers: coded}")
    models = old.contents("data/models")
    output = old.run("dvc", "repro", fails=True)
    assert "run `robustpath upgrade`" in output and "Traceback" not in output
    assert old.contents("data/models") == models

    main(["upgrade"])
    said = capsys.readouterr().out
    assert f"other tiles: {', '.join(TRAINED)}." in said and "will train nothing" in said
    assert not (old / "stages/harness").exists() and not (old / "data/watch").exists()
    ran = old.repro()
    assert {"fetch", "classifier@coded", "score", "purify@sawr", "report"} <= ran and not ran & set(TRAINED)
    now = old.contents("data/models")
    assert {path.parts[3] for path in models if now.get(path) != models[path]} <= {"coded"}
    assert set(old.results().defence) == {"none", "sawr", "joint"}


@pytest.mark.parametrize(
    ("change", "retrained"),
    [
        ("distill.guide=0.5", ["distill@sawr", "harden@joint"]),  # the old lock does not list this key for them
        ("classifiers.wasa.epochs=3", ["classifier@wasa"]),
        (None, ["teacher", "distill@sawr", "harden@joint"]),
    ],
)
def test_a_model_that_is_out_of_date_is_named_and_preserved(old, change, retrained, capsys):
    if change:
        old.set(change)
    else:
        (old / "data/models/teacher/history.csv").write_text("edited")
    models = old.contents("data/models")
    main(["upgrade"])
    said = capsys.readouterr().out
    assert f"will train {', '.join(retrained)}, and" in said and "pipeline.1.bak/models" in said
    assert {path: (old / "pipeline.1.bak").joinpath(*path.parts[1:]).read_bytes() for path in models} == models
    with Repo(".") as repo:
        assert set(repo.status(TRAINED)) == set(retrained)


def test_a_missing_file_stops_the_upgrade_before_it_changes_anything(old):
    (old / "network.py").unlink()
    before = (old / "dvc.yaml").read_text()
    with pytest.raises(SystemExit, match=r"network\.py is not a file"):
        main(["upgrade"])
    assert (old / "dvc.yaml").read_text() == before and not list(old.folder.glob("*.bak"))


def test_new_pipeline_files_beside_the_old_lock_ask_for_the_upgrade(old, workspace_at, tmp_path):
    """As after `git pull` in a checkout."""
    new = workspace_at(tmp_path / "new")
    shutil.copyfile(old / "dvc.lock", new / "dvc.lock")
    assert "run `robustpath upgrade`" in new.run("python", "-m", "stages.plan", fails=True)


def test_the_models_of_the_second_release_are_kept_in_every_run(old, capsys):
    """The lock is what that release's `robustpath upgrade` wrote for this workspace."""
    shutil.copyfile(Path(__file__).parents[1] / "fixtures/format-1-under-0a96266.lock", "dvc.lock")
    shutil.rmtree("data/watch")
    shutil.copytree(".", "data/runs/seed1", ignore=shutil.ignore_patterns(".git", "runs"))
    old.set("seeds=2", "classifiers.wasa.noise={}")
    main(["upgrade"])
    assert "will train classifier@wasa, and" in capsys.readouterr().out
    for folder, stale in ((".", {"classifier@wasa"}), ("data/runs/seed1", set())):
        with chdir(folder), Repo(".") as repo:
            assert set(repo.status(TRAINED)) == stale
