"""Telling label masks from the tiles that they lie beside. A name raises the suspicion, and the pixels settle it."""

import re
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import numpy as np

from robustpath.data.images import has_one_channel, read_samples
from robustpath.errors import UserError

_MASK_WORDS = (
    r"(?:mask|label|labell?ed|label_?map|lbl|seg|segmentation|gt|ground[ _-]?truth|anno|annot|annotation|inst)s?"
)
_TILE_WORDS = r"(?:image|img|tile|patch|rgb|raw|he)"
_MASK_WORD = re.compile(rf"^{_MASK_WORDS}(?![a-z])[ _.-]*|[ _.-]*(?<![a-z]){_MASK_WORDS}$")
_TILE_WORD = re.compile(rf"^{_TILE_WORDS}(?![a-z])[ _.-]*|[ _.-]*(?<![a-z]){_TILE_WORDS}$")
_LAST_WORD = re.compile(r"[ _.-]+[a-z]+$")
_FEW_VALUES, _FLAT_SHARE = 8, 0.75


def find_masks(root: Path, images: list[Path]) -> set[Path]:
    """The label masks among the images below `root`. Opens only files that a name marks or pairs."""
    stems = {path: _stem(path) for path in images}
    mask_folders = {
        folder
        for folder in {path.parent for path in images}
        if any(_MASK_WORD.search(name.lower()) for name in folder.relative_to(root).parts)
    }
    named = [path for path in images if path.parent in mask_folders or _MASK_WORD.search(stems[path])]
    namesakes = defaultdict(list)
    for path in sorted(set(images) - set(named), key=str):
        namesakes[path.parent, stems[path]].append(path)
    tile_names = {_TILE_WORD.sub("", stem) for _, stem in namesakes} if named else set()
    masks = set()
    for path in named:
        name = _TILE_WORD.sub("", _MASK_WORD.sub("", stems[path]))
        if _is_named_mask(path, root, has_tile=name in tile_names):
            masks.add(path)
        elif path.parent in mask_folders:
            namesakes[path.parent, stems[path]].append(path)
    for (folder, stem), paths in namesakes.items():
        shorter = _LAST_WORD.sub("", stem)
        if len(paths) > 1:
            masks.update(_masks_among_namesakes(paths))
        elif shorter != stem and (folder, shorter) in namesakes and _is_label_image(paths[0]):
            masks.update(paths)
    _refuse_mixed_folders([path for path in named if path.parent in mask_folders], masks)
    return masks


def refuse_stray_masks(tiles: list[Path]) -> None:
    """Refuses a label image among colour tiles that no name marks as a mask."""
    grey = list(filter(_has_one_channel, tiles))
    if len(grey) < len(tiles):
        for path in grey:
            if _is_flat(path) and np.ptp(read_samples(path).astype(np.float32)):
                raise _undecided(path, "it is a grey or palette image of flat regions, among colour tiles")


def _is_named_mask(path: Path, root: Path, has_tile: bool) -> bool:
    """A weak word such as `label` in a folder's name may be a class, so it alone refuses nothing."""
    if _is_label_image(path) or (has_tile and _is_flat(path)):
        return True
    says_mask = "mask" in path.relative_to(root).as_posix().lower()
    if has_tile and (says_mask or _MASK_WORD.search(_stem(path))):
        raise _undecided(path, "it is named like the mask of another image, and looks like tissue")
    if says_mask and _is_flat(path):
        raise _undecided(path, "it is named like a mask, and no tile has its name")
    return False


def _masks_among_namesakes(paths: list[Path]) -> list[Path]:
    """Files that differ in their extension alone."""
    masks = list(filter(_is_label_image, paths)) or list(filter(_is_flat, paths))
    tiles = [path for path in paths if path not in masks]
    if not tiles or (len(tiles) > 1 and len(set(map(_has_one_channel, tiles))) > 1):
        raise _undecided(paths[0], f"it shares its name with {paths[1].name}, and either could be the tile")
    return masks


def _refuse_mixed_folders(paths: list[Path], masks: set[Path]) -> None:
    """A class may be called `label`, and its blank tiles are then no masks."""
    with_masks = {path.parent for path in paths if path in masks and not _MASK_WORD.search(_stem(path))}
    for path in paths:
        if path.parent in with_masks and path not in masks:
            raise _undecided(path, "it lies in a folder of masks, and looks like tissue")


def _stem(path: Path) -> str:
    return path.stem.lower().removesuffix(".ome")


def _undecided(path: Path, reason: str) -> UserError:
    return UserError(
        f"{path} may be a tile or a label mask: {reason}; move the masks elsewhere, or list the tiles in a manifest"
    )


def _is_label_image(path: Path) -> bool:
    return _has_one_channel(path) and _is_flat(path)


def _has_one_channel(path: Path) -> bool:
    with suppress(UserError):  # a broken file stays a tile, and is named when it is read
        return has_one_channel(path)
    return False


def _is_flat(path: Path) -> bool:
    """Whether an image has a few values or large even regions, as labels do and tissue does not."""
    with suppress(UserError):
        samples = read_samples(path)
        changes = (samples[:, 1:] != samples[:, :-1]).any(axis=-1)
        return bool(changes.sum() <= (1 - _FLAT_SHARE) * changes.size) or len(np.unique(samples)) <= _FEW_VALUES
    return False
