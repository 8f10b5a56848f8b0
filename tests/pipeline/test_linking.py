from pathlib import Path

from robustpath.pipeline.linking import CACHE, PIXELS, cache_takes_room, link_own_tiles, link_tiles_of

RUN = Path("data/runs/seed1")


def written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = {root / file: b"tiles" for root in (Path(), RUN) for file in (PIXELS, CACHE / "md5/aa/same")}
    files[CACHE / "md5/bb/other"] = b"TILES"
    for file, content in files.items():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
    link_own_tiles()
    link_tiles_of(RUN)
    assert {file: file.read_bytes() for file in Path().rglob("*") if file.is_file()} == files
    return PIXELS.stat()


def test_only_copies_with_the_same_bytes_become_one_read_only_file(tmp_path, monkeypatch):
    status = written(tmp_path, monkeypatch)
    assert status.st_nlink == 4 and not status.st_mode & 0o222


def test_without_hard_links_nothing_changes(tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr("os.link", refuse)
    assert written(tmp_path, monkeypatch).st_nlink == 1


def test_a_cache_that_links_takes_no_room(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path(".dvc").mkdir()
    for kind in ("copy", "hardlink"):
        Path(".dvc/config").write_text(f"[cache]\n    type = {kind}\n")
        assert cache_takes_room() == (kind == "copy")
