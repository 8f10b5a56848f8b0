"""Each trainer beside a plain loop with the same networks, losses, augmentation and steps."""

import copy
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice, repeat

import torch
import torchattacks
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.data import DataLoader, Dataset
from torchvision.transforms import v2

from benchmarks.features.inputs import Row, Study, race
from robustpath import load_classifier
from robustpath.config.purifier import Optimisation
from robustpath.defences.diffusion.codec import compact_codec, load_codec
from robustpath.defences.diffusion.model import load_diffusion
from robustpath.imaging.deconvolution import mix_stains, separate_stains
from robustpath.losses.sawr import SAWRLoss
from robustpath.losses.semantic import semantic_loss
from robustpath.pipeline.paths import AUTOENCODER, TEACHER
from robustpath.training.autoencoder import train_autoencoder
from robustpath.training.backbones import untuned_teacher
from robustpath.training.classifier import train_classifier, untrained_classifier
from robustpath.training.distillation import distill
from robustpath.training.teacher import train_teacher
from robustpath.training.validation import PGD_STEPS

TITLES = {"resnet": "a ResNet", "robust": "a ResNet adversarially", "wasa": "WaSA-Net", "dct": "DCT-HistoTransformer"}
Loss = Callable[[Tensor, Tensor], Tensor]


def rows(study: Study) -> Iterator[Row]:
    params, job, store, stages = study.params, study.job, study.store, study.stages
    for name, title in TITLES.items():
        times = race(
            lambda name=name: _classifier(study, name),
            lambda name=name: train_classifier(job, params.classifiers[name], store),
        )
        yield Row(f"Training {title}", "A plain loop", *times, stages[f"classifier@{name}"])
    times = race(lambda: _autoencoder(study), lambda: train_autoencoder(job, params.autoencoder, None, store))
    yield Row("Autoencoder", "A plain loop", *times, stages["autoencoder"])
    times = race(
        lambda: _teacher(study),
        lambda: train_teacher(
            job, params.backbone, params.teacher, load_codec(study.workspace / AUTOENCODER, None), store
        ),
    )
    yield Row("Teacher", "A plain loop", *times, stages["teacher"])
    models = (lambda: load_diffusion(study.workspace / TEACHER, None), lambda: load_classifier(study.classifier))
    times = race(
        lambda: _distillation(study), lambda: distill(job, params.purifiers["sawr"], models[0](), models[1](), store)
    )
    yield Row("Distillation", "A plain loop with torchattacks", *times, stages["distill@sawr"])


class _Tiles(Dataset):
    def __init__(self, study: Study, split: str, crop: int | None = None) -> None:
        self.tiles, self.is_augmented = study.store.split(split), split == "train"
        turn = v2.Lambda(lambda tile: tile.rot90(int(torch.randint(4, ())), (1, 2)))
        self.steps = v2.Compose([*[v2.RandomCrop(crop or 1)] * bool(crop), v2.RandomHorizontalFlip(), turn])

    def __len__(self) -> int:
        return len(self.tiles)

    def __getitem__(self, row: int) -> tuple[Tensor, int]:
        tile = torch.tensor(self.tiles.tiles[row]).permute(2, 0, 1) / 255
        if self.is_augmented:
            scale, shift = (torch.rand(2, 3, 1, 1) * 2 - 1) * 0.15
            tile = mix_stains(separate_stains(self.steps(tile)[None]) * (1 + scale) + shift / 4)[0].clamp(0, 1)
        return tile, self.tiles.labels[row]


def _fit(
    model: nn.Module, loss: Loss, batches: Iterable[tuple[Tensor, Tensor]], optimizer: torch.optim.Optimizer
) -> None:
    for tiles, labels in batches:
        (value := loss(tiles, labels)).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        optimizer.zero_grad()
        value.item()


def _fit_steps(
    study: Study, model: nn.Module, loss: Loss, config: Optimisation, restore: Callable[[Tensor], Tensor]
) -> None:
    """With our four validations on 64 tiles."""
    tiles = _Tiles(study, "train", getattr(config, "crop", None))
    batches = chain.from_iterable(repeat(DataLoader(tiles, config.batch_size, shuffle=True, drop_last=True)))
    optimizer = torch.optim.AdamW(model.parameters(), config.lr)
    for _ in range(4):
        _fit(model, loss, islice(batches, config.steps // 4), optimizer)
        with torch.no_grad():
            for held_out, _ in islice(DataLoader(_Tiles(study, "val"), config.batch_size), 64 // config.batch_size):
                restore(held_out)


def _classifier(study: Study, name: str) -> None:
    entry = study.params.classifiers[name]
    model = untrained_classifier(entry, study.store.about.classes, study.given.size, False)
    model.blueprint, optimizer = replace(model.blueprint, channels_last=False), torch.optim.AdamW(model.parameters())

    def attacked(tiles: Tensor, labels: Tensor, steps: int) -> Tensor:
        return torchattacks.PGD(model, 4 / 255, 2 / 255, steps)(tiles, labels) if entry.adversarial else tiles

    def loss(tiles: Tensor, labels: Tensor) -> Tensor:
        steps = entry.adversarial.steps if entry.adversarial else 0
        return functional.cross_entropy(model(attacked(tiles, labels, steps)), labels, label_smoothing=0.1)

    for _ in range(entry.epochs):
        _fit(model.train(), loss, DataLoader(_Tiles(study, "train"), entry.batch_size, shuffle=True), optimizer)
        for tiles, labels in DataLoader(_Tiles(study, "val"), entry.batch_size):
            with torch.no_grad():
                right = model.eval()(tiles).argmax(1) == labels
            if entry.adversarial and right.any():
                model(attacked(tiles[right], labels[right], PGD_STEPS))


def _autoencoder(study: Study) -> None:
    codec = compact_codec(study.params.autoencoder, None)

    def restore(tiles: Tensor) -> Tensor:
        latents = codec.encode(tiles)
        return codec.decode(latents + 0.2 * torch.randn_like(latents), tiles.shape[2:])

    _fit_steps(
        study, codec, lambda tiles, _: functional.l1_loss(restore(tiles), tiles), study.params.autoencoder, restore
    )


def _teacher(study: Study) -> None:
    codec = load_codec(study.workspace / AUTOENCODER, None).requires_grad_(False)
    model = untuned_teacher(study.params.backbone, study.params.teacher, codec)

    def denoised(tiles: Tensor) -> tuple[Tensor, Tensor]:
        latents, timesteps = codec.encode(tiles), torch.randint(300, (len(tiles),))
        noise, scheduler = torch.randn_like(latents), model.scheduler
        output = model.unet(scheduler.add_noise(latents, noise, timesteps), timesteps).sample
        return output, scheduler.get_velocity(latents, noise, timesteps)

    def restore(tiles: Tensor) -> Tensor:
        return codec.decode(denoised(tiles)[0], tiles.shape[2:])

    _fit_steps(study, model.unet, lambda tiles, _: functional.mse_loss(*denoised(tiles)), study.params.teacher, restore)


def _distillation(study: Study) -> None:
    teacher, config = (
        load_diffusion(study.workspace / TEACHER, None).requires_grad_(False),
        study.params.purifiers["sawr"],
    )
    student, classifier, codec = copy.deepcopy(teacher), study.stock_model().requires_grad_(False), teacher.codec
    attack = torchattacks.PGD(classifier, config.attack.eps, config.attack.step, config.attack.steps)

    def step(tiles: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        latents, timesteps = codec.encode(tiles), torch.randint(config.min_timestep, config.max_timestep, (len(tiles),))
        noisy = teacher.scheduler.add_noise(latents, torch.randn_like(latents), timesteps)
        return student.consistency(noisy, timesteps), noisy, timesteps

    def loss(tiles: Tensor, labels: Tensor) -> Tensor:
        estimate, noisy, timesteps = step(attack(tiles, labels))
        with torch.no_grad():
            earlier = timesteps - config.skip
            target = student.consistency(teacher.ddim_step(noisy, timesteps, earlier), earlier)
        purified = codec.decode(estimate, tiles.shape[2:])
        total = functional.mse_loss(estimate, target) + functional.mse_loss(estimate, codec.encode(tiles))
        return total + SAWRLoss()(purified, tiles) + semantic_loss(*map(classifier.features, (purified, tiles)))

    _fit_steps(
        study, student.unet.requires_grad_(), loss, config, lambda tiles: codec.decode(step(tiles)[0], tiles.shape[2:])
    )
