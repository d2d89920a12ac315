"""What the window, the API and `query` do when no candidate is prominent."""

import json

import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from mammoview import api
from mammoview.cli import main
from mammoview.models.dinov2 import model
from mammoview.search.library import Library
from mammoview.session.studies.analysis import NO_PROMINENT_CANDIDATE_NOTE, WHOLE_IMAGE_FALLBACK_NOTE
from tests.gui.driver import (
    click_image,
    find_tissue_point,
    get_active_pane,
    trigger_commands,
    wait_for_gallery,
    wait_until_idle,
)

pytestmark = pytest.mark.slow


@pytest.fixture
def unreachable_threshold(monkeypatch):
    monkeypatch.setattr(model, "_MIN_PROMINENT_SCORE", float("inf"))


def get_displayed_state(window):
    """Return whether the gallery is for the whole image, whether that is explained, and the checked ROI."""
    wait_for_gallery(window)
    wait_until_idle(window)
    is_whole = window.session.gallery.result.options.whole
    assert window.menus.actions["whole" if is_whole else "region"].isChecked()
    buttons = window.gallery_panel.candidate_buttons
    assert buttons[0].isVisible()
    checked_numbers = [number for number, button in enumerate(buttons, 1) if button.isChecked()]
    return is_whole, WHOLE_IMAGE_FALLBACK_NOTE in window.gallery_panel.notes_label.text(), checked_numbers


def test_window_leads_with_whole_image_until_roi_is_selected(
    unreachable_threshold, window_with_gallery, demo_images
):
    window = window_with_gallery
    assert get_displayed_state(window) == (True, True, [])
    QTest.keyClick(get_active_pane(window), Qt.Key_1)
    assert get_displayed_state(window) == (False, False, [1])
    trigger_commands(window, "undo")
    assert get_displayed_state(window) == (True, True, [])
    click_image(window, find_tissue_point(window, 0.8))
    assert get_displayed_state(window)[:2] == (False, False)

    trigger_commands(window, "undo", "region")
    assert get_displayed_state(window) == (False, False, [1])
    assert NO_PROMINENT_CANDIDATE_NOTE in window.gallery_panel.notes_label.text()
    window.session.open_initial_inputs([demo_images[1]])
    wait_until_idle(window)
    assert get_displayed_state(window) == (True, True, [])


def test_unrequested_whole_image_matches_are_never_close(unreachable_threshold, window_with_gallery):
    def list_closeness():
        wait_for_gallery(window_with_gallery)
        wait_until_idle(window_with_gallery)
        result = window_with_gallery.session.gallery.result
        groups = result.matches, *result.by_diagnosis.values()
        return {match.closeness for matches in groups for match in matches}

    assert "fair" in list_closeness() <= {"fair", "far"}
    trigger_commands(window_with_gallery, "whole")
    assert list_closeness() & {"close", "very close"}


def test_query_keeps_first_candidate_and_names_the_image(
    unreachable_threshold, demo_library, demo_images, capsys
):
    assert main(["query", str(demo_images[0]), "--library", str(demo_library), "--json"]) == 0
    output = capsys.readouterr()
    record = json.loads(output.out)
    assert record["region"] == record["suggestions"][0]
    assert f"{demo_images[0]}: {NO_PROMINENT_CANDIDATE_NOTE}" in output.err


@pytest.mark.parametrize(("name", "has_note"), [("20588164", True), ("22614127", False)])
def test_threshold_separates_real_normal_image_from_cancer(name, has_note, data, demo_library):
    answer = api.query(Library.open(demo_library), data / "inbreast" / f"{name}.jpg")
    assert (NO_PROMINENT_CANDIDATE_NOTE in answer.notes) == has_note
