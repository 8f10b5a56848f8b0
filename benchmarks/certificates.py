"""Early stopping beside a fixed number of draws, at the same budgets and confidence, after the `certified` preset."""

import argparse
import time
from pathlib import Path

import numpy as np
import torch
from scipy.stats import beta, norm
from torch import Tensor, nn

from robustpath import Smoothing, load_classifier
from robustpath.config.certify import VOTES
from robustpath.config.loading import load_params
from robustpath.data.store import TileStore
from robustpath.evaluation.certifying import certify
from robustpath.evaluation.runner import Runner
from robustpath.imaging.batches import to_batch
from robustpath.perturbations import perturbation_of
from robustpath.pipeline.paths import CLASSIFIERS, PARAMS, TILES
from robustpath.runtime.compute import compute_on
from robustpath.runtime.job import Job
from robustpath.runtime.seeds import TileGenerators

BATCH = 64


@torch.no_grad()
def stock_radius(model: nn.Module, tile: Tensor, smoothing: Smoothing) -> tuple[int, float]:
    """Cohen et al.'s procedure as it is usually written, which shares no code with ours."""

    def votes(draws: int) -> np.ndarray:
        batches = (tile.repeat(len(part), 1, 1, 1) for part in torch.arange(draws).split(BATCH))
        return (
            torch.cat([model(each + smoothing.sigma * torch.randn_like(each)).argmax(1) for each in batches])
            .cpu()
            .numpy()
        )

    chosen = int(np.bincount(votes(VOTES)).argmax())
    agreeing = int((votes(smoothing.draws) == chosen).sum())
    return chosen, smoothing.sigma * norm.ppf(beta.ppf(smoothing.alpha, agreeing, smoothing.draws - agreeing + 1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--workspace", type=Path, default=Path())
    parser.add_argument("--entry", default="noisy", help="under `certify`, without a defence")
    parser.add_argument("--tiles", type=int, default=256, help="each takes all the draws from the peer")
    arguments = parser.parse_args()
    root, compute = arguments.workspace, compute_on(None)
    entry = load_params(root / PARAMS).certify[arguments.entry].model_copy(update={"attack_tiles": 0})
    tiles = TileStore(root / TILES).split("test").shuffled(0).first(arguments.tiles)
    runner, balls = Runner(Job(compute, 0), tiles), list(map(perturbation_of, entry.budgets))
    target = runner.target(load_classifier(root / CLASSIFIERS / entry.classifier), entry.classifier)

    began = time.perf_counter()
    ours = certify(runner, arguments.entry, target, balls, entry)
    middle = time.perf_counter()
    batch, fixed = to_batch(tiles.tiles[:], compute.device), []
    for tile, generator in zip(batch, TileGenerators.of(batch, 0, "certifying").each, strict=True):
        torch.manual_seed(generator.initial_seed())  # our noise, so that a difference is not the luck of the draws
        fixed.append(stock_radius(target.classifier, tile, entry))
    votes, radii = np.array(fixed).T
    seconds = time.perf_counter() - middle, middle - began

    titles = " | ".join(budget.title for budget in ours.budgets)
    print(f"{compute.device_name}, {len(tiles)} tiles\n\n| | Time | {titles} |\n|{'---|' * (len(balls) + 2)}")
    names, found = (f"A fixed {entry.draws:,} draws", "Early stopping"), ((votes, radii), (ours.votes, ours.radii))
    for name, taken, (named, reached) in zip(names, seconds, found, strict=True):
        shares = (((named == tiles.labels) & (reached >= budget.radius)).mean() for budget in ours.budgets)
        print(f"| {name} | {taken:.0f} s | {' | '.join(f'{100 * share:.1f}' for share in shares)} |")
    print(f"\n{seconds[0] / seconds[1]:.1f} times as fast, with {ours.draws.mean():,.0f} draws a tile on average")


if __name__ == "__main__":
    main()
