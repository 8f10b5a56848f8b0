import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
from PIL import Image

from robustpath.config.data import Data
from robustpath.data.downloads import Remote
from robustpath.data.fetch import fetch
from robustpath.data.store import TileStore


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ROBUSTPATH_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def fetched(tmp_path_factory):
    def run(seed=0, **settings):
        if "root" in settings:
            settings["root"] = str(settings["root"])
        out = tmp_path_factory.mktemp("tiles")
        fetch(Data(**{"size": 16, **settings}), seed, out)
        return TileStore(out)

    return run


@pytest.fixture
def save_tile():
    """Saves a new random image at each call, or the one given, and returns its pixels."""
    random = np.random.default_rng(0)

    def save(path, pixels=None, shape=(16, 16)):
        pixels = random.integers(0, 256, (*shape, 3), np.uint8) if pixels is None else pixels
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(path)
        return pixels

    return save


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, asked = self.server, self.headers["Range"]
        server.ranges_asked.append(asked)
        server.agents.add(self.headers["User-Agent"])
        if server.errors:
            return self.send_error(server.errors.pop(0))
        if self.path not in server.files:
            return self.send_error(404)
        start = int(asked.removeprefix("bytes=").rstrip("-")) if asked and server.resumes else 0
        body = server.files[self.path][start:]
        if not body:
            return self.send_error(416)
        self.send_response(206 if start else 200)
        self.send_header("Content-Type", server.content_type)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body[: server.cut_after])

    def log_message(self, *_):
        pass


class Publisher(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.address = f"http://127.0.0.1:{self.server_port}"
        self.files, self.ranges_asked, self.errors, self.agents = {}, [], [], set()
        self.resumes, self.cut_after, self.content_type = True, None, "application/octet-stream"

    def publish(self, name, content):
        self.files[f"/{name}"] = content
        return Remote(name, f"{self.address}/{name}", hashlib.md5(content).hexdigest())


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Publisher() as publisher:
        threading.Thread(target=publisher.serve_forever, args=(0.01,), daemon=True).start()
        yield publisher
        publisher.shutdown()
