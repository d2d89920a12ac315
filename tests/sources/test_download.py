"""The mini-MIAS download. All downloads use a loopback server that the test starts."""

import hashlib
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from mammoview.errors import CancelledError, SourceError
from mammoview.sources.mias import download
from tests.sources.archives import FILES, create_pgm, write_archive


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.request_count += 1
        self.send_response(server.status)
        if server.content_length_excess is not None:
            self.send_header("Content-Length", len(server.body) + server.content_length_excess)
        self.end_headers()
        self.wfile.write(server.body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path):
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.body = write_archive(tmp_path / "served.tar.gz").read_bytes()
        server.status, server.content_length_excess, server.request_count = 200, 0, 0
        server.url = f"http://127.0.0.1:{server.server_port}/all-mias.tar.gz"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def download_directory(tmp_path, monkeypatch):
    digest = hashlib.sha256(FILES["mdb001.pgm"] + FILES["mdb002.pgm"]).hexdigest()
    monkeypatch.setattr(download, "IMAGES_SHA256", digest)
    return tmp_path / "downloads"


def test_real_archive_passes_checksum(server, data, tmp_path):
    server.body = (data / "all-mias.tar.gz").read_bytes()
    assert download.download_mias(tmp_path, url=server.url).stat().st_size == len(server.body)


def test_reports_progress_and_reuses_valid_archive(server, download_directory):
    steps = []
    archive = download.download_mias(
        download_directory, url=server.url, progress=lambda *step: steps.append(step)
    )
    assert ("Downloading mini-MIAS", len(server.body), len(server.body)) in steps
    assert download.download_mias(download_directory, url=server.url) == archive
    assert server.request_count == 1
    archive.write_bytes(b"damaged")
    assert download.download_mias(download_directory, url=server.url).read_bytes() == server.body
    assert list(download_directory.iterdir()) == [archive]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"status": 404}, "answered 404"),
        ({"body": b"<html>Sign in to the guest network</html>"}, "is not mini-MIAS"),
        ({"content_length_excess": 10}, "could not be downloaded"),
        ({"content_length_excess": 10**9}, "more than 400 MB"),
    ],
)
def test_invalid_response_is_reported_and_leaves_no_file(server, download_directory, change, message):
    vars(server).update(change)
    with pytest.raises(SourceError, match=message):
        download.download_mias(download_directory, url=server.url)
    assert not list(download_directory.iterdir())


def test_rejects_modified_image(server, download_directory, tmp_path):
    server.body = write_archive(
        tmp_path / "other.tar.gz", FILES | {"mdb002.pgm": create_pgm(21)}
    ).read_bytes()
    with pytest.raises(SourceError, match="checksum"):
        download.download_mias(download_directory, url=server.url)


def test_limits_download_without_content_length(server, download_directory, monkeypatch):
    monkeypatch.setattr(download, "MAX_BYTES", 100)
    server.content_length_excess = None
    with pytest.raises(SourceError, match="offers more than"):
        download.download_mias(download_directory, url=server.url)


def test_cancellation_leaves_no_file(server, download_directory):
    def cancel(task, done, total):
        if done:
            raise CancelledError

    with pytest.raises(CancelledError):
        download.download_mias(download_directory, url=server.url, progress=cancel)
    assert not list(download_directory.iterdir())


def test_connection_error_suggests_alternatives(download_directory):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        with pytest.raises(SourceError, match=r"online.*another computer"):
            download.download_mias(
                download_directory, url=f"http://127.0.0.1:{not_listening.getsockname()[1]}/"
            )
