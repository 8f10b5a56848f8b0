"""What each evaluating stage will do, counted in tiles, passes and records. Estimates of time and disk rest on it.

How long an attack works on a tile depends on whether the tile resists, which only the run can tell. The shares and
the passes here are round figures from the reference runs.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from robustpath.attacks.base import NOISE_DRAWS
from robustpath.config.attack import TRIAGE_METHODS, AdaptiveEntry, AttackEntry
from robustpath.config.base import NONE
from robustpath.config.certify import VOTES
from robustpath.config.params import Params
from robustpath.config.tables import CORRUPTIONS
from robustpath.evaluation.protocols import CHECK_TILES, SQUARE_QUERIES_PER_STEP
from robustpath.pipeline import paths
from robustpath.pipeline.sizes import Sizes

RESISTING = {"plain": 0.02, "unknown": 0.3, "robust": 0.7}  # the share of tiles that no attack fools
RESISTING_UNDER_NOISE = 0.6  # at least: noise leaves the verdict on many tiles open
WITH_NOISE = ("noise", "teacher", "diffpure", "one-step", "pixel-noise", "saved")
STAIN_VERSIONS, SLIDE_VERSIONS, WORST_STAIN = 8, 8, (20, 3)  # the last is forward passes and gradients
CERTIFYING_DRAWS = 13  # on average with early stopping, times the root of the most


@dataclass(frozen=True)
class Work:
    """Passes are for one tile: `forward` ones in float32, and `gradients` forward and back."""

    classifier: str
    defence: str
    tiles: int
    forward: float
    gradients: float = 0
    trials: int = 1
    keeps_all: bool = False
    """Whether all its changed or purified tiles are stored, and not only the first few."""
    is_lab: bool = False


def workload(params: Params, sizes: Sizes) -> dict[str, tuple[Path, list[Work]]]:
    """By stage, with the folder that it writes."""
    count = _Counting(params, sizes)
    found = {"score": (paths.SCORES, [count.scoring(name, NONE) for name in params.classifiers])}
    for name in params.classifiers:
        for attack in params.attacks_on(name):
            work = [replace(each, keeps_all=True) for each in count.attacking(name, NONE, params.attacks[attack])]
            found[f"attack@{name}-{attack}"] = (paths.ATTACKED / name / attack, work)
        if budgets := params.triage_budgets(name):
            found[f"triage@{name}"] = (paths.TRIAGED / name, [count.triage(name, NONE)] * len(budgets))
    for name in params.defence_names:
        found[f"purify@{name}"] = (paths.PURIFIED / name, [*count.purifying(name)])
    for name, pair in params.adaptive.items():
        found[f"adaptive@{name}"] = (paths.ADAPTIVE / name, [*count.adapting(pair)])
    for name in params.certify:
        found[f"certify@{name}"] = (paths.CERTIFIED / name, [*count.certifying(name)])
    for name in params.lab_classifiers():
        found[f"lab@{name}"] = (paths.LAB / name, [count.lab(name, NONE)])
    for name in params.defence_names:
        if behind := params.lab_classifiers(name):
            found[f"lab_behind@{name}"] = (paths.LAB_BEHIND / name, [count.lab(each, name) for each in behind])
    return found


@dataclass(frozen=True)
class _Counting:
    params: Params
    sizes: Sizes

    def tiles(self, limit: int | None = None) -> int:
        settings = self.params.evaluation
        return min(filter(None, (getattr(self.sizes, settings.split), settings.tiles, limit)), default=0)

    def scoring(self, classifier: str, defence: str, limit: int | None = None) -> Work:
        draws = self.params.evaluation.draws if self._has_noise(defence) else 1
        return Work(classifier, defence, self.tiles(limit), draws + bool(limit))

    def triage(self, classifier: str, defence: str, limit: int | None = None, effort: float | None = None) -> Work:
        share, effort = self._resisting(classifier, defence), effort or self.params.evaluation.triage
        forward, gradients = (5 + 30 * share, 3 + (25 + 3 * self.sizes.classes) * share)
        if self._has_noise(defence):
            forward, gradients = 30 + 60 * share, 25 + 130 * share
        return Work(classifier, defence, self.tiles(limit), forward * effort, gradients * effort)

    def attacking(self, classifier: str, defence: str, entry: AttackEntry | AdaptiveEntry) -> list[Work]:
        method, work = entry.method.lower(), self.scoring(classifier, defence, entry.tiles)
        if method in TRIAGE_METHODS:
            work = self.triage(classifier, defence, entry.tiles, (entry.effort or 1) * (1 if method == "triage" else 3))
            is_shared = isinstance(entry, AttackEntry) and self.params.defence_names
            work = replace(work, gradients=work.gradients + 20 * bool(is_shared))
        elif method == "autoattack":
            share, aims = self._resisting(classifier, defence), min(self.sizes.classes - 1, 9)
            work = replace(work, forward=share * (5000 + 200 * aims), gradients=100 + share * 200 * aims)
        else:
            draws = (getattr(entry, "draws", None) or NOISE_DRAWS) if self._has_noise(defence) else 1
            work = replace(work, gradients=(entry.steps or (40 if method == "adaptive" else 100)) * draws)
        return [work] * len(entry.eps)

    def purifying(self, defence: str) -> Iterator[Work]:
        for classifier, attacks in self.params.attacks_behind(defence).items():
            entries = [self.params.attacks[name] for name in attacks]
            for limit in (None, *(entry.tiles for entry in entries for _ in entry.eps)):
                yield replace(self.scoring(classifier, defence, limit), keeps_all=self.params.evaluation.keep_purified)

    def adapting(self, pair: AdaptiveEntry) -> Iterator[Work]:
        through = self.attacking(pair.classifier, pair.defence, pair)
        yield from (replace(work, keeps_all=True) for work in through)
        if pair.defence != NONE:
            yield from (replace(work, keeps_all=True) for work in self.attacking(pair.classifier, NONE, pair))
            if self.params.evaluation.triage and not pair.is_triage_of_all_tiles:
                yield from [self.triage(pair.classifier, pair.defence)] * len(pair.eps)
        few, gradients = min(through[0].tiles, pair.check_tiles), through[0].gradients
        if pair.method.lower() == "adaptive":
            queries = SQUARE_QUERIES_PER_STEP * (pair.steps or 40)
            yield replace(through[0], tiles=few, forward=queries, gradients=2.25 * gradients, trials=0)
        else:
            yield replace(through[0], tiles=min(through[0].tiles, CHECK_TILES), trials=0)

    def certifying(self, name: str) -> Iterator[Work]:
        entry = self.params.certify[name]
        draws = CERTIFYING_DRAWS * entry.draws**0.5 if entry.early_stopping else entry.draws
        yield Work(entry.classifier, entry.defence, self.tiles(entry.tiles), VOTES + draws, trials=0)
        attacked = round(min(self.tiles(entry.tiles), entry.attack_tiles) * RESISTING["robust"])
        yield from [Work(entry.classifier, entry.defence, attacked, VOTES + 90, 155, trials=0)] * len(entry.eps)

    def lab(self, classifier: str, defence: str) -> Work:
        lab = self.params.lab
        stains, slides = len(lab.stain) * ("stain" in lab.changes), "other_slide" in lab.changes
        corruptions = len(lab.severities) * len(set(lab.changes) & set(CORRUPTIONS))
        draws = NOISE_DRAWS if self._has_noise(defence) else 1
        forward = corruptions + slides * SLIDE_VERSIONS + stains * (STAIN_VERSIONS + WORST_STAIN[0] * draws)
        gradients, trials = stains * WORST_STAIN[1] * draws, corruptions + slides + 2 * stains
        return Work(classifier, defence, self.tiles(lab.tiles), forward, gradients, trials, is_lab=True)

    def _has_noise(self, defence: str) -> bool:
        return self.params.kind_of(defence) in WITH_NOISE

    def _resisting(self, classifier: str, defence: str) -> float:
        entry = self.params.classifiers[classifier]
        is_robust = entry.adversarial or entry.fare or entry.noise or defence in self.params.hardened
        share = RESISTING["robust" if is_robust else "unknown" if entry.is_imported else "plain"]
        return max(share, RESISTING_UNDER_NOISE * self._has_noise(defence))
