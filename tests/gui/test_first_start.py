"""The first start, with the model and the recommended collections on loopback servers."""

import hashlib
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from PIL import Image

from mammoview import parallel
from mammoview.models import weights
from mammoview.session.libraries.recommended import RECOMMENDED_COLLECTIONS
from mammoview.sources.cbis import download as cbis_download
from mammoview.sources.mias import download as mias_download
from tests.gui.driver import show_window, wait_for_gallery, wait_until, wait_until_idle
from tests.sources.archives import write_archive
from tests.sources.cbis_copy import Collection, serve_collection

pytestmark = pytest.mark.usefixtures("model")
TIMEOUT_S = 120
PAUSE_OFFSET = 5_000_000


class FileHandler(BaseHTTPRequestHandler):
    """Serves `server.files` by name, pausing after `PAUSE_OFFSET` bytes until `server.resume` is set."""

    def do_GET(self):
        name = self.path.rpartition("/")[2]
        offset = int(self.headers.get("Range", "0").removeprefix("bytes=").removesuffix("-"))
        self.server.requests.append((name, offset))
        content = self.server.files[name]
        self.send_response(206 if offset else 200)
        self.send_header("Content-Length", len(content) - offset)
        if offset:
            self.send_header("Content-Range", f"bytes {offset}-{len(content) - 1}/{len(content)}")
        self.end_headers()
        with suppress(ConnectionError):
            self.wfile.write(content[offset:PAUSE_OFFSET])
            if len(content) > PAUSE_OFFSET:
                self.server.resume.wait(TIMEOUT_S)
                self.wfile.write(content[max(offset, PAUSE_OFFSET) :])

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def file_server(demo_images, monkeypatch, tmp_path):
    """Serve the weights, and one generated image as mini-MIAS."""
    Image.open(demo_images[1]).resize((1024, 1024)).save(tmp_path / "mdb001.pgm")
    image = (tmp_path / "mdb001.pgm").read_bytes()
    archive = write_archive(tmp_path / "all-mias.tar.gz", {"mdb001.pgm": image, "Info.txt": b"mdb001 G NORM"})
    with ThreadingHTTPServer(("127.0.0.1", 0), FileHandler) as server:
        server.files = {archive.name: archive.read_bytes()}
        server.requests, server.resume = [], threading.Event()
        url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("HF_ENDPOINT", url)
        monkeypatch.setattr(mias_download, "DOWNLOAD_URL", f"{url}/{archive.name}")
        monkeypatch.setattr(mias_download, "IMAGES_SHA256", hashlib.sha256(image).hexdigest())
        monkeypatch.setattr(parallel, "_get_cpu_count", lambda: 1)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.resume.set()
        server.shutdown()


@pytest.fixture(scope="module")
def collection():
    return Collection()


@pytest.fixture(autouse=True)
def cbis_server(collection, monkeypatch):
    with serve_collection(collection) as server:
        monkeypatch.setattr(cbis_download, "DEFAULT_URLS", server.urls)
        yield server


def get_case_counts(window):
    library_set = window.session.library_manager.library_set
    return {path.name: len(library.cases) for path, library in library_set.libraries.items()}


def test_prompt_states_size_of_checked_collections_and_fetches_nothing(window, file_server):
    prompt = window.gallery_panel.library_prompt
    wait_until_idle(window)
    assert prompt.isVisible() and not prompt.scroll_area.verticalScrollBar().maximum()
    assert not prompt.scroll_area.horizontalScrollBar().maximum()
    assert prompt.download_button.text().endswith("download 2.0 GB")
    prompt.checkboxes["CBIS-DDSM"].click()
    assert prompt.download_button.text().endswith("download 110 MB")
    prompt.checkboxes["mini-MIAS"].click()
    assert not prompt.download_button.isEnabled() and not file_server.requests
    expected_bytes = 3568 * cbis_download.MEAN_CROP_BYTES
    assert RECOMMENDED_COLLECTIONS["CBIS-DDSM"].size_bytes == pytest.approx(expected_bytes, rel=0.03)


@pytest.mark.slow
def test_gallery_appears_during_download_which_resumes_after_restart(
    qtbot, cbis_server, file_server, demo_images, tmp_path
):
    resume = threading.Event()

    def delay_last_patient(operation, series):
        if "P_00005" in cbis_server.collection.image_ids.get(series, ""):
            resume.wait(TIMEOUT_S)

    cbis_server.override_response = delay_last_patient
    with show_window(tmp_path / "home") as window:
        try:
            window.gallery_panel.library_prompt.download_button.click()
            window.session.worklist.open_paths([demo_images[0]])
            wait_for_gallery(window)
            assert window.session.library_manager.is_building
            assert 0 < get_case_counts(window)["CBIS-DDSM"] < 7
            assert "still being built" in window.gallery_panel.notes_label.text()
        finally:
            resume.set()
    assert not file_server.requests

    with show_window(tmp_path / "home") as window:
        window.session.open_initial_inputs()
        wait_until_idle(window)
        assert get_case_counts(window) == {"CBIS-DDSM": 7, "mini-MIAS": 1}
        assert not window.error_banner.text and window.preferences.get_value("pending downloads") == []


@pytest.mark.slow
def test_failed_collection_is_reported_and_next_is_built(window, cbis_server):
    cbis_server.override_response = lambda operation, series: (404, b"")
    window.gallery_panel.library_prompt.download_button.click()
    wait_until_idle(window)
    assert "404" in window.error_banner.text and get_case_counts(window) == {"mini-MIAS": 1}


def test_cancelling_one_collection_cancels_all(window, cbis_server, file_server):
    requested, resume = threading.Event(), threading.Event()

    def delay_response(operation, series):
        requested.set()
        resume.wait(TIMEOUT_S)

    cbis_server.override_response = delay_response
    window.gallery_panel.library_prompt.download_button.click()
    wait_until(requested.is_set)
    window.status_bar.cancel_button.click()
    resume.set()
    wait_until_idle(window)
    assert window.gallery_panel.library_prompt.isVisible() and not file_server.requests
    assert window.preferences.get_value("pending downloads") == []


@pytest.mark.slow
def test_model_download_shows_progress_is_cancelled_and_resumes(
    window, file_server, demo_images, monkeypatch, tmp_path
):
    file_server.files[weights.WEIGHTS_FILE_NAME] = weights.find_weights().read_bytes()
    monkeypatch.setenv("MAMMOVIEW_WEIGHTS", str(tmp_path / "weights"))
    monkeypatch.delenv("HF_HUB_OFFLINE")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
    prompt = window.gallery_panel.library_prompt
    prompt.checkboxes["CBIS-DDSM"].click()
    prompt.download_button.click()
    window.session.worklist.open_paths([demo_images[0]])
    wait_until(lambda: window.session.active_image and "4 of 88" in window.status_bar.task_label.text())
    window.status_bar.cancel_button.click()
    file_server.resume.set()
    wait_until_idle(window)
    assert prompt.isVisible() and not weights.has_weights() and len(file_server.requests) == 1

    prompt.download_button.click()
    wait_until_idle(window)
    (_, first_offset), (_, second_offset), (last_name, _) = file_server.requests
    assert first_offset == 0 and second_offset >= 4_000_000 and last_name == "all-mias.tar.gz"
    assert weights.has_weights() and not window.session.library_manager.weights_error
    assert get_case_counts(window) == {"mini-MIAS": 1}
