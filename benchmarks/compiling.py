"""`torch.compile` on the `robust` preset's training and on Triage, with its warm-up counted, after that preset."""

import argparse
import os
import tempfile
import time
from pathlib import Path
from unittest import mock

import torch

from benchmarks.common import preset, seconds_of
from robustpath import load_classifier
from robustpath.attacks.triage import Triage
from robustpath.classifiers.model import TileClassifier
from robustpath.data.store import TileStore
from robustpath.evaluation.runner import Runner
from robustpath.perturbations import Linf
from robustpath.pipeline.paths import CLASSIFIERS, TILES
from robustpath.runtime.compute import compute_on
from robustpath.runtime.job import Job
from robustpath.runtime.speed import FastClassifier
from robustpath.training.classifier import train_classifier
from robustpath.training.criteria import Learner, cross_entropy

EPOCHS = 3


class _Compiled(Learner):
    """Frozen for the attack, or its compiled backward pass would work out the weights' gradients too."""

    def as_used(self) -> TileClassifier:
        return super().as_used().requires_grad_(False)

    def learning(self) -> TileClassifier:
        return super().learning().requires_grad_(True)


def _training(job: Job, store: TileStore, compiled: bool) -> tuple[float, float]:
    """The whole preset's time, from its first epoch and its last, and the time of a later epoch."""
    entry, ends, learners = preset("robust").classifiers["robust"], [time.perf_counter()], []
    loss = cross_entropy(entry)

    def criterion(learner: Learner, tiles: torch.Tensor, labels: torch.Tensor, epochs_done: float) -> torch.Tensor:
        if not learners:
            learners.append(_Compiled(torch.compile(learner.model)) if compiled else learner)
        ends.extend([time.perf_counter()] * epochs_done.is_integer())
        return loss(learners[0], tiles, labels, epochs_done)

    train_classifier(job, entry.model_copy(update={"epochs": EPOCHS, "pretrained": False}), store, None, criterion)
    return ends[1] - ends[0] + (entry.epochs - 1) * (ends[-1] - ends[-2]), ends[-1] - ends[-2]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workspace", type=Path, default=Path())
    root, job = parser.parse_args().workspace, Job(compute_on(None), 0, is_quiet=True)
    store, model = TileStore(root / TILES), load_classifier(root / CLASSIFIERS / "robust")
    runner = Runner(job, store.split("test").shuffled(0))

    def triage() -> float:
        return seconds_of(lambda: runner.attack("", Triage(), Linf(4 / 255), runner.target(model, "robust")))

    print(f"{job.compute.device_name}, {job.compute.precision}")
    with tempfile.TemporaryDirectory() as cache, mock.patch.dict(os.environ, TORCHINDUCTOR_CACHE_DIR=cache):
        for compiled in (False, True):
            whole, epoch = _training(job, store, compiled)
            print(f"Training{', compiled' * compiled}: {whole:.0f} s, and {epoch:.1f} s an epoch once warm", flush=True)
        print(f"Triage on {len(runner.tiles)} tiles: {triage():.0f} s", flush=True)
        with mock.patch.object(FastClassifier, "forward", torch.compile(FastClassifier.forward, dynamic=True)):
            print(f"Triage, compiled: {triage():.0f} s, and {triage():.0f} s once warm")


if __name__ == "__main__":
    main()
