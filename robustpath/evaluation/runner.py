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
from robustpath.data.tileset import Pixels, TileSet
from robustpath.errors import UserError
from robustpath.evaluation import checks
from robustpath.evaluation.fidelity import fidelity_of
from robustpath.evaluation.records import AttackFacts, Condition, Trial, example_count
from robustpath.imaging.batches import to_batch, to_levels, to_pixels
from robustpath.perturbations.base import Perturbation
from robustpath.perturbations.lab import LabChange
from robustpath.runtime.job import Arrays, ChunkRows, Job, spans_of
from robustpath.runtime.seeds import TileGenerators, derive_seed, seed_globals

TOKEN_MAP_TILES = 32
BRIEF_TILES = 8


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

    @property
    def example(self) -> int:
        """The tile with the most detail among the first few."""
        return int(self.tiles.tiles[:BRIEF_TILES].mean(-1).std((1, 2)).argmax())

    def first(self, count: int | None) -> "Runner":
        return replace(self, tiles=self.tiles.first(count))

    def target(self, classifier: torch.nn.Module, name: str) -> Target:
        return Target(classifier, to_batch(self.tiles.tiles[:2]), self.job.compute, name, self.chunk)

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

        return self._run("clean", Condition(""), None, scored, self.chunk, inspected)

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
        threat = threat or ("adaptive" if attacked.is_defended else "classifier")
        ran = AttackFacts(
            str(perturbation),
            [attacked.name, attacked.defence_name],
            attack.settings(attacked, perturbation) | {"gradients": self.job.compute.precision},
            perturbation.rounded,
            attack.is_strong(attacked, perturbation),
            attack.sets_headline,
            **facts,
        )

        def change(span: slice) -> Arrays:
            tiles, labels = self._batch(span)
            measures, found = {}, {}
            if attack.is_targeted:
                labels = measures["target"] = self._wrong_classes(tiles, labels)
            if perturbation.eps:
                generators = TileGenerators.of(tiles, self.job.seed, "attack")
                result = attack(attacked, tiles, labels, perturbation, generators)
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
        once, example = replace(self, draws=1, is_brief=True), self.example

        def work(span: slice) -> Arrays:
            clean, groups, arrays = self.tiles.tiles[span], self.tiles.index["group"].iloc[span].tolist(), {}
            tiles, is_example = to_batch(clean, self.job.compute.device), np.arange(span.start, span.stop) == example
            for at, change in enumerate(changes):
                parts = []
                for version in change.versions(tiles, groups, TileGenerators.of(tiles, self.job.seed, "attack")):
                    change.verify(clean, changed := to_pixels(version))
                    part = {"changed": changed[is_example, None], "same": (changed == clean).all((1, 2, 3))[:, None]}
                    parts.append(part | once._score_in_passes(scored, clean, changed, True))
                arrays |= {f"{at}/{key}": np.concatenate([part[key] for part in parts], 1) for key in parts[0]}
            return arrays

        title, trials = f"{_pair(scored[0])}, stain and scanner", []
        found = self.job.in_chunks(title, len(self.tiles), self.chunk, work).joined("")
        for at, change in enumerate(changes):
            condition = Condition("", attack=change.drawn_as, norm=change.name, eps=change.eps)
            ran = AttackFacts(str(change), [], {}, lab_change=change.title, example=example)
            trials += [
                Trial(
                    replace(condition, classifier=target.name, defence=target.defence_name),
                    found[f"{at}/{number}/probabilities"].swapaxes(0, 1),
                    ran,
                    measures={"unchanged": found[f"{at}/same"].all(1)},
                    changed=None if number else found[f"{at}/changed"][0],
                )
                for number, target in enumerate(scored)
            ]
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
        return replace(again, measures=measures, changed=None, checks=[])

    def _run(
        self,
        title: str,
        condition: Condition,
        ran: AttackFacts | None,
        scored: Sequence[Target],
        size: int,
        change: Callable[[slice], Arrays],
    ) -> list[Trial]:
        count = len(self.tiles)
        kept = count if self.keeps_all_tiles else min(count, example_count(self.tiles.tiles[:1].shape[1:]))
        kept = min(kept, BRIEF_TILES) if self.is_brief else kept

        def work(span: slice) -> Arrays:
            arrays, clean = change(span), self.tiles.tiles[span]
            arrays |= self._score_in_passes(scored, clean, arrays.get("changed", clean), bool(ran))
            images = [key for key in arrays if key.rpartition("/")[2] in ("changed", "purified")]
            return arrays | {key: arrays[key][: max(0, kept - span.start)].copy() for key in images}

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
                measures,
                fidelity,
                pixels("changed") if ran and number == 0 else None,
                pixels(f"{number}/purified") if fidelity and target.is_defended else None,
            )
            if ran and number == 0:
                trial.checks.extend(checks.of_attack(trial, self.tiles.labels, chunks.joined("warnings").get("")))
            trials.append(trial)
        return trials

    def _score_in_passes(
        self, scored: Sequence[Target], clean: np.ndarray, changed: np.ndarray, is_attacked: bool
    ) -> Arrays:
        # The global generators can be seeded for a tile only if it goes through alone.
        passes = spans_of(len(clean), 1 if any(target.has_global_noise for target in scored) else self.chunk)
        parts = [self._score(scored, clean[at], changed[at], is_attacked) for at in passes]
        return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}

    @torch.no_grad()
    def _score(self, scored: Sequence[Target], clean: np.ndarray, changed: np.ndarray, is_attacked: bool) -> Arrays:
        """In float32, with noise that no attack has seen. Targets that share a defence share its draws."""
        device, arrays, drawn = self.job.compute.device, {}, dict[str, list[Tensor]]()
        tiles = to_batch(changed, device)
        for number, target in enumerate(scored):
            # Every condition meets the same noise, so that differences between them are not the noise's.
            generators = TileGenerators.of(to_batch(clean[: len(clean) * target.is_random]), self.job.seed, "scoring")
            if target.has_global_noise:
                seed_globals(derive_seed(generators.each[0].initial_seed()))
            if target.defence_name not in drawn:
                draws = self.draws if target.defence.is_random else 1
                shown = drawn[target.defence_name] = [target.shown(tiles, generators) for _ in range(draws)]
                if target.is_defended and not self.is_brief:
                    arrays[f"{number}/purified"] = to_pixels(shown[0])
                if (target.is_defended or is_attacked) and not self.is_brief:
                    metrics = fidelity_of(clean, arrays.get(f"{number}/purified", changed))
                    arrays |= {f"{number}/fidelity/{name}": values for name, values in metrics.items()}
            shown = drawn[target.defence_name]
            logits = torch.stack([target.classifier(shown[n % len(shown)]) for n in range(target.draws(self.draws))], 1)
            if not logits.isfinite().all():
                raise UserError(f"{target.name} gave outputs that are not finite; check that it did not diverge")
            arrays[f"{number}/probabilities"] = logits.softmax(-1).cpu().numpy()
        return arrays

    def _batch(self, span: slice) -> tuple[Tensor, Tensor]:
        return labelled_batch(self.tiles, span, self.job.compute.device)

    def _wrong_classes(self, tiles: Tensor, labels: Tensor) -> Tensor:
        classes = len(self.tiles.about.classes)
        shares = TileGenerators.of(tiles, self.job.seed, "target").sample(torch.rand, labels[:, None])[:, 0]
        return (labels + 1 + (shares * (classes - 1)).long()) % classes


def _pair(target: Target) -> str:
    return target.name + (f" + {target.defence_name}" if target.is_defended else "")
