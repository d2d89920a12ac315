"""Test the cards of CBIS-DDSM crops, and the download of a match's whole image from a loopback server."""

import shutil

import pytest

from mammoview.gui.panels.cards import build_match_card
from mammoview.gui.panels.match_details import MatchDetails
from mammoview.library.build import build_from_entries
from mammoview.sources import http_download
from mammoview.sources.cbis import download
from tests.gui.driver import trigger_commands, wait_for_gallery, wait_until_idle
from tests.sources.cbis_copy import Collection, serve_collection

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def server():
    with pytest.MonkeyPatch.context() as monkeypatch, serve_collection(Collection()) as server:
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(download, "DEFAULT_URLS", server.urls)
        monkeypatch.setattr(http_download, "RETRY_DELAYS_SECONDS", (0,))
        yield server


@pytest.fixture(scope="module")
def crop_library(server, model, tmp_path_factory):
    directory = tmp_path_factory.mktemp("crops")
    build_from_entries(directory / "CBIS-DDSM", download.fetch_crop_entries(directory), jobs=1)
    return directory / "CBIS-DDSM"


@pytest.fixture
def browser(window, crop_library, demo_images, tmp_path):
    library_path = shutil.copytree(crop_library, tmp_path / "CBIS-DDSM")
    window.session.open_initial_inputs(demo_images[:1], library_path=library_path)
    wait_for_gallery(window)
    window.session.match_browser.set_far_matches_visible(True)
    wait_until_idle(window)
    return window.session.match_browser


def open_patient(window, patient):
    browser = window.session.match_browser
    browser.open_match(
        next(match for match in browser.grouped_matches.matches if match.case.patient == patient)
    )
    wait_until_idle(window)


def test_only_unbiopsied_case_says_no_biopsy(browser):
    def find_labeled_patients():
        grouped = browser.grouped_matches
        return {
            match.case.patient
            for match in grouped.matches
            if any("No biopsy" in line.text for line in build_match_card(match, 1, grouped).lines)
        }

    for is_grouped in (True, False):
        browser.set_grouped_by_diagnosis(is_grouped)
        assert find_labeled_patients() == {"P_00005"}
    browser.set_diagnoses_hidden(True)
    assert find_labeled_patients() == set()


def test_whole_image_replaces_open_crop_after_failed_attempt(window, browser, server, monkeypatch):
    errors, button = [], window.findChild(MatchDetails).whole_image_button
    window.session.jobs.error_reported.connect(errors.append)
    open_patient(window, "P_00002")
    assert button.isVisible()
    with monkeypatch.context() as patch:
        patch.setattr(server, "override_response", lambda operation, series: series and (503, b""))
        trigger_commands(window, "download whole image")
    assert "answered 503" in errors.pop() and browser.current_match.case.extent == "crop"

    trigger_commands(window, "download whole image")
    wait_for_gallery(window)
    open_match = browser.current_match
    assert (open_match.case.name, open_match.mammogram.pixels.shape) == ("P_00002_LEFT_CC", (1024, 1024))
    assert open_match.lesion_circle == open_match.case.diagnosis.lesions[0].circle
    assert [case.extent for case in window.session.library.cases if case.patient == "P_00002"] == ["image"]
    assert not button.isVisible() and not errors
    browser.step_match(1)
    assert browser.current_match.match in browser.grouped_matches.matches
