"""A user's class folders, with or without train, val and test folders above them."""

import re
from pathlib import Path

from robustpath.config.data import Data
from robustpath.data.collection import Collection, Entry
from robustpath.data.images import find_files, is_system_name, only_images
from robustpath.data.own_tiles import SPLIT_NAMES, OwnTiles, check_count, plain
from robustpath.errors import UserError, few


def files_read(config: Data) -> list[Path]:
    return list(_list_tiles(config).files.values())


def load(config: Data, seed: int) -> Collection:
    return _list_tiles(config).collection()


def _list_tiles(config: Data) -> OwnTiles:
    root = Path(config.root or "")
    files = find_files(root)
    check_count(root, len(files))
    images = only_images(files)
    has_splits = _has_splits(root)
    places = [path.relative_to(root).parts for path in images]
    tiles = {
        _entry(root, place, has_splits, config.group_pattern): path for place, path in zip(places, images, strict=True)
    }
    if len(tiles) < len(images):
        twin = min(set(images) - set(tiles.values()))
        raise UserError(f"{twin} and another file differ only in how an accent is stored; rename or remove one")
    _refuse_empty_classes(root, has_splits, {entry.label for entry in tiles})
    if not has_splits:
        _refuse_misleading_depth(root, places)
    others = sorted(path.relative_to(root).as_posix() for path in set(files) - set(images))
    return OwnTiles(root, tiles, [f"Files that are not images were left out: {few(others)}."] if others else [])


def _subfolders(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.is_dir() and not is_system_name(path.name))


def _has_splits(root: Path) -> bool:
    names = [path.name for path in _subfolders(root)]
    others = [name for name in names if name.lower() not in SPLIT_NAMES]
    if 0 < len(others) < len(names):
        raise UserError(f"{root} has split folders beside {few(others)}; move those into a split, or out of data.root")
    return len(others) < len(names)


def _entry(root: Path, place: tuple[str, ...], has_splits: bool, group_pattern: str | None) -> Entry:
    folders = place[1:-1] if has_splits else place[:-1]
    if not folders:
        raise UserError(f"{root.joinpath(*place)} is in no class folder; move it into one, or out of data.root")
    group = ""
    if group_pattern:
        match = re.search(plain(group_pattern), plain(place[-1]))
        if not (group := match[1] if match else ""):
            raise UserError(f"data.group_pattern finds no group in the name of {root.joinpath(*place)}; correct either")
    return Entry(plain("/".join(place)), plain(folders[0]), group, SPLIT_NAMES[place[0].lower()] if has_splits else "")


def _refuse_empty_classes(root: Path, has_splits: bool, labels: set[str]) -> None:
    for parent in _subfolders(root) if has_splits else [root]:
        for folder in _subfolders(parent):
            if plain(folder.name) not in labels:
                raise UserError(f"{folder} is a class folder with no images; fill it, or move it out of data.root")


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
            "list the tiles in a CSV and use data.source: manifest"
        )
