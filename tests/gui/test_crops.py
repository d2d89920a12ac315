"""Tests of lesion crops in the window: as a query, as matches and as opened cases."""

import pytest
from PySide6.QtCore import Qt

from mammoview.session.libraries.library_case import LibraryCase
from tests import crops
from tests.gui.driver import trigger_commands, wait_for_gallery, wait_until_idle

pytestmark = pytest.mark.slow


def test_rejected_image_is_searched_as_crop(window, model, qtbot, tmp_path):
    crops.build_table_library(tmp_path / "crops", [crops.write_crop(tmp_path, seed) for seed in range(3)])
    session, crop_button = window.session, window.gallery_panel.crop_button
    session.open_initial_inputs([tmp_path / "crop0.png"], library_path=tmp_path / "crops")
    wait_until_idle(window)
    assert session.active_image.segmentation_error and crop_button.isVisible()

    qtbot.mouseClick(crop_button, Qt.MouseButton.LeftButton)
    wait_for_gallery(window)
    assert [match.case.extent for match in session.gallery.result.matches] == ["crop", "crop"]
    assert session.active_image.nipple is None and not window.menus.actions["no pectoral"].isEnabled()
    wait_until_idle(window)
    assert session.worklist.history_registry.store.load_edits(session.active_image.loaded_image.key).is_crop

    trigger_commands(window, "far", "next match")
    thumbnail = session.match_browser.thumbnails.get_thumbnail(session.match_browser.current_match.match)
    assert thumbnail.circles == () and thumbnail.pixels.any(axis=0).mean() > 0.5
    assert session.match_browser.current_match.mammogram.header.extent == "crop"
    for view in window.viewer.navigator.views:
        assert view.size.min() / view.scale * view.pixel_size_mm < 1.5 * crops.CROP_WIDTH_MM
    trigger_commands(window, "undo")
    assert session.active_image.segmentation_error and not session.gallery

    session.case_navigator.open_case(LibraryCase(session.library, session.library.cases[1]))
    wait_until_idle(window)
    assert session.active_image.is_crop and len(session.gallery.result.matches) == 2
    assert not window.menus.actions["crop"].isEnabled()
