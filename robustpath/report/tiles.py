"""Pictures of single tiles. They grow by whole pixels, so no viewer needs to smooth them."""

import numpy as np
from PIL import Image

from robustpath.analysis.summary import Analysis
from robustpath.imaging.recoding import as_png
from robustpath.imaging.stains import STAIN_MATRIX, stain_amounts
from robustpath.report.document import Cell, Picture

MIN_SIDE = 112
UNSELECTED_BRIGHTNESS = 0.25


def tile_picture(analysis: Analysis, name: str, tile: np.ndarray, caption: Cell) -> Picture:
    factor = -(-MIN_SIDE // len(tile))
    folder = "synthetic_tiles" if analysis.evaluation.about.synthetic else "tiles"
    return Picture(f"{folder}/{name}", png_of(tile.repeat(factor, 0).repeat(factor, 1)), caption)


def png_of(tile: np.ndarray) -> bytes:
    return as_png(tile.round().astype(np.uint8))


def amplified(clean: np.ndarray, attacked: np.ndarray) -> tuple[np.ndarray, int]:
    """The perturbation around mid-grey, and the factor that stretches its largest value to the full range."""
    change = attacked.astype(float) - clean
    gain = max(1, int(127 / (np.abs(change).max() or 1)))
    return (128 + gain * change).round().clip(0, 255).astype(np.uint8), gain


def stain_alone(tile: np.ndarray, stain: int) -> np.ndarray:
    """The tile as it would look with only this stain: 0 is haematoxylin, 1 eosin."""
    density = stain_amounts(tile)[..., stain, None].clip(0) * STAIN_MATRIX[stain]
    return (255 * np.exp(-density)).round().astype(np.uint8)


def with_tokens(tile: np.ndarray, selected: np.ndarray) -> np.ndarray:
    """Dims each token's cell by the share of blocks that passed it over."""
    share = np.asarray(Image.fromarray(selected.astype(np.float32)).resize(tile.shape[1::-1], Image.Resampling.NEAREST))
    return (tile * (UNSELECTED_BRIGHTNESS + (1 - UNSELECTED_BRIGHTNESS) * share[..., None])).round().astype(np.uint8)
