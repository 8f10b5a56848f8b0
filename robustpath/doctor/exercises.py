"""A few steps of every kind of stage, through the real code. Each gives numbers that any device should agree on."""

import tempfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from robustpath.attacks.named import attack_named
from robustpath.attacks.target import Target
from robustpath.classifiers import histogram
from robustpath.classifiers.model import TileClassifier
from robustpath.classifiers.storage import load_classifier, save_classifier
from robustpath.config.certify import Smoothing
from robustpath.config.classifier import Classifier
from robustpath.config.defence import Hardened
from robustpath.config.lab import Lab
from robustpath.config.purifier import Autoencoder, Backbone, Distill, Teacher
from robustpath.data.batches import labelled_batch
from robustpath.data.tileset import TileSet
from robustpath.defences.base import Defence
from robustpath.defences.diffusion.diffpure import DiffPure
from robustpath.defences.diffusion.model import Diffusion
from robustpath.defences.diffusion.one_step import OneStepPurifier
from robustpath.defences.diffusion.storage import load_diffusion_defence, save_diffusion_defence
from robustpath.defences.filters import Blur, Jpeg, Noise
from robustpath.defences.folders.windows import Windowed
from robustpath.defences.normalisers import Macenko, Reinhard
from robustpath.doctor.stand_ins import compact_diffusion, synthetic_tiles, tiny_stable_diffusion
from robustpath.evaluation.certifying import certify
from robustpath.evaluation.finding import Finding
from robustpath.evaluation.lab import score_lab_changes
from robustpath.evaluation.protocols import attack_finding
from robustpath.evaluation.records import Trial
from robustpath.evaluation.runner import Runner
from robustpath.perturbations import L2, Linf, lab_changes_of
from robustpath.perturbations.ball import Ball
from robustpath.runtime.compute import Compute
from robustpath.runtime.job import Job
from robustpath.runtime.placing import frozen, placed
from robustpath.runtime.seeds import TileGenerators, seed_globals
from robustpath.training.autoencoder import train_autoencoder
from robustpath.training.classifier import train_classifier, untrained_classifier
from robustpath.training.distillation import distill
from robustpath.training.hardening import harden
from robustpath.training.teacher import train_teacher

SIZE = 16
# Scores are float32 everywhere. Gradients may be bfloat16, and each device draws its own noise for training.
EXACT, ROUGH, NOISY = 2e-3, 0.2, 0.35
RESNET: dict[str, Any] = {"arch": "resnet18", "options": {"layers": [1, 1, 1, 1], "channels": [8] * 4, "cut_after": 2}}
ARCHITECTURES = [RESNET, {"arch": "wasa_tiny"}, {"arch": "dct_tiny"}]
STEPS: dict[str, Any] = {"steps": 2, "batch_size": 8, "warmup_steps": 0, "lr": 1e-4}
AUGMENTED = {"augment": {"colour": 0.1, "rotation": 10, "crop": 0.1, "erase": 0.5}, "mixup": 0.2, "cutmix": 1}


class Exercise(NamedTuple):
    run: Callable[[Job], np.ndarray]
    tolerance: float
    """The largest distance from the CPU's float32 numbers, as a share of their length."""

    def on(self, compute: Compute) -> np.ndarray:
        seed_globals(0)
        return np.asarray(self.run(Job(compute, 0, is_quiet=True)), float).ravel()

    def difference(self, found: np.ndarray, expected: np.ndarray) -> float:
        return float(np.linalg.norm(found - expected) / np.linalg.norm(expected))


@cache
def _tiles() -> TileSet:
    return synthetic_tiles(SIZE, {"train": 18, "val": 9, "test": 4})


def _classifier(entry: dict[str, Any] = RESNET) -> TileClassifier:
    return untrained_classifier(Classifier(**entry), _tiles().about.classes, SIZE, False).eval()


def _runner(job: Job) -> Runner:
    """Its tiles are labelled as `_classifier` names them, so that attacks have work to do."""
    tiles, model = _tiles().split("test"), _classifier()
    seed_globals(0)
    named = model(labelled_batch(tiles, slice(None), torch.device("cpu"))[0]).argmax(1)
    index = tiles.index.assign(label=np.array(tiles.about.classes)[named.numpy()])
    return Runner(job, TileSet(tiles.tiles, index, tiles.about), draws=2)


def _logits(trials: list[Trial]) -> np.ndarray:
    """As logits around 0, which differ where an untrained model's probabilities hardly do."""
    logits = np.log(
        np.concatenate([trial.probabilities.reshape(-1, trial.probabilities.shape[-1]) for trial in trials])
    )
    return logits - logits.mean(1, keepdims=True)


def _harm(trials: list[Trial], clean: Trial) -> np.ndarray:
    """How far each moved the logits. Two devices may find different changes, but not much weaker ones."""
    before = _logits([clean]).reshape(clean.probabilities.shape).mean(0)
    return np.array([np.abs(_logits([each]).reshape(each.probabilities.shape) - before).mean() for each in trials])


def _scores(job: Job) -> np.ndarray:
    runner, baseline = _runner(job), _classifier({"arch": "histogram"})
    baseline.net = histogram.fit(_tiles(), 0)
    models = [*map(_classifier, ARCHITECTURES), baseline]
    return _logits([runner.clean([runner.target(model, "model")])[0] for model in models])


def _gradients(job: Job) -> np.ndarray:
    tiles, found = labelled_batch(_tiles(), slice(4), job.compute.device)[0].requires_grad_(), []
    for entry in ARCHITECTURES:
        logits = Target(_classifier(entry), tiles.detach(), job.compute).logits(tiles, 1, TileGenerators.of(tiles))
        (gradient,) = torch.autograd.grad(logits[..., 0].sum(), tiles)
        model = placed(_classifier(entry), job.compute)
        with job.compute.autocast():
            slopes = torch.autograd.grad(model(tiles)[:, 0].sum(), [*model.parameters()], materialize_grads=True)
        found += [gradient.flatten(), torch.cat([slope.flatten() for slope in slopes])]
    return torch.cat([each / each.norm() for each in found]).cpu().numpy()


def _training(entries: list[dict[str, Any]], job: Job) -> np.ndarray:
    losses = []
    for entry in entries:
        model, history = train_classifier(job, Classifier(**entry, epochs=1, batch_size=9, lr=1e-4), _tiles())
        losses += [history["train_loss"][0], history["val_loss"][0]]
    with tempfile.TemporaryDirectory() as folder:
        save_classifier(model, Path(folder))
        load_classifier(folder)
    return np.array(losses)


def _teacher(job: Job) -> np.ndarray:
    codec, first = train_autoencoder(job, Autoencoder(**STEPS, width=8), None, _tiles())
    second = train_teacher(job, Backbone(), Teacher(**STEPS, widths=(8, 16)), codec, _tiles())[1]
    return np.array([each["train_loss"].mean() for each in (first, second)])


def _distillation(teacher: Callable[[], Diffusion], settings: dict[str, Any], job: Job) -> np.ndarray:
    purifier, history = distill(job, Distill(**STEPS, **settings), teacher(), _classifier(), _tiles())
    with tempfile.TemporaryDirectory() as folder:
        save_diffusion_defence(purifier, Path(folder), SIZE)
        load_diffusion_defence(Path(folder))
    return history["val_psnr"].to_numpy()


def _hardening(job: Job) -> np.ndarray:
    config = Hardened(**STEPS, purifier="", classifier="", joint=True, attack_steps=1, clean=0.1)
    return harden(job, config, OneStepPurifier(compact_diffusion(), 119), _classifier(), _tiles())[
        "train_loss"
    ].to_numpy()


def _attacks(methods: list[tuple[dict[str, Any], Ball]], defence: Callable[[], Defence] | None, job: Job) -> np.ndarray:
    runner = _runner(job)
    target = runner.target(_classifier(), "model")
    target = target.behind(defence(), "defence") if defence else target
    trials = [runner.attack("", attack_named(**each), ball, target)[0] for each, ball in methods]
    return _harm(trials, runner.clean([target])[0])


def _autoattack(job: Job) -> np.ndarray:
    """On a model that falls at once, since a tile that resists would take minutes."""
    tiles = labelled_batch(_tiles(), slice(4), job.compute.device)[0]
    linear = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(tiles[0].numel(), 4))
    target = Target(linear, tiles, job.compute)
    labels, generators = target.classifier(tiles).argmax(1), TileGenerators.of(tiles)
    attacked = attack_named("AutoAttack")(target, tiles, labels, Linf(32 / 255), generators).tiles
    return (target.classifier(attacked).argmax(1) != labels).cpu().numpy()


def _finding(job: Job) -> np.ndarray:
    plain, classes = _runner(job), _tiles().about.classes
    runner = Runner(job, plain.tiles, finding=Finding.among(classes, classes[:2], 0.3))
    attack, target = attack_named("PGD", steps=2), runner.target(_classifier(), "model")
    return _harm(attack_finding(runner, attack, Linf(4 / 255), target), runner.clean([target])[0])


def _defences(job: Job) -> np.ndarray:
    runner, train = _runner(job), _tiles().split("train")
    bare, defences = runner.target(_classifier(), "model"), [Jpeg(50), Blur(1), Noise(0.1)]
    defences += [Macenko.fit(train), Reinhard.fit(train), DiffPure(compact_diffusion(), 50, 2)]
    defences += [OneStepPurifier(model(), 119) for model in (compact_diffusion, tiny_stable_diffusion)]
    trials = runner.clean([bare.behind(each, str(number)) for number, each in enumerate(defences)])
    return np.stack([trial.purified[:] for trial in trials if trial.purified is not None]) / 255


def _images(job: Job) -> np.ndarray:
    image = np.concatenate(list(_tiles().tiles[:3]))
    defences = OneStepPurifier(compact_diffusion(), 119), Macenko.fit(_tiles())
    each = (Windowed(frozen(defence, job.compute), SIZE, job.compute.device, 0) for defence in defences)
    return np.stack([purify({"image": image})[0] for purify in each]) / 255


def _lab(job: Job) -> np.ndarray:
    runner = _runner(job)
    changes = [single for change in lab_changes_of(Lab(severities=(3,))) for single in change.singles(_tiles())]
    target = runner.target(_classifier(), "model")
    return _harm(score_lab_changes(runner, changes, [target]), runner.clean([target])[0])


def _certificates(job: Job) -> np.ndarray:
    runner, smoothing = _runner(job).first(2), Smoothing(sigma=0.1, draws=200, attack_tiles=1)
    found = certify(runner, "", runner.target(_classifier(), "model"), [Linf(1 / 255)], smoothing)
    return np.nan_to_num(found.radii) + smoothing.sigma


_BARE: list[tuple[dict[str, Any], Ball]] = [
    ({"method": "PGD", "steps": 3, "targeted": True}, Linf(4 / 255)),
    ({"method": "Triage", "effort": 0.2}, Linf(4 / 255)),
    ({"method": "Triage", "effort": 0.2}, L2(0.5)),
    ({"method": "SmallestFlip", "effort": 0.2}, Linf(2 / 255)),
]
_THROUGH: list[tuple[dict[str, Any], Ball]] = [
    ({"method": "Adaptive", "steps": 2, "draws": 2}, Linf(4 / 255)),
    ({"method": "Triage", "effort": 0.05}, Linf(4 / 255)),
]
_ROBUST = [
    {**RESNET, "adversarial": {"steps": 1, "ramp_epochs": 0, "awp": 0.01}, "worst_stain": {}, "ema": 0.9},
    {**RESNET, "noise": {"draws": 2, "consistency": 1, "smoothadv": {}}},
]
_PAPERS = {"lora": {"rank": 4}, "attack": {"space": "latent", "steps": 1}, "gradient_checkpointing": True}
EXERCISES = {
    "scores": Exercise(_scores, EXACT),
    "gradients": Exercise(_gradients, ROUGH),
    "training": Exercise(partial(_training, [*ARCHITECTURES[1:], RESNET | AUGMENTED]), NOISY),
    "robust training": Exercise(partial(_training, _ROBUST), NOISY),
    "autoencoder and teacher": Exercise(_teacher, NOISY),
    "distillation": Exercise(partial(_distillation, compact_diffusion, {"mdwt": 0.01}), NOISY),
    "distillation with pixel noise": Exercise(partial(_distillation, compact_diffusion, {"pixel_noise": 0.5}), NOISY),
    "distillation of Stable Diffusion": Exercise(partial(_distillation, tiny_stable_diffusion, _PAPERS), NOISY),
    "hardening": Exercise(_hardening, NOISY),
    "attacks": Exercise(partial(_attacks, _BARE, None), ROUGH),
    "AutoAttack": Exercise(_autoattack, NOISY),
    "adaptive attacks": Exercise(partial(_attacks, _THROUGH, lambda: OneStepPurifier(compact_diffusion(), 119)), ROUGH),
    "attacks on a finding": Exercise(_finding, ROUGH),
    "defences": Exercise(_defences, EXACT),
    "purifying images": Exercise(_images, EXACT),
    "stain and scanner": Exercise(_lab, ROUGH),
    "certificates": Exercise(_certificates, NOISY),
}
