import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

from robustpath.cli import main
from robustpath.config.loading import load_params
from robustpath.errors import UserError
from robustpath.pipeline.workspace import require_current


@pytest.fixture
def inside(tmp_path, monkeypatch):
    main(["init", str(tmp_path / "w")])
    monkeypatch.chdir(tmp_path / "w")


def test_version_and_help_need_no_torch():
    script = "import sys; sys.modules['torch'] = None; from robustpath.cli import main; main()"
    assert subprocess.check_output([sys.executable, "-c", script, "--version"], text=True).split()[1] == version(
        "robustpath"
    )
    assert "purify" in subprocess.check_output([sys.executable, "-c", script, "--help"], text=True)


def test_init_keeps_a_relative_path_valid(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("my tiles: #1").mkdir()
    main(["init", "w", "--set", "data.source=folder", "--set", "data.root=my tiles: #1"])
    assert load_params(Path("w/params.yaml")).data.root == str(tmp_path / "my tiles: #1")


def test_init_writes_nothing_on_a_mistake_or_into_a_used_folder(tmp_path):
    with pytest.raises(SystemExit, match="write 8/255"):
        main(["init", str(tmp_path / "w"), "--set", "attacks.pgd.eps=8"])
    (tmp_path / "mine.txt").touch()
    with pytest.raises(SystemExit, match="is not empty"):
        main(["init", str(tmp_path)])
    assert [path.name for path in tmp_path.iterdir()] == ["mine.txt"]


def test_a_preset_never_loses_edits(inside):
    main(["preset", "kather"])
    assert load_params(Path("params.yaml")).data.source == "kather2016" and not list(Path().glob("*.bak.yaml"))
    for edit in ("seed: 1 # mine\n", "not even: [yaml\n"):
        Path("params.yaml").write_text(edit)
        main(["preset", "demo"])
    assert [file.read_text() for file in sorted(Path().glob("*.bak.yaml"))] == ["seed: 1 # mine\n", "not even: [yaml\n"]


def test_pipeline_files_of_another_release_are_refused_until_upgraded(inside):
    Path(".pipeline-version").write_text("older")
    Path("dvc.yaml").write_text("stages: {} # mine")
    with pytest.raises(UserError, match="run `robustpath upgrade`"):
        require_current()
    main(["upgrade"])
    require_current()
    assert "stages.fetch" in Path("dvc.yaml").read_text()
    assert Path("pipeline.1.bak/dvc.yaml.old").read_text() == "stages: {} # mine"


def test_help_and_a_stage_without_a_diffusion_model_import_nothing_that_they_do_not_use():
    def imported(modules):
        code = f"import sys, {modules}; print(*sys.modules)"
        return set(
            subprocess.check_output([sys.executable, "-c", code], cwd=Path(__file__).parents[1], text=True).split()
        )

    assert not imported("robustpath.cli") & {"pydantic", "numpy", "torch"}
    assert not imported("stages.plan, stages.fetch, stages.attack, stages.teacher") & {"torch"}
    stages = "check rehearse classifier score purify adaptive certify defence report"
    found = imported(", ".join(f"stages.{name}" for name in stages.split()))
    assert "torch" in found and not found & {"diffusers", "transformers"}
