"""Each stage's cost, from a few steps of the workspace's own settings with untrained models and synthetic tiles."""

import copy
from collections.abc import Iterator
from functools import cache, cached_property
from pkgutil import resolve_name
from typing import cast

import torch
from torch import Tensor

from robustpath.classifiers.model import TileClassifier
from robustpath.classifiers.own_files import own_classes
from robustpath.config.base import NONE
from robustpath.config.defence import KEYS_BY_KIND
from robustpath.config.params import Params
from robustpath.config.tables import DEFENCES
from robustpath.data.sources.phantom import CLASSES, render
from robustpath.defences.base import Defence
from robustpath.defences.diffusion.codec import compact_codec
from robustpath.defences.diffusion.model import Diffusion
from robustpath.defences.diffusion.one_step import OneStepPurifier
from robustpath.defences.storage import load_purifier
from robustpath.doctor.meters import Cost, cost_of, training_cost
from robustpath.doctor.stand_ins import synthetic_tiles
from robustpath.evaluation.fidelity import fidelity_of
from robustpath.evaluation.runner import Runner
from robustpath.imaging.batches import to_batch
from robustpath.perturbations import lab_changes_of
from robustpath.pipeline.disk import Weights, bytes_of
from robustpath.pipeline.sizes import Sizes
from robustpath.pipeline.workload import Work
from robustpath.runtime.compute import Compute
from robustpath.runtime.job import Job
from robustpath.runtime.memory import Shrinking
from robustpath.runtime.seeds import TileGenerators
from robustpath.training.autoencoder import train_autoencoder
from robustpath.training.backbones import pretrained_codec, untuned_teacher
from robustpath.training.classifier import train_classifier, train_what_counts
from robustpath.training.distillation import distill
from robustpath.training.hardening import harden
from robustpath.training.obtaining import classifier_to_try
from robustpath.training.teacher import train_teacher
from robustpath.training.validation import PGD_STEPS

FEW_TILES = 8


class Timer:
    def __init__(self, params: Params, sizes: Sizes, compute: Compute) -> None:
        self.params, self.sizes, self.compute = params, sizes, compute
        named = (entry.classes or own_classes(entry) for entry in params.classifiers.values())
        own = [*next(filter(None, named), ())]
        counts = {"train": sizes.train, "val": FEW_TILES, "test": params.evaluation.chunk}
        self.store = synthetic_tiles(params.data.size, counts, own or [str(number) for number in range(sizes.classes)])
        self.weights: dict[str, Weights] = {}
        self.passes = cache(self._passes)

    def fetching(self) -> Cost:
        """Drawing a phantom tile takes about as long as decoding and resizing a file."""
        each = cost_of(lambda: torch.tensor([render(name, self.params.data.size).pixels.max() for name in CLASSES]))
        return Cost(each.seconds / len(CLASSES) * sum(self.sizes[:3]), 0)

    def training(self) -> Iterator[tuple[str, Cost]]:
        params, store, compute = self.params, self.store, self.compute
        for name in params.classifiers:
            yield f"classifier@{name}", self._classifier_cost(name)
        if params.needs_teacher:
            backbone, is_pretrained = params.backbone, params.backbone.vae or params.backbone.kind != "compact"
            yield (
                "autoencoder",
                Cost(0, 0)
                if is_pretrained
                else training_cost(
                    lambda job: train_autoencoder(job, params.autoencoder, backbone.resolution, store), compute
                ),
            )
            codec = self._teacher.codec
            yield (
                "teacher",
                training_cost(
                    lambda job: train_teacher(job, backbone, params.teacher, copy.deepcopy(codec), store), compute
                ),
            )
        yield from ((f"distill@{name}", self._distilling_cost(name)) for name in params.purifiers)
        yield from ((f"harden@{name}", self._hardening_cost(name)) for name in params.hardened)

    def evaluating(self, works: list[Work]) -> Cost:
        seconds, memory = 0.0, 0.0
        for work in works:
            forward, gradient = self.passes(work.classifier, work.defence)
            besides = self._changing_seconds if work.is_lab else self._fidelity_seconds * work.trials
            seconds += work.tiles * (work.forward * forward.seconds + work.gradients * gradient.seconds + besides)
            memory = max(memory, (gradient if work.gradients else forward).memory)
        return Cost(seconds / self.params.runtime.processes, memory)

    def _classifier(self, name: str) -> TileClassifier:
        entry = self.params.original_of(name) or self.params.classifiers[name]
        return classifier_to_try(entry, self.store.about.classes, self.params.data.size).eval()

    @cached_property
    def _teacher(self) -> Diffusion:
        """It stays on the CPU, and each use takes a copy."""
        backbone = self.params.backbone
        codec = pretrained_codec(backbone) or compact_codec(self.params.autoencoder, backbone.resolution)
        teacher = untuned_teacher(backbone, self.params.teacher, codec).eval()
        self.weights["autoencoder"] = Weights(bytes_of(codec), bytes_of(codec) * codec.is_compact)
        for stage in ("teacher", *(f"distill@{name}" for name in self.params.purifiers)):
            self.weights[stage] = Weights(bytes_of(teacher), bytes_of(teacher.unet))
        return teacher

    def _defence(self, name: str) -> Defence:
        if not (entry := self.params.defences.get(name)):
            return OneStepPurifier(copy.deepcopy(self._teacher), 1)
        if entry.path:
            return load_purifier(entry.path)
        kind, settings = resolve_name(DEFENCES[entry.kind][0]), entry.model_dump(include=KEYS_BY_KIND[entry.kind])
        if entry.is_fitted:
            return kind.fit(self.store.first(FEW_TILES))
        return kind(copy.deepcopy(self._teacher), **settings) if entry.needs_teacher else kind(**settings)

    def _classifier_cost(self, name: str) -> Cost:
        entry = self.params.classifiers[name]
        size, _ = self.weights[f"classifier@{name}"] = Weights.of_classifier(self._classifier(name), entry)
        if entry.is_imported or entry.arch == "histogram":
            return Cost(0, size)
        forward, gradient = self.passes(name, NONE)
        if entry.encoder:  # a step of FARE is its attack, and about two gradients more
            tuning = self.sizes.train * entry.epochs * (entry.fare.steps + 2) * gradient.seconds if entry.fare else 0
            seconds = (self.sizes.train + self.sizes.val) * forward.seconds * (1 + bool(entry.fare)) + tuning
            return Cost(seconds, gradient.memory + 3 * size if entry.fare else forward.memory)

        def started() -> TileClassifier:
            model = self._classifier(name)
            train_what_counts(model, to_batch(self.store.tiles[:2]))
            return model

        cost = training_cost(lambda job: train_classifier(job, entry, self.store, started()), self.compute)
        attacks = PGD_STEPS * bool(entry.adversarial) * (entry.epochs if entry.keep == "best" else 1)
        validating = self.sizes.val * (entry.epochs * forward.seconds + attacks * gradient.seconds)
        return Cost(cost.seconds + validating, cost.memory)

    def _distilling_cost(self, name: str) -> Cost:
        entry = self.params.purifiers[name]
        return training_cost(
            lambda job: distill(
                job, entry, copy.deepcopy(self._teacher), self._classifier(entry.classifier), self.store
            ),
            self.compute,
        )

    def _hardening_cost(self, name: str) -> Cost:
        entry = self.params.hardened[name]
        return training_cost(
            lambda job: harden(
                job, entry, cast(OneStepPurifier, self._defence(name)), self._classifier(entry.classifier), self.store
            ),
            self.compute,
        )

    def _passes(self, classifier: str, defence: str) -> tuple[Cost, Cost]:
        """Forward and with a gradient: the seconds for one tile, and the memory for a chunk or as much as fits."""
        if self.params.classifiers[classifier].arch == "histogram":
            return Cost(0, 0), Cost(0, 0)
        runner = Runner(Job(self.compute, 0), self.store, chunk=self.params.evaluation.chunk)
        target = runner.target(self._classifier(classifier), classifier)
        target = target if defence == NONE else target.behind(self._defence(defence), defence)
        weights = bytes_of(target.classifier) * 2 + bytes_of(target.defence) * (1 + self.compute.bfloat16 / 2)

        def gradient(tiles: Tensor, generators: TileGenerators) -> Tensor:
            return torch.autograd.grad(target.logits(tiles.requires_grad_(), 1, generators).sum(), tiles)[0]

        def measure(span: slice) -> tuple[Cost, Cost]:
            tiles = to_batch(self.store.tiles[span], self.compute.device)
            generators = TileGenerators.of(tiles)
            costs = (
                cost_of(lambda: target.exact_logits(tiles, 1, generators)),
                cost_of(lambda: gradient(tiles, generators)),
            )
            first, second = (Cost(each.seconds / len(tiles), each.memory + weights) for each in costs)
            return first, second

        return next(Shrinking(target.batch).over(slice(0, target.batch), measure))

    @cached_property
    def _fidelity_seconds(self) -> float:
        tiles = self.store.tiles[:FEW_TILES]
        return cost_of(lambda: torch.tensor(fidelity_of(tiles, tiles[::-1])["psnr"])).seconds / FEW_TILES

    @cached_property
    def _changing_seconds(self) -> float:
        """To make every version of one tile."""
        few = self.store.first(FEW_TILES)
        changes = [single for change in lab_changes_of(self.params.lab) for single in change.singles(few)]
        tiles, groups = to_batch(few.tiles[:], self.compute.device), few.index["group"].tolist()

        def changing() -> Tensor:
            generators = TileGenerators.of(tiles)
            return torch.tensor(
                [len(each) for change in changes for each in change.versions(few.tiles[:], tiles, groups, generators)]
            )

        return cost_of(changing).seconds / FEW_TILES
