"""The manual's tables. Each function gives a header and rows, nearly all from the CSVs in docs/results."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from robustpath.analysis.spread import POOLED
from robustpath.classifiers import create
from robustpath.report.wording import DOUBT, percent

RESULTS = Path(__file__).parents[2] / "docs/results"
WORST_STAIN = "Stain 0.2, worst case"
CHANGES = {
    "Stain 0.2, at random": "Stain, at random",
    WORST_STAIN: "Worst stain",
    "Another slide's stain": "Another slide's stain",
}
TILES_OF_A_FOLD = {"all": "", "tissue": ", without empty tiles", "empty": ", empty tiles"}
DECIMALS = {"psnr": 2, "ssim": 4, "psd_mse": 2}
Rows = Iterator[list[str]]


def headline() -> Rows:
    yield ["Model", "Preset", "Clean", "Attacked", "Attacked, ignoring the purifier", "Worst stain"]
    for title, preset, classifier, defence in (
        ("Small ResNet", "kather-quick", "plain", "none"),
        ("Small ResNet behind the SAWR purifier", "kather-quick", "plain", "sawr"),
        ("Small ResNet, adversarially trained", "kather-quick", "robust", "none"),
        ("Small ResNet, trained on the worst stain", "kather", "stain", "none"),
        ("ResNet-50", "kather", "resnet50", "none"),
        ("ResNet-50 behind the SAWR purifier", "kather", "resnet50", "sawr"),
        ("Small ResNet, all ten slides", "kather-folds", "plain", "none"),
        ("Small ResNet, adversarially trained, all ten slides", "kather-folds", "robust", "none"),
    ):
        row = _row(preset, "headline", classifier=classifier, defence=defence)
        attacked = f"**{_accuracy(row)}**"
        ignoring = _ignoring(preset, row)
        yield [title, f"`{preset}`", percent(row.clean_accuracy), attacked, ignoring, _worst_stain(preset, row)]
    row = _read("kather", "certified").iloc[-1]
    proved = f"**{percent(row.attacked)}**, and {percent(row.certified)} proved"
    yield ["Small ResNet that votes over noisy copies", "`kather`", percent(row.clean_accuracy), proved, "", ""]


def runs() -> Rows:
    yield ["Preset", "Time in its stages", "Precision", "Peak memory", "Sanity checks passed, failed"]
    for preset in ("kather-quick", "kather", "kather-folds", "kather-seeds", "kather-tuning"):
        stages, checks = _read(preset, "stages"), _read(preset, "checks")
        precision = stages[stages.stage.str.startswith("classifier")].precision.iloc[0]
        time, memory = f"{stages.seconds.sum() / 60:.0f} min", f"{stages.peak_megabytes.max() / 1000:.1f} GB"
        yield [
            f"`{preset}`",
            time,
            precision,
            memory,
            f"{checks.passed.eq(True).sum()}, {checks.passed.eq(False).sum()}",
        ]


def robust_accuracy() -> Rows:
    yield ["Preset", "Classifier", "Defence", "Clean", "Robust accuracy", "If the attacker ignores the defence"]
    for preset in ("kather", "kather-quick"):
        for row in _read(preset, "headline").itertuples():
            names = _code(preset), _code(row.classifier), _code(row.defence)
            yield [*names, percent(row.clean_accuracy), f"{_accuracy(row)} ({_span(row)})", _ignoring(preset, row)]
    yield ["`kather`", "`histogram`", "", _accuracy(_row("kather", "classifiers", classifier="histogram")), "", ""]


def paper_protocol() -> Rows:
    yield ["`resnet50` behind", "Clean", "PGD-100", "Targeted", "AutoAttack", "PSNR", "SSIM"]
    for defence in ("none", "sawr", "oscp", "teacher", "diffpure", "jpeg", "macenko"):
        pair = {"classifier": "resnet50", "defence": defence}
        left = [_row("kather", "results", **pair, attack=name) for name in ("none", "pgd", "targeted", "autoattack")]
        image = _row("kather", "fidelity", **pair, attack="pgd")
        yield [_code(defence) or "No defence", *map(_accuracy, left), f"{image.psnr:.1f}", f"{image.ssim:.3f}"]


def seeds() -> Rows:
    yield [
        "`resnet50` behind",
        "Clean",
        "PGD-100",
        "PGD-100, each seed",
        "Share kept",
        "PSNR",
        "SSIM",
        "Spectrum error",
    ]
    table = _read("kather-seeds", "by_seed")
    undefended = table[table.defence == "none"].clean.mean()
    for defence, part in table.groupby("defence", sort=False):
        mean, each = part.mean(numeric_only=True), ", ".join(map(percent, part.attacked))
        accuracies = percent(mean.clean), percent(mean.attacked), each, f"{mean.attacked / undefended:.0%}"
        yield [_code(defence) or "No defence", *accuracies, *(f"{mean[name]:.{n}f}" for name, n in DECIMALS.items())]


def paired() -> Rows:
    table = _read("kather-seeds", "paired")
    pairs = table.groupby(["first", "second"], sort=False)
    yield ["Difference", *(f"`{first}` minus `{second}`" for first, second in pairs.groups)]
    titles = {"clean": "Clean", "attacked": "PGD-100", "psnr": "PSNR", "ssim": "SSIM", "psd_mse": "Spectrum error"}
    for measure, title in titles.items():
        scale, decimals = (1, DECIMALS[measure]) if measure in DECIMALS else (100, 1)
        rows = [pairs.get_group(pair).set_index("measure").loc[measure] for pair in pairs.groups]
        figures = [
            [f"{scale * row[key]:+z.{decimals}f}" for key in ("difference", "ci_low", "ci_high")] for row in rows
        ]
        yield [title, *("{} ({} to {})".format(*each) for each in figures)]


def tuning() -> Rows:
    yield ["Setting", "Clean", "PGD-30", "PSNR"]
    for row in _read("kather-tuning", "results").query("attack == 'pgd' and defence != 'none'").itertuples():
        image = _row("kather-tuning", "fidelity", defence=row.defence, attack="pgd")
        yield [_code(row.defence), percent(row.clean_accuracy), _accuracy(row), f"{image.psnr:.2f}"]


def folds() -> Rows:
    yield ["Test slides", "Tiles", "`plain`, clean", "`plain`, attacked", "`robust`, clean", "`robust`, attacked"]
    table = _read("kather-folds", "by_fold").set_index(["fold", "tiles", "classifier"])
    for fold, tiles in [*((fold, "all") for fold in range(1, 6)), (5, "tissue"), (5, "empty"), (POOLED, "tissue")]:
        plain, robust = (table.loc[fold, tiles, name] for name in ("plain", "robust"))
        title = ("Pooled" if fold == POOLED else plain.slides) + TILES_OF_A_FOLD[tiles]
        yield [title, f"{plain.n:,}", *(percent(row[key]) for row in (plain, robust) for key in ("clean", "attacked"))]
    cells = []
    for name in ("plain", "robust"):
        for row in (_row("kather-folds", each, classifier=name) for each in ("classifiers", "headline")):
            cells.append(f"**{_accuracy(row)}** ({_span(row)})")
    yield ["**Pooled**", f"{row.n:,}", *cells]


def stain() -> Rows:
    yield ["Classifier", "Defence", "Clean", *CHANGES.values(), "Corruptions, mean", "Most harmful corruption"]
    for (classifier, defence), part in _read("kather", "changes").groupby(["classifier", "defence"], sort=False):
        rows = part.set_index("change")
        corrupted = rows.drop(index=list(CHANGES)).accuracy
        worst = f"{percent(corrupted.min())} ({corrupted.idxmin()})"
        changed = [_accuracy(rows.loc[name]) for name in CHANGES]
        clean = percent(rows.clean_accuracy.iloc[0])
        yield [_code(classifier), _code(defence), clean, *changed, percent(corrupted.mean()), worst]


def certified() -> Rows:
    yield ["L-inf budget", "Proved right", "Right under Triage", "Right when clean"]
    for row in _read("kather", "certified").itertuples():
        proved = f"**{percent(row.certified)}** ({_span(row)})"
        yield [f"{255 * row.eps:.0f}/255", proved, percent(row.attacked), percent(row.clean_accuracy)]


def architectures() -> Rows:
    yield ["`arch`", "Parameters", "Multiply-adds for one tile", "Counted at", "Parameters in the paper"]
    for arch, size, classes, published in (
        ("wasa_small", 28, 9, "4.82M"),
        ("wasa_tiny", 28, 9, "1.68M"),
        ("dct", 224, 2, "7,966,589"),
        ("dct_tiny", 64, 8, ""),
    ):
        model = create(arch, classes, size).eval()
        with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:  # it misses fused attention
            model(torch.zeros(1, 3, size, size))
        counts = f"{sum(map(torch.numel, model.parameters())):,}", f"{counter.get_total_flops() / 2e6:,.0f}M"
        yield [_code(arch), *counts, f"{size} px, {classes} classes", published]


def _read(preset: str, name: str) -> pd.DataFrame:
    table = pd.read_csv(RESULTS / preset / f"{name}.csv", dtype={"slides": str})
    return table[table.rule == "mean"] if "rule" in table else table


def _row(preset: str, name: str, **values: str) -> tuple:
    table = _read(preset, name)
    (row,) = table[(table[list(values)] == list(values.values())).all(axis=1)].itertuples()
    return row


def _worst_stain(preset: str, pair: tuple) -> str:
    if not (RESULTS / preset / "changes.csv").exists():
        return ""
    rows = _read(preset, "changes").set_index(["classifier", "defence", "change"])
    key = (pair.classifier, pair.defence, WORST_STAIN)
    return _accuracy(rows.loc[key]) if key in rows.index else ""


def _ignoring(preset: str, pair: tuple) -> str:
    """Under the same Triage on the same tiles. The headline's `paper_protocol` has only those of AutoAttack."""
    if pair.defence == "none":
        return ""
    row = _row(preset, "results", classifier=pair.classifier, defence=pair.defence, attack=f"bare-{pair.defence}")
    assert row.n == pair.n
    return _accuracy(row)


def _accuracy(row: tuple) -> str:
    """With the report's mark on a figure in doubt."""
    is_in_doubt = isinstance(getattr(row, "doubt", None), str) or getattr(row, "failed_check", False)
    return percent(row.accuracy) + DOUBT * bool(is_in_doubt)


def _span(row: tuple) -> str:
    return f"{percent(row.ci_low)}\N{EN DASH}{percent(row.ci_high)}"


def _code(name: str) -> str:
    return "" if name == "none" else f"`{name}`"
