"""A user's class folders, with or without train, val and test folders above them."""

from pathlib import Path

from robustpath.config.data import Data
from robustpath.data.collection import Collection, Entry
from robustpath.data.images import find_files, is_system_name, only_images
from robustpath.data.masks import find_masks, refuse_stray_masks
from robustpath.data.own_tiles import SPLIT_NAMES, OwnTiles, check_count, group_in_name, plain
from robustpath.errors import UserError, few


def files_read(config: Data) -> list[Path]:
    return list(_list_by_layout(config).checked_for_a_store().files.values())


def load(config: Data, seed: int) -> Collection:
    return list_tiles(config).checked_for_a_store().collection()


def list_tiles(config: Data) -> OwnTiles:
    tiles = _list_by_layout(config)
    refuse_stray_masks(list(tiles.files.values()))  # opens every file, which `files_read` has no time for
    return tiles


def _list_by_layout(config: Data) -> OwnTiles:
    root = Path(config.root or "")
    files = find_files(root)
    check_count(root, len(files))
    images = only_images(files)
    masks = find_masks(root, images)
    paths = [path for path in images if path not in masks]
    mask_folders = _folders_of(masks) - _folders_of(set(paths))
    has_splits = _has_splits(root, mask_folders)
    tiles = {_entry(root, path, has_splits, config.group_pattern): path for path in paths}
    if len(tiles) < len(paths):
        twin = min(set(paths) - set(tiles.values()))
        raise UserError(f"{twin} and another file differ only in how an accent is stored; rename or remove one")
    labels = {entry.label for entry in tiles}
    for parent in _subfolders(root, mask_folders) if has_splits else [root]:
        _check_class_folders(parent, labels, mask_folders)
    if not has_splits:
        _refuse_misleading_depth(root, [path.relative_to(root).parts for path in paths])
    left_out = {"Label masks": masks, "Files that are not images": set(files) - set(images)}
    notes = [
        f"{kind} were left out: {few(sorted(path.relative_to(root).as_posix() for path in found))}."
        for kind, found in left_out.items()
        if found
    ]
    return OwnTiles(root, tiles, notes)


def _folders_of(files: set[Path]) -> set[Path]:
    return {folder for parent in {path.parent for path in files} for folder in (parent, *parent.parents)}


def _subfolders(folder: Path, ignored: set[Path]) -> list[Path]:
    return sorted(path for path in set(folder.iterdir()) - ignored if path.is_dir() and not is_system_name(path.name))


def _has_splits(root: Path, mask_folders: set[Path]) -> bool:
    names = [path.name for path in _subfolders(root, mask_folders)]
    others = [name for name in names if name.lower() not in SPLIT_NAMES]
    if 0 < len(others) < len(names):
        raise UserError(f"{root} has split folders beside {few(others)}; move those into a split, or elsewhere")
    return len(others) < len(names)


def _entry(root: Path, path: Path, has_splits: bool, group_pattern: str | None) -> Entry:
    place = path.relative_to(root).parts
    folders = place[1:-1] if has_splits else place[:-1]
    if not folders:
        raise UserError(f"{path} is in no class folder; move it into a folder that is named after its class")
    split = SPLIT_NAMES[place[0].lower()] if has_splits else ""
    return Entry(plain("/".join(place)), plain(folders[0]), group_in_name(path, group_pattern), split)


def _check_class_folders(parent: Path, labels: set[str], mask_folders: set[Path]) -> None:
    folders = _subfolders(parent, mask_folders)
    for folder in folders:
        if plain(folder.name) not in labels:
            raise UserError(f"{folder} is a class folder with no images; fill it, or move it elsewhere")
    if len(labels) == len(folders) == 1 and any(folder.parent == parent for folder in mask_folders):
        raise UserError(
            f"{parent} holds {folders[0].name} and a folder of masks, and no class folders; "
            "name the folder that holds the class folders, or list the tiles in a manifest"
        )


def _refuse_misleading_depth(root: Path, places: list[tuple[str, ...]]) -> None:
    """Read as class folders, CLASS/SPLIT/ would lose the user's split and PATIENT/CLASS/ would classify patients."""
    if not places or any(len(place) < 3 for place in places):
        return
    outer, inner = sorted({place[0] for place in places}), sorted({place[1] for place in places})
    if all(name.lower() in SPLIT_NAMES for name in inner) and len(outer) > 1:
        raise UserError(f"{root} has its splits inside its class folders; arrange them as train/CLASS/, test/CLASS/")
    if 1 < len(inner) < len(outer):
        raise UserError(
            f"{root} has folders {few(outer)} with folders {few(inner)} inside, and either could be the classes; "
            "list the tiles in a manifest, which is a CSV with the columns path and label"
        )
