"""The tiles and models that Triage is measured on, and stock AutoAttack's verdicts on them, kept in a cache folder."""

import copy
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from pyautoattack import AutoAttack
from torch import Tensor, nn
from torch.nn import functional
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from robustpath.classifiers.model import IMAGENET_MEAN, IMAGENET_STD, Blueprint, TileClassifier, create
from robustpath.classifiers.storage import load_classifier
from robustpath.config.classifier import Augment
from robustpath.config.data import Data
from robustpath.data.sources import kather2016, manifest
from robustpath.data.tileset import stratified_order
from robustpath.runtime.compute import Compute
from robustpath.runtime.speed import FastClassifier
from robustpath.training.augment import augment, random_crops

CHUNK = 128
BATCH = 64
SAVED = "robust"


@dataclass
class Cost:
    """Seconds of this process's CPU time, and tiles that went forward and backward through the network."""

    seconds: float = 0
    forward: int = 0
    backward: int = 0

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(self.seconds + other.seconds, self.forward + other.forward, self.backward + other.backward)

    @property
    def passes(self) -> int:
        return self.forward + self.backward


@contextmanager
def metered(model: TileClassifier) -> Iterator[Cost]:
    """Copies of `model` that are made inside the block are counted too, since a copy keeps its hooks."""
    cost = Cost()

    def count_backward(gradient: Tensor) -> None:
        cost.backward += len(gradient)

    def count_forward(_: nn.Module, __: Any, logits: Tensor) -> None:
        cost.forward += len(logits)
        if logits.requires_grad:
            logits.register_hook(count_backward)

    with model.register_forward_hook(count_forward):
        began = time.process_time()
        yield cost
        cost.seconds = time.process_time() - began


def _layer(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU())


class _Residual(nn.Module):
    def __init__(self, width: int, quantised: bool) -> None:
        super().__init__()
        self.branch, self.quantised = _layer(width, width), quantised

    def forward(self, maps: Tensor) -> Tensor:
        branch = self.branch(maps)
        # Rounding hides the branch from the gradient, which then sees the shortcut alone.
        return maps + ((branch * 16).round() / 16 if self.quantised and not self.training else branch)


def small_resnet(classes: int, size: int, quantised: bool = False) -> TileClassifier:
    """Seven convolutions with batch norm, and 82,000 parameters."""
    net = nn.Sequential(
        *(_layer(3, 16, 2), _layer(16, 16, 2), _layer(16, 32, 2), _Residual(32, quantised), _Residual(32, quantised)),
        *(_layer(32, 64, 2), _Residual(64, quantised), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, classes)),
    )
    names = list(map(str, range(classes)))
    return TileClassifier(net, Blueprint("small_resnet", names, size, size, IMAGENET_MEAN, IMAGENET_STD))


@dataclass(frozen=True)
class Recipe:
    """`eps` is the L-inf budget of adversarial training; 0 trains as usual."""

    build: Callable[[int, int], TileClassifier]
    data: str
    size: int
    steps: int
    eps: float = 0
    crop: int | None = None
    lr: float = 2e-3


RECIPES = {
    "resnet": Recipe(small_resnet, "kather", 64, 2000, 4 / 255, crop=48, lr=6e-3),
    "binary": Recipe(small_resnet, "idc", 50, 500, 4 / 255, crop=40),
    "wasa": Recipe(partial(create, "wasa_tiny", input_size=16), "kather", 32, 400, lr=1e-3),
    "dct": Recipe(partial(create, "dct_tiny"), "kather", 32, 300, 2 / 255),
    "vit": Recipe(
        partial(create, "vit_tiny_patch16_224", patch_size=8, depth=4, embed_dim=48), "kather", 32, 600, 2 / 255
    ),
    "quantised": Recipe(partial(small_resnet, quantised=True), "kather", 32, 1000),
}


@dataclass(frozen=True)
class References:
    kather: Path
    idc: Path
    folder: Path
    saved: Path | None = None
    """A classifier of 64 px Kather tiles that the pipeline trained."""

    def pixels(self, name: str, split: str) -> tuple[Tensor, Tensor]:
        """The 8-bit tiles and labels of the model `name`. Every prefix keeps the classes' proportions."""
        recipe = RECIPES["resnet" if name == SAVED else name]
        return self.cached(f"{recipe.data}-{recipe.size}.pt", lambda: self._read(recipe.data, recipe.size))[split]

    def tiles(self, name: str, split: str, count: int | None = None) -> tuple[Tensor, Tensor]:
        pixels, labels = self.pixels(name, split)
        return pixels[:count] / 255, labels[:count]

    def model(self, name: str, stock: bool = False) -> TileClassifier:
        """`stock` leaves the memory layout as a user of the stock tools has it."""
        if name == SAVED and self.saved:
            return load_classifier(self.saved).requires_grad_(False)
        recipe = RECIPES[name]
        torch.manual_seed(0)
        model = recipe.build(int(self.pixels(name, "train")[1].max()) + 1, recipe.size)
        model.load_state_dict(self.cached(f"{name}.pt", lambda: _train(model, recipe, *self.tiles(name, "train"))))
        model.blueprint = replace(model.blueprint, channels_last=not stock)
        return model.eval().requires_grad_(False)

    def autoattack(self, name: str, norm: str, eps: float, count: int) -> tuple[Tensor, Cost]:
        """Which of the first `count` test tiles stock AutoAttack leaves standing, and what that cost."""
        tiles, labels = self.tiles(name, "test", count)
        standing, total = [], Cost()
        for number, chunk in enumerate(zip(tiles.split(CHUNK), labels.split(CHUNK), strict=True)):
            run = partial(stock_autoattack, self.model(name, stock=True), norm, eps, *chunk)
            stood, cost = self.cached(f"{name}-{norm}-{eps:.4g}-{number}-{len(chunk[1])}.pt", run)
            standing.append(stood)
            total += Cost(**cost)
        return torch.cat(standing), total

    def cached(self, name: str, compute: Callable[[], Any]) -> Any:
        if not (path := self.folder / name).exists():
            self.folder.mkdir(parents=True, exist_ok=True)
            torch.save(compute(), path)
        return torch.load(path)

    def _read(self, data: str, size: int) -> dict[str, tuple[Tensor, Tensor]]:
        if data == "kather":
            found = kather2016.load(Data(source="kather2016", root=str(self.kather)), 0)
            splits = [entry.split for entry in found.entries]
        else:
            found = manifest.load(Data(source="manifest", root=str(self.idc)), 0)
            patients, turns = sorted({entry.group for entry in found.entries}), ["train", "test"] * 3 + ["train", "val"]
            splits = [turns[patients.index(entry.group) % len(turns)] for entry in found.entries]
        images = (Image.fromarray(image) for _, image in sorted(found.pixels, key=lambda pair: pair[0]))
        pixels = np.stack([image.resize((size, size), Image.Resampling.BICUBIC) for image in images])
        labels = np.array([found.classes.index(entry.label) for entry in found.entries])
        parts = {}
        for split in set(splits):
            rows = np.flatnonzero(np.array(splits) == split)
            rows = rows[stratified_order(labels[rows], 0)]
            parts[split] = (
                torch.from_numpy(pixels[rows]).permute(0, 3, 1, 2).contiguous(),
                torch.from_numpy(labels[rows]),
            )
        return parts


def stock_autoattack(
    model: TileClassifier, norm: str, eps: float, tiles: Tensor, labels: Tensor
) -> tuple[Tensor, dict[str, Any]]:
    """The standard ensemble, less what is not defined for so few classes. Its tiles are not rounded to 8 bits."""
    classes = len(model.classes)
    with metered(model) as cost:
        # A saved classifier would take an hour as it is, so the peer gets it with batch norm folded, in float32.
        given = (
            FastClassifier(model, tiles.shape[-1], Compute(tiles.device)) if model.blueprint.channels_last else model
        )
        ensemble = AutoAttack(given, norm=norm.capitalize(), eps=eps, seed=0, device=tiles.device)  # type: ignore[arg-type]
        if classes == 2:
            ensemble.attacks_to_run.remove("apgd-t")
        ensemble.apgd_targeted.n_target_classes = ensemble.fab.n_target_classes = min(classes - 1, 9)
        found, _ = ensemble.run_standard_evaluation(tiles, labels, batch_size=CHUNK)
    return model(found).argmax(1) == labels, vars(cost)


def _train(model: TileClassifier, recipe: Recipe, tiles: Tensor, labels: Tensor) -> dict[str, Tensor]:
    model = copy.deepcopy(model)
    model.blueprint = replace(model.blueprint, input_size=recipe.crop or model.blueprint.input_size)
    optimiser = torch.optim.AdamW(model.parameters(), recipe.lr, weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, recipe.lr, total_steps=recipe.steps)
    average = AveragedModel(model, multi_avg_fn=get_ema_multi_avg_fn(0.98), use_buffers=True)
    balanced = 1 / labels.bincount()[labels]
    for step in range(recipe.steps):
        rows = torch.multinomial(balanced, BATCH)
        batch = augment(random_crops(tiles[rows], recipe.crop), Augment())
        if eps := recipe.eps * min(1, 5 * step / recipe.steps):
            batch = _two_steps(model.eval(), batch, labels[rows], eps)
        loss = functional.cross_entropy(model.train()(batch), labels[rows], label_smoothing=0.1)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        average.update_parameters(model)
    return average.module.state_dict()


def _two_steps(model: nn.Module, tiles: Tensor, labels: Tensor, eps: float) -> Tensor:
    change = (torch.rand_like(tiles) * 2 - 1) * eps
    for _ in range(2):
        loss = functional.cross_entropy(model((tiles + change.requires_grad_()).clamp(0, 1)), labels)
        change = (change.detach() + 1.25 * eps * torch.autograd.grad(loss, change)[0].sign()).clamp(-eps, eps)
    return (tiles + change).clamp(0, 1)
