"""The SAWR paper's figures beside the user's, only where the data and the protocol are the paper's."""

from collections.abc import Iterator
from math import isclose

from robustpath.analysis.accuracy import Outcome
from robustpath.attacks.defaults import PGD_STEP_SHARE, PGD_STEPS
from robustpath.config.attack import Attack
from robustpath.config.base import NONE
from robustpath.config.params import Params
from robustpath.config.purifier import Purifier
from robustpath.evaluation.records import BudgetKey
from robustpath.report.document import Block, Cell, Heading, Paragraph, Table
from robustpath.report.findings import Findings
from robustpath.report.wording import MISSING, accuracy_cell, doubt_note, number

TEST_TILES = 7180
ATTACKS = ("PGD-100", "Targeted PGD-40", "AutoAttack")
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


def blocks(findings: Findings) -> Iterator[Block]:
    classifiers = _paper_classifiers(findings.params) if len(findings.rows) == TEST_TILES else []
    tables = [table for classifier in classifiers for table in _table(findings, classifier)]
    if tables:
        yield Heading("Beside the published figures")
        yield Paragraph("Data, architecture, backbone and attacks are the paper's. Training may differ from it.")
        yield from tables


def _paper_classifiers(params: Params) -> list[str]:
    data = (params.data.source, params.data.size, params.evaluation.split)
    if data != ("pathmnist", 224, "test") or params.backbone.kind != "stable-diffusion" or params.backbone.vae:
        return []
    return [
        name
        for name, entry in params.classifiers.items()
        if (entry.arch or "").split(".")[0] == "resnet50" and not entry.adversarial and entry.input_size in (None, 224)
    ]


def _paper_attack(entry: Attack, outcome: Outcome) -> str | None:
    if outcome.n != TEST_TILES or entry.options:
        return None
    if entry.is_autoattack:
        return "AutoAttack" if outcome.budget == BudgetKey("linf", 4 / 255) else None
    step = entry.step or outcome.condition.eps * PGD_STEP_SHARE
    settings = (entry.method.lower(), entry.targeted, entry.steps or PGD_STEPS, outcome.budget)
    if settings == ("pgd", False, 100, BudgetKey("linf", 4 / 255)) and isclose(step, 1 / 255, rel_tol=1e-3):
        return "PGD-100"
    if settings == ("pgd", True, 40, BudgetKey("linf", 16 / 255)) and isclose(step, 0.4 / 255, rel_tol=1e-3):
        return "Targeted PGD-40"
    return None


def _paper_purifier(entry: Purifier) -> str | None:
    """By its losses, whatever it is called."""
    if entry.mdwt or not entry.consistency:
        return None
    if not entry.sawr and not entry.semantic:
        return "OSCP"
    return "SAWR" if entry.sawr and entry.semantic and entry.wavelet.levels == 2 else None


def _table(findings: Findings, classifier: str) -> Iterator[Table]:
    attacks = {
        name: outcome
        for outcome in findings.outcomes.attacked()
        if (outcome.condition.classifier, outcome.condition.defence) == (classifier, NONE)
        and (entry := findings.params.attacks.get(outcome.condition.attack))
        and (name := _paper_attack(entry, outcome))
    }
    if not attacks:
        return
    methods = {NONE: "No defence"} | {name: _paper_purifier(entry) for name, entry in findings.params.purifiers.items()}
    rows: list[list[str | Cell]] = []
    for method, figures in PUBLISHED.items():
        if ours := [_our_row(findings, classifier, name, attacks) for name in methods if methods[name] == method]:
            comparable = [
                MISSING if own == MISSING else figure for figure, own in zip(figures, ours[0][1:], strict=True)
            ]
            rows += [*ours, [Cell(method, "published"), *comparable]]
    header: list[str | Cell] = ["Defence", "Clean", *ATTACKS, "PSNR", "SSIM", "Laplacian variance", "PSD-MSE"]
    caption = f"{classifier} on PathMNIST, 224 px, {TEST_TILES:,} test tiles: accuracy (%) and fidelity"
    yield Table(caption, [*header, "High-band MSE"], rows, NOTE + doubt_note(rows), f"published_{classifier}")


def _our_row(findings: Findings, classifier: str, defence: str, attacks: dict[str, Outcome]) -> list[str | Cell]:
    behind = {name: findings.behind(defence, attack) for name, attack in attacks.items()}
    row: list[str | Cell] = [Cell(defence, "this run", "strong")]
    for outcome in (findings.outcomes.clean(classifier, defence), *map(behind.get, ATTACKS)):
        if outcome is None:
            row.append(MISSING)
        else:
            estimate = findings.outcomes.accuracy(outcome.scores["mean"])
            row.append(accuracy_cell(estimate, outcome.condition in findings.failed))
    pgd = behind.get("PGD-100")
    fidelity = findings.fidelity_of.get(pgd.condition) if pgd and defence != NONE else None
    return [*row, *(number(getattr(fidelity, key, None), decimals) for key, decimals in FIDELITY.items())]
