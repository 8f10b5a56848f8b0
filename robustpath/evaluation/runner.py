"""The one runner: it changes tiles against one target, chunk by chunk, and scores them on others."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from robustpath.attacks.base import Attack
from robustpath.attacks.target import Target
from robustpath.data.batches import labelled_batch
from robustpath.data.tileset import Pixels, TileSet, has_one_label
from robustpath.evaluation import checks
from robustpath.evaluation.drift import has_encoder
from robustpath.evaluation.failures import FailureKeeper, Judge
from robustpath.evaluation.fidelity import fidelity_of
from robustpath.evaluation.finding import NO_FINDING, Finding
from robustpath.evaluation.records import AttackFacts, Condition, Trial, example_count
from robustpath.evaluation.scoring import Scored, score
from robustpath.imaging.batches import to_batch, to_levels, to_pixels
from robustpath.perturbations.base import Perturbation
from robustpath.perturbations.lab import LabChange
from robustpath.runtime.job import Arrays, ChunkRows, Job
from robustpath.runtime.seeds import TileGenerators

TOKEN_MAP_TILES = 32
BRIEF_TILES = 8
PIXELS_FOR_A_THREAD = 2**17  # in one pass; the maps of more leave the cache, and are slow to allocate
FAILURES_KEPT, BRIEF_SHARE = 64, 8  # of an attack; a change of stain or scanner keeps an eighth as many


@dataclass(frozen=True)
class Runner:
    job: Job
    tiles: TileSet
    """In the order of evaluation."""
    draws: int = 5
    """On which a random target is scored."""
    chunk: int = 64
    keeps_all_tiles: bool = False
    """Otherwise only the first few are kept as pixels, so that memory does not grow with the set."""
    is_brief: bool = False
    """Whether to skip fidelity, and keep the pixels of very few tiles."""
    finding: Finding = NO_FINDING

    @property
    def example(self) -> int:
        """The tile with the most detail among the first few."""
        return int(self.tiles.tiles[:BRIEF_TILES].mean(-1).std((1, 2)).argmax())

    def first(self, count: int | None) -> "Runner":
        return replace(self, tiles=self.tiles.first(count))

    def target(self, classifier: torch.nn.Module, name: str) -> Target:
        sample, batch = to_batch(self.tiles.tiles[:2]), self.chunk
        if self.job.compute.device.type == "cpu":
            pixels = PIXELS_FOR_A_THREAD * max(2, torch.get_num_threads())
            batch = min(batch, max(1, pixels // sample[0, 0].numel()))
        return Target(classifier, sample, self.job.compute, name, batch)

    def clean(self, scored: Sequence[Target]) -> list[Trial]:
        def inspected(span: slice) -> Arrays:
            net: Any = getattr(scored[0].classifier, "net", None)
            if scored[0].is_defended or not hasattr(net, "inspect"):
                return {}
            classifier: Any = scored[0].classifier
            with torch.no_grad():
                weights, selected = net.inspect(classifier.prepare(self._batch(span)[0]))
            maps = selected[: max(0, TOKEN_MAP_TILES - span.start)].float().mean(1)
            return {"measure/band_weights": weights.cpu().numpy(), "measure/selected": maps.cpu().numpy()}

        trials = self._run("clean", Condition(""), None, scored, self.chunk, inspected)
        for trial, target in zip(trials, scored, strict=True):
            if (threshold := self._threshold(target)) is not None:
                trial.measures["threshold"] = np.full(len(trial), threshold)
        return trials

    def attack(
        self,
        name: str,
        attack: Attack[Any],
        perturbation: Perturbation,
        attacked: Target,
        scored: Sequence[Target] = (),
        *,
        threat: str = "",
        **facts: Any,
    ) -> list[Trial]:
        """A trial for each target in `scored`, which by default is the one attacked."""
        attack = attack.with_whole_budget() if self._reads_probabilities(attacked) else attack
        threat = threat or ("adaptive" if attacked.is_defended else "classifier")
        ran = AttackFacts(
            str(perturbation),
            [attacked.name, attacked.defence_name],
            attack.settings(attacked, perturbation) | {"gradients": self.job.compute.precision},
            perturbation.rounded,
            attack.is_strong(attacked, perturbation),
            attack.sets_headline,
            attack.stops_early,
            **facts,
        )
        aim, is_positive = attacked, torch.tensor(self.finding.is_positive, device=self.job.compute.device)
        if ran.at_finding:
            aim = attacked.deciding(is_positive, self._threshold(attacked))

        def change(span: slice) -> Arrays:
            tiles, labels = self._batch(span)
            measures, found = {}, {}
            if attack.is_targeted:
                labels = measures["target"] = self._wrong_classes(tiles, labels)
            if perturbation.eps:
                generators = TileGenerators.of(tiles, self.job.seed, "attack")
                labels = is_positive[labels].long() if ran.at_finding else labels
                result = attack(aim, tiles, labels, perturbation, generators)
                tiles, measures = result.tiles, measures | result.measures
                if result.warnings is not None:
                    found["warnings"] = np.array(result.warnings, dtype=str)
            clean, changed = self.tiles.tiles[span], to_pixels(tiles) if perturbation.rounded else to_levels(tiles)
            perturbation.verify(clean, changed)
            found |= {f"measure/{key}": values.cpu().numpy() for key, values in measures.items()}
            is_unchanged = np.abs(changed - clean.astype(np.float32)).max((1, 2, 3)) < 1e-4
            return found | {"changed": changed, "measure/unchanged": is_unchanged}

        condition = Condition("", attack=name, threat=threat, norm=perturbation.name, eps=perturbation.eps)
        title = f"{name} at {perturbation}"
        return self._run(title, condition, ran, scored or [attacked], attack.tiles_at_once(attacked), change)

    def apply(self, changes: Sequence[LabChange], scored: Sequence[Target]) -> list[Trial]:
        """A trial for each change and target. A chunk is read once for all. Each version meets one draw of noise."""
        brief, example = replace(self, is_brief=True), self.example
        keepers = [[brief._keeper() for _ in scored] for _ in changes]

        def work(span: slice) -> Arrays:
            clean, groups, arrays = self.tiles.tiles[span], self.tiles.index["group"].iloc[span].tolist(), Arrays()
            tiles, is_example = to_batch(clean, self.job.compute.device), np.arange(span.start, span.stop) == example
            judge, generators = self._judge(span, clean, scored), TileGenerators.of(tiles, self.job.seed, "attack")
            for at, change in enumerate(changes):
                parts: list[Arrays] = []
                for changed in change.versions(clean, tiles, groups, generators.restarted()):
                    change.verify(clean, changed)
                    found = score(scored, clean, changed, 1, self.job.seed)
                    arrays |= {} if parts else _under(at, judge.failures(keepers[at], changed, found))
                    part = {"changed": changed[is_example, None], "same": (changed == clean).all((1, 2, 3))[:, None]}
                    parts.append(part | _records(found))
                arrays |= _under(at, {key: np.concatenate([part[key] for part in parts], 1) for key in parts[0]})
            return arrays

        title, trials = f"{_pair(scored[0])}, stain and scanner", []
        found = self.job.in_chunks(title, len(self.tiles), self.chunk, work).joined("")
        for at, change in enumerate(changes):
            condition = Condition("", attack=change.drawn_as, norm=change.name, eps=change.eps)
            ran = AttackFacts(str(change), [], {}, lab_change=change.title, example=example)
            for number, target in enumerate(scored):
                own = _below(found, f"{at}/{number}/")
                trial = Trial(
                    replace(condition, classifier=target.name, defence=target.defence_name),
                    own["probabilities"].swapaxes(0, 1),
                    ran,
                    measures={"unchanged": np.min(found[f"{at}/same"], 1)} | _drift(own.get("drift")),
                    changed=None if number else found[f"{at}/changed"][0],
                    failures=keepers[at][number].gathered(_below(own, "failures/")),
                )
                trials.append(trial)
        return trials

    def rescore(self, trial: Trial, scored: Target) -> Trial:
        """The tiles that a trial kept, on another target."""
        assert trial.attack and trial.changed is not None
        tiles, title = trial.changed, f"{trial.condition.attack} at {trial.attack.budget}, stored"
        part = self.first(len(tiles))

        def stored(span: slice) -> Arrays:
            return {"changed": tiles[span]}

        (again,) = part._run(title, trial.condition, trial.attack, [scored], self.chunk, stored)
        measures = {key: values[: len(again)] for key, values in trial.measures.items()}
        return replace(again, measures=measures | again.measures, changed=None, checks=[])

    def _run(
        self,
        title: str,
        condition: Condition,
        ran: AttackFacts | None,
        scored: Sequence[Target],
        size: int,
        change: Callable[[slice], Arrays],
    ) -> list[Trial]:
        count, keepers = len(self.tiles), [self._keeper() for _ in scored]
        kept = count if self.keeps_all_tiles else min(count, example_count(self.tiles.tiles[:1].shape[1:]))
        kept = min(kept, BRIEF_TILES) if self.is_brief else kept
        # Where several classifiers saw the same pixels, those and their fidelity go with the first.
        names = [target.defence_name for target in scored]
        measured = [at for at, each in enumerate(scored) if names.index(names[at]) == at and (ran or each.is_defended)]

        def work(span: slice) -> Arrays:
            arrays, clean = change(span), self.tiles.tiles[span]
            changed, examples = arrays.get("changed", clean), slice(max(0, kept - span.start))
            found = score(scored, clean, changed, self.draws, self.job.seed)
            arrays |= _records(found) | self._judge(span, clean, scored).failures(
                keepers, changed if ran else None, found
            )
            for number in () if self.is_brief else measured:
                if (purified := found[number].purified) is not None:
                    arrays[f"{number}/purified"] = purified[examples].copy()
                arrays |= _under(f"{number}/fidelity", fidelity_of(clean, changed if purified is None else purified))
            return arrays | ({"changed": changed[examples].copy()} if ran else {})

        chunks = self.job.in_chunks(f"{_pair(scored[0])}, {title}", count, size, work)

        def pixels(name: str) -> Pixels:
            return ChunkRows(chunks, name, kept) if self.keeps_all_tiles else ChunkRows(chunks, name, kept)[:]

        measures, trials = chunks.joined("measure/"), list[Trial]()
        for number, target in enumerate(scored):
            fidelity = chunks.joined(f"{number}/fidelity/")
            trial = Trial(
                replace(condition, classifier=target.name, defence=target.defence_name),
                chunks.joined(f"{number}/probabilities")[""].swapaxes(0, 1),
                ran,
                sum(weight.numel() for weight in target.classifier.parameters()),
                measures | _drift(chunks.joined(f"{number}/drift").get("")),
                fidelity,
                pixels("changed") if ran and number == 0 else None,
                pixels(f"{number}/purified") if fidelity and target.is_defended else None,
                failures=keepers[number].gathered(chunks.joined(f"{number}/failures/")),
            )
            if ran and number == 0:
                trial.checks.extend(checks.of_attack(trial, self.tiles.labels, chunks.joined("warnings").get("")))
            trials.append(trial)
        return trials

    def _reads_probabilities(self, target: Target) -> bool:
        """AUROC, drift and a group's diagnosis would all be flattered by tiles that were left at the boundary."""
        is_the_finding = self.finding.is_positive.any() and not self.finding.differs_from_class
        return bool(is_the_finding or has_encoder(target) or has_one_label(self.tiles.index).any())

    def _threshold(self, target: Target) -> float | None:
        return self.finding.threshold_for(target, self.job.seed)

    def _keeper(self) -> FailureKeeper:
        most = min(FAILURES_KEPT, example_count(self.tiles.tiles[:1].shape[1:]))
        return FailureKeeper(self.tiles.labels, most // BRIEF_SHARE if self.is_brief else most)

    def _judge(self, span: slice, clean: np.ndarray, scored: Sequence[Target]) -> Judge:
        thresholds = [self._threshold(target) for target in scored]
        return Judge(span, clean, self.tiles.labels[span], scored, self.finding.is_positive, thresholds, self.job.seed)

    def _batch(self, span: slice) -> tuple[Tensor, Tensor]:
        return labelled_batch(self.tiles, span, self.job.compute.device)

    def _wrong_classes(self, tiles: Tensor, labels: Tensor) -> Tensor:
        classes = len(self.tiles.about.classes)
        shares = TileGenerators.of(tiles, self.job.seed, "target").sample(torch.rand, labels[:, None])[:, 0]
        return (labels + 1 + (shares * (classes - 1)).long()) % classes


def _records(found: Sequence[Scored]) -> Arrays:
    arrays = {f"{number}/probabilities": each.probabilities for number, each in enumerate(found)}
    return arrays | {f"{at}/drift": each.drift[:, None] for at, each in enumerate(found) if each.drift is not None}


def _under(prefix: object, arrays: Arrays) -> Arrays:
    return {f"{prefix}/{name}": values for name, values in arrays.items()}


def _below(arrays: Arrays, prefix: str) -> Arrays:
    return {name.removeprefix(prefix): values for name, values in arrays.items() if name.startswith(prefix)}


def _drift(by_version: np.ndarray | None) -> Arrays:
    return {} if by_version is None else {"embedding_drift": by_version.mean(1)}


def _pair(target: Target) -> str:
    return target.name + (f" + {target.defence_name}" if target.is_defended else "")
