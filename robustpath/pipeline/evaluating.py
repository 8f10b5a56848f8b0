"""From the entries of `params.yaml` to the library's runner and protocols."""

import timeit
from dataclasses import replace
from pathlib import Path

import torch

from robustpath.attacks.adaptive import Adaptive
from robustpath.attacks.named import attack_named
from robustpath.attacks.target import Target
from robustpath.classifiers.storage import load_classifier
from robustpath.config.attack import ADAPTIVE_PREFIX, BARE_PREFIX
from robustpath.config.base import NONE
from robustpath.data.store import TileStore
from robustpath.defences.description import JOINT_CLASSIFIER
from robustpath.defences.storage import load_purifier
from robustpath.evaluation.certifying import certify
from robustpath.evaluation.early import early_figures
from robustpath.evaluation.finding import NO_FINDING, finding_of
from robustpath.evaluation.lab import score_lab_changes
from robustpath.evaluation.protocols import (
    attack_adaptively,
    attack_classifier,
    attack_finding,
    check_by_attacking_again,
)
from robustpath.evaluation.records import Certificates, Trial
from robustpath.evaluation.runner import Runner
from robustpath.evaluation.storage import load_trials, save_trials
from robustpath.imaging.batches import to_batch
from robustpath.perturbations import lab_changes_of, perturbation_of
from robustpath.pipeline.paths import ATTACKED, CLASSIFIERS, PURIFIERS, TILES
from robustpath.pipeline.running import Stage
from robustpath.runtime.memory import Shrinking


class Evaluator:
    """A method for each evaluating stage, which gives its trials."""

    def __init__(self, stage: Stage) -> None:
        self.stage, self.params, settings = stage, stage.params, stage.params.evaluation
        store = TileStore(TILES)
        tiles, finding = store.split(settings.split).shuffled(self.params.seed), finding_of(settings, store)
        self.runner = Runner(
            stage.job, tiles.first(settings.tiles), settings.draws, settings.chunk, True, finding=finding
        )

    def save(self, trials: list[Trial], folder: Path) -> None:
        if self.stage.is_main:
            save_trials(trials, folder)
            for line in early_figures(trials, self.runner.tiles.labels):
                print(line, flush=True)

    def score(self, classifier: str) -> list[Trial]:
        target = self._bare(classifier)
        trials = self.runner.clean([target])
        self.stage.timing.setdefault("tiles_per_second", {})[classifier] = self._tiles_per_second(target)
        return trials

    def attack(self, classifier: str, name: str) -> list[Trial]:
        entry, target, trials = self.params.attacks[name], self._bare(classifier), []
        runner, attack = self.runner.first(entry.tiles), attack_named(**entry.settings)
        if not entry.is_triage_of_all_tiles:  # it may take hours, so naming the positive classes does not rerun it
            runner = replace(runner, finding=NO_FINDING)
        is_shared = attack.for_transfer() is attack or not all(map(self.params.is_joint, self.params.defence_names))
        for budget in entry.budgets:
            trials += attack_classifier(runner, name, attack, perturbation_of(budget), target, is_shared=is_shared)
            trials += attack_finding(runner, attack, perturbation_of(budget), target, suffix=f"-{name}")
        return trials

    def triage(self, classifier: str) -> list[Trial]:
        runner, target, trials = replace(self.runner, keeps_all_tiles=False), self._bare(classifier), []
        attack = attack_named("Triage", effort=self.params.evaluation.triage)
        for budget in self.params.triage_budgets(classifier):
            name = "triage" + "-unrounded" * (not budget[2])
            while name in self.params.attacks:
                name += "-all"
            trials += attack_classifier(runner, name, attack, perturbation_of(budget), target)
            trials += attack_finding(runner, attack, perturbation_of(budget), target)
        return trials

    def purify(self, name: str) -> list[Trial]:
        attacks, defence = self.params.attacks_behind(name), load_purifier(PURIFIERS / name)
        targets = [self._bare(classifier, name).behind(defence, name) for classifier in attacks]
        stored = [
            (trial, target)
            for target in targets
            for attack in attacks[target.name]
            for trial in load_trials(ATTACKED / target.name / attack)
            if trial.attack and trial.attack.shared
        ]
        runner = replace(self.runner, keeps_all_tiles=self.params.evaluation.keep_purified)
        return [*(runner.clean(targets) if targets else ()), *(runner.rescore(*pair) for pair in stored)]

    def adaptive(self, name: str) -> list[Trial]:
        entry, effort, trials = self.params.adaptive[name], self.params.evaluation.triage, []
        runner, attack = self.runner.first(entry.tiles), attack_named(**entry.settings)
        bare = self._bare(entry.classifier, entry.defence)
        target = _behind(bare, entry.defence)
        for change in map(perturbation_of, entry.budgets):
            controls = []
            if target.is_defended and (naive := attack.for_transfer()):
                controls = runner.attack(
                    BARE_PREFIX + name, naive, change, bare, [target], control_for=ADAPTIVE_PREFIX + name
                )
            trial = attack_adaptively(runner, ADAPTIVE_PREFIX + name, attack, change, target, *controls)
            if isinstance(attack, Adaptive) and 0 < change.eps == max(entry.eps):
                trial.checks.extend(
                    check_by_attacking_again(runner.first(entry.check_tiles), trial, attack, change, target)
                )
            trials += [trial, *controls]
            everywhere, triage = replace(self.runner, keeps_all_tiles=False), attack_named("Triage", effort=effort)
            if effort and change.eps and target.is_defended and not entry.is_triage_of_all_tiles:
                trials.append(attack_adaptively(everywhere, f"triage-{name}", triage, change, target))
            if effort and change.eps and (target.is_defended or entry.is_triage_of_all_tiles):
                trials += attack_finding(everywhere, triage, change, target, suffix=f"-{ADAPTIVE_PREFIX}{name}")
        return trials

    def certify(self, name: str) -> Certificates:
        entry = self.params.certify[name]
        target = _behind(self._bare(entry.classifier, entry.defence), entry.defence)
        return certify(self.runner.first(entry.tiles), name, target, list(map(perturbation_of, entry.budgets)), entry)

    def lab(self, classifiers: list[str], defence: str = NONE) -> list[Trial]:
        """Other slides' stains are taken from the whole store, since a split may hold one slide."""
        store, targets = TileStore(TILES), [self._bare(name, defence) for name in classifiers]
        if defence != NONE:
            shared = load_purifier(PURIFIERS / defence)
            targets = [target.behind(shared, defence) for target in targets]
        changes = [single for change in lab_changes_of(self.params.lab) for single in change.singles(store)]
        return score_lab_changes(self.runner.first(self.params.lab.tiles), changes, targets)

    def _bare(self, classifier: str, defence: str = NONE) -> Target:
        folder = CLASSIFIERS / classifier
        if self.params.is_joint(defence):
            folder = PURIFIERS / defence / JOINT_CLASSIFIER
        return self.runner.target(load_classifier(folder, trust_code=True), classifier)

    @torch.no_grad()
    def _tiles_per_second(self, target: Target) -> float:
        """In float32 on one chunk, or as much of it as fits: the best of three passes."""

        def speed(span: slice) -> float:
            tiles = to_batch(self.runner.tiles.tiles[span], target.compute.device)
            return len(tiles) / min(timeit.repeat(lambda: target.classifier(tiles).cpu(), repeat=3, number=1))

        return next(Shrinking(self.runner.chunk).over(slice(0, self.runner.chunk), speed))


def _behind(bare: Target, defence: str) -> Target:
    return bare if defence == NONE else bare.behind(load_purifier(PURIFIERS / defence), defence)
