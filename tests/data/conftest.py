import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from repro.data import cifar10, eurosat
from repro.data.download import Remote


@pytest.fixture(autouse=True)
def no_real_mirrors(monkeypatch):
    """Keep the official names and checksums, at an address that requests refuses without connecting."""
    for reader in (cifar10, eurosat):
        mirrors = [[one._replace(url=f"nowhere:/{one.name}") for one in mirror] for mirror in reader.MIRRORS]
        monkeypatch.setattr(reader, "MIRRORS", mirrors)


@pytest.fixture
def cache_dir(tmp_path_factory, monkeypatch):
    """An empty cache for this test alone."""
    home = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("XDG_CACHE_HOME", str(home))
    return home / "repro"


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.requests.append(self.path)
        if self.path not in self.server.files:
            return self.send_error(self.server.missing)
        body = self.server.files[self.path]
        self.send_response(200)
        length = len(body) + self.path.startswith("/cut/")
        headers = {"Content-Length": length, "ETag": hashlib.sha256(body).hexdigest()}
        for name, value in (headers | self.server.headers).items():
            self.send_header(name, str(value))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(self.server.files.get(self.path, b""))

    def log_message(self, *arguments):
        pass


class Server(ThreadingHTTPServer):
    """Serves what is offered, one byte short under /cut/, and answers `missing` to the rest."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.files, self.requests = {}, []
        self.missing, self.headers = 503, {}

    def offer(self, path, body, algorithm="sha256"):
        self.files[path] = body
        return Remote(
            f"http://127.0.0.1:{self.server_port}{path}", algorithm, hashlib.new(algorithm, body).hexdigest()
        )


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Server() as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        yield server
        server.shutdown()
        thread.join()
