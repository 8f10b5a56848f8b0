import numpy as np
import pytest
import tifffile
from PIL import Image

from robustpath.config.data import Data
from robustpath.data.fetch import files_read
from robustpath.errors import UserError

PLACES = [{"label": label, "n": number} for label in "ab" for number in range(3)]
REGIONS = np.kron(np.uint8([[0, 1], [2, 0]]), np.ones((8, 8), np.uint8))
COLOURS = np.uint8([[255, 255, 255], [200, 0, 0], [0, 0, 200]])
WHITE = np.full((16, 16, 3), 255, np.uint8)


def palette(path):
    image = Image.fromarray(REGIONS)
    image.putpalette(COLOURS.tobytes())
    image.save(path)


def saved(array):
    return lambda path: Image.fromarray(array).save(path)


def channel_per_class(path):
    tifffile.imwrite(path, np.uint8([REGIONS == 1, REGIONS == 2]) * 255, metadata={"axes": "CYX"})


@pytest.fixture
def root(tmp_path):
    return tmp_path / "export"


@pytest.fixture
def export(root, save_tile):
    def export(tile, mask=None, write=palette):
        tiles = [root / tile.format(**place) for place in PLACES]
        for path in tiles:
            save_tile(path, WHITE if path == tiles[0] else None)
        for place in PLACES if mask else []:
            (path := root / mask.format(**place)).parent.mkdir(parents=True, exist_ok=True)
            write(path)
        return tiles

    return export


@pytest.mark.parametrize(
    ("tile", "mask", "write"),
    [
        ("{label}/{n}.tif", "{label}/{n}.png", palette),
        ("{label}/{n}.png", "{label}/{n}.tif", saved(REGIONS.astype(np.int32) * 70_000)),
        ("{label}/{n}.ome.tif", "{label}/{n}.png", saved(REGIONS.astype(np.uint16))),
        ("{label}/s [x={n},y=0].png", "{label}/s [x={n},y=0]-labelled.png", palette),
        ("{label}/{n}.png", "{label}/{n}_Mask.png", saved(COLOURS[REGIONS])),
        ("{label}/{n}.png", "{label}/{n}_mask.png", saved(0 * REGIONS)),
        ("{label}/{n}.png", "{label}/{n}_labels.ome.tif", channel_per_class),
        ("{label}/{n}.png", "{label}/{n}_nuclei.png", saved(REGIONS > 0)),
        ("{label}/img_{n}.png", "{label}/mask_{n}.png", saved(COLOURS[REGIONS])),
        ("{label}/Images/{n}.png", "{label}/Labels/{n}.png", palette),
        ("{label}/{n}.png", "masks/{label}/{n}.png", saved(COLOURS[REGIONS])),
        ("{label}/{n}.png", "{label}_masks/{n}.png", saved(REGIONS * 127)),
        ("test/{label}/{n}.png", "test_masks/{label}/{n}.png", palette),
    ],
)
def test_masks_are_left_out_with_a_note(root, export, fetched, tile, mask, write):
    tiles = export(tile, mask, write)
    store = fetched(source="folder", root=root)
    assert [root / name for name in store.index["id"]] == tiles == files_read(Data(source="folder", root=str(root)))
    assert store.about.classes == ["a", "b"]
    assert store.about.notes[0].startswith("Label masks were left out") and "3 more" in store.about.notes[0]


@pytest.mark.parametrize(
    ("tile", "other"),
    [
        ("{label}/{n}.png", "{label}/{n}_flipped.png"),
        ("{label}/{n}.png", "label/{n}.png"),
        ("{label}/x{n}.png", "{label}/seg_{n}.png"),
        ("label_{label}/{n}.png", "label_{label}/{n}_b.png"),
    ],
)
def test_tissue_is_kept_whatever_its_name(root, export, save_tile, fetched, tile, other):
    export(tile, other, save_tile)
    assert len(fetched(source="folder", root=root)) == len(list(root.rglob("*.png")))


def test_grey_and_palette_tissue_is_kept(root, export, save_tile, fetched):
    export("{label}/{n}.png")
    Image.fromarray(save_tile(root / "a/1.tif")).convert("L").save(root / "a/1_grey.png")
    Image.fromarray(save_tile(root / "b/1.tif")).quantize(16).save(root / "b/9.png")
    assert len(fetched(source="folder", root=root)) == 10


@pytest.mark.parametrize(
    ("tile", "mask", "write", "cause"),
    [
        ("{label}/{n}.png", "{label}/{n}_mask.png", None, "looks like tissue"),
        ("{label}/{n}.png", "masks/{label}{n}.png", saved(COLOURS[REGIONS]), "no tile has its name"),
        ("{label}/{n}.png", "{label}/{n}.tif", saved(np.arange(256, dtype=np.uint8).reshape(16, 16)), "either could"),
        ("{label}/{n}.png", "{label}/truth/{n}.png", palette, "flat regions"),
        ("images/{label}/{n}.png", "masks/{label}/{n}.png", palette, "no class folders"),
    ],
)
def test_what_cannot_be_decided_is_refused(root, export, save_tile, fetched, tile, mask, write, cause):
    export(tile, mask, write or save_tile)
    with pytest.raises(UserError, match=f"{cause}.*manifest"):
        fetched(source="folder", root=root)
