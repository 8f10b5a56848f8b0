"""Prints Triage beside its peers as a Markdown table: CPU time on one thread in float32, and passes through the model.

The first run trains six small models and runs stock AutoAttack on them, which takes over an hour. Both are cached.
"""

import argparse
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import torch
from scipy import stats
from torch import Tensor

from benchmarks.references import CHUNK, SAVED, Cost, References, metered, stock_autoattack
from robustpath import evaluate, load_classifier, load_purifier
from robustpath.attacks.adaptive import Adaptive
from robustpath.attacks.base import Attack, Attacked
from robustpath.attacks.smallest_flip import SmallestFlip, budgets_tried
from robustpath.attacks.target import Target
from robustpath.attacks.triage import Triage
from robustpath.classifiers.model import TileClassifier
from robustpath.defences.base import Defence
from robustpath.defences.filters import Noise
from robustpath.imaging.batches import to_pixels
from robustpath.perturbations import L2, Linf
from robustpath.perturbations.ball import Ball
from robustpath.runtime.compute import Compute
from robustpath.runtime.seeds import TileGenerators

CPU = Compute(torch.device("cpu"))
SCORING_DRAWS = 20
HEADING = "| Work | Tiles | Peer | Ours | Ratio | Peer's passes | Our passes | Ratio | Result |\n" + "|---" * 9 + "|"


@dataclass(frozen=True)
class Run:
    references: References
    options: argparse.Namespace

    def count(self, usual: int) -> int:
        return self.options.tiles or usual


def _row(work: str, tiles: int, peer: Cost, ours: Cost, result: str) -> str:
    times = f"{peer.seconds:,.1f} s | {ours.seconds:,.1f} s | {peer.seconds / ours.seconds:.1f}x"
    passes = " | ".join(f"{cost.forward:,} + {cost.backward:,}" for cost in (peer, ours))
    return f"| {work} | {tiles:,} | {times} | {passes} | {peer.passes / ours.passes:.1f}x | {result} |"


def _attacked(
    attack: Attack[Any],
    model: TileClassifier,
    tiles: Tensor,
    labels: Tensor,
    ball: Ball,
    defence: Defence | None = None,
) -> tuple[Tensor, Attacked, Cost]:
    """Each tile's share of fresh draws that are right, the attack's result, and its cost with preparing the model."""
    with metered(model) as cost:
        target = Target(model, tiles, CPU)
        target = target.behind(defence, "defence") if defence else target
        chunks = zip(*(each.split(attack.tiles_at_once(target)) for each in (tiles, labels)), strict=True)
        parts = [attack(target, *chunk, ball, TileGenerators.of(chunk[0], "attack")) for chunk in chunks]
    found = torch.cat([part.tiles for part in parts])
    if ball.rounded:
        ball.verify(to_pixels(tiles), to_pixels(found))
    measures = {key: torch.cat([part.measures[key] for part in parts]) for key in parts[0].measures}
    logits = target.exact_logits(found, SCORING_DRAWS, TileGenerators.of(tiles, "scoring"))
    return (logits.argmax(-1) == labels).float().mean(0), Attacked(found, measures), cost


def against_autoattack(name: str, ball: Ball, usual: int, run: Run) -> Iterator[str]:
    tiles, labels = run.references.tiles(name, "test", run.count(usual))
    stood, peer = run.references.autoattack(name, ball.name, ball.eps, len(tiles))
    if run.options.retime:
        stock = run.references.model(name, stock=True)
        _, again = stock_autoattack(stock, ball.name, ball.eps, tiles[:CHUNK], labels[:CHUNK])
        peer.seconds *= again["seconds"] / run.references.autoattack(name, ball.name, ball.eps, CHUNK)[1].seconds
    model = run.references.model(name)
    right, attacked, ours = _attacked(Triage(run.options.effort), model, tiles, labels, ball)
    stands = right == 1
    result = (
        f"{(model(tiles).argmax(1) == labels).sum()} right when clean; AutoAttack leaves {stood.sum()} and Triage "
        f"{stands.sum()}; only AutoAttack fools {(stands & ~stood).sum()}, only Triage {(stood & ~stands).sum()}; "
        f"{attacked.measures['needed_no_gradient'].sum()} needed the search"
    )
    yield _row(f"`{name}`, {ball}", len(tiles), peer, ours, result)


def _against_adaptive(work: str, model: TileClassifier, defence: Defence, ball: Ball, count: int, run: Run) -> str:
    tiles, labels = run.references.tiles("resnet", "test", count)
    theirs, _, peer = _attacked(Adaptive(40, 8), model, tiles, labels, ball, defence)
    right, _, ours = _attacked(Triage(run.options.effort), model, tiles, labels, ball, defence)
    low, high = stats.ttest_rel(right, theirs).confidence_interval()
    result = (
        f"Adaptive leaves {theirs.mean():.1%} and Triage {right.mean():.1%}; "
        f"paired 95% interval of the difference {100 * low:+.1f} to {100 * high:+.1f} points"
    )
    return _row(f"{work}, {ball}", len(tiles), peer, ours, result)


def purifier(run: Run) -> Iterator[str]:
    if run.options.purifier and run.options.classifier:
        model, defence = load_classifier(run.options.classifier), load_purifier(run.options.purifier)
        yield _against_adaptive("Through the purifier", model, defence, Linf(4 / 255), run.count(64), run)


def robust(run: Run) -> Iterator[str]:
    if run.options.robust:
        yield from against_autoattack(SAVED, Linf(4 / 255), 256, run)


def noise(run: Run) -> Iterator[str]:
    model = run.references.model("resnet")
    yield _against_adaptive("`resnet` behind noise of 0.08", model, Noise(0.08), Linf(4 / 255), run.count(128), run)


def flip(run: Run) -> Iterator[str]:
    model, largest, effort = run.references.model("resnet"), Linf(8 / 255), run.options.effort
    tiles, labels = run.references.tiles("resnet", "test", run.count(512))
    _, attacked, ours = _attacked(SmallestFlip(effort), model, tiles, labels, largest)
    peer, curves = Cost(), []
    for eps in budgets_tried(largest):
        right, _, cost = _attacked(Triage(effort), model, tiles, labels, Linf(eps))
        peer += cost
        curves.append((right.mean(), (attacked.measures["smallest_flip"] > eps + 1e-6).float().mean()))
    gap = max(abs(separate - together) for separate, together in curves)
    result = f"From {curves[0][1]:.1%} to {curves[-1][1]:.1%}; the curves differ by at most {100 * gap:.1f} points"
    yield _row("Smallest flip against 8 budgets", len(tiles), peer, ours, result)


def _evaluated(references: References, count: int, effort: float) -> tuple[Cost, float]:
    """The cost of a whole `evaluate`, and the process's peak memory in MB."""
    torch.set_num_threads(1)
    model, (pixels, labels) = references.model("resnet"), references.pixels("resnet", "train")
    tiles = pixels[:count].permute(0, 2, 3, 1).numpy()
    with metered(model) as cost:
        evaluate(model, tiles, labels[:count], perturbations=Linf(4 / 255), attack=Triage(effort), device="cpu")
    # Not getrusage, whose peak a process inherits from the one that started it.
    return cost, int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024


def scale(run: Run) -> Iterator[str]:
    few = run.count(390)
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        work = partial(_evaluated, run.references, effort=run.options.effort)
        (small, least), (large, most) = pool.map(work, (few, 10 * few))
    result = f"Peak memory {most:,.0f} MB against {least:,.0f} MB: {most / least:.2f}x"
    yield _row(f"`evaluate` on ten times {few} tiles", 10 * few, large, small, result)


BENCHMARKS = {
    "linf": partial(against_autoattack, "resnet", Linf(4 / 255), 512),
    "binary": partial(against_autoattack, "binary", Linf(4 / 255), 512),
    "l2": partial(against_autoattack, "resnet", L2(1.0), 512),
    "l2_unrounded": partial(against_autoattack, "resnet", L2(1.0, rounded=False), 512),
    "wasa": partial(against_autoattack, "wasa", Linf(4 / 255), 128),
    "dct": partial(against_autoattack, "dct", Linf(4 / 255), 128),
    "vit": partial(against_autoattack, "vit", Linf(4 / 255), 128),
    "quantised": partial(against_autoattack, "quantised", Linf(4 / 255), 128),
    **{function.__name__: function for function in (robust, purifier, noise, flip, scale)},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kather", type=Path, required=True, help="the folder of Kather 2016")
    parser.add_argument("--idc", type=Path, required=True, help="a manifest of IDC tiles, with their patients")
    parser.add_argument("--cache", type=Path, required=True, help="a folder for the models and the stock results")
    parser.add_argument(
        "--purifier", type=Path, help="a purifier for 64 px Kather tiles; without it, that row is left out"
    )
    parser.add_argument("--classifier", type=Path, help="the classifier behind that purifier")
    parser.add_argument("--robust", type=Path, help="the `robust` preset's classifier; empty the cache if it changes")
    parser.add_argument("--only", nargs="+", choices=BENCHMARKS, default=list(BENCHMARKS), help="the rows to run")
    parser.add_argument("--tiles", type=int, help="in place of each row's own number")
    parser.add_argument("--effort", type=float, default=1, help="Triage's setting")
    parser.add_argument("--retime", action="store_true", help=f"scale cached times by a new run on {CHUNK} tiles")
    options = parser.parse_args()
    torch.set_num_threads(1)
    run = Run(References(options.kather, options.idc, options.cache, options.robust), options)
    print(f"{CPU.device_name}, {CPU.precision}; passes are forward + backward\n\n{HEADING}")
    for name in options.only:
        for line in BENCHMARKS[name](run):
            print(line, flush=True)


if __name__ == "__main__":
    main()
