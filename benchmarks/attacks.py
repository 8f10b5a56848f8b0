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
from robustpath.attacks.adaptive import Adaptive
from robustpath.attacks.base import Attack
from robustpath.attacks.named import attack_named
from robustpath.attacks.target import Target
from robustpath.classifiers.model import TileClassifier
from robustpath.classifiers.storage import load_classifier
from robustpath.defences.base import Defence
from robustpath.defences.storage import load_purifier
from robustpath.perturbations import Linf
from robustpath.runtime.seeds import TileGenerators

BUDGET = Linf(4 / 255)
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


def _ours(
    setting: Setting, attack: Attack, model: nn.Module, tiles: Tensor, labels: Tensor, defence: Defence | None = None
) -> Tensor:
    target = Target(model, tiles, setting.compute, batch=CHUNK)
    target = target.behind(defence, "defence") if defence else target

    def on_chunk(tiles: Tensor, labels: Tensor) -> Tensor:
        return attack(target, tiles, labels, BUDGET, TileGenerators.of(tiles)).tiles

    return _in_chunks(on_chunk, tiles, labels, attack.tiles_at_once(target))


@torch.no_grad()
def _left(model: nn.Module, peer: Tensor, ours: Tensor, labels: Tensor, draws: int = 1) -> str:
    left = [sum((model(x).argmax(1) == labels).float().mean() for _ in range(draws)) / draws for x in (peer, ours)]
    return f"accuracy left on {len(labels)} tiles: peer {left[0]:.1%}, ours {left[1]:.1%}"


def _pgd(setting: Setting, tiles: Tensor, labels: Tensor, judged: bool) -> str:
    size = tiles.shape[-1]
    stock, model = _models(setting, setting.robust, size)

    peer, theirs = _timed_stock(lambda: _in_chunks(torchattacks.PGD(stock, BUDGET.eps, 1 / 255, 100), tiles, labels))
    ours, found = timed(lambda: _ours(setting, attack_named("PGD"), model, tiles, labels))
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

    peer, theirs = _timed_stock(lambda: ensemble.run_standard_evaluation(tiles, labels, batch_size=CHUNK)[0])
    ours, found = timed(lambda: _ours(setting, attack_named("AutoAttack"), model, tiles, labels))
    return row(f"AutoAttack, {folder.name}, against `pyautoattack`", peer, ours, _left(stock, theirs, found, labels))


def autoattack(setting: Setting) -> Iterator[str]:
    yield _autoattack(setting, setting.classifier, CHUNK)
    yield _autoattack(setting, setting.robust, setting.autoattack_tiles)


def adaptive(setting: Setting) -> Iterator[str]:
    (tiles, labels), steps, draws, compute = setting.tiles(CHUNK), 10, 4, setting.compute
    size = tiles.shape[-1]
    stock, model = _models(setting, setting.classifier, size)
    both = nn.Sequential(load_purifier(setting.purifier), stock).to(compute.device).eval()

    peer, theirs = _timed_stock(lambda: torchattacks.EOTPGD(both, BUDGET.eps, 1 / 255, steps, draws)(tiles, labels))
    ours, found = timed(
        lambda: _ours(setting, Adaptive(steps, draws), model, tiles, labels, load_purifier(setting.purifier))
    )
    name = f"Adaptive, through {setting.purifier.name}, {steps} steps of {draws} draws, against `torchattacks.EOTPGD`"
    yield row(name, peer, ours, _left(both, theirs, found, labels, draws=10))
