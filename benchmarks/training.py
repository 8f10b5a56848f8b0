"""Adversarial training beside a plain loop with torchattacks."""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from unittest import mock

import torch
import torchattacks
from torch.nn import functional

from benchmarks.common import Setting, preset, row
from robustpath.config.classifier import Classifier
from robustpath.data.batches import labelled_batch
from robustpath.data.store import TileStore
from robustpath.data.tileset import TileSet
from robustpath.pipeline.paths import TILES
from robustpath.runtime.compute import Compute
from robustpath.runtime.job import Job
from robustpath.training import classifier as trainer
from robustpath.training.augment import augment


class _Done(Exception):
    pass


def _plain_epoch(entry: Classifier, store: TileSet, device: torch.device) -> float:
    assert entry.adversarial and entry.augment.window
    model = trainer.untrained_classifier(entry, store.about.classes, entry.augment.window, False).to(device)
    model.blueprint = replace(model.blueprint, channels_last=False)
    eps, steps = entry.adversarial.eps, entry.adversarial.steps
    attack, optimizer = torchattacks.PGD(model, eps, 2 * eps / steps, steps), torch.optim.AdamW(model.parameters())
    average = torch.optim.swa_utils.AveragedModel(
        model, multi_avg_fn=torch.optim.swa_utils.get_ema_multi_avg_fn(entry.ema)
    )
    train, began = store.split("train"), time.perf_counter()
    for rows in torch.randperm(len(train)).split(entry.batch_size):
        tiles, labels = labelled_batch(train, rows.numpy(), device)
        attacked = attack(augment(tiles, entry.augment), labels)
        functional.cross_entropy(model(attacked), labels, label_smoothing=entry.label_smoothing).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), entry.clip).item()
        optimizer.step()
        optimizer.zero_grad()
        average.update_parameters(model)
    return time.perf_counter() - began


def _our_epoch(entry: Classifier, store: TileSet, compute: Compute) -> float:
    """Without building the model and validating it."""
    model = trainer.untrained_classifier(entry, store.about.classes, store.about.size, entry.pretrained)
    began = time.perf_counter()
    with suppress(_Done), mock.patch.object(trainer, "validation_figures", side_effect=_Done):
        trainer.train_classifier(Job(compute, 0), entry, store, model)
    return time.perf_counter() - began


def epoch(setting: Setting) -> Iterator[str]:
    store, entry = TileStore(setting.workspace / TILES), preset("robust").classifiers["robust"]
    peer = _plain_epoch(entry, store, setting.compute.device)
    for compute in dict.fromkeys([replace(setting.compute, bfloat16=False), setting.compute]):
        ours = _our_epoch(entry, store, compute)
        yield row(f"An epoch of adversarial training, ours in {compute.precision}", peer, ours, "the peer in float32")
