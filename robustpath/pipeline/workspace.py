"""A folder in which `dvc repro` runs: making one, and giving it parameters."""

import itertools
import shutil
from pathlib import Path

from robustpath.config.presets import PRESETS, preset_text
from robustpath.errors import UserError
from robustpath.pipeline.paths import DATA, LOCK
from robustpath.runtime.files import content_digest, files_under, replacing

_PACKAGE = Path(__file__).parents[1]
_PIPELINE = ("dvc.yaml", "stages")
_SETTINGS = (
    ".dvc/config",
    ".dvc/.gitignore",
    ".dvcignore",
    ".gitattributes",
    ".gitignore",
    "data/README.md",
    "reports/README.md",
)
_STAMP = ".pipeline-version"
OLD_LINKS = DATA / "watch"  # only the first release has it


def create_workspace(folder: Path, params: str) -> None:
    from scmrepo.git import Git

    if folder.exists() and (not folder.is_dir() or any(path.name != ".git" for path in folder.iterdir())):
        raise UserError(f"{folder} is not empty; name a new folder, or run `robustpath preset` inside a workspace")
    _copy(_files(_SETTINGS), folder)
    _install_pipeline(folder)
    (folder / "params.yaml").write_text(params, encoding="utf-8")
    if not (folder / ".git").exists():
        Git.init(str(folder)).close()


def mirror_workspace(folder: Path, params: str) -> None:
    """Gives `folder` the pipeline of the workspace here, without Git. What it has computed stays."""
    shutil.rmtree(folder / "stages", ignore_errors=True)
    shutil.copytree("stages", folder / "stages")
    shutil.copyfile("dvc.yaml", folder / "dvc.yaml")
    _copy(_files(_SETTINGS), folder)
    (folder / ".dvc/config.local").write_text("[core]\n    no_scm = true\n")
    (folder / "params.yaml").write_text(params, encoding="utf-8")


def replace_pipeline() -> Path:
    """Installs this release's pipeline files here. Returns a new folder, which holds the old ones."""
    backup = _unused(Path(), "pipeline.{}.bak")
    backup.mkdir()
    if Path(_STAMP).exists():  # else this is a checkout, and Git has replaced them
        for name in _PIPELINE:
            if Path(name).exists():
                Path(name).rename(backup / (name + ".old"))  # DVC would load a second dvc.yaml
        _copy(_files(("data/README.md",)), Path())
        _install_pipeline(Path())
    return backup


def require_workspace() -> None:
    if not (Path(_STAMP).exists() or _template().samefile(".")):
        raise UserError("run this inside a workspace that `robustpath init` made")


def require_current() -> None:
    """Stage files call the library's internals, so they must come from the installed release."""
    stamp = Path(_STAMP)
    if stamp.exists() and stamp.read_text().strip() != content_digest(_files(_PIPELINE)):
        raise UserError("dvc.yaml and stages/ are from another release of robustpath; run `robustpath upgrade` here")
    if LOCK.exists() and f"path: {OLD_LINKS}/".encode() in LOCK.read_bytes():  # every model would be trained again
        raise UserError("dvc.lock is from an earlier release of robustpath; run `robustpath upgrade` here")


def write_params(folder: Path, params: str) -> Path | None:
    """Returns where the old params.yaml went, if it held edits."""
    if not (folder / "dvc.yaml").exists():
        raise UserError("there is no dvc.yaml here; go to a workspace, or make one with `robustpath init DIR`")
    path, backup = folder / "params.yaml", None
    recoverable = {text.encode() for text in (params, *map(preset_text, PRESETS))}
    if path.exists() and path.read_bytes() not in recoverable:
        backup = Path(shutil.copyfile(path, _unused(folder, "params.{}.bak.yaml")))
    with replacing(path) as partial:
        partial.write_text(params, encoding="utf-8")
    return backup


def _template() -> Path:
    """A wheel carries the top level's files inside the package; a checkout has them beside it."""
    return _PACKAGE / "template" if (_PACKAGE / "template").is_dir() else _PACKAGE.parent


def _files(names: tuple[str, ...]) -> list[Path]:
    return [file for name in names for file in files_under(_template() / name) if "__pycache__" not in file.parts]


def _copy(files: list[Path], folder: Path) -> None:
    for file in files:
        copy = folder / file.relative_to(_template())
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)


def _install_pipeline(folder: Path) -> None:
    _copy(_files(_PIPELINE), folder)
    (folder / _STAMP).write_text(content_digest(_files(_PIPELINE)) + "\n")


def _unused(folder: Path, pattern: str) -> Path:
    return next(path for number in itertools.count(1) if not (path := folder / pattern.format(number)).exists())
