"""OSCP's edge guidance: a ControlNet that sees the Canny edges of the input."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from robustpath.config.purifier import Edges
from robustpath.defences.diffusion.pretrained import load_model


class EdgeGuide(nn.Module):
    def __init__(self, config: Edges, model: str | Path) -> None:
        from diffusers import ControlNetModel

        super().__init__()
        self.config = config
        self.controlnet = load_model(model, None, ControlNetModel).requires_grad_(False)

    def edges(self, tiles: Tensor) -> Tensor:
        """Canny has no gradient, so an attack's gradient passes through it as through the identity."""
        from skimage.color import rgb2gray
        from skimage.feature import canny

        greys = rgb2gray(tiles.detach().float().cpu().numpy(), channel_axis=1) * 255
        # Like OpenCV's, whose thresholds these are, it does not blur first.
        found = np.stack([canny(grey, 0, self.config.low, self.config.high, mode="nearest") for grey in greys])
        return torch.from_numpy(found).to(tiles)[:, None] + (tiles - tiles.detach())

    def forward(self, edges: Tensor, noisy: Tensor, timesteps: Tensor, **prompts: Tensor) -> dict[str, Any]:
        down, middle = self.controlnet(
            noisy, timesteps, **prompts, controlnet_cond=edges, conditioning_scale=self.config.scale, return_dict=False
        )
        return {"down_block_additional_residuals": down, "mid_block_additional_residual": middle}
