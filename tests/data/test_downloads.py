from dataclasses import replace

import numpy as np
import pytest

from robustpath.data import downloads
from robustpath.data.downloads import download
from robustpath.errors import UserError

CONTENT = np.random.default_rng(0).bytes(300_000)


def test_a_file_is_downloaded_once_into_the_cache(server, cache):
    remote = server.publish("set.zip", CONTENT)
    assert download(remote) == download(remote) == cache / "set.zip"
    assert [path.read_bytes() for path in cache.iterdir()] == [CONTENT]
    assert server.ranges_asked == [None]


def test_a_file_put_there_by_hand_needs_no_network(server, cache):
    cache.mkdir()
    (cache / "set.zip").write_bytes(CONTENT)
    assert download(server.publish("set.zip", CONTENT)).read_bytes() == CONTENT
    assert server.ranges_asked == []


@pytest.mark.parametrize("resumes", [True, False])
def test_a_cut_download_is_an_error_and_then_continues(server, cache, resumes):
    remote = replace(server.publish("set.zip", CONTENT), md5=None)
    server.cut_after, server.resumes = 2**17, resumes
    with pytest.raises(UserError, match=r"cut off.*save it as .*set\.zip"):
        download(remote)
    assert not (cache / "set.zip").exists()
    server.cut_after = None
    assert download(remote).read_bytes() == CONTENT
    assert server.ranges_asked == [None, f"bytes={2**17}-"]


def test_a_part_that_the_server_cannot_continue_does_not_block_the_next_try(server, cache):
    remote = server.publish("set.zip", CONTENT)
    cache.mkdir()
    (cache / "set.zip.part").write_bytes(CONTENT * 2)
    with pytest.raises(UserError, match="try again"):
        download(remote)
    assert download(remote).read_bytes() == CONTENT


def test_a_wrong_checksum_leaves_nothing(server, cache):
    with pytest.raises(UserError, match="does not have the MD5"):
        download(replace(server.publish("set.zip", CONTENT), md5="0" * 32))
    assert list(cache.iterdir()) == []


def test_a_web_page_is_refused_even_with_no_checksum(server, cache):
    server.content_type = "text/html; charset=utf-8"
    with pytest.raises(UserError, match="web page"):
        download(replace(server.publish("set.zip", b"<html>Sign in</html>"), md5=None))
    assert not (cache / "set.zip").exists()


def test_a_busy_server_is_asked_again_under_our_own_name(server, monkeypatch):
    monkeypatch.setattr(downloads, "_BACKOFF_SECONDS", 0)
    server.errors = [429, 500, 503]
    assert download(server.publish("set.zip", CONTENT)).read_bytes() == CONTENT
    assert [agent.split("/")[0] for agent in server.agents] == ["robustpath"]


def test_a_server_that_stays_busy_is_given_up_on(server, monkeypatch):
    monkeypatch.setattr(downloads, "_BACKOFF_SECONDS", 0)
    server.errors = [502] * 20
    with pytest.raises(UserError, match="HTTP 502"):
        download(server.publish("set.zip", CONTENT))
    assert len(server.ranges_asked) == 6


def test_an_http_error_is_named(server):
    remote = server.publish("set.zip", CONTENT)
    server.files.clear()
    with pytest.raises(UserError, match="HTTP 404"):
        download(remote)
