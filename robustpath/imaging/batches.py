"""Between stored tiles (uint8 NHWC) and batches (float32 NCHW in [0, 1])."""

import numpy as np
import torch
from torch import Tensor


def to_batch(pixels: np.ndarray, device: torch.device | str = "cpu") -> Tensor:
    stored = torch.tensor(pixels, device=device).permute(0, 3, 1, 2)
    return stored.to(torch.float32, memory_format=torch.contiguous_format, copy=True).div_(255)


def to_levels(batch: Tensor) -> np.ndarray:
    """float32 grey levels, not rounded."""
    return _levels(batch).permute(0, 2, 3, 1).contiguous().cpu().numpy()


def to_pixels(batch: Tensor) -> np.ndarray:
    # NumPy casts and interleaves several times as fast as torch does on a CPU.
    return np.stack([*_levels(batch).round_().cpu().numpy().astype(np.uint8).swapaxes(0, 1)], -1)


def _levels(batch: Tensor) -> Tensor:
    batch = batch.detach().float()
    if not batch.sum().isfinite():
        raise FloatingPointError("a model or an attack produced pixels that are not finite")
    return batch.clamp(0, 1).mul_(255)
