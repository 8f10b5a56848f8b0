"""The files of the user's own models."""

from pathlib import Path

from robustpath.classifiers.own_files import files_read
from robustpath.config.params import Params
from robustpath.pipeline.plans import plans
from robustpath.runtime.files import files_under


def own_models(params: Params) -> dict[str, list[Path]]:
    """By the stage that reads them."""
    found = {}
    for name, plan in plans(params).items():
        folders = [Path(model) for model in plan.models if model and Path(model).exists()]
        found[name] = [file for folder in folders for file in files_under(folder)]
    return found | {f"classifier@{name}": files_read(entry) for name, entry in params.classifiers.items()}
