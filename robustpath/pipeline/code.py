"""The code that each stage declares. A test compares these lists with what the stages import.

`config`, `errors` and `pipeline` are left out where they decide only what runs: what they yield is in the settings.
"""

from collections.abc import Iterable
from functools import cache
from pathlib import Path

from robustpath.pipeline.paths import STAGES

_PACKAGE = Path(__file__).parents[1]

_TILES = "data.store data.tileset data.batches imaging.batches runtime.files"
_TRAINING = (
    f"{_TILES} imaging.colours imaging.deconvolution imaging.stains runtime.compute runtime.hub runtime.job "
    "runtime.memory runtime.placing runtime.seeds runtime.weights training.augment training.loop"
)
_DIFFUSION = f"{_TRAINING} defences.base defences.description defences.diffusion training.objective"
_AGAINST_ATTACK = f"{_DIFFUSION} classifiers runtime.reshaping runtime.speed training.attack"
_DEFENDING = (
    f"{_TILES} data.arrays data.images data.samples data.tiff imaging runtime defences config.certify config.tables"
)
_EVALUATING = (
    f"{_DEFENDING} classifiers perturbations attacks evaluation pipeline.evaluating config.attack config.budgets "
    "config.lab"
)
_FITTING = (
    "training.attack training.classifier training.criteria training.obtaining training.probing "
    "training.validation training.windows"
)
_CHECKING = (
    f"{_EVALUATING} data training pipeline.preflight pipeline.disk pipeline.linking pipeline.sizes pipeline.workload"
)

# A package stands for all that is in it.
DECLARED = {
    "check": _CHECKING,
    "fetch": "data imaging.batches imaging.stains runtime.files",
    "rehearse": _CHECKING,
    "classifier": f"{_TRAINING} classifiers {_FITTING}",
    "autoencoder": f"{_DIFFUSION} training.autoencoder training.backbones",
    "teacher": f"{_DIFFUSION} training.backbones training.teacher",
    "distill": f"{_AGAINST_ATTACK} imaging.wavelets losses training.distillation",
    "harden": f"{_AGAINST_ATTACK} training.hardening",
    "defence": _DEFENDING,
    **dict.fromkeys(("score", "attack", "triage", "purify", "adaptive", "certify", "lab", "lab_behind"), _EVALUATING),
    "report": f"{_EVALUATING} data.collection analysis report pipeline.gathering",
    "repeats": f"{_CHECKING} data losses analysis report pipeline.gathering pipeline.repeating pipeline.workspace",
}


def source_files(stage: str) -> dict[str, Path]:
    """By names that are the same wherever the package is installed."""
    kind = stage.partition("@")[0]
    files = sorted({file for module in DECLARED[kind].split() for file in _files_of(module)})
    own = {"stage": STAGES / f"{kind}.py"}
    if kind == "repeats":  # it runs them all
        own |= {f"stage {file.name}": file for file in (*sorted(STAGES.glob("[!.]*.py")), Path("dvc.yaml"))}
    return own | {file.relative_to(_PACKAGE).as_posix(): file for file in files}


@cache
def _files_of(module: str) -> Iterable[Path]:
    path = _PACKAGE.joinpath(*module.split("."))
    return [*path.rglob("[!.]*.py"), *path.glob("templates/[!.]*")] if path.is_dir() else [path.with_suffix(".py")]
