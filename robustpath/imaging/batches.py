"""Between stored tiles (uint8 NHWC) and batches (float32 NCHW in [0, 1])."""

import numpy as np
import torch
from torch import Tensor


def to_batch(pixels: np.ndarray, device: torch.device | str = "cpu") -> Tensor:
    return torch.tensor(pixels, device=device).permute(0, 3, 1, 2).contiguous().float() / 255


def to_levels(batch: Tensor) -> np.ndarray:
    """float32 grey levels, not rounded."""
    if not batch.isfinite().all():
        raise FloatingPointError("a model or an attack produced pixels that are not finite")
    return (batch.detach().float().clamp(0, 1) * 255).permute(0, 2, 3, 1).contiguous().cpu().numpy()


def to_pixels(batch: Tensor) -> np.ndarray:
    return to_levels(batch).round().astype(np.uint8)
