"""The SAWR paper's figures beside the user's, only where the data and the protocol are the paper's."""

from collections.abc import Iterator
from math import isclose
from typing import Any

from robustpath.analysis.accuracy import budget_of, is_classifier_only, is_targeted
from robustpath.analysis.fidelity import fidelity_means
from robustpath.analysis.summary import Analysis
from robustpath.config.base import NONE
from robustpath.evaluation.records import Evaluation, Trial
from robustpath.report.document import Block, Cell, Heading, Paragraph, Table
from robustpath.report.wording import MISSING, doubt_note, number, trial_cell

TEST_TILES = 7180
ATTACKS = ("PGD-100", "Targeted PGD-40", "AutoAttack")
# By method, targeted, steps and budget: the name of the attack, and its step.
SETTINGS: dict[tuple[Any, ...], tuple[str, float]] = {
    ("PGD", False, 100, "L-inf 4/255"): ("PGD-100", 1 / 255),
    ("PGD", True, 40, "L-inf 16/255"): ("Targeted PGD-40", 0.4 / 255),
    ("AutoAttack", False, None, "L-inf 4/255"): ("AutoAttack", 0),
}
FIDELITY = {"psnr": 2, "ssim": 4, "laplacian_variance": 1, "psd_mse": 2, "high_band_mse": 1}  # decimals
# Li and Kainz, arXiv 2606.08745: clean accuracy, then ATTACKS, then FIDELITY.
PUBLISHED = {
    "No defence": ["94.15", "about 0", "about 0", "about 0", *[MISSING] * 5],
    "OSCP": ["81.39", "70.24", "78.65", "67.08", "20.11", "0.4666", "966.6", "25.56", "52.2"],
    "SAWR": ["86.10", "79.75", "84.68", "77.77", MISSING, "0.4775", "852.6", "18.62", "17.4"],
}
NOTE = (
    "Published rows are copied from Li and Kainz (arXiv 2606.08745), not measured here. All attacks see the classifier "
    "alone. Fidelity is of tiles purified after PGD-100. The paper's sharpness (853.3 on clean tiles) has the scale of "
    "the Laplacian's variance, so it stands in that column. Its spectral errors compare with ours by rank only."
)


def blocks(analysis: Analysis) -> Iterator[Block]:
    classifiers = _paper_classifiers(analysis.evaluation)
    tables = [table for classifier in classifiers for table in _table(analysis, classifier)]
    if tables:
        yield Heading("Beside the published figures")
        yield Paragraph("Data, architecture, backbone and attacks are the paper's. Training may differ from it.")
        yield from tables


def _paper_classifiers(evaluation: Evaluation) -> list[str]:
    data = (evaluation.about.source, evaluation.about.size, evaluation.split, len(evaluation.tiles))
    if data != ("pathmnist", 224, "test", TEST_TILES):
        return []
    return [
        name
        for name, facts in evaluation.classifiers.items()
        if facts.arch.split(".")[0] == "resnet50" and not facts.adversarial and facts.input_size in (None, 224)
    ]


def _paper_attack(trial: Trial) -> str:
    ran = trial.attack.settings if trial.attack else {}
    name, step = SETTINGS.get((ran.get("method"), is_targeted(trial), ran.get("steps"), budget_of(trial)), ("", 0))
    is_same = isclose(ran.get("step") or 0, step, rel_tol=1e-3) and ran.get("random_start", True)
    return name if is_same and len(trial) == TEST_TILES else ""


def _paper_purifier(entry: dict[str, Any] | None) -> str | None:
    """By its backbone and losses, whatever it is called."""
    if not entry or entry["backbone"]["kind"] != "stable-diffusion" or entry["backbone"]["vae"]:
        return None
    if entry["mdwt"] or not entry["consistency"]:
        return None
    if not entry["sawr"] and not entry["semantic"]:
        return "OSCP"
    return "SAWR" if entry["sawr"] and entry["semantic"] and entry["wavelet"]["levels"] == 2 else None


def _table(analysis: Analysis, classifier: str) -> Iterator[Table]:
    bare = [each for each in analysis.attacked if is_classifier_only(each) and each.is_white_box]
    attacks = {name: each for each in bare if each.condition.classifier == classifier and (name := _paper_attack(each))}
    defences = analysis.evaluation.defences
    methods = {name: _paper_purifier(defences[name].distillation) for name in analysis.defences_of(classifier)}
    if not attacks or not any(methods.values()):
        return
    methods[NONE] = "No defence"
    rows: list[list[str | Cell]] = []
    for method, figures in PUBLISHED.items():
        if ours := [_our_row(analysis, classifier, name, attacks) for name in methods if methods[name] == method]:
            comparable = [
                MISSING if own == MISSING else figure for figure, own in zip(figures, ours[0][1:], strict=True)
            ]
            rows += [*ours, [Cell(method, "published"), *comparable]]
    header: list[str | Cell] = ["Defence", "Clean", *ATTACKS, "PSNR", "SSIM", "Laplacian variance", "PSD-MSE"]
    caption = f"{classifier} on PathMNIST, 224 px, {TEST_TILES:,} test tiles: accuracy (%) and fidelity"
    yield Table(caption, [*header, "High-band MSE"], rows, NOTE + doubt_note(rows), f"published_{classifier}")


def _our_row(analysis: Analysis, classifier: str, defence: str, attacks: dict[str, Trial]) -> list[str | Cell]:
    behind = {name: analysis.behind(defence, attack) for name, attack in attacks.items()}
    trials = (analysis.clean(classifier, defence), *map(behind.get, ATTACKS))
    fidelity = {} if defence == NONE else fidelity_means(behind.get("PGD-100"))
    row = [Cell(defence, "this run", "strong"), *(trial_cell(analysis, trial) for trial in trials)]
    return [*row, *(number(fidelity.get(key), decimals) for key, decimals in FIDELITY.items())]
