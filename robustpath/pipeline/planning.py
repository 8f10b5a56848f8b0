"""The file on which each stage depends: its settings, and digests of its code and of the user's files."""

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from robustpath.classifiers import own_files
from robustpath.config.base import NONE
from robustpath.config.classifier import Classifier
from robustpath.config.data import Data
from robustpath.config.params import Params
from robustpath.config.tables import PATH_KEYS
from robustpath.data import fetch
from robustpath.data.samples import images_at
from robustpath.defences.description import describe
from robustpath.errors import UserError
from robustpath.pipeline.code import source_files
from robustpath.pipeline.digests import Digests
from robustpath.pipeline.paths import ADAPTIVE, ATTACKED, CERTIFIED, GENERATED, PLANS, PURIFIED, PURIFIERS
from robustpath.pipeline.plans import Plan, plans

_PATH_KEYS = PATH_KEYS | {"path_pattern", "references"}


def write_plans(params: Params) -> None:
    digests = Digests()
    PLANS.mkdir(parents=True, exist_ok=True)
    for name, plan in plans(params).items():
        plan_file(name).write_text(json.dumps(_contents(name, plan, digests), indent=1, sort_keys=True))
    digests.save()
    describe(PURIFIERS / NONE, NONE, {})  # so that an adaptive entry without a defence has a folder to depend on
    for folder in (ATTACKED, PURIFIED, ADAPTIVE, CERTIFIED):  # dependencies that an empty section would leave missing
        folder.mkdir(exist_ok=True)
        (folder / "about.txt").write_text("DVC warns about an empty dependency.\n")


def require_as_planned(name: str, plan: Plan) -> None:
    """Else DVC would file the result, and the stage its progress, under a plan that did not make them."""
    planned = json.loads(plan_file(name).read_bytes()) if plan_file(name).exists() else {}
    found = _contents(name, plan, Digests())
    for key, what in (("settings", "params.yaml"), ("code", "the code"), ("files", "one of your files")):
        if planned.get(key) != found[key]:
            raise UserError(f"{what} has changed since the `plan` stage read it; run `dvc repro` again")


def plan_file(name: str) -> Path:
    return PLANS / f"{name}.json"


def users_files(plan: Plan) -> dict[str, Path]:
    """By names that stay the same when the files are moved."""
    named: dict[str, Path] = {}
    for source in plan.outside:
        root, files = None, []
        if isinstance(source, Data):
            root, files = source.root, fetch.files_read(source)
        elif isinstance(source, Classifier):
            files = own_files.files_read(source)
        elif isinstance(source, Path):
            root, files = str(source), images_at(source)
        elif source and Path(source).is_dir():
            root, files = source, _visible_files(source)
        _refuse_generated(files)
        above = Path(root).parts if root and Path(root).is_dir() else None
        for file in files:
            named[f"{len(named)} {file.name if above is None else '/'.join(file.parts[len(above) :])}"] = file
    return named


def _contents(name: str, plan: Plan, digests: Digests) -> dict[str, Any]:
    code = digests.of(source_files(name) if plan.settings else {})
    return {"settings": _placeless(plan.settings), "code": code, "files": digests.of(users_files(plan))}


def _placeless(value: Any, key: str = "") -> Any:
    """The digests say what the files hold, so it does not matter where they lie."""
    if isinstance(value, dict):
        return {key: inner if key == "options" else _placeless(inner, key) for key, inner in value.items()}
    if isinstance(value, list):
        return [_placeless(inner, key) for inner in value]
    return Path(value).name if key in _PATH_KEYS and isinstance(value, str) and Path(value).is_absolute() else value


def _visible_files(folder: str) -> list[Path]:
    """Behind links too, but without hidden folders such as .git and .cache."""
    found = []
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if not name.startswith(".")]
        found += [Path(parent, name) for name in names if not name.startswith(".")]
    return sorted(found)


def _refuse_generated(files: Iterable[Path]) -> None:
    """DVC deletes a stage's outputs before it runs the stage."""
    generated = {folder.resolve() for folder in GENERATED}
    places = {place: file for file in files for place in (file.parent, file if file.is_symlink() else file.parent)}
    for place, file in places.items():
        if not generated.isdisjoint([place.resolve(), *place.resolve().parents]):
            raise UserError(f"{file} lies in a folder that `dvc repro` deletes and writes anew; copy it elsewhere")
