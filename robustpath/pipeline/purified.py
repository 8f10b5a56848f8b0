"""The purified tiles of a finished run, computed again from their seeds."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from robustpath.attacks.target import stored_output
from robustpath.data.store import TileStore
from robustpath.defences.storage import load_purifier
from robustpath.errors import UserError, few
from robustpath.evaluation.scoring import scoring_generators
from robustpath.evaluation.storage import load_trials, read_evaluation
from robustpath.imaging.batches import to_batch, to_pixels
from robustpath.pipeline.paths import ATTACKED, EVALUATION, PURIFIERS, TILES
from robustpath.runtime.compute import compute_on, exact_kernels
from robustpath.runtime.memory import Shrinking
from robustpath.runtime.placing import frozen

BATCH = 16


def purified_tiles(
    workspace: str | os.PathLike[str],
    defence: str,
    *,
    classifier: str | None = None,
    attack: str | None = None,
    eps: float | None = None,
    device: str | None = None,
) -> Iterator[tuple[str, np.ndarray]]:
    """Each scored tile as the classifier saw it behind a defence, on the first draw of noise.

    Args:
        workspace: A folder in which `dvc repro` has finished.
        defence: The name of an entry under `purifiers`, `hardened` or `defences`.
        classifier: With `attack`, the names of the entries whose attacked tiles to purify. By default, clean tiles.
        attack: See `classifier`.
        eps: The budget, where the attack has several.
        device: By default CUDA, then MPS, then the CPU.

    Returns:
        Each tile's id and its uint8 (H, W, 3) pixels, one at a time.
    """
    root, compute = Path(workspace), compute_on(device)
    evaluation, store = read_evaluation(root / EVALUATION), TileStore(root / TILES)
    if defence not in evaluation.defences:
        raise UserError(f"defence: the run has no '{defence}'; choose from: {few(evaluation.defences, 12)}")
    if evaluation.about.digest != store.about.digest:
        raise UserError(f"the tiles in {root} have changed since its report; run `dvc repro` there")
    tiles = store.split(evaluation.split).shuffled(evaluation.seed).first(len(evaluation.tiles))
    changed = tiles.tiles
    if classifier or attack:
        trials = load_trials(root / ATTACKED / str(classifier) / str(attack))
        found = [each for each in trials if each.attack and each.attack.shared and each.changed is not None]
        chosen = [each.changed for each in found if eps is None or np.isclose(each.condition.eps, eps)]
        if len(chosen) != 1 or chosen[0] is None:
            raise UserError(f"eps: give one of {few(each.condition.eps for each in found)}")
        changed = chosen[0]
    model = frozen(load_purifier(root / PURIFIERS / defence), compute)

    def purified(span: slice) -> Iterator[tuple[str, np.ndarray]]:
        generators = scoring_generators(tiles.tiles[span], evaluation.seed)
        with exact_kernels():
            pixels = to_pixels(stored_output(model, to_batch(changed[span], compute.device), generators))
        return zip(tiles.index["id"].iloc[span], pixels, strict=True)

    return (each for part in Shrinking(BATCH).over(slice(0, len(changed)), purified) for each in part)
