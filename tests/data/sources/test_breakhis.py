import tarfile
from dataclasses import replace

import pytest

from robustpath.data.sources import breakhis
from robustpath.errors import UserError

CASES = ["B_A-14-22549AB", "B_A-14-22549CD", "B_A-14-29960CD", "B_F-14-9133", "M_DC-14-13412", "M_LC-14-13412"]
CASES += ["M_DC-14-2523", "M_DC-15-2523"]


@pytest.fixture
def copy(tmp_path, save_tile):
    for case in CASES:
        for magnification in (40, 400):
            folder = tmp_path / "copy/BreaKHis_v1/histology_slides" / case / f"{magnification}X"
            save_tile(folder / f"SOB_{case}-{magnification}-001.png", shape=(23, 35))
    (tmp_path / "copy/BreaKHis_v1/README.txt").write_text("BreaKHis")
    return tmp_path / "copy"


@pytest.fixture
def archive(copy, server, monkeypatch):
    path = copy.parent / "BreaKHis_v1.tar.gz"
    with tarfile.open(path, "w:gz") as tar:
        for file in sorted(copy.rglob("*.*"), reverse=True):
            tar.add(file, file.relative_to(copy))
    monkeypatch.setattr(breakhis, "ARCHIVE", replace(server.publish(path.name, path.read_bytes()), md5=None))
    return path


def test_a_download_equals_a_copy_and_is_split_by_patient(copy, archive, monkeypatch, fetched):
    monkeypatch.setattr(breakhis, "PUBLISHED_IMAGES", {"benign": 8, "malignant": 8})
    store = fetched(source="breakhis")
    assert store.about.classes == ["benign", "malignant"]
    patients = store.index.groupby("group")["split"]
    assert patients.nunique().max() == 1
    assert patients.size().to_dict() == {
        **dict.fromkeys(["14-22549", "14-13412"], 4),
        **dict.fromkeys(["14-29960", "14-9133", "14-2523", "15-2523"], 2),
    }
    assert store.index.groupby("split")["label"].nunique().tolist() == [2, 2, 2]
    for root in (copy, archive):
        assert fetched(source="breakhis", root=root).about == store.about


def test_a_download_with_other_counts_is_refused(archive, fetched):
    with pytest.raises(UserError, match="8 benign and 8 malignant images, and the published set has 2,480"):
        fetched(source="breakhis")


def test_a_cut_archive_is_named(archive, fetched):
    archive.write_bytes(archive.read_bytes()[:20_000])
    with pytest.raises(UserError, match=r"tar\.gz is cut off"):
        fetched(source="breakhis", root=archive)


def test_subtypes_at_one_magnification_name_what_a_split_lacks(copy, fetched):
    store = fetched(source="breakhis", root=copy, task="subtype", magnification=40)
    assert store.index["id"].tolist() == sorted(f"SOB_{case}-40-001" for case in CASES)
    assert len(store.about.classes) == 8
    assert any(note.startswith("The val split has no tile of adenosis") for note in store.about.notes)
    with pytest.raises(UserError, match=r"data\.magnification: 100"):
        fetched(source="breakhis", root=copy, magnification=100)


def test_real_names_give_the_labels_of_their_folders(real_data, fetched):
    store = fetched(source="breakhis", root=real_data / "breakhis", task="subtype")
    folders = {path.stem: path.parents[2].name for path in (real_data / "breakhis").rglob("*.png")}
    assert dict(zip(store.index["id"], store.index["label"], strict=True)) == folders
    assert store.index.groupby("group")["split"].nunique().max() == 1
