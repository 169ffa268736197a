import contextlib
import http.server
import tempfile
import threading
import uuid
from pathlib import Path

import fsspec
import pytest
from servers import serving

from t2x.remote import lease, mirror
from t2x.system import url_secrets, urls


@pytest.fixture(scope="session")
def _s3_server():
    with serving("moto.server") as url:
        yield url


@pytest.fixture
def new_machine(monkeypatch, tmp_path):
    """A function after which this process has no copy of anything in the store."""

    def forget():
        folder = tempfile.mkdtemp(dir=tmp_path)
        monkeypatch.setattr(tempfile, "tempdir", folder)
        monkeypatch.setenv("TMPDIR", folder)
        monkeypatch.setattr(mirror, "_MIRRORS", [])
        monkeypatch.setattr(urls, "_ORIGINS", {})
        monkeypatch.setattr(url_secrets, "_WHOLE", {})
        mirror.workspace.own_folder.cache_clear()

    forget()
    yield forget
    mirror.workspace.own_folder.cache_clear()


@pytest.fixture
def url(new_machine, monkeypatch):
    """The URL of a store that is the local folder `store`."""
    monkeypatch.setattr(lease, "EXPIRY_SECONDS", 0.5)
    return f"file://{Path('store').absolute()}"


@pytest.fixture
def web(new_machine):
    """A web server without ETags. `answer` maps a request to a status and a body."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            status, body = server.answer(self)
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("Last-Modified", "Mon, 01 Jan 2024 00:00:00 GMT")
            self.end_headers()
            with contextlib.suppress(ConnectionError):
                self.wfile.write(body if self.command != "HEAD" else b"")

        do_HEAD = do_GET

        def log_message(self, *arguments):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.host = f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def bucket(_s3_server, monkeypatch, new_machine):
    """The URL of an empty bucket."""
    settings = {"ENDPOINT_URL": _s3_server, "ACCESS_KEY_ID": "test", "SECRET_ACCESS_KEY": "test"}
    for name, value in {**settings, "EC2_METADATA_DISABLED": "true"}.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    monkeypatch.setattr(lease, "EXPIRY_SECONDS", 3.0)
    fsspec.filesystem("s3").mkdir(name := uuid.uuid4().hex)
    return f"s3://{name}"
