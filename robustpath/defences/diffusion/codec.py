"""Pixels and latents behind one encode and decode, whichever autoencoder does the work."""

import math
from pathlib import Path
from typing import Any

from diffusers import AutoencoderKL, AutoencoderTiny
from torch import Tensor, nn
from torch.nn import functional

from robustpath.config.purifier import Autoencoder
from robustpath.defences.diffusion.pretrained import load_model


class Codec(nn.Module):
    """Tiles of any size are padded to the stride, and cropped back. Latents have about unit variance."""

    def __init__(self, vae: Any, resolution: int | None = None) -> None:
        super().__init__()
        self.vae = vae
        self.resolution = resolution
        # The compact autoencoder takes the pixels of one latent cell as channels.
        self.cell = math.isqrt(vae.config.in_channels // 3)
        self.stride = self.cell * 2 ** (len(vae.config.block_out_channels) - 1)

    @property
    def is_compact(self) -> bool:
        return isinstance(self.vae, AutoencoderTiny)

    def usable_crop(self, side: int | None) -> int | None:
        """A crop that is then resized to the working resolution would show tissue at the wrong magnification."""
        return None if self.resolution else side

    def working_copy(self, tiles: Tensor) -> Tensor:
        """The tiles as the encoder sees them."""
        if self.resolution:
            tiles = _resized(tiles, (self.resolution, self.resolution))
        return padded(tiles, self.stride)

    def encode(self, tiles: Tensor) -> Tensor:
        encoded = self.vae.encode(functional.pixel_unshuffle(self.working_copy(tiles) * 2 - 1, self.cell))
        latents = encoded.latents if self.is_compact else encoded.latent_dist.mode()
        return (latents.float() - (self.vae.config.shift_factor or 0)) * self.vae.config.scaling_factor

    def decode(self, latents: Tensor, size: tuple[int, ...]) -> Tensor:
        """Not clamped, so that a training loss still sees an overshoot."""
        latents = latents / self.vae.config.scaling_factor + (self.vae.config.shift_factor or 0)
        tiles = functional.pixel_shuffle(self.vae.decode(latents).sample.float(), self.cell) / 2 + 0.5
        if self.resolution:
            return _resized(tiles[..., : self.resolution, : self.resolution], size)
        return tiles[..., : size[0], : size[1]]

    def save(self, folder: Path) -> None:
        self.vae.save_pretrained(folder / "vae")


def load_codec(model: str | Path, resolution: int | None, subfolder: str | None = "vae") -> Codec:
    return Codec(load_model(model, subfolder, AutoencoderKL, AutoencoderTiny), resolution)


def compact_codec(config: Autoencoder, resolution: int | None) -> Codec:
    channels = 3 * config.downscale**2
    vae = AutoencoderTiny(
        in_channels=channels,
        out_channels=channels,
        encoder_block_out_channels=(config.width,),
        decoder_block_out_channels=(config.width,),
        num_encoder_blocks=(config.blocks,),
        num_decoder_blocks=(config.blocks,),
        latent_channels=config.latent_channels,
        act_fn="silu",
    )
    return Codec(vae, resolution)


def padded(maps: Tensor, multiple: int) -> Tensor:
    bottom, right = (-side % multiple for side in maps.shape[-2:])
    return functional.pad(maps, (0, right, 0, bottom), mode="replicate") if bottom or right else maps


def _resized(tiles: Tensor, size: tuple[int, ...]) -> Tensor:
    return functional.interpolate(tiles, size, mode="bilinear", antialias=True)
