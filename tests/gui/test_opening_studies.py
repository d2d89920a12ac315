"""Test opening files and navigating between studies."""

import gc
import math
import shutil
import weakref

import numpy as np
import pytest
from pydicom import uid
from PySide6.QtCore import QMimeData, QPointF, Qt, QUrl
from PySide6.QtGui import QDragEnterEvent, QDropEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from mammoview import pipeline
from mammoview.gui.dialogs.image_header import HeaderDialog
from mammoview.images.png_writer import write_png
from mammoview.images.working_image import to_working_image
from mammoview.session.studies import loader
from tests.gui.conftest import write_generated_dicom
from tests.gui.driver import (
    find_dialog,
    find_tissue_center,
    get_active_pane,
    trigger_commands,
    wait_for_gallery,
    wait_until_idle,
)
from tests.gui.viewer.scenes import drag_mouse, map_to_pane


def get_view_labels(window):
    return [pane.view.mammogram.header.view_label for pane in window.viewer.panes]


def test_image_opens_from_menu_and_recent_files(window, demo_images, answer_dialog):
    answer_dialog(demo_images[0])
    trigger_commands(window, "open")
    assert get_active_pane(window).view.overlay.segmentation.breast.mask.any()
    trigger_commands(window, "close")
    assert window.viewer.active_mammogram is None
    recent = window.menus.dynamic_menus["recent"]
    recent.aboutToShow.emit()
    recent.actions()[0].trigger()
    wait_until_idle(window)
    assert window.viewer.active_mammogram.header.path == demo_images[0]


def test_dropped_file_opens_with_copy_action(window, demo_images):
    content = QMimeData()
    content.setUrls([QUrl.fromLocalFile(demo_images[1])])
    event_arguments = (
        Qt.DropAction.MoveAction | Qt.DropAction.CopyAction,
        content,
        Qt.LeftButton,
        Qt.ShiftModifier,
    )
    enter, drop = (
        QDragEnterEvent(QPointF(600, 300), *event_arguments),
        QDropEvent(QPointF(600, 300), *event_arguments),
    )
    for event in (enter, drop):
        QApplication.sendEvent(window, event)
    wait_until_idle(window)
    assert window.viewer.active_mammogram.header.path == demo_images[1]
    assert drop.dropAction() == Qt.DropAction.CopyAction


@pytest.mark.parametrize("error", ["truncated", "text", "missing", "blank"])
def test_unreadable_file_is_reported_and_state_is_unchanged(
    window_with_gallery, demo_images, tmp_path, error
):
    path = tmp_path / "bad.png"
    if error == "blank":
        write_png(path, np.zeros((600, 400), np.uint8))
    elif error != "missing":
        path.write_bytes(demo_images[1].read_bytes()[:3000] if error == "truncated" else b"a letter")
    before = window_with_gallery.viewer.active_mammogram, window_with_gallery.session.gallery
    window_with_gallery.session.worklist.open_paths([path])
    wait_until_idle(window_with_gallery)
    assert window_with_gallery.error_banner.isVisible() and path.name in window_with_gallery.error_banner.text
    assert (window_with_gallery.viewer.active_mammogram, window_with_gallery.session.gallery) == before


def test_image_without_breast_shows_message_and_no_matches(window_with_gallery, tmp_path):
    write_png(tmp_path / "noise.png", np.random.default_rng(0).integers(0, 256, (700, 500), np.uint8))
    window_with_gallery.session.worklist.open_paths([tmp_path / "noise.png"])
    wait_until_idle(window_with_gallery)
    assert "no breast" in window_with_gallery.gallery_panel.status_label.text().lower()
    assert (
        window_with_gallery.gallery_panel.status_label.isVisible()
        and not window_with_gallery.gallery_panel.card_grid.cells
    )
    assert get_active_pane(window_with_gallery).view.overlay.segmentation is None


def test_directory_is_listed_by_patient_and_date_with_selected_hanging(window, exams):
    window.session.open_initial_inputs([exams])
    wait_until_idle(window)
    assert window.docks.is_panel_raised("studies panel") and window.studies_panel.study_list.count() == 3
    assert "2024-01-31" in window.studies_panel.study_list.item(0).text()
    assert get_view_labels(window) == ["RCC", "LCC", "RMLO", "LMLO"]
    trigger_commands(window, "hang pair")
    assert get_view_labels(window) == ["RCC", "LCC"]
    trigger_commands(window, "next view", "next view", "hang prior")
    assert {pane.view.mammogram.header.study_date.year for pane in window.viewer.panes} == {2022, 2024}
    trigger_commands(window, "next study", "next study")
    assert {mammogram.header.patient_id for mammogram in window.viewer.mammograms} == {"Be"}
    trigger_commands(window, "hang prior")
    assert "no prior" in window.error_banner.text


def test_patient_details_are_hidden_in_viewer_and_lists(window, exams):
    window.session.open_initial_inputs([exams])
    wait_until_idle(window)
    trigger_commands(window, "patient")
    lists = window.studies_panel.study_list, window.studies_panel.image_list
    visible_text = " ".join(
        list_widget.item(row).text() for list_widget in lists for row in range(list_widget.count())
    )
    assert not window.viewer.options.show_patient_details
    assert "RMLO" in visible_text and not any(detail in visible_text for detail in ("Adler", "2024", "300"))


def test_next_study_is_prefetched(window, exams, monkeypatch):
    window.session.open_initial_inputs([exams])
    wait_until_idle(window)
    read, read_names = loader.read_study_image, []
    monkeypatch.setattr(
        loader,
        "read_study_image",
        lambda study_image, frame: read_names.append(study_image.path.name) or read(study_image),
    )
    trigger_commands(window, "next study")
    assert window.viewer.active_mammogram.header.study_date.year == 2022
    assert read_names == ["302RMLO.dcm", "302LMLO.dcm"]


def test_paging_skips_unreadable_study_and_selection_follows_display(window, demo_images, tmp_path):
    for image in demo_images[:3]:
        shutil.copy(image, tmp_path)
    (tmp_path / demo_images[1].name).write_bytes(demo_images[1].read_bytes()[:3000])
    window.session.open_initial_inputs([tmp_path / image.name for image in demo_images[:3]])
    wait_until_idle(window)
    trigger_commands(window, "next study")
    assert demo_images[1].name in window.error_banner.text
    assert (window.viewer.active_mammogram.header.name, window.studies_panel.study_list.currentRow()) == (
        "image-0",
        0,
    )
    trigger_commands(window, "next study")
    assert (window.viewer.active_mammogram.header.name, window.error_banner.text) == ("image-2", "")


def test_closed_studies_are_freed_except_the_previous(window_with_gallery, demo_images):
    window_with_gallery.session.worklist.open_paths(demo_images)
    wait_until_idle(window_with_gallery)
    references = []
    for _ in demo_images[1:]:
        trigger_commands(window_with_gallery, "next match")
        active = window_with_gallery.session.active_image
        references += map(
            weakref.ref,
            (
                active.mammogram,
                active.working_image,
                active.segmentation,
                window_with_gallery.viewer.match_mammogram,
            ),
        )
        del active
        trigger_commands(window_with_gallery, "next study")
    gc.collect()
    assert [reference() is not None for reference in references] == [False] * (len(references) - 4) + [
        True,
        True,
        True,
        False,
    ]


def test_previous_study_is_served_from_cache(window, exams, demo_library, monkeypatch):
    window.session.open_initial_inputs([exams], library_path=demo_library)
    wait_for_gallery(window)
    segmentation = window.session.active_image.segmentation
    trigger_commands(window, "next study")
    monkeypatch.setattr(loader, "read_study_image", None)
    trigger_commands(window, "previous study")
    assert window.session.gallery.request.segmentation is segmentation and not window.error_banner.text


def test_prefetched_segmentation_is_displayed_only_when_active(window, exams, demo_library):
    window.session.open_initial_inputs([exams], library_path=demo_library)
    wait_for_gallery(window)
    wait_until_idle(window)
    _, second_image, *_ = window.session.worklist.current_images
    prefetched_segmentation = second_image.prefetched_analysis.segmentation
    assert [bool(pane.view.overlay.segmentation) for pane in window.viewer.panes] == [
        True,
        False,
        False,
        False,
    ]
    trigger_commands(window, "next view")
    assert window.session.gallery.request.segmentation is prefetched_segmentation and second_image.candidates


@pytest.mark.parametrize("commands", [["next view"], ["next study"], ["next study", "previous study"]])
def test_cached_segmentation_enables_step_strip(window, exams, demo_library, commands):
    window.session.open_initial_inputs([exams], library_path=demo_library)
    wait_for_gallery(window)
    wait_until_idle(window)
    trigger_commands(window, *commands)
    assert all(button.isEnabled() for button in window.step_strip.buttons.values())


def test_corrections_are_per_view(window, exams, demo_library):
    window.session.open_initial_inputs([exams], library_path=demo_library)
    wait_for_gallery(window)
    trigger_commands(window, "next view", "next view", "no pectoral", "next view")
    assert window.session.gallery.request.image.header.view_label == "LMLO"
    assert window.session.gallery.request.segmentation.pectoral.mask.any()
    trigger_commands(window, "next view", "next view", "next view")
    assert window.session.gallery.request.image.header.view_label == "RMLO"
    assert not window.session.gallery.request.segmentation.pectoral.mask.any()


def test_stack_search_uses_displayed_frame(window_with_gallery, tmp_path):
    window_with_gallery.session.worklist.open_paths(
        [write_generated_dicom(tmp_path / "stack.dcm", 310, frames=4)]
    )
    wait_until_idle(window_with_gallery)
    for _ in range(2):
        window_with_gallery.menus.actions["next frame"].trigger()
    wait_until_idle(window_with_gallery)
    assert window_with_gallery.viewer.active_mammogram.frame_index == 2
    assert "one frame" in window_with_gallery.gallery_panel.notes_label.text()


def test_raw_image_is_displayed_but_not_searched(window_with_gallery, tmp_path):
    raw = {"SOPClassUID": uid.DigitalMammographyXRayImageStorageForProcessing}
    window_with_gallery.session.worklist.open_paths(
        [write_generated_dicom(tmp_path / "raw.dcm", 311, PresentationIntentType="FOR PROCESSING", **raw)]
    )
    wait_until_idle(window_with_gallery)
    assert (
        window_with_gallery.viewer.active_mammogram.header.is_for_processing
        and window_with_gallery.session.gallery is None
    )
    assert "not compared" in window_with_gallery.gallery_panel.status_label.text()
    assert not window_with_gallery.menus.actions["add case"].isEnabled()


def test_corrections_rulers_and_their_undo_survive_paging(window, demo_images):
    window.session.open_initial_inputs(demo_images[:2])
    wait_until_idle(window)
    automatic = window.session.active_image.segmentation.pectoral
    for tool in ("tool pectoral", "tool ruler"):
        trigger_commands(window, tool)
        x, y = automatic.edge[len(automatic.edge) // 2]
        drag_mouse(
            get_active_pane(window),
            map_to_pane(get_active_pane(window), (x, y)),
            map_to_pane(get_active_pane(window), (x + 40, y + 20)),
        )
        wait_until_idle(window)
    edited_overlay = get_active_pane(window).view.overlay
    assert (
        edited_overlay.annotations and edited_overlay.segmentation.pectoral.mask.sum() > automatic.mask.sum()
    )

    trigger_commands(window, "next study")
    assert (
        not get_active_pane(window).view.overlay.annotations and not window.menus.actions["undo"].isEnabled()
    )
    trigger_commands(window, "previous study")
    restored_overlay = get_active_pane(window).view.overlay
    assert restored_overlay.annotations == edited_overlay.annotations
    assert np.array_equal(
        restored_overlay.segmentation.pectoral.mask, edited_overlay.segmentation.pectoral.mask
    )
    trigger_commands(window, "undo")
    assert not get_active_pane(window).view.overlay.annotations
    trigger_commands(window, "undo")
    assert np.array_equal(get_active_pane(window).view.overlay.segmentation.pectoral.mask, automatic.mask)


@pytest.mark.parametrize("gesture", ["click", "circle", "click on air"])
def test_first_gesture_in_inactive_view_selects_roi(window, exams, demo_library, gesture):
    window.session.open_initial_inputs([exams], library_path=demo_library)
    wait_for_gallery(window)
    pane = window.viewer.panes[3]
    image = to_working_image(pane.view.mammogram)
    anatomy = pipeline.segment_anatomy(image)
    x, y = point = find_tissue_center(anatomy, 0.7)
    if gesture == "circle":
        drag_mouse(pane, map_to_pane(pane, point), map_to_pane(pane, (x, y + 50)), modifier=Qt.ShiftModifier)
    else:
        air = anatomy.breast[round(y)].nonzero()[0].max() + 25, y
        QTest.mouseClick(pane, Qt.LeftButton, pos=map_to_pane(pane, point if gesture == "click" else air))
    wait_until_idle(window)
    request, caption = window.session.gallery.request, window.gallery_panel.query_preview.card.description[0]
    assert request.image.header.view_label == "LMLO" and window.session.active_image.candidates
    if gesture == "click on air":
        assert caption == "Candidate 1, LMLO"
    else:
        assert math.dist(request.segmentation.region.seed, point) < 5 and caption == "Your region, LMLO"


def test_prefetched_gallery_is_displayed_synchronously(window_with_gallery, demo_images):
    window_with_gallery.session.worklist.open_paths(demo_images[:2])
    wait_until_idle(window_with_gallery)
    window_with_gallery.menus.actions["next study"].trigger()
    assert (
        window_with_gallery.session.gallery.request.image.header.path
        == window_with_gallery.viewer.active_mammogram.header.path
        == demo_images[1]
    )


def test_protocol_command_cycles_through_hangings(window, exams):
    window.session.open_initial_inputs([exams])
    wait_until_idle(window)
    hangings = []
    for _ in range(8):
        trigger_commands(window, "protocol")
        hangings.append(" ".join(get_view_labels(window)))
    prior = "RCC LCC RMLO LMLO RMLO LMLO"
    assert hangings == [prior, "RCC LCC", "RMLO LMLO", "RCC", "LCC", "RMLO", "LMLO", "RCC LCC RMLO LMLO"]


def test_opened_files_extend_worklist_and_repeat_view_is_reachable(window, exams, tmp_path):
    attributes = {"PatientID": "Ca", "StudyInstanceUID": "1.2.3"}
    first, repeat = (
        write_generated_dicom(tmp_path / f"{number}.dcm", 320 + number, InstanceNumber=number, **attributes)
        for number in (1, 2)
    )
    for paths in ([exams], [first, repeat]):
        window.session.worklist.open_paths(paths)
        wait_until_idle(window)
    assert len(window.session.worklist.studies) == 4 and window.viewer.active_mammogram.header.path == repeat
    assert "1 of 2" in get_active_pane(window).view.overlay.image_position_text
    trigger_commands(window, "next image", "header")
    assert [mammogram.header.path for mammogram in window.viewer.mammograms] == [first]
    header = find_dialog(window, HeaderDialog)
    header.search_edit.setText("instancenumber")
    assert header.attribute_tree.topLevelItem(0).text(2) == "1"


def test_memory_error_shows_message(window):
    window.session.jobs.submit_job("large", lambda progress: np.empty(1 << 60, np.uint8), print)
    wait_until_idle(window)
    assert "not enough memory" in window.error_banner.text
    window.error_banner.dismiss_error()
    window.help_controller.unexpected_error_raised.emit(MemoryError())
    assert "not enough memory" in window.error_banner.text
