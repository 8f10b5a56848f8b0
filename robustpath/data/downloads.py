"""Verified, resumable downloads into a cache that all workspaces share."""

import os
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus
from importlib.metadata import version
from pathlib import Path

import platformdirs

from robustpath.errors import UserError

_BUSY = (HTTPStatus.TOO_MANY_REQUESTS, *range(500, 600))
_RETRIES, _BACKOFF_SECONDS, _TIMEOUT_SECONDS = 5, 2.0, 60


@dataclass(frozen=True)
class Remote:
    name: str
    url: str
    md5: str | None


def cache_folder() -> Path:
    return Path(os.environ.get("ROBUSTPATH_CACHE") or platformdirs.user_cache_dir("robustpath")).expanduser()


def download(remote: Remote) -> Path:
    """The file in the cache. If it is there already and matches its checksum, no network is needed."""
    import pooch  # here, because a copy on disk does not need it

    path = cache_folder() / remote.name
    checksum = remote.md5 and f"md5:{remote.md5}"
    by_hand = f"try again, or download it yourself and save it as {path}"
    if path.exists():
        by_hand += ", in place of the file there, which has the wrong checksum"
    downloader = partial(_resume, path.with_name(f"{path.name}.part"))
    try:
        return Path(pooch.retrieve(remote.url, checksum, remote.name, path.parent, downloader=downloader))
    except OSError as error:
        if error.errno:  # the disk's errors have a number, and the network library's have none
            raise
        status = getattr(getattr(error, "response", None), "status_code", None)
        cause = f"HTTP {status}" if status else "the connection failed or was cut off"
        raise UserError(f"could not download {remote.url} ({cause}); {by_hand}") from None
    except _WebPageError:
        raise UserError(f"{remote.url} gave a web page in place of the file; {by_hand}") from None
    except ValueError:
        raise UserError(f"the file from {remote.url} does not have the MD5 {remote.md5}; {by_hand}") from None


class _WebPageError(Exception):
    """A portal or a proxy answered, with a status of success."""


def _resume(part: Path, url: str, destination: str, _: object) -> None:
    """A downloader for pooch. Its own starts from zero each time and never retries; `part` outlives a failure."""
    import requests
    from requests.adapters import HTTPAdapter, Retry
    from tqdm import tqdm

    retry = Retry(
        _RETRIES, connect=0, read=0, backoff_factor=_BACKOFF_SECONDS, status_forcelist=_BUSY, raise_on_status=False
    )
    with part.open("ab") as file, requests.Session() as session:
        for scheme in ("http://", "https://"):
            session.mount(scheme, HTTPAdapter(max_retries=retry))
        # Zenodo has refused the default User-Agent.
        headers = {"User-Agent": f"robustpath/{version('robustpath')}", "Accept-Encoding": "identity"}
        if file.tell():
            headers["Range"] = f"bytes={file.tell()}-"
        response = session.get(url, headers=headers, stream=True, timeout=_TIMEOUT_SECONDS)
        if response.status_code == HTTPStatus.OK and "text/html" in response.headers.get("Content-Type", ""):
            raise _WebPageError
        if response.status_code in (HTTPStatus.OK, HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE):
            file.seek(file.truncate(0))  # the server does not continue from here
        response.raise_for_status()
        start, length = file.tell(), int(response.headers.get("Content-Length", 0))
        with tqdm(desc=part.stem, initial=start, total=length and start + length, unit="B", unit_scale=True) as bar:
            for chunk in response.iter_content(2**16):
                bar.update(file.write(chunk))
        if response.raw.tell() < length:  # urllib3 1.x, which torchattacks brings, does not check
            raise requests.ConnectionError
    part.replace(destination)
