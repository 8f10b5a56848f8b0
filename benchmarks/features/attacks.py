"""Each attack and the certificates. Our times include preparing the model, rounding, scoring and fidelity."""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torchattacks
from PIL import Image
from pyautoattack import AutoAttack
from torch import Tensor, nn

from benchmarks.certificates import stock_radius
from benchmarks.features.changes import restained
from benchmarks.features.inputs import Row, Study, race
from robustpath import load_classifier, load_purifier
from robustpath.attacks.named import attack_named
from robustpath.attacks.target import Target
from robustpath.data.batches import labelled_batch
from robustpath.evaluation.certifying import certify
from robustpath.evaluation.runner import Runner
from robustpath.imaging.batches import to_batch
from robustpath.imaging.deconvolution import STAIN_CORNERS
from robustpath.perturbations import Stain, perturbation_of

EPS = 8 / 255
Stock = Callable[[Tensor, Tensor], Tensor]


def rows(study: Study) -> Iterator[Row]:
    model, runner = study.stock_model(), Runner(study.job, study.attacked, draws=1)
    tiles, labels = labelled_batch(study.attacked, slice(None), study.compute.device)

    def target() -> Target:
        return runner.target(load_classifier(study.classifier), "resnet")

    def raced(stock: Stock, judge: nn.Module, entry: Any, aim: Callable[[], Target] = target) -> tuple[float, float]:
        attack, ball = attack_named(**entry.settings), perturbation_of(entry.budgets[0])
        return race(lambda: judge(stock(tiles, labels)), lambda: runner.attack("", attack, ball, aim()))

    peers: dict[str, tuple[str, str, Stock]] = {
        "pgd": ("PGD", "`torchattacks.PGD`", torchattacks.PGD(model, EPS, EPS / 4, 20)),
        "l2": ("PGD in L2", "`torchattacks.PGDL2`", torchattacks.PGDL2(model, 1, 0.25, 20)),
        "autoattack": ("AutoAttack", "`pyautoattack`", _autoattack(model)),
        "triage": ("Triage", "`pyautoattack`", _autoattack(model)),
        "smallestflip": ("Smallest flip", "`torchattacks.FAB`", torchattacks.FAB(model, eps=EPS, n_classes=9)),
    }
    for name, (title, peer, stock) in peers.items():
        entry = study.params.attacks[name]
        command = (
            _audit(study, "--attack", entry.method, "--eps", "8/255", "--changes", "none") if not entry.steps else None
        )
        yield Row(title, peer, *raced(stock, model, entry), study.stages[f"attack@resnet-{name}"], command)

    both, entry = nn.Sequential(load_purifier(study.purifier), model).eval(), study.params.adaptive["sawr"]
    stock = torchattacks.EOTPGD(both, entry.eps[0], 1 / 255, entry.steps, entry.draws)
    times = raced(stock, both, entry, lambda: target().behind(load_purifier(study.purifier), "sawr"))
    yield Row("Adaptive attack", "`torchattacks.EOTPGD`", *times, study.stages["adaptive@sawr"])

    worst = attack_named("WorstStain")
    times = race(lambda: _grid(model, study.attacked.tiles[:]), lambda: runner.attack("", worst, Stain(0.2), target()))
    yield Row("Worst stain", "A grid of 3 values for each setting", *times, study.stages["lab@resnet"], _audit(study))

    smoothing, few = study.params.certify["noisy"], runner.first(study.params.certify["noisy"].tiles)
    times = race(
        lambda: [stock_radius(model, tile, smoothing) for tile in tiles[: smoothing.tiles]],
        lambda: certify(few, "", target(), [perturbation_of(smoothing.budgets[0])], smoothing),
    )
    yield Row("Certificates", "Cohen's loop", *times, study.stages["certify@noisy"])


def _autoattack(model: nn.Module) -> Stock:
    ensemble = AutoAttack(model, eps=EPS, seed=0, device="cpu")
    ensemble.apgd_targeted.n_target_classes = ensemble.fab.n_target_classes = 8
    return lambda tiles, labels: ensemble.run_standard_evaluation(tiles, labels, batch_size=64)[0]


@torch.no_grad()
def _grid(model: nn.Module, tiles: np.ndarray) -> None:
    for point in torch.cartesian_prod(*[torch.tensor([-0.2, 0, 0.2])] * STAIN_CORNERS.shape[1]):
        model(to_batch(restained(tiles, point.numpy())))


def _audit(study: Study, *options: str) -> float:
    """To the finished report."""
    with tempfile.TemporaryDirectory() as scratch:
        for row, label in enumerate(study.attacked.index["label"]):
            Path(scratch, "tiles", label).mkdir(parents=True, exist_ok=True)
            Image.fromarray(study.attacked.tiles[row]).save(Path(scratch, "tiles", label, f"{row}.png"))
        return study.command("audit", study.classifier, Path(scratch, "tiles"), "--out", Path(scratch, "out"), *options)
