"""Our attacks against stock calls on the stock model. Our time includes preparing the model and rounding."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import torch
import torchattacks
from pyautoattack import AutoAttack
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.common import Setting, row, timed
from robustpath.attacks.adaptive import Defended, adaptive_attack
from robustpath.attacks.autoattack import run_autoattack
from robustpath.attacks.budget import Budget
from robustpath.attacks.library import build_attack, run_attack
from robustpath.attacks.victim import Victim
from robustpath.classifiers.model import TileClassifier
from robustpath.classifiers.storage import load_classifier
from robustpath.config.attack import Attack
from robustpath.defences.storage import load_purifier

BUDGET = Budget("linf", 4 / 255)
CHUNK = 64


def _models(setting: Setting, folder: Path, size: int) -> tuple[TileClassifier, TileClassifier]:
    """The same weights twice: as a user of the stock tools would run them, and for us."""
    stock, ours = load_classifier(folder), load_classifier(folder)
    stock.blueprint = replace(stock.blueprint, input_size=size, channels_last=False)
    ours.blueprint = replace(ours.blueprint, input_size=size)
    warm_up = torch.rand(2, 3, size, size, device=setting.compute.device, requires_grad=True)
    torch.autograd.grad(stock.to(setting.compute.device)(warm_up).sum(), warm_up)
    return stock, ours


def _timed_stock(work: Callable[[], Tensor]) -> tuple[float, Tensor]:
    """Under torch's own GPU settings, which are faster than the exact ones that we switch on."""
    with torch.backends.cudnn.flags(enabled=True, deterministic=False, allow_tf32=True):
        return timed(work)


def _in_chunks(attack: Callable[[Tensor, Tensor], Tensor], tiles: Tensor, labels: Tensor, size: int = CHUNK) -> Tensor:
    torch.manual_seed(0)
    return torch.cat([attack(*chunk) for chunk in zip(tiles.split(size), labels.split(size), strict=True)])


@torch.no_grad()
def _left(model: nn.Module, peer: Tensor, ours: Tensor, labels: Tensor, draws: int = 1) -> str:
    left = [sum((model(x).argmax(1) == labels).float().mean() for _ in range(draws)) / draws for x in (peer, ours)]
    return f"accuracy left on {len(labels)} tiles: peer {left[0]:.1%}, ours {left[1]:.1%}"


def _pgd(setting: Setting, tiles: Tensor, labels: Tensor, judged: bool) -> str:
    size = tiles.shape[-1]
    stock, model = _models(setting, setting.robust, size)

    def attack() -> Tensor:
        victim = Victim.of(model, size, setting.compute)
        built, _ = build_attack(Attack(), BUDGET, victim, len(model.classes), seed=0)
        return _in_chunks(lambda *chunk: run_attack(built, BUDGET, victim, *chunk)[0], tiles, labels)

    peer, theirs = _timed_stock(lambda: _in_chunks(torchattacks.PGD(stock, BUDGET.eps, 1 / 255, 100), tiles, labels))
    ours, found = timed(attack)
    note = _left(stock, theirs, found, labels) if judged else f"{len(tiles)} enlarged tiles, time only"
    return row(f"PGD-100, {setting.robust.name}, {size} px, against `torchattacks.PGD`", peer, ours, note)


def pgd(setting: Setting) -> Iterator[str]:
    tiles, labels = setting.tiles(128)
    yield _pgd(setting, tiles, labels, judged=True)
    enlarged = (functional.interpolate(tiles[:8], 224, mode="bilinear") * 255).round() / 255
    yield _pgd(setting, enlarged, labels[:8], judged=False)


def _autoattack(setting: Setting, folder: Path, count: int) -> str:
    tiles, labels = setting.tiles(count)
    stock, model = _models(setting, folder, tiles.shape[-1])
    classes = len(model.classes)
    ensemble = AutoAttack(stock, eps=BUDGET.eps, seed=0, device=tiles.device)
    ensemble.apgd_targeted.n_target_classes = ensemble.fab.n_target_classes = min(classes - 1, 9)

    def attack() -> Tensor:
        victim = Victim.of(model, tiles.shape[-1], setting.compute)
        return run_autoattack(victim, BUDGET, tiles, labels, classes, seed=0).tiles

    peer, theirs = _timed_stock(lambda: ensemble.run_standard_evaluation(tiles, labels, batch_size=CHUNK)[0])
    ours, found = timed(attack)
    return row(f"AutoAttack, {folder.name}, against `pyautoattack`", peer, ours, _left(stock, theirs, found, labels))


def autoattack(setting: Setting) -> Iterator[str]:
    yield _autoattack(setting, setting.classifier, CHUNK)
    yield _autoattack(setting, setting.robust, setting.autoattack_tiles)


def adaptive(setting: Setting) -> Iterator[str]:
    (tiles, labels), steps, draws, compute = setting.tiles(CHUNK), 10, 4, setting.compute
    size = tiles.shape[-1]
    stock, model = _models(setting, setting.classifier, size)
    both = nn.Sequential(load_purifier(setting.purifier), stock).to(compute.device).eval()

    def attack() -> Tensor:
        defended = Defended(load_purifier(setting.purifier), Victim.of(model, size, compute).fast, size, compute)
        settings = (steps, draws, torch.Generator().manual_seed(0))
        return _in_chunks(
            lambda *c: adaptive_attack(defended, BUDGET, *c, *settings).tiles, tiles, labels, CHUNK // draws
        )

    peer, theirs = _timed_stock(lambda: torchattacks.EOTPGD(both, BUDGET.eps, 1 / 255, steps, draws)(tiles, labels))
    ours, found = timed(attack)
    name = f"Adaptive, through {setting.purifier.name}, {steps} steps of {draws} draws, against `torchattacks.EOTPGD`"
    yield row(name, peer, ours, _left(both, theirs, found, labels, draws=10))
