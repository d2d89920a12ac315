"""Test adding, editing, displaying and exporting the user's cases."""

import shutil
from dataclasses import astuple, replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QMessageBox

from mammoview.gui import pdf_export
from mammoview.gui.dialogs.case_editor import CaseDialog
from mammoview.gui.dialogs.identifier_review import IdentifierReviewDialog
from mammoview.gui.dialogs.prompts import ConfirmationDialog
from mammoview.gui.panels import cards
from mammoview.images.grayscale import build_display_lut
from mammoview.library import editing
from mammoview.session.crops import CropBox, ImagePatch, compute_tissue_gray_range, fit_voi_window
from mammoview.store import LibrarySnapshot
from mammoview.values.geometry import Circle, Grid, Orientation
from mammoview.values.image import GrayscaleTransform, ImageHeader, Mammogram, VoiWindow
from tests.gui.driver import (
    find_dialog,
    find_tissue_point,
    select_combo_value,
    trigger_commands,
    wait_for_gallery,
    wait_until,
    wait_until_idle,
)


@pytest.fixture
def window_with_added_exam(window_with_gallery, exams):
    """Return a window that has added four views to My cases, with a lesion on the active view."""
    window_with_gallery.session.worklist.open_paths(sorted(exams.glob("300*")))
    wait_until_idle(window_with_gallery)
    trigger_commands(window_with_gallery, "add case")
    case_dialog = find_dialog(window_with_gallery, CaseDialog)
    (lesion,) = case_dialog.lesion_forms
    select_combo_value(lesion.pathology_combo, "malignant")
    lesion.term_combos["mass_margin"].setEditText("microlobulated")
    lesion.term_combos["histology"].setEditText("IDC")
    case_dialog.title_edit.setText("Aunt Minnie")
    case_dialog.density_combo.setEditText("c")
    case_dialog.note_edit.setPlainText("Core <i>biopsy</i>")
    case_dialog.accept_button.click()
    wait_until_idle(window_with_gallery)
    return window_with_gallery


@pytest.fixture
def window_with_personal_match(window_with_added_exam, demo_images):
    """Return a window with another patient's image, and the added exam's lesion open as a match."""
    session = window_with_added_exam.session
    session.library_manager.select_libraries(
        [*session.library_manager.paths, session.library_manager.personal_library_path]
    )
    session.worklist.open_paths([demo_images[1]])
    wait_until_idle(window_with_added_exam)
    session.search.set_options(terms=frozenset({("histology", "IDC")}))
    wait_until_idle(window_with_added_exam)
    trigger_commands(window_with_added_exam, "next match")
    return window_with_added_exam


def test_adding_case_stores_whole_exam_and_leaves_search_unchanged(window_with_added_exam, demo_library):
    session = window_with_added_exam.session
    store = LibrarySnapshot.open(session.library_manager.personal_library_path)
    assert session.library_manager.paths == (demo_library,) and session.gallery
    assert len(store.get_exam_cases(store.cases[0])) == 4 and {
        case.diagnosis.density for case in store.cases
    } == {"C"}
    (annotated_case,) = (case for case in store.cases if case.diagnosis.lesions)
    (lesion,), region = annotated_case.diagnosis.lesions, session.active_image.segmentation.region.circle
    assert (annotated_case.digest, annotated_case.title, lesion.histology) == (
        session.active_image.working_image.digest,
        "Aunt Minnie",
        "IDC",
    )
    assert (lesion.circle.x, lesion.circle.y) == pytest.approx((region.x, region.y), abs=1)
    assert not any(case.diagnosis.normal for case in store.cases)
    assert store.read_full_image(annotated_case.digest).mammogram.pixels.dtype == np.uint16


def test_linked_finding_has_one_form_and_is_stored_in_both_views(window_with_gallery, exams):
    session, circles = window_with_gallery.session, {}
    session.worklist.open_paths(sorted(exams.glob("300*")))
    wait_until_idle(window_with_gallery)
    first_finding = None
    for view in (
        analysis for analysis in session.worklist.current_images if analysis.mammogram.header.side == "L"
    ):
        session.worklist.activate_image(view.mammogram)
        wait_until_idle(window_with_gallery)
        circles[view.mammogram.header.view_label] = circle = Circle(
            *find_tissue_point(window_with_gallery, 0.6), 25
        )
        session.annotation_editor.add_region(circle)
        if first_finding:
            session.annotation_editor.link_finding(first_finding)
        else:
            session.annotation_editor.update_finding(mass_shape="oval")
            first_finding = session.annotation_editor.selected_annotation.finding
        wait_until_idle(window_with_gallery)
    trigger_commands(window_with_gallery, "add case")
    case_dialog = find_dialog(window_with_gallery, CaseDialog)
    (form,) = case_dialog.lesion_forms
    assert "LCC 10 mm" in form.include_checkbox.text() and "LMLO 10 mm" in form.include_checkbox.text()
    select_combo_value(form.pathology_combo, "benign")
    case_dialog.accept_button.click()
    wait_until_idle(window_with_gallery)
    annotated_cases = [
        case
        for case in LibrarySnapshot.open(session.library_manager.personal_library_path).cases
        if case.diagnosis.lesions
    ]
    assert len(annotated_cases) == 2 and len({case.get_finding_key(0) for case in annotated_cases}) == 1
    for case in annotated_cases:
        (lesion,), circle = case.diagnosis.lesions, circles[case.side + case.view]
        assert (lesion.pathology, lesion.mass_shape) == ("benign", "oval")
        assert astuple(lesion.circle) == pytest.approx(astuple(circle), abs=0.5)


def test_open_match_has_thumbnail_window_descriptors_and_related_views(window_with_personal_match):
    matches, details = (
        window_with_personal_match.session.match_browser,
        window_with_personal_match.gallery_panel.match_details,
    )
    match, image = matches.current_match.match, window_with_personal_match.viewer.match_mammogram
    crop = matches.thumbnails.get_thumbnail(match)
    x, y = round(match.circle.x), round(match.circle.y)
    displayed_mean = build_display_lut(image)[
        image.orientation.apply_to_array(image.pixels)[y - 2 : y + 3, x - 2 : x + 3]
    ].mean()
    middle = len(crop.pixels) // 2
    assert image.pixels.dtype == np.uint16
    assert displayed_mean == pytest.approx(
        crop.pixels[middle - 2 : middle + 3, middle - 2 : middle + 3].mean(), abs=6
    )
    assert details.isVisible()
    assert all(
        expected_text in details.text_view.toPlainText()
        for expected_text in ("microlobulated", "IDC", "Core <i>biopsy</i>")
    )

    original_header = image.header
    for button, same_side, same_view in (
        (details.ipsilateral_button, True, False),
        (details.contralateral_button, False, False),
    ):
        button.click()
        wait_until_idle(window_with_personal_match)
        header = window_with_personal_match.viewer.match_mammogram.header
        assert (header.side == original_header.side, header.view == original_header.view) == (
            same_side,
            same_view,
        )
    assert "IDC" not in details.text_view.toPlainText()

    menu = window_with_personal_match.gallery_panel.filter_menu
    menu.aboutToShow.emit()
    assert [action.isChecked() for action in menu.submenus["histology"].actions()] == [True]
    menu.actions()[0].trigger()
    QTest.keyClicks(menu.text_edit, "minnie core")
    QTest.keyClick(menu.text_edit, Qt.Key_Return)
    wait_until_idle(window_with_personal_match)
    assert {match.case.title for match in window_with_personal_match.session.gallery.result.matches} == {
        "Aunt Minnie"
    }


def test_library_stays_open_during_edit_restore_and_removal(window_with_personal_match):
    session, observed_libraries = window_with_personal_match.session, []
    session.library_manager.changed.connect(lambda: observed_libraries.append(session.library))
    digest = session.current_case.digest
    trigger_commands(window_with_personal_match, "edit case")
    case_dialog = find_dialog(window_with_personal_match, CaseDialog)
    select_combo_value(case_dialog.lesion_forms[0].pathology_combo, "high-risk")
    case_dialog.accept_button.click()
    wait_until_idle(window_with_personal_match)
    lesion = session.library_manager.find_case(digest).diagnosis.lesions[0]
    assert (lesion.pathology, lesion.high_risk, lesion.histology) == (None, True, "IDC")
    assert [line.text for line in window_with_personal_match.gallery_panel.card_grid.group_header.lines] == [
        "? High-risk"
    ]

    trigger_commands(window_with_personal_match, "next match", "edit case")
    find_dialog(window_with_personal_match, CaseDialog).restore_button.click()
    wait_until_idle(window_with_personal_match)
    assert session.library_manager.find_case(digest).diagnosis.pathology == "malignant"

    trigger_commands(window_with_personal_match, "next match", "remove case")
    find_dialog(window_with_personal_match, ConfirmationDialog).accept_button.click()
    wait_until_idle(window_with_personal_match)
    assert (
        session.library_manager.find_case(digest) is None
        and observed_libraries
        and None not in observed_libraries
    )


def test_form_input_is_restored_after_failed_save(window_with_gallery):
    library_path = window_with_gallery.session.library_manager.personal_library_path
    library_path.mkdir(parents=True)
    (library_path / "letter.txt").touch()
    trigger_commands(window_with_gallery, "add case")
    find_dialog(window_with_gallery, CaseDialog).note_edit.setPlainText("A long note")
    find_dialog(window_with_gallery, CaseDialog).accept_button.click()
    wait_until_idle(window_with_gallery)
    assert "My cases" in window_with_gallery.error_banner.text
    (library_path / "letter.txt").unlink()
    find_dialog(window_with_gallery, CaseDialog).accept_button.click()
    wait_until_idle(window_with_gallery)
    assert [case.diagnosis.note for case in LibrarySnapshot.open(library_path).cases] == ["A long note"]


@pytest.fixture
def release_0_1_0_library(window, demo_images, model, tmp_path):
    """Open a copy of a release 0.1.0 library, whose cases are named after files; return its path."""
    fixture = Path(__file__).parents[1] / "library" / "release_0_1_0" / "library"
    path = shutil.copytree(fixture, tmp_path / "Dr Jones")
    window.session.open_initial_inputs([demo_images[0]], library_path=path)
    wait_for_gallery(window)
    wait_until_idle(window)
    return path


def test_export_omits_private_case_text_by_default(
    window, release_0_1_0_library, answer_dialog, tmp_path, monkeypatch
):
    case = next(case for case in window.session.library.cases if case.name == "IM0002")
    editing.update_labels(
        release_0_1_0_library, case.digest, replace(case.diagnosis, note="Neighbour"), title="Roe"
    )
    window.session.library_manager.open_library(release_0_1_0_library)
    wait_until_idle(window)
    trigger_commands(window, "whole", "far")
    painted_text, paint_line, write = [], cards.paint_card_line, pdf_export._PageLayout.write_paragraphs
    monkeypatch.setattr(
        cards,
        "paint_card_line",
        lambda *arguments: painted_text.append(arguments[1].text) or paint_line(*arguments),
    )
    monkeypatch.setattr(
        pdf_export._PageLayout,
        "write_paragraphs",
        lambda pdf_page, lines, size: painted_text.extend(lines) or write(pdf_page, lines, size=size),
    )
    window.hide()  # Record only the cards painted for the export.
    for include_details in (False, True):
        pdf_page = answer_dialog(tmp_path / f"{include_details}.pdf")
        trigger_commands(window, "pdf")
        wait_until(pdf_page.exists)
        table = answer_dialog(tmp_path / "lookup.csv")
        trigger_commands(window, "csv", "export details")
        for text in (" ".join(painted_text), table.read_text(encoding="utf-8")):
            assert [word in text for word in ("Roe", "Jones", "IM0003")] == [include_details] * 3
            assert "Neighbour" not in text and "pixel size is not known" in text
            assert include_details or "cases.csv" not in text


def test_identifier_review_removes_release_0_1_0_names_and_columns(window, release_0_1_0_library):
    assert any(
        line.text.startswith("~")
        for cell in window.gallery_panel.card_grid.cells.values()
        for line in cell.card.lines
    )
    trigger_commands(window, "review")
    review = find_dialog(window, IdentifierReviewDialog)
    assert "IM0002" in review.names_view.toPlainText() and review.column_checkboxes
    review.accept_button.click()
    wait_until_idle(window)
    assert "IM000" not in repr(window.session.library.cases)
    trigger_commands(window, "review")
    assert "no file names" in find_dialog(window, QMessageBox).text()


def test_saved_outline_updates_case_browser_and_reopened_case(window, demo_images, writable_library):
    session = window.session
    session.open_initial_inputs([demo_images[0]], library_path=writable_library)
    wait_for_gallery(window)
    library = session.library
    case = next(case for case in library.cases if library.read_anatomy(case).pectoral.any())
    window.case_controller.open_case(case)
    wait_until_idle(window)
    assert not window.menus.actions["save outlines"].isEnabled()
    trigger_commands(window, "browse")
    keys = {image.key for image in window.case_controller.browser_dialog.model.cases}
    trigger_commands(window, "no pectoral", "save outlines")
    find_dialog(window, ConfirmationDialog).accept_button.click()
    wait_until_idle(window)
    assert not session.library.read_anatomy(case).pectoral.any()
    assert len({image.key for image in window.case_controller.browser_dialog.model.cases} - keys) == 1

    trigger_commands(window, "undo", "close")
    window.case_controller.open_case(session.library_manager.find_case(case.digest))
    wait_until_idle(window)
    assert (
        session.active_image.user_settings.pectoral_edge is None
        and not session.active_image.segmentation.pectoral.mask.any()
    )


def test_crop_width_follows_roi_size(window_with_gallery):
    window_with_gallery.session.search.select_roi(find_tissue_point(window_with_gallery, 0.6), 15)
    wait_until_idle(window_with_gallery)
    assert 12 <= window_with_gallery.gallery_panel.card_grid.thumbnails.width_mm <= 18


@pytest.mark.parametrize(("metal", "side"), [(240, 12), (255, 50)])
def test_gray_range_ignores_metal_marker(metal, side):
    tissue = np.random.default_rng(0).normal(100, 12, (120, 120)).astype(np.uint8)
    with_marker = tissue.copy()
    with_marker[:side, :side] = metal
    assert compute_tissue_gray_range(with_marker) == pytest.approx(compute_tissue_gray_range(tissue), abs=22)


@given(st.builds(Orientation, *[st.booleans()] * 3), st.integers(0, 99), st.integers(0, 99), st.booleans())
def test_thumbnail_centers_single_pixel_calcification_and_blanks_background(orientation, x, y, inverted):
    pixels = np.full((100, 100), 2000, np.uint16)
    pixels[y, x] = 100 if inverted else 4000
    image = Mammogram(
        ImageHeader(""),
        pixels,
        orientation,
        grayscale=GrayscaleTransform((VoiWindow("", 2048, 4096),), is_inverted=inverted),
    )
    grid, gray_range = Grid((100, 100), (25, 25), orientation), (100, 200)
    circle = Circle(*grid.point_to_working((x, y)), 2)

    def render_thumbnail(breast):
        patch = ImagePatch.from_mammogram(image, grid, np.full(grid.shape, breast))
        return patch.render_thumbnail(CropBox.from_circle(circle, 16), 64, gray_range, (circle,), mirror=True)

    thumbnail = render_thumbnail(True)
    ((row, column),) = np.argwhere(thumbnail.pixels == 255)
    assert (thumbnail.circles[0].x, thumbnail.circles[0].y) == pytest.approx(
        ((column + 0.5) / 64, (row + 0.5) / 64)
    )
    assert build_display_lut(image, fit_voi_window(image, gray_range))[2000] in thumbnail.pixels
    assert not render_thumbnail(False).pixels.any()
