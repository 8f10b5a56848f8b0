"""Bringing the workspace here up to the installed release, without losing a trained model."""

import hashlib
import json
import shutil
from contextlib import chdir
from pathlib import Path
from typing import Any

from dvc.repo import Repo
from ruamel.yaml import YAML

from robustpath.config.loading import load_params
from robustpath.config.params import Params
from robustpath.pipeline.paths import LOCK, MODELS, PARAMS, RUNS, TILES, run_name
from robustpath.pipeline.planning import plan_file, users_files, write_plans
from robustpath.pipeline.plans import Plan, plans
from robustpath.pipeline.running import mark_passed
from robustpath.pipeline.workspace import OLD_LINKS, mirror_workspace, replace_pipeline, require_workspace
from robustpath.runtime.files import content_digest, files_under, replacing

# The digests of the first release's training code, for timm's architectures and then ours. Its models are kept.
_FIRST_CODE = {
    "classifier": [
        "dd3c49f8a3f09f1b5feddfda41f55418554b3fd53974b0155f3c56a9c6292932",
        "6e192cd0256995199a10a194511a1e6c4db9ad1accbf172d1d0fedd672a56e54",
        "17bd9ed9f58e6397d0d719a50ef8e3aa014121fa4abeb1909918acc611a13fee",
        "214ade579a1df599641d9530ca3395f094e4c2244765b1111bb515eeb9a0367f",
    ],
    "autoencoder": ["0ec79f7c30241641bad3254b60ef8bb2439d17e9ef2ebd1d12a7ba8dd54e1344"],
    "teacher": ["9422971bb492aa93a09e89948ef55c2d121f0b077e94d84ddd9131631d8adbcc"],
    "distill": [
        "cfa17c6df76e9805a991a99408fabd26f1eca7dd85e6af94a393d3e976f16bab",
        "1166910c853fd1940ccef9d9b4b0db48bde1a6600d4fe49aee6159a26f4461bb",
        "e888205f11445f3848260ceee272c323df08ecadc3a784392da2fd1d887c935d",
    ],
    "harden": [
        "5a9c3f82af72f3c1bd18373ac39b015885ceb8cdbfb36e538f59ecbbb55e0633",
        "ce2461d70ff70e86bfabe23e73ae56649be849eae7e30c62984afa01da10d2a6",
        "8516a9804994c9c079e085a0a3f6c0de624fe9f640574e80c71e463c778e6d38",
    ],
}
# Keys that an entry has gained since a release, with the values that do nothing.
_SINCE_THIRD: dict[str, Any] = {"balance": False}
_SINCE_SECOND = _SINCE_THIRD | {"noise": None, "pixel_noise": None}
_SINCE_FIRST = _SINCE_SECOND | dict.fromkeys(
    ("checkpoint_key", "start_from", "encoder", "fare", "worst_stain", "window")
)
_SINCE_FIRST |= {"embedding": "default", "keep": "best", "awp": 0}
# Those keys and the digests for commits 0a96266 and d672f1a, whose plans have today's form.
_LATER_RELEASES = [
    (
        _SINCE_SECOND,
        {
            "classifier": "17495b67f2a4d892812482f6d7415ebbcc535ead5afebc4adbc90a28d34244f1",
            "autoencoder": "23bdbb5d1b94531d9f24a41f9fea4334bed853eb5b330782d23ae6383cd6f0d5",
            "teacher": "e85e2ef3f4be70dcdfcd40541a56effcf0b3dec6127ed3e5ee60fc8763d9023e",
            "distill": "e51db0cc2f607e1698fd4863374393d67336f13c388760839ac209cebc5d0a74",
            "harden": "d49f43997b43d3d531145405fb632e5caf43a7936b56dd7c170043a503360cbd",
        },
    ),
    (
        _SINCE_THIRD,
        {
            "classifier": "d8fca702f713fa1dcca2d34720d30e786090169e5412361cc32ff4e3973263dd",
            "autoencoder": "e87a888bcaae3e2ccfc4e1ed7c6835b22e4de99a94ba4e08dfe0457dc5ca8978",
            "teacher": "27a8544a4408c54c361a2117c3bfe4c96c1d298676096821fd38df60e6f05823",
            "distill": "8ad741bc7e4c923d1454038043bf697f5077995514548e8754e1f3c70417fac9",
            "harden": "d51d999eee7920f8858512b345edd07c4289f05d517fccf1a5a788241d12a28a",
        },
    ),
]


def upgrade() -> str:
    """Returns what the user needs to know."""
    require_workspace()
    params = load_params(PARAMS)
    for plan in plans(params).values():
        users_files(plan)  # a missing one stops the upgrade before it has changed anything
    backup = replace_pipeline()
    said = [f"Upgraded dvc.yaml and stages/. The old ones are in {backup}."]
    if not LOCK.exists():
        return said[0]
    shutil.copyfile(LOCK, backup / "dvc.lock.old")
    if MODELS.exists():
        shutil.copytree(MODELS, backup / MODELS.name, copy_function=shutil.copyfile)
        said.append(f"A copy of every model is in {backup / MODELS.name}.")
    if _has_other_data():
        said.append("`data` in params.yaml has changed since the last `fetch`; other tiles will retrain every model.")
    kept, retrained = _keep_models(params)
    for run in (RUNS / run_name(*each) for each in params.repeats):
        if (run / LOCK).exists():
            mirror_workspace(run, (run / PARAMS).read_text(encoding="utf-8"))
            with chdir(run):
                retrained += [f"{name} in {run}" for name in _keep_models(load_params(PARAMS))[1]]
    if kept:
        said.append(f"Kept, unless `fetch` now gives other tiles: {', '.join(kept)}.")
    said.append(f"`dvc repro` will train {', '.join(retrained) or 'nothing'}, and evaluate again what has changed.")
    return "\n".join(said)


def _keep_models(params: Params) -> tuple[list[str], list[str]]:
    """Records the up-to-date models under their new plans. Returns their stages, and those that will train."""
    write_plans(params)
    mark_passed("rehearse")  # so that it can be recorded as a dependency; the check itself still runs
    imported = {f"classifier@{name}" for name, entry in params.classifiers.items() if entry.is_imported}
    training = {name: plan for name, plan in plans(params).items() if name.partition("@")[0] in _FIRST_CODE}
    kept, current = [], {TILES}
    with Repo(".") as repo:
        stages = {stage.addressing: stage for stage in repo.index.stages}
        for name, plan in training.items():
            if current.issuperset(plan.inputs) and _is_current(stages[name], name, plan):
                kept.append(name)
                current |= {Path(out.def_path) for out in stages[name].outs}
        for name in kept:
            repo.commit(name, force=True)
    _forget_links()
    shown = [name for name, plan in training.items() if plan.settings and name not in imported]
    return [name for name in shown if name in kept], [name for name in shown if name not in kept]


def _has_other_data() -> bool:
    """Than the last `fetch` had. Only the first release's lock says."""
    locked = _read_lock().get("stages", {}).get("fetch", {}).get("params", {}).get(PARAMS.name)
    return bool(locked) and locked["data"] != YAML().load(PARAMS)["data"]


def _is_current(stage: Any, name: str, plan: Plan) -> bool:
    """dvc.lock holds the MD5 of the plan that the stage ran under, which is compared with those that would do."""
    locked = {Path(dep.def_path): dep for dep in stage.deps}
    acceptable = [plan_file(name).read_bytes(), *_later_plans(name), *_first_plans(name, plan)]
    hashes = [hashlib.md5(text, usedforsecurity=False).hexdigest() for text in acceptable]
    files = [*stage.outs, *(dep for path, dep in locked.items() if path.is_relative_to(MODELS) or path.parent == TILES)]
    return locked[plan_file(name)].hash_info.value in hashes and not any(file.workspace_status() for file in files)


def _later_plans(name: str) -> list[bytes]:
    today, kind = json.loads(plan_file(name).read_bytes()), name.partition("@")[0]
    written = (
        today | {"code": code[kind], "settings": _without(added, today["settings"])} for added, code in _LATER_RELEASES
    )
    return [json.dumps(fields, indent=1, sort_keys=True).encode() for fields in written]


def _first_plans(name: str, plan: Plan) -> list[bytes]:
    """As the first release wrote them for these settings and files. None fits an imported model: it is read anew."""
    settings = _without(_SINCE_FIRST, plan.settings)
    folders = [Path(model) for model in plan.outside if isinstance(model, str) and Path(model).exists()]
    models = content_digest(file for folder in folders for file in files_under(folder))
    written = ({"settings": settings, "code": code, "models": models} for code in _FIRST_CODE[name.partition("@")[0]])
    return [json.dumps(fields, indent=1).encode() for fields in written]


def _without(added: dict[str, Any], section: dict[str, Any]) -> dict[str, Any]:
    kept = {key: value for key, value in section.items() if (key, value) not in added.items()}
    inner = (key for key in ("entry", "original", "augment", "adversarial") if isinstance(kept.get(key), dict))
    return kept | {key: _without(added, kept[key]) for key in inner}


def _forget_links() -> None:
    """Last, since `plan` refuses to run until this is done."""
    shutil.rmtree(OLD_LINKS, ignore_errors=True)  # removes the links, never what they point to
    lock = _read_lock()
    for name, stage in list(lock.get("stages", {}).items()):
        if any(Path(file["path"]).is_relative_to(OLD_LINKS) for file in stage.get("deps", []) + stage.get("outs", [])):
            del lock["stages"][name]
    with replacing(LOCK) as partial:
        YAML().dump(lock, partial)


def _read_lock() -> Any:
    return YAML().load(LOCK) or {}
