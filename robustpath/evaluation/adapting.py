"""Running one entry of `adaptive`: the attack through the defence, and the checks that it is a sound one."""

import math
from dataclasses import asdict, dataclass, replace

import numpy as np
from torch import Tensor, nn

from robustpath.attacks.adaptive import FIRST_STEPS, Defended, adaptive_attack
from robustpath.attacks.budget import Budget
from robustpath.attacks.square import square_search
from robustpath.attacks.victim import Victim
from robustpath.config.attack import ADAPTIVE_PREFIX, BARE_PREFIX, Adaptive
from robustpath.config.base import NONE
from robustpath.defences.base import Defence
from robustpath.evaluation import checks
from robustpath.evaluation.records import Condition
from robustpath.evaluation.results import Check, Results
from robustpath.evaluation.sample import Reader, Sample, probabilities_in
from robustpath.imaging.batches import to_pixels
from robustpath.runtime.job import Arrays, Chunks
from robustpath.runtime.placing import frozen
from robustpath.runtime.seeds import derive_seed, seeded_generator

LARGE_GREY_LEVELS = 64
SQUARE_QUERIES_PER_STEP = 10


@dataclass(frozen=True)
class _Attempt:
    """An attack's tiles, and how the defended classifier fares on them under fresh noise."""

    sample: Sample
    attacked: Chunks
    scored: Chunks

    @property
    def correct(self) -> np.ndarray:
        return (probabilities_in(self.scored).argmax(-1) == self.sample.labels).mean(0)


class _Pair:
    """A classifier behind a defence."""

    def __init__(self, sample: Sample, classifier: nn.Module, defence: Defence) -> None:
        compute, size = sample.job.compute, sample.store.about.size
        self.defence, self.victim = frozen(defence, compute), Victim.of(classifier, size, compute)
        self.defended = Defended(defence, self.victim.fast, size, compute)
        self.bare = Defended(Defence(), self.victim.fast, size, compute)

    def score(self, sample: Sample, title: str, read: Reader) -> Chunks:
        return sample.score(f"scoring {title}", read, self.defence, [self.victim.exact])

    def attack(self, sample: Sample, title: str, model: Defended, budget: Budget, steps: int, draws: int) -> _Attempt:
        def work(span: slice) -> Arrays:
            generator = seeded_generator(sample.job.seed, title, span.start)
            outcome = adaptive_attack(model, budget, *sample.batch(span), steps, draws, generator)
            return {"tiles": _stored(sample, span, budget, outcome.tiles), "dead": outcome.dead_gradient.cpu().numpy()}

        # A pass holds every draw of every tile, so this keeps it the size of an ordinary chunk.
        attacked = sample.in_chunks(
            title, work, max(1, sample.config.chunk // (draws if model.defence.is_random else 1))
        )
        return _Attempt(sample, attacked, self.score(sample, title, attacked.reader("tiles")))

    def square(self, sample: Sample, title: str, budget: Budget, queries: int) -> _Attempt:
        def work(span: slice) -> Arrays:
            seed = derive_seed(sample.job.seed, title, span.start)
            found = square_search(self.defence, self.victim.precise, budget, *sample.batch(span), queries, seed)
            return {"tiles": _stored(sample, span, budget, found)}

        attacked = sample.in_chunks(title, work)
        return _Attempt(sample, attacked, self.score(sample, title, attacked.reader("tiles")))


def attack_adaptively(
    sample: Sample, name: str, entry: Adaptive, classifier: nn.Module, defence: Defence, out: Results
) -> None:
    sample, compute = sample.first(entry.tiles), sample.job.compute
    pair = _Pair(sample, classifier, defence)
    predictions, fidelity, found, settings = [], [], [], []
    ran = {"method": "adaptive", "steps": entry.steps, "losses": ", ".join(FIRST_STEPS), "gradients": compute.precision}
    for eps in entry.eps:
        budget, at = Budget(entry.norm, eps), f"at {eps * 255:g}"
        condition = Condition(entry.classifier, entry.defence, ADAPTIVE_PREFIX + name, "adaptive", entry.norm, eps)
        subject = checks.subject_of(condition)
        main = pair.attack(sample, f"adaptive {at}", pair.defended, budget, entry.steps, entry.draws)
        attempts = [(condition, main, entry.draws if defence.is_random else 1)]
        found.append(checks.gradients_are_alive(subject, main.attacked.joined("dead")))
        if entry.defence != NONE:
            bare = pair.attack(sample, f"bare {at}", pair.bare, budget, entry.steps, 1)
            attempts.append((replace(condition, attack=BARE_PREFIX + name, threat="classifier"), bare, 1))
            rival = "the same attack on the bare classifier"
            found.append(checks.not_beaten(checks.BARE_CLASSIFIER, subject, main.correct, bare.correct, rival))
        if eps and eps == max(entry.eps):
            found += _attack_again(pair, main, entry, budget, subject)
        if not compute.is_main:
            continue
        for done, attempt, draws in attempts:
            read = attempt.attacked.reader("tiles")
            predictions.append(sample.predictions(done, probabilities_in(attempt.scored), read))
            settings.append({**asdict(done), "settings": {**ran, "draws": draws}})
        main.attacked.save("tiles", out.attacked_file(condition))
        if entry.defence != NONE:
            main.scored.save("purified", out.purified_file(condition))
        fidelity.append(sample.fidelity(condition, main.scored.reader("purified")))
    if compute.is_main:
        out.write_table("predictions", predictions)
        out.write_table("fidelity", fidelity)
        out.write_notes(found, settings)


def _attack_again(pair: _Pair, main: _Attempt, entry: Adaptive, budget: Budget, subject: str) -> list[Check]:
    """The checks that need more attacks, on the first few tiles."""
    if not entry.check_tiles:
        names = (checks.ZERO_BUDGET, checks.LARGE_BUDGET, checks.TWICE_THE_STEPS, checks.GRADIENT_FREE)
        return [checks.not_run(name, subject) for name in names]
    few, model, steps, draws = main.sample.first(entry.check_tiles), pair.defended, entry.steps, entry.draws
    # Scored again as a set of their own, so that all the attacks below meet the same noise.
    correct = _Attempt(few, main.attacked, pair.score(few, "few", main.attacked.reader("tiles"))).correct
    clean = _Attempt(few, main.attacked, pair.score(few, "clean", few.clean)).correct
    zero = pair.attack(few, "budget 0", model, replace(budget, eps=0), 2, 1).correct
    pixels = 1 if budget.norm == "linf" else 3 * few.store.about.size**2
    huge = replace(budget, eps=max(LARGE_GREY_LEVELS / 255 * math.sqrt(pixels), budget.eps))
    large = pair.attack(few, "large budget", model, huge, steps, min(draws, 2)).correct
    longer = pair.attack(few, "twice the steps", model, budget, 2 * steps, draws).correct
    queries = SQUARE_QUERIES_PER_STEP * steps
    square = pair.square(few, "square", budget, queries).correct
    return [
        checks.equals_clean(subject, clean, zero),
        checks.falls_to_zero(subject, correct, large, f"{LARGE_GREY_LEVELS} grey levels a pixel"),
        checks.not_beaten(checks.TWICE_THE_STEPS, subject, correct, longer, f"{2 * steps} steps"),
        checks.not_beaten(checks.GRADIENT_FREE, subject, correct, square, f"Square with {queries} queries"),
    ]


def _stored(sample: Sample, span: slice, budget: Budget, tiles: Tensor) -> np.ndarray:
    pixels = to_pixels(tiles)
    budget.require(sample.clean(span), pixels)
    return pixels
