"""A user's CSV of tiles: path and label, and optionally group and split."""

import csv
import os
import re
import unicodedata
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from robustpath.config.data import Data
from robustpath.data.collection import Collection, Entry
from robustpath.data.images import check_format
from robustpath.data.own_tiles import SPLIT_NAMES, OwnTiles, check_count, group_in_name, plain
from robustpath.errors import UserError, few

MAX_MEGABYTES = 256
# The headings of each column, without spaces or punctuation. Of several, the first is read: a patient spans slides.
HEADINGS = {
    "path": (
        *("path", "filepath", "imagepath", "file", "filename", "image"),
        *("tilepath", "imagename", "tilename", "imageid", "tileid", "patchid", "tile", "patch", "id", "name"),
    ),
    "label": ("label", "class", "labels", "classname", "target"),
    "group": ("group", "patient", "patientid", "case", "caseid", "slide", "slideid", "wsi"),
    "split": ("split", "subset", "set", "partition"),
}
_MISSING = {"", "n/a", "#n/a", "nan", "null", "NA"}  # as pandas, R and spreadsheets write an empty cell
_LINES_ABOVE_HEADER = 20
# Excel's plain CSV is in the computer's own code page. Its accents arrive as these, and matter only if read.
_NOT_UTF8 = re.compile("[\udc80-\udcff]")


def files_read(config: Data) -> list[Path]:
    tiles = list_tiles(config).checked_for_a_store()
    return [tiles.root, *tiles.files.values()]


def load(config: Data, seed: int) -> Collection:
    return list_tiles(config).checked_for_a_store().collection()


def list_tiles(config: Data) -> OwnTiles:
    manifest = Path(config.root or "")
    rows = _read_rows(manifest)
    _, header = next(rows)
    columns = _find_columns(header)
    _refuse_repeated_headings(manifest, header, columns)
    if config.group_pattern and "group" in columns:
        raise UserError(f"{manifest} has its groups in the column {header[columns['group']]}; omit data.group_pattern")
    files, line_of, absent = dict[Entry, Path](), dict[str, int](), []
    for line, row in rows:
        where = f"{manifest}, line {line}"
        cells = _read_cells(where, row, header, columns)
        path = _find_file(manifest.parent, (config.path_pattern or "{}").replace("{}", cells["path"]))
        tile_id = plain(Path(os.path.relpath(path, manifest.parent)).as_posix())
        if (first := line_of.setdefault(tile_id, line)) != line:
            raise UserError(f"{where}: {tile_id} is on line {first} too; list each tile once")
        check_count(manifest, len(line_of))
        check_format(path)
        if not _is_file(path):
            absent.append(f"{path} (line {line})")
        group = cells.get("group") or group_in_name(path, config.group_pattern)
        files[Entry(tile_id, cells["label"], group, cells.get("split", ""))] = path
    if absent:
        raise UserError(
            f"{manifest} lists files that do not exist: {few(absent)}; paths start at its own folder, "
            "and for ids with no folder or extension, set data.path_pattern to a pattern such as 'train/{}.tif'"
        )
    unread = [heading for position, heading in enumerate(header) if heading and position not in columns.values()]
    names = _NOT_UTF8.sub("?", few(unread, 8))
    notes = [f"The manifest's other columns were not read: {names}."] if unread else []
    return OwnTiles(manifest, files, notes)


def _read_rows(manifest: Path) -> Iterator[tuple[int, list[str]]]:
    """The header and each row below it that is not blank, with their line numbers."""
    if manifest.is_dir():
        raise UserError(f"data.root: {manifest} is a folder; name the CSV file, or use data.source: folder")
    if manifest.stat().st_size > MAX_MEGABYTES * 1e6:
        raise UserError(f"{manifest} is larger than the limit of {MAX_MEGABYTES} MB; list a sample of the tiles")
    try:
        with manifest.open(encoding="utf-8-sig", errors="surrogateescape", newline="") as file:
            header_line, delimiter = _find_header(manifest, list(islice(file, _LINES_ABOVE_HEADER + 1)))
            file.seek(0)
            reader = csv.reader(islice(file, header_line, None), delimiter=delimiter, skipinitialspace=True)
            for row in reader:
                if any(cells := [plain(cell) for cell in row]):
                    yield header_line + reader.line_num, cells
    except csv.Error as error:
        raise UserError(f"{manifest} is not a well-formed CSV ({error}); look for a quote that is not closed") from None


def _find_header(manifest: Path, lines: list[str]) -> tuple[int, str]:
    """The first line and delimiter that show a path and a label column."""
    for number, line in enumerate(lines):
        if "\0" in line:
            raise UserError(f"{manifest} is a workbook, or text that is not UTF-8; save it as 'CSV UTF-8'")
        for delimiter in ",;\t|":
            row = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            if {"path", "label"} <= _find_columns(row).keys():
                return number, delimiter
    raise UserError(f"{manifest} has no header with the columns path and label; start it with path,label,group")


def _bare(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.lower())


def _find_columns(header: list[str]) -> dict[str, int]:
    bare = list(map(_bare, header))
    found = {column: [bare.index(name) for name in names if name in bare] for column, names in HEADINGS.items()}
    return {column: positions[0] for column, positions in found.items() if positions}


def _refuse_repeated_headings(manifest: Path, header: list[str], columns: dict[str, int]) -> None:
    bare = list(map(_bare, header))
    for position in columns.values():
        if bare.count(bare[position]) > 1:
            raise UserError(f"{manifest} has two columns named {header[position]}; rename or remove one")


def _read_cells(where: str, row: list[str], header: list[str], columns: dict[str, int]) -> dict[str, str]:
    if any(row[len(header) :]):
        raise UserError(f"{where} has more cells than the header; put quotes around a value that holds the delimiter")
    cells = {column: row[position] if position < len(row) else "" for column, position in columns.items()}
    for column, value in cells.items():
        if value in _MISSING or value.lower() in _MISSING:
            raise UserError(f"{where} has no {header[columns[column]]}; fill it in, or remove the row")
        if _NOT_UTF8.search(value):
            shown = _NOT_UTF8.sub("?", value)
            raise UserError(f"{where}: {shown!r} has a letter that is not UTF-8; save the file as 'CSV UTF-8'")
        if "\n" in value or "\r" in value:
            raise UserError(f"{where}: the {header[columns[column]]} spans lines; look for a quote that is not closed")
        if re.search(r"[\x00-\x1f\u200b\ufeff]", value):
            raise UserError(f"{where}: {value!r} holds an invisible character; remove it")
    if "split" in cells:
        if cells["split"].lower() not in SPLIT_NAMES:
            raise UserError(f"{where} has the split {cells['split']!r}; write train, val or test")
        cells["split"] = SPLIT_NAMES[cells["split"].lower()]
    return cells


def _find_file(folder: Path, written: str) -> Path:
    """Takes Windows' backslashes, and accents as macOS stores them."""
    name = written.replace("\\", "/")
    path, decomposed = folder / name, folder / unicodedata.normalize("NFD", name)
    return decomposed if decomposed != path and _is_file(decomposed) else path


def _is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113 (Path's raises on a name that is too long)
