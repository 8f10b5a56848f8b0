"""`robustpath purify` on a folder of PNG tiles, beside the model's own batched time."""

import argparse
import subprocess
import tempfile
from pathlib import Path

import torch
from PIL import Image

from benchmarks.common import COMMAND, seconds_of
from robustpath import load_purifier
from robustpath.data.store import TileStore
from robustpath.defences.folders import purify_folder
from robustpath.imaging.batches import to_batch
from robustpath.pipeline.paths import PURIFIERS, TILES
from robustpath.runtime.compute import compute_on
from robustpath.runtime.placing import frozen

BATCHES = (16, 32, 64)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--workspace", type=Path, default=Path(), help="all the tiles of its store are purified")
    parser.add_argument("--purifier", default="sawr")
    arguments = parser.parse_args()
    store, folder = TileStore(arguments.workspace / TILES), arguments.workspace / PURIFIERS / arguments.purifier
    compute = compute_on(None)
    model, tiles = frozen(load_purifier(folder), compute), to_batch(store.tiles[:], compute.device)

    @torch.no_grad()
    def alone(size: int) -> float:
        return seconds_of(lambda: [model(batch).sum().item() for batch in tiles.split(size)])

    with tempfile.TemporaryDirectory() as scratch:
        (source := Path(scratch, "tiles")).mkdir()
        for row, tile in enumerate(store.tiles):
            Image.fromarray(tile).save(source / f"{row}.png")
        pairs = [
            (alone(size), seconds_of(lambda size=size: purify_folder(folder, source, Path(scratch, str(size)))))
            for size in BATCHES
        ]
        command = [*COMMAND, "purify", folder, source, Path(scratch, "command")]
        whole = seconds_of(lambda: subprocess.run(command, check=True, capture_output=True))
    best, ours = map(min, zip(*pairs, strict=True))
    print(f"{compute.device_name}, {len(store):,} tiles of {store.about.size} px")
    print(
        f"The model alone, at its best batch size: {best:.1f} s. From files to files: {ours:.1f} s, {ours / best:.2f}x."
    )
    print(f"The command, with its start: {whole:.1f} s.")


if __name__ == "__main__":
    main()
