"""Test drawing, editing, saving and restoring annotations and findings."""

import json
import math
import shutil

import numpy as np
import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest

from mammoview.cli import main
from mammoview.cli import marks as marks_command
from mammoview.gui.dialogs.annotations import (
    AnnotationTextDialog,
    CalibrationDialog,
    LateralityAndViewDialog,
    SavedAnnotationsDialog,
)
from mammoview.gui.dialogs.prompts import ConfirmationDialog
from mammoview.images.png_writer import write_png
from mammoview.images.readers import read_mammogram
from mammoview.sources import synthetic
from mammoview.values.annotations import Annotation, AnnotationKind, AnnotationOrigin
from tests.gui.driver import (
    find_dialog,
    find_tissue_point,
    get_active_pane,
    map_to_screen,
    select_combo_value,
    show_window,
    trigger_commands,
    wait_until_idle,
)
from tests.gui.viewer.scenes import drag_mouse, grab_rgb
from tests.images import dicom_files


def draw_annotation(window, tool, fraction=0.5, offset=(40, 0)):
    """Drag `tool` from a tissue point by `offset` screen pixels, and return the start position."""
    start = map_to_screen(window, find_tissue_point(window, fraction))
    window.viewer.set_tool(tool)
    drag_mouse(get_active_pane(window), start, start + QPoint(*offset))
    window.viewer.set_tool("look")
    wait_until_idle(window)
    return start


def enter_annotation_text(window, text):
    dialog = find_dialog(window, AnnotationTextDialog)
    dialog.text_edit.setText(text)
    dialog.accept_button.click()


def get_annotations(window):
    return window.session.active_image.annotations


def test_annotation_edits_share_undo_history_with_corrections(window_with_image):
    pane, start = get_active_pane(window_with_image), draw_annotation(window_with_image, "ruler")
    trigger_commands(window_with_image, "no pectoral", "tool text")
    QTest.mouseClick(pane, Qt.LeftButton, pos=start + QPoint(0, 80))
    enter_annotation_text(window_with_image, "<b>scar</b>")
    trigger_commands(window_with_image, "tool look")
    ruler, text = get_annotations(window_with_image)
    drag_mouse(pane, start + QPoint(20, 0), start + QPoint(20, -30))
    shift = np.subtract(get_annotations(window_with_image)[0].points, ruler.points) * pane.view.scale
    np.testing.assert_allclose(shift, [(0, -30)] * 2, atol=0.01)
    drag_mouse(pane, start + QPoint(40, -30), start + QPoint(80, -30))
    assert math.dist(*get_annotations(window_with_image)[0].points) == pytest.approx(
        2 * math.dist(*ruler.points)
    )
    trigger_commands(window_with_image, "next annotation", "edit annotation")
    enter_annotation_text(window_with_image, "clip")
    assert get_annotations(window_with_image)[1].text == "clip"
    trigger_commands(window_with_image, "delete annotation")
    assert len(get_annotations(window_with_image)) == 1
    trigger_commands(window_with_image, *["undo"] * 4)
    assert get_annotations(window_with_image) == (ruler, text)
    trigger_commands(window_with_image, "undo", "undo")
    assert (
        get_annotations(window_with_image) == (ruler,)
        and window_with_image.session.active_image.user_settings.pectoral_edge is None
    )


def test_annotations_are_saved_immediately_and_restored_by_pixel_content(
    window_with_image, demo_images, tmp_path, monkeypatch, capsys
):
    for tool, fraction in (("ruler", 0.3), ("arrow", 0.45), ("circle", 0.65)):
        draw_annotation(window_with_image, tool, fraction)
    trigger_commands(window_with_image, "no pectoral")
    annotations, moved_path, changed_path = (
        get_annotations(window_with_image),
        tmp_path / "moved.png",
        tmp_path / demo_images[0].name,
    )
    shutil.copy(demo_images[0], moved_path)
    pixels = read_mammogram(demo_images[0]).pixels.copy()
    pixels[501, 101] ^= 1
    write_png(changed_path, pixels)
    monkeypatch.setattr(marks_command, "get_data_directory", lambda: tmp_path / "home")
    assert main(["marks", str(moved_path), "--json"]) == 0
    records = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [line["kind"] for line in records] == ["ruler", "arrow", "region"]
    assert records[0]["points"] == [list(point) for point in annotations[0].points]
    with show_window(tmp_path / "home") as second_window:
        trigger_commands(second_window, "last study")
        assert (
            get_annotations(second_window) == annotations
            and not second_window.session.active_image.segmentation.pectoral.mask.any()
        )
        for path, expected in ((changed_path, ()), (moved_path, annotations)):
            second_window.session.worklist.open_paths([path])
            wait_until_idle(second_window)
            assert get_annotations(second_window) == expected
        trigger_commands(second_window, "saved annotations")
        saved_dialog = find_dialog(second_window, SavedAnnotationsDialog)
        assert (
            saved_dialog.item_list.count() == 1
            and "3 annotations, corrected outlines" in saved_dialog.item_list.item(0).text()
        )
        saved_dialog.item_list.selectAll()
        saved_dialog.delete_button.click()
        find_dialog(second_window, ConfirmationDialog).accept_button.click()
        assert get_annotations(second_window) == () and not list((tmp_path / "home" / "marks").glob("*.json"))


@pytest.mark.parametrize(
    ("content", "expected_message"), [('{"version": 99}', "newer"), ('{"version": 1, "ma', "damaged")]
)
def test_unreadable_annotation_file_is_reported_and_not_overwritten(
    window_with_image, demo_images, content, expected_message
):
    draw_annotation(window_with_image, "ruler")
    directory = window_with_image.preferences.annotations_directory
    next(directory.glob("*.json")).write_text(content)
    trigger_commands(window_with_image, "close")
    window_with_image.session.worklist.open_paths([demo_images[0]])
    wait_until_idle(window_with_image)
    assert expected_message in window_with_image.error_banner.text
    draw_annotation(window_with_image, "arrow")
    assert content in [file.read_text() for file in directory.iterdir()]


def test_manual_calibration_and_laterality_are_saved_and_undone(window_with_image, demo_images, tmp_path):
    draw_annotation(window_with_image, "circle", 0.7, (20, 0))
    draw_annotation(window_with_image, "ruler", offset=(60, 0))
    trigger_commands(window_with_image, "calibrate")
    dialog = find_dialog(window_with_image, CalibrationDialog)
    dialog.length_spin_box.setValue(15)
    dialog.accept_button.click()
    trigger_commands(window_with_image, "side and view")
    dialog = find_dialog(window_with_image, LateralityAndViewDialog)
    select_combo_value(dialog.laterality_combo, "R")
    select_combo_value(dialog.view_combo, "MLO")
    dialog.accept_button.click()
    wait_until_idle(window_with_image)
    with show_window(tmp_path / "home") as second_window:
        second_window.session.open_initial_inputs([demo_images[0]])
        wait_until_idle(second_window)
        for window in (window_with_image, second_window):
            analysis, (region, ruler) = window.session.active_image, get_annotations(window)
            assert get_active_pane(window).view.format_distance(*ruler.points) == (
                "15.0 mm",
                "calibrated by hand",
            )
            assert window.session.worklist.studies[0].summary == "RMLO"
            assert get_active_pane(window).view.chest_wall == "right"
            assert analysis.grid.point_to_stored(analysis.segmentation.region.seed) == pytest.approx(
                region.points[0]
            )
    trigger_commands(window_with_image, "undo", "undo")
    assert (
        window_with_image.viewer.active_mammogram.header.view_label,
        window_with_image.viewer.active_mammogram.header.spacing_mm,
    ) == ("", None)


@pytest.mark.parametrize("size", [(1366, 768), (1024, 1280)])
def test_finding_is_described_linked_across_views_and_searched(window, exams, demo_library, size):
    window.resize(*size)
    window.session.open_initial_inputs([exams], library_path=demo_library)
    wait_until_idle(window)
    panel, session = window.findings_panel, window.session
    assert not panel.isVisible()
    draw_annotation(window, "circle", offset=(12, 0))
    assert window.docks.is_panel_raised("findings panel")
    select_combo_value(panel.term_combos["finding"], "mass")
    select_combo_value(panel.term_combos["mass_margin"], "spiculated")
    nipple_arcs = {
        pane.view.mammogram.header.view_label: pane.view.overlay.nipple_arc for pane in window.viewer.panes
    }
    assert [label for label, arc in nipple_arcs.items() if arc] == ["RMLO"]
    assert nipple_arcs["RMLO"].radius * 0.2 == pytest.approx(
        session.findings.selected_finding.nipple_distance_mm
    )
    trigger_commands(window, "tool nipple")
    QTest.mouseClick(
        get_active_pane(window), Qt.LeftButton, pos=map_to_screen(window, find_tissue_point(window, 0.5))
    )
    assert (
        "0 mm from the nipple" in panel.finding_list.item(0).text()
        and session.findings.selected_finding.nipple_distance_mm < 1
    )
    trigger_commands(window, "next view", "next view")
    draw_annotation(window, "circle", offset=(12, 0))
    panel.link_combo.activated.emit(1)
    select_combo_value(panel.term_combos["category"], "5")
    first, second = (lesion for image in session.worklist.current_images for lesion in image.lesions)
    assert first.finding_id == second.finding_id
    assert first.terms == second.terms == {"category": "5", "mass_margin": "spiculated"}
    panel.finding_list.activated.emit(panel.finding_list.model().index(0, 0))
    wait_until_idle(window)
    image, region = session.gallery.request.image, session.gallery.result.region
    assert image.header.view_label == window.viewer.active_mammogram.header.view_label == "RCC"
    assert image.grid.point_to_stored((region.x, region.y)) == pytest.approx((first.circle.x, first.circle.y))


def test_imported_cad_annotations_are_read_only_and_hidden_by_default(window, exams):
    window.session.open_initial_inputs([exams / "302LMLO.dcm"])
    wait_until_idle(window)
    pane, uid = get_active_pane(window), window.viewer.active_mammogram.header.instance_uid
    baseline = grab_rgb(pane)
    cad_annotation = Annotation(AnnotationKind.REGION, ((200, 500), (260, 500)), origin=AnnotationOrigin.CAD)
    window.session.annotation_editor.add_imported_annotations({uid: (cad_annotation,)})
    assert (grab_rgb(pane) == baseline).all()
    trigger_commands(window, "overlay CAD")
    assert (grab_rgb(pane) != baseline).any() and not window.menus.actions["next annotation"].isEnabled()


def test_outline_correction_recomputes_candidates(window_with_gallery):
    before = window_with_gallery.session.active_image.candidates
    trigger_commands(window_with_gallery, "no pectoral")
    after, segmentation = (
        window_with_gallery.session.active_image.candidates,
        window_with_gallery.session.gallery.request.segmentation,
    )
    assert after and after is not before and after[0].seed == segmentation.settings.seed


def test_multi_file_stack_uses_slice_spacing_and_finding_selects_its_frame(window, tmp_path):
    pixels, series = synthetic.generate_image(330).mammogram.pixels.astype(np.uint16) * 16, "1.2.3"
    (tmp_path / "stack").mkdir()
    for index in range(10):
        spacing = [0.2 - index / 200] * 2
        attributes = {"SeriesInstanceUID": series, "InstanceNumber": index + 1, "ImagerPixelSpacing": spacing}
        dicom_files.write_dicom(
            tmp_path / "stack" / f"{index}.dcm",
            pixels + index,
            ViewPosition="MLO",
            ImageLaterality="L",
            **attributes,
        )
    window.session.open_initial_inputs([tmp_path / "stack"])
    wait_until_idle(window)
    trigger_commands(window, "next frame", "next frame")
    assert (window.viewer.active_mammogram.frame_index, window.viewer.active_mammogram.header.spacing_mm) == (
        2,
        pytest.approx(0.19),
    )
    draw_annotation(window, "circle", offset=(15, 0))
    trigger_commands(window, "next frame")
    assert not get_active_pane(window).view.overlay.annotations
    window.findings_panel.finding_list.activated.emit(window.findings_panel.finding_list.model().index(0, 0))
    wait_until_idle(window)
    assert (
        window.viewer.active_mammogram.frame_index == 2
        and window.session.annotation_editor.selected_annotation == get_annotations(window)[0]
    )
