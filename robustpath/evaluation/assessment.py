"""The whole evaluation of one classifier and its defences, outside the pipeline."""

import hashlib
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib.metadata import version
from itertools import chain, compress
from pathlib import Path
from typing import Any

import torch

from robustpath.attacks.base import Attack
from robustpath.attacks.target import Target
from robustpath.classifiers.model import TileClassifier
from robustpath.config.attack import ADAPTIVE_PREFIX
from robustpath.config.certify import Smoothing
from robustpath.data.tileset import TileSet
from robustpath.defences.base import Defence
from robustpath.defences.smoothing import NOISE_ELSEWHERE
from robustpath.errors import UserError
from robustpath.evaluation.certifying import budgets_to_certify, certify, out_of_reach, smoothed
from robustpath.evaluation.early import early_figures
from robustpath.evaluation.finding import Finding
from robustpath.evaluation.lab import score_lab_changes
from robustpath.evaluation.protocols import attack_adaptively, attack_classifier, attack_finding
from robustpath.evaluation.records import ClassifierFacts, DefenceFacts, Evaluation, Trial, census_of, example_count
from robustpath.evaluation.runner import Runner
from robustpath.perturbations.ball import Ball
from robustpath.perturbations.base import Perturbation
from robustpath.perturbations.lab import LabChange
from robustpath.runtime.compute import Compute, exact_kernels
from robustpath.runtime.files import content_digest
from robustpath.runtime.job import Job
from robustpath.runtime.seeds import TileGenerators, globals_restored, seed_globals

CLASSIFIER = "model"
MOST_TILES_AT_ONCE, PIXELS_AT_ONCE = 64, 2**20
LIBRARIES = ("robustpath", "torch", "pyautoattack")
NO_OTHER_SLIDE = "Another slide's stain needs the groups of two slides or more, or reference images"


@dataclass(frozen=True)
class NamedAttack:
    name: str
    attack: Attack[Any]
    perturbation: Perturbation


@contextmanager
def leaving_no_trace() -> Iterator[None]:
    """Whatever the caller has switched on or seeded neither reaches the evaluation nor is changed by it."""
    with (
        globals_restored(),
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autocast("cpu", enabled=False),
        torch.autocast("cuda", enabled=False) if torch.cuda.is_available() else torch.enable_grad(),
        exact_kernels(),
    ):
        seed_globals(0)
        yield


def assess(
    classifier: TileClassifier,
    tiles: TileSet,
    attacks: Sequence[NamedAttack],
    defences: Mapping[str, Defence],
    compute: Compute,
    *,
    finding: Finding,
    lab_changes: Sequence[LabChange] = (),
    lab_attacks: Sequence[Attack[Any]] = (),
    smoothing: Smoothing | None = None,
    seed: int,
    batch_size: int | None,
    cache: Path | None,
    announce: Callable[[str], None],
) -> Evaluation:
    """Each attack is aimed at the classifier, and then through each defence. `announce` gets the early figures."""
    began, shape = time.monotonic(), tiles.tiles[:1].shape[1:]
    chunk = batch_size or max(1, min(MOST_TILES_AT_ONCE, PIXELS_AT_ONCE // (shape[0] * shape[1])))
    runner = Runner(Job(compute, seed), tiles.shuffled(seed), chunk=chunk, finding=finding)
    bare = runner.target(classifier, CLASSIFIER)
    defended = [bare.behind(defence, name) for name, defence in defences.items()]
    for each in attacks:
        each.attack.settings(bare, each.perturbation)  # a mistake shows before any long work

    balls = [each.perturbation for each in attacks if isinstance(each.perturbation, Ball)]
    provable = _provable([bare, *defended], balls, smoothing, announce) if smoothing else {}
    trials = runner.clean([bare, *defended])
    announce(f"Clean accuracy: {trials[0].share_naming(runner.tiles.labels).mean():.1%} of {len(tiles):,} tiles.")
    models = _fingerprint([bare, *defended], trials) if cache else ""
    versions = {package: version(package) for package in LIBRARIES}

    def resuming(work: object) -> Runner:
        key = hashlib.sha256(
            f"{models} {tiles.about.digest} {work} {finding} {seed} {compute} {versions}".encode()
        ).hexdigest()
        return replace(runner, job=Job(compute, seed, cache and cache / key[:24]))

    for each in attacks:
        resumable, name = resuming(each), ADAPTIVE_PREFIX + each.name
        found = attack_classifier(
            resumable, each.name, each.attack, each.perturbation, bare, defended, control_for=name
        )
        controls = {trial.condition.defence: trial for trial in found}
        for target in defended:
            control = controls.get(target.defence_name)
            found.append(attack_adaptively(resumable, name, each.attack, each.perturbation, target, control))
        trials += found
        if lab_changes:  # they take a while, and the summary comes after them
            for line in early_figures(found, runner.tiles.labels):
                announce(line)

    untargeted = [each for each in attacks if not each.attack.is_targeted]
    weakest_first = sorted(
        untargeted, key=lambda each: (each.attack.is_strong(bare, each.perturbation), each.attack.sets_headline)
    )
    for each in {each.perturbation: each for each in weakest_first}.values():
        for target in (bare, *defended):
            trials += attack_finding(resuming(each), each.attack, each.perturbation, target)

    singles = [change.singles(tiles) for change in lab_changes]
    if not all(singles):
        if not (attacks or any(singles)):
            raise UserError(f"{NO_OTHER_SLIDE}; give one of them")
        announce(f"{NO_OTHER_SLIDE}, so it is left out.")
    changes = list(chain(*singles))
    lab_trials = score_lab_changes(resuming((changes, lab_attacks)), changes, [bare, *defended], lab_attacks)

    certificates = []
    for target, logits in provable.items():  # those under noise tell apart two models that agree on clean tiles
        assert smoothing
        name = CLASSIFIER + f"-{target.defence_name}" * target.is_defended
        certificates.append(certify(resuming((balls, smoothing, logits)), name, target, balls, smoothing))
    timing = {"seconds": round(time.monotonic() - began, 1), "device": compute.device_name, "versions": versions}
    return Evaluation(
        tiles.about,
        runner.tiles.index[["id", "group", "label"]],
        runner.tiles.tiles[: example_count(shape)],
        trials,
        {CLASSIFIER: ClassifierFacts()},
        dict.fromkeys(defences, DefenceFacts()),
        seed,
        positive=list(compress(tiles.about.classes, finding.is_positive)),
        census=census_of(tiles.index, tiles.about.classes),
        timings={"evaluate": timing | {"precision": compute.precision}},
        lab_trials=lab_trials,
        certificates=certificates,
    )


def _provable(
    targets: Sequence[Target], balls: Sequence[Ball], smoothing: Smoothing, announce: Callable[[str], None]
) -> dict[Target, list[Any]]:
    """Each with its logits under one noise. Says before any long work what gets no certificate."""
    try:
        fit = (target for target in targets if not target.defence.has_noise_elsewhere)
        provable = {target: smoothed(target, smoothing).tried_on(target.sample).tolist() for target in fit}
        budgets = budgets_to_certify(balls, targets[0].sample[0].numel(), smoothing)
    except UserError as error:
        raise UserError(f"certify: {error}") from None
    for line in out_of_reach(list(budgets), smoothing):
        announce(f"{line}.")
    for target in targets:
        if target not in provable:
            announce(f"{target.defence_name} gets no certificate: {NOISE_ELSEWHERE}.")
    return provable


def _fingerprint(targets: Sequence[Target], clean: Sequence[Trial]) -> str:
    """Of our code, and of the models by their weights and by what they do, since their code cannot be read."""
    digest = hashlib.sha256(content_digest(sorted(Path(__file__).parents[1].rglob("*.py"))).encode())
    for target, trial in zip(targets, clean, strict=True):
        seed_globals(0)
        sample = target.sample.clone().requires_grad_()
        logits = target.logits(sample, 1, TileGenerators.of(sample), precise=True)
        gradient = torch.autograd.grad(logits[..., 0].sum(), sample)
        digest.update(f"{target.defence_name} {trial.probabilities.shape}".encode() + trial.probabilities.tobytes())
        for tensor in (*gradient, *target.classifier.state_dict().values(), *target.defence.state_dict().values()):
            if isinstance(tensor, torch.Tensor):
                digest.update(tensor.detach().cpu().double().numpy().tobytes())
    return digest.hexdigest()
