"""Augmentation of a batch, tile by tile, from torch's global generator."""

import torch
from torch import Tensor

from robustpath.config.classifier import Augment
from robustpath.imaging.deconvolution import mix_stains, separate_stains


def augment(tiles: Tensor, config: Augment) -> Tensor:
    tiles = random_crops(tiles, config.window)
    if config.flips:
        tiles = _flip_and_turn(tiles)
    if config.stain:
        tiles = _jitter_stains(tiles, config.stain)
    if any((config.colour, config.rotation, config.affine, config.crop, config.erase)):
        tiles = _torchvision_steps(tiles, config)
    return tiles.clamp(0, 1).contiguous()


def random_crops(tiles: Tensor, side: int | None) -> Tensor:
    if side is None or side >= tiles.shape[-1]:
        return tiles
    corners = torch.randint(tiles.shape[-1] - side + 1, (len(tiles), 2)).tolist()
    return torch.stack([tile[:, y : y + side, x : x + side] for tile, (y, x) in zip(tiles, corners, strict=True)])


def _flip_and_turn(tiles: Tensor) -> Tensor:
    """Three coin tosses reach all eight symmetries of a square."""
    for change in (lambda x: x.flip(-1), lambda x: x.flip(-2), lambda x: x.mT):
        tiles = torch.where(torch.rand(len(tiles), 1, 1, 1, device=tiles.device) < 0.5, change(tiles), tiles)
    return tiles


def _jitter_stains(tiles: Tensor, strength: float) -> Tensor:
    """Scales and shifts each stain's amount, as another laboratory's staining would."""
    scale, shift = (torch.rand(2, len(tiles), 3, 1, 1, device=tiles.device) * 2 - 1) * strength
    return mix_stains(separate_stains(tiles) * (1 + scale) + shift / 4)


def _torchvision_steps(tiles: Tensor, config: Augment) -> Tensor:
    from torchvision.transforms import v2

    side, steps = tiles.shape[-1], []
    if config.colour:
        steps.append(v2.ColorJitter(config.colour, config.colour, config.colour, config.colour / 4))
    if config.rotation or config.affine:
        shift, scale = (config.affine, config.affine), (max(1 - config.affine, 0.1), 1 + config.affine)
        blank_glass = 1.0
        bilinear = v2.InterpolationMode.BILINEAR
        steps.append(v2.RandomAffine(config.rotation, shift, scale, interpolation=bilinear, fill=blank_glass))
    if config.crop:
        steps.append(v2.RandomCrop(side, padding=min(round(config.crop * side), side - 1), padding_mode="reflect"))
    if config.erase:
        steps.append(v2.RandomErasing(config.erase))
    transform = v2.Compose(steps)
    return torch.stack([transform(tile) for tile in tiles.clamp(0, 1)])
