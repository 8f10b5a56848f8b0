import unicodedata

import pytest

from robustpath.config.data import Data
from robustpath.data.fetch import files_read
from robustpath.errors import UserError

ROWS = [f"tiles/é {number}.png,{number % 2},{number // 2:03}" for number in range(8)]
CLEAN = "\n".join(["path,label,group", *ROWS]) + "\n"


@pytest.fixture
def manifest(tmp_path, save_tile):
    for number in range(8):
        save_tile(tmp_path / "tiles" / unicodedata.normalize("NFD" if number else "NFC", f"é {number}.png"))
    (tmp_path / "tiles.csv").write_text(CLEAN, encoding="utf-8")
    return tmp_path / "tiles.csv"


def test_a_clean_manifest(manifest, fetched):
    index = fetched(source="manifest", root=manifest).index
    assert index[["id", "label", "group"]].agg(",".join, axis=1).tolist() == ROWS
    assert index.groupby("group")["split"].nunique().max() == 1
    assert set(files_read(Data(source="manifest", root=str(manifest)))) == {manifest, *manifest.parent.glob("*/*.png")}


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace(",", ";").replace("\n", "\r\n"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t").replace("\n", "\r"),
        CLEAN.replace("path,label,group", "File Name,LABEL,Patient_ID"),
        "Tiles of cohort 2,,\n\n" + CLEAN.replace("\n", "\n,,\n\n"),
        CLEAN.replace("tiles/", ".\\tiles\\"),
        CLEAN.replace("tiles/", "FOLDER/tiles/"),
        CLEAN.replace(",", " , ").replace("\n", ",\n"),
        "\n".join(["path,label,group", *reversed(ROWS)]),
        "\n".join(["slide,path,label,patient", *(f"s{number},{row}" for number, row in enumerate(ROWS))]),
    ],
    ids=["excel", "sep", "tabs", "headings", "blanks", "backslashes", "absolute", "spaces", "order", "patient"],
)
def test_a_spreadsheets_manifest_gives_the_same_store(manifest, fetched, text):
    clean = fetched(source="manifest", root=manifest).about.digest
    manifest.write_bytes(text.replace("FOLDER", str(manifest.parent)).encode())
    assert fetched(source="manifest", root=manifest).about.digest == clean


def with_splits(*splits):
    return "\n".join(["path,label,group,split", *map(",".join, zip(ROWS, splits, strict=True))])


def test_a_given_split_is_kept(manifest, fetched):
    manifest.write_bytes(with_splits(*["Test"] * 2, *["train"] * 4, *["Validation"] * 2).encode())
    assert (
        fetched(source="manifest", root=manifest).index["split"].tolist() == ["test"] * 2 + ["train"] * 4 + ["val"] * 2
    )


MISTAKES = {
    r"do not exist: .*gone\.png \(line 10\)": CLEAN + "gone.png,0,009",
    "line 10: tiles/é 1.png is on line 3 too": CLEAN + "./tiles/é 1.png,0,009",
    "line 3 has no label": CLEAN.replace(",1,000", ",,000"),
    "line 3 has no group": CLEAN.replace(",1,000", ",1,#N/A"),
    "line 3 has more cells": CLEAN.replace(",1,000", ",1,5,000"),
    "quote that is not closed": CLEAN.replace("1.png,1", '1.png,"1'),
    "invisible character": CLEAN.replace(",1,000", ",1\0,000"),
    "the group '0' and the group '000'": CLEAN.replace(",1,000", ",1,0"),
    "the class '1' and the class '1.0'": CLEAN.replace(",1,000", ",1.0,000"),
    "no header with the columns path and label": CLEAN.replace("label", "diagnosis"),
    "two columns named label": CLEAN.replace("group", "Label"),
    "has no tiles": "path,label\n",
    "whole-slide image": CLEAN + "slide.svs,0,009",
    "line 2 has the split 'fold1'": with_splits("fold1", *["train"] * 7),
    r"é 0\.png \(test\) with tiles/é 1\.png \(train\)": with_splits("test", *["train"] * 7),
}


@pytest.mark.parametrize("cause", MISTAKES)
def test_a_mistake_shows_on_one_line_without_decoding(manifest, cause):
    manifest.write_bytes(MISTAKES[cause].encode())
    with pytest.raises(UserError, match=cause) as raised:
        files_read(Data(source="manifest", root=str(manifest)))
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_refused_with_the_fix(manifest, fetched, encoding):
    manifest.write_bytes(CLEAN.encode(encoding))
    with pytest.raises(UserError, match="CSV UTF-8"):
        fetched(source="manifest", root=manifest)


def test_excels_plain_csv_is_read_where_its_accents_are_in_other_columns(manifest, save_tile, fetched):
    rows = ["Kohorte Münster;;;", "path;label;Patient\xa0ID;Auflösung (µm)"]
    for number in range(6):
        save_tile(manifest.parent / f"{number}.png")
        rows.append(f'{number}.png;{number % 2};P{number // 2};"0,5 µ"')
    manifest.write_bytes("\r\n".join(rows).encode("cp1252"))
    store = fetched(source="manifest", root=manifest)
    assert store.index["group"].tolist() == ["P0", "P0", "P1", "P1", "P2", "P2"]
    assert store.about.notes[0] == "The manifest's other columns were not read: Aufl?sung (?m)."


def test_patients_who_differ_in_an_undecodable_letter_are_never_merged(manifest, fetched):
    manifest.write_bytes("path,label,patient\na.png,0,Möller\nb.png,1,Müller\n".encode("cp1252"))
    with pytest.raises(UserError, match=r"line 2: 'M\?ller'.*CSV UTF-8"):
        fetched(source="manifest", root=manifest)


@pytest.mark.parametrize("heading", ["id", "image_id", "Image Name", "path"])
def test_ids_need_one_setting_which_the_error_names(manifest, fetched, heading):
    clean = fetched(source="manifest", root=manifest).about.digest
    manifest.write_bytes(CLEAN.replace("path", heading).replace("tiles/", "").replace(".png", "").encode())
    with pytest.raises(UserError, match=r"data\.path_pattern"):
        fetched(source="manifest", root=manifest)
    assert fetched(source="manifest", root=manifest, path_pattern="tiles/{}.png").about.digest == clean


def test_groups_come_from_a_column_or_a_pattern_and_never_both(manifest, fetched):
    with pytest.raises(UserError, match="groups in the column group"):
        fetched(source="manifest", root=manifest, group_pattern=r"(\d)")


def test_real_patients_are_disjoint_and_close_to_the_shares(real_data, fetched):
    index = fetched(source="manifest", root=real_data / "idc/tiles.csv", size=50).index
    assert len(index) == 1544
    assert index.groupby("group")["split"].nunique().tolist() == [1] * 40
    shares = index["split"].value_counts(normalize=True).to_dict()
    assert shares == pytest.approx({"train": 0.7, "val": 0.15, "test": 0.15}, abs=0.02)
