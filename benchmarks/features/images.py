"""Reading, purifying and measuring images."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
import torchstain
from PIL import Image
from scipy import ndimage
from skimage import metrics
from torchvision import datasets, transforms

from benchmarks.features.inputs import Row, Study, race
from robustpath import load_purifier
from robustpath.data.fetch import fetch
from robustpath.defences.folders import purify_folder
from robustpath.defences.normalisers import Macenko, Reinhard
from robustpath.evaluation.fidelity import LUMA, ROUNDING_POWER, fidelity_of
from robustpath.imaging.batches import to_batch, to_pixels
from robustpath.imaging.stains import STAIN_MATRIX


def rows(study: Study) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:

        def new_folder() -> Path:
            return Path(tempfile.mkdtemp(dir=scratch))

        times = race(lambda: _stock_reading(study, new_folder()), lambda: fetch(study.params.data, 0, new_folder()))
        yield Row("Reading tiles", "`ImageFolder`, saved as an array", *times, study.stages["fetch"])
        times = race(
            lambda: _stock_purifying(study, new_folder()),
            lambda: purify_folder(study.purifier, study.images, new_folder()),
        )
        command = study.command("purify", study.purifier, study.images, new_folder())
        yield Row("Purifying a folder", "A loop over the files", *times, None, command)
    clean = study.store.tiles[:256]
    changed = clean ^ np.random.default_rng(0).integers(0, 8, clean.shape, np.uint8)
    ours = fidelity_of(clean[:4], changed[:4])
    np.testing.assert_allclose(np.array([*ours.values()]).T, [*map(stock_fidelity, clean[:4], changed[:4])], rtol=1e-5)
    times = race(lambda: [*map(stock_fidelity, clean, changed)], lambda: fidelity_of(clean, changed))
    yield Row("Fidelity", "A scikit-image loop", *times)
    yield from (_normalising(kind, study.attacked.tiles[:]) for kind in (Macenko, Reinhard))


def _stock_reading(study: Study, out: Path) -> None:
    steps = transforms.Compose([transforms.Resize((study.given.size,) * 2), transforms.PILToTensor()])
    splits = [datasets.ImageFolder(split, steps) for split in study.images.iterdir()]
    loader = torch.utils.data.DataLoader(torch.utils.data.ConcatDataset(splits), 64)
    np.save(out / "tiles.npy", torch.cat([tiles for tiles, _ in loader]).numpy())


@torch.no_grad()
def _stock_purifying(study: Study, out: Path) -> None:
    purifier = load_purifier(study.purifier)
    for file in study.images.rglob("*.png"):
        purified = purifier(transforms.functional.to_tensor(Image.open(file))[None])
        transforms.functional.to_pil_image(purified[0]).save(out / file.name)


def stock_fidelity(clean: np.ndarray, changed: np.ndarray) -> list[float]:
    """The same ten figures, in the order of `METRICS`."""
    greys, side = [changed @ LUMA, clean @ LUMA], len(clean)
    cycles = np.fft.fftfreq(side, 1 / side)
    rings = np.rint(np.hypot(cycles[:, None], cycles)).astype(int).ravel()
    powers = [np.abs(np.fft.fft2(grey, norm="ortho")).ravel() ** 2 for grey in greys]
    means = [(np.bincount(rings, power) / np.bincount(rings))[1 : side // 2 + 1] for power in powers]
    spectral = np.subtract(*(10 * np.log10(mean + ROUNDING_POWER) for mean in means)) ** 2
    densities = [-np.log(np.maximum(tile / 255, 1 / 255)) for tile in (clean, changed)]
    return [
        metrics.peak_signal_noise_ratio(clean, changed),
        metrics.structural_similarity(clean, changed, channel_axis=2),
        *(np.hypot(*(ndimage.sobel(grey, axis, mode="mirror") for axis in (0, 1))).mean() for grey in greys),
        *(ndimage.laplace(grey, mode="mirror").var() for grey in greys),
        spectral.mean(),
        spectral[len(spectral) // 2 :].mean(),
        *np.abs(np.subtract(*densities) @ np.linalg.inv(STAIN_MATRIX)).mean((0, 1))[:2],
    ]


def _normalising(kind: type[Macenko | Reinhard], tiles: np.ndarray) -> Row:
    ours, stock = kind.fit(tiles), getattr(torchstain.normalizers, f"{kind.__name__}Normalizer")(backend="torch")
    given = [tile * 255 for tile in to_batch(tiles)]
    stock.fit(given[0])
    options = {"stains": False} if kind is Macenko else {}
    times = race(lambda: [stock.normalize(tile, **options) for tile in given], lambda: to_pixels(ours(to_batch(tiles))))
    return Row(f"{kind.__name__}'s normaliser", "torchstain", *times)
