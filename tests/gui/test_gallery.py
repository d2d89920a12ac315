"""Test the gallery of similar cases."""

import csv
import threading
from dataclasses import replace

import numpy as np
import pytest
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QImage, QPainter
from PySide6.QtTest import QTest

from mammoview import api
from mammoview.evaluation import cross_validation, method_evaluation
from mammoview.gui import pdf_export
from mammoview.gui.panels.card_grid import GAP_PX
from mammoview.gui.panels.cards import paint_thumbnail
from mammoview.gui.viewer.candidate_overlay import compute_label_positions
from mammoview.gui.viewer.segmentation_overlay import to_qtransform
from mammoview.search.library import Library
from mammoview.session import formatting
from mammoview.values import WORKING_SPACING_MM
from mammoview.values.geometry import Circle
from mammoview.values.search import RoiCandidate, Score
from tests.gui.driver import (
    click_image,
    find_tissue_center,
    find_tissue_point,
    get_active_pane,
    show_window,
    trigger_commands,
    wait_for_gallery,
    wait_until,
    wait_until_idle,
)


def get_card_texts(window):
    """Return the lower-case text and tooltip of each card, in grid order."""
    cards = window.gallery_panel.card_grid
    return [
        " ".join([*(line.text for line in cell.card.lines), cards.item(*cell_position).toolTip()]).lower()
        for cell_position, cell in sorted(cards.cells.items())
    ]


@pytest.fixture
def search_gate(monkeypatch):
    """Yield an event that blocks the next search, which ignores cancellation, until it is set."""
    lookup, gate = Library.find_similar_cases, threading.Event()
    gate.entered = False

    def search_when_released(library, image, segmentation, options, progress):
        if not gate.entered:
            gate.entered = True
            gate.wait(30)
        return lookup(library, image, segmentation, options)

    monkeypatch.setattr(Library, "find_similar_cases", search_when_released)
    yield gate
    gate.set()


def test_mdb010_shows_overlays_and_fifteen_nearest_cases(window, mias, mias_library):
    window.session.open_initial_inputs([mias / "mdb010.pgm"], library_path=mias_library)
    wait_for_gallery(window)
    trigger_commands(window, "nearest first", "far")
    overlay = get_active_pane(window).view.overlay
    segmentation = overlay.segmentation
    assert (
        segmentation.breast.mask.any() and segmentation.pectoral.mask.any() and segmentation.region.mask.any()
    )
    assert 1 <= len(overlay.candidates) <= 3
    matches = window.session.match_browser.grouped_matches.matches
    assert (
        len(matches) == 15
        and len(window.gallery_panel.card_grid.cells) == 15
        and window.gallery_panel.card_grid.isVisible()
    )
    assert not {"mdb009", "mdb010"} & {match.case.name for match in matches}
    for match, text in zip(matches, get_card_texts(window), strict=True):
        expected_texts = (
            match.case.name,
            match.pathology,
            match.case.diagnosis.density,
            match.closeness,
            "mini-mias",
        )
        assert all(expected_text in text for expected_text in expected_texts)
    window.menus.actions["hang pair"].trigger()
    assert [pane.view.mammogram.header.name for pane in window.viewer.panes] == ["mdb010", "mdb009"]


def test_first_candidate_is_searched_and_number_key_selects_another(window_with_gallery):
    candidates = window_with_gallery.session.active_image.candidates
    for index in (0, 1):
        assert window_with_gallery.session.gallery.request.segmentation.region.seed == candidates[index].seed
        assert [button.isChecked() for button in window_with_gallery.gallery_panel.candidate_buttons] == [
            button_index == index for button_index in range(3)
        ]
        QTest.keyClick(get_active_pane(window_with_gallery), Qt.Key_2)
        wait_until_idle(window_with_gallery)


def test_crops_share_scale_and_synthetic_cases_are_labeled(window_with_gallery):
    cards, widths = window_with_gallery.gallery_panel.card_grid, []
    for zoom in ("closer crops", "wider crops", "wider crops"):
        trigger_commands(window_with_gallery, zoom)
        crops = cards.thumbnails
        first_row = [
            (crops.get_thumbnail(cell.match), cell.match.circle)
            for (row, _), cell in cards.cells.items()
            if row == 0
        ]
        for crop, circle in ((crops.query_thumbnail, crops.gallery.result.region), *first_row):
            (thumbnail_circle,) = crop.circles
            bar = crop.scale_bar
            width_mm = bar.length_mm / bar.width_fraction if bar else crops.width_mm
            assert thumbnail_circle.radius * width_mm == pytest.approx(circle.radius * WORKING_SPACING_MM)
            assert (thumbnail_circle.x, thumbnail_circle.y) == pytest.approx((0.5, 0.5), abs=0.015)
            assert crop.pixels.shape == (cards.columnWidth(0) - 2 * GAP_PX,) * 2
        assert (
            f"crops of ~{crops.width_mm:.0f} mm"
            in window_with_gallery.gallery_panel.query_preview.card.lines[1].text
        )
        widths.append(crops.width_mm)
    assert widths[2] == pytest.approx(2 * widths[0], rel=0.02)
    assert (
        window_with_gallery.gallery_panel.query_preview._thumbnail_area.width()
        == cards.columnWidth(0) - 2 * GAP_PX
    )
    assert all("synthetic" in text for text in get_card_texts(window_with_gallery))
    assert "Synthetic" not in " ".join(window_with_gallery.gallery_panel.query_preview.card.description)


@pytest.mark.slow
def test_small_query_shows_large_matches_whole_with_scale_bar(window_with_gallery):
    window_with_gallery.session.search.select_roi(find_tissue_point(window_with_gallery, 0.6), 12)
    wait_until_idle(window_with_gallery)
    cards = window_with_gallery.gallery_panel.card_grid
    thumbnails, fitted_count = cards.thumbnails, 0
    assert thumbnails.query_thumbnail.scale_bar.length_mm == 5
    for cell in (cell for (row, _), cell in cards.cells.items() if row == 0):
        thumbnail = thumbnails.get_thumbnail(cell.match)
        assert thumbnail.circles[0].radius < 0.39
        width_mm = cell.match.circle.radius * WORKING_SPACING_MM / thumbnail.circles[0].radius
        assert (thumbnail.scale_bar is None) == (width_mm == pytest.approx(thumbnails.width_mm))
        if thumbnail.scale_bar:
            fitted_count += 1
            image = QImage(200, 200, QImage.Format.Format_Grayscale8)
            black_thumbnail = replace(thumbnail, pixels=np.zeros_like(thumbnail.pixels), circles=())
            with QPainter(image) as painter:
                paint_thumbnail(painter, cell.card, black_thumbnail, QRectF(image.rect()))
            is_bright = np.frombuffer(image.constBits(), np.uint8).reshape(200, 200) > 127
            bar_length_px = max(len(run) for row in is_bright for run in row.tobytes().split(b"\0"))
            assert bar_length_px == pytest.approx(200 * thumbnail.scale_bar.length_mm / width_mm, abs=1)
    assert fitted_count


def test_groups_by_diagnosis_and_renders_only_visible_cards(window_with_gallery):
    trigger_commands(window_with_gallery, "far")
    gallery, cards = window_with_gallery.session.gallery, window_with_gallery.gallery_panel.card_grid
    nearest = [cards.cells[0, column].match for column in range(3)]
    assert {match.pathology for match in nearest} == {"malignant", "benign", "normal"}
    assert nearest == sorted(nearest, key=lambda match: match.distance)
    assert [line.text[2:].lower() for line in cards.group_header.lines] == [
        match.pathology for match in nearest
    ]
    for (row, column), cell in cards.cells.items():
        assert cell.match == gallery.result.by_diagnosis[nearest[column].pathology][row]
        assert cell.match.closeness in cell.card.lines[0].text

    last = cards.cells[max(cards.cells)].match
    assert cards.thumbnails.get_thumbnail(last) is None
    cards.scrollToBottom()
    wait_until_idle(window_with_gallery)
    assert cards.thumbnails.get_thumbnail(last)


def test_nearest_first_order_is_applied_and_saved(window_with_gallery, tmp_path):
    trigger_commands(window_with_gallery, "nearest first", "far")
    cards = window_with_gallery.gallery_panel.card_grid
    assert (
        tuple(cell.match for _, cell in sorted(cards.cells.items()))
        == window_with_gallery.session.gallery.result.matches
    )
    assert not cards.group_header.isVisible()
    with show_window(tmp_path / "home") as new_window:
        assert new_window.menus.actions["nearest first"].isChecked()


def test_match_opens_beside_query_and_keys_step_through_matches(window_with_gallery):
    trigger_commands(window_with_gallery, "far")
    cards, matches = (
        window_with_gallery.gallery_panel.card_grid,
        window_with_gallery.session.match_browser.grouped_matches.matches,
    )
    QTest.mouseClick(cards.viewport(), Qt.LeftButton, pos=cards.visualItemRect(cards.item(0, 1)).center())
    wait_until_idle(window_with_gallery)
    assert (
        len(window_with_gallery.viewer.panes) == 2
        and window_with_gallery.viewer.match_mammogram.digest == matches[1].case.digest
    )
    for key, index in ((Qt.Key_N, 2), (Qt.Key_B, 1), (Qt.Key_B, 0), (Qt.Key_B, len(matches) - 1)):
        QTest.keyClick(cards, key)
        wait_until_idle(window_with_gallery)
        assert window_with_gallery.viewer.match_mammogram.digest == matches[index].case.digest
        assert cards.cells[cards.currentRow(), cards.currentColumn()].match == matches[index]
    trigger_commands(window_with_gallery, "candidate 2")
    assert window_with_gallery.viewer.match_mammogram is None


def test_candidate_circle_is_the_query_region(window, demo_images, demo_library, monkeypatch):
    def detect_circles(library, image, segmentation, progress):
        seeds = [find_tissue_center(segmentation.anatomy, fraction) for fraction in (0.4, 0.7)]
        return tuple(RoiCandidate(seed, 30.0, Circle(*seed, 30.0)) for seed in seeds)

    monkeypatch.setattr(Library, "detect_candidates", detect_circles)
    window.session.open_initial_inputs([demo_images[0]], library_path=demo_library)
    wait_for_gallery(window)
    pane, (first, second) = get_active_pane(window), window.session.active_image.candidates
    assert window.session.gallery.result.region == first.circle
    answer = api.query(window.session.library, demo_images[0])
    assert answer.matches == window.session.gallery.result.matches and answer.region == answer.suggestions[0]
    label_positions = compute_label_positions(
        pane.view, to_qtransform(pane.view.working_to_screen, 1), QRectF(pane.rect())
    )
    QTest.mouseClick(pane, Qt.LeftButton, pos=label_positions[1].toPoint())
    wait_until_idle(window)
    assert (
        window.session.gallery.result.region == second.circle
        and window.gallery_panel.candidate_buttons[1].isChecked()
    )


def test_evaluation_label_describes_auc_without_numbers(window, demo_images, demo_library, monkeypatch):
    evaluate_method = method_evaluation.evaluate_method
    scores = {"lesion_auc": Score(0.87, 0.8, 0.93, 0.5, 60), "cancer_auc": Score(0.62, 0.45, 0.75, 0.5, 30)}
    monkeypatch.setattr(
        method_evaluation,
        "evaluate_method",
        lambda *arguments, **keywords: replace(evaluate_method(*arguments, **keywords), **scores),
    )
    window.session.open_initial_inputs([demo_images[0]], library_path=demo_library)
    wait_until(lambda: window.session.library_evaluator.evaluation)
    line = window.selection_panel.auc_label
    assert "lesions from normal tissue well, and malignant from benign unreliably" in line.text()
    assert not any(map(str.isdigit, line.text()))
    assert "AUC 0.87" in line.toolTip() and "precision" in line.toolTip()


def test_evaluation_label_reports_excluded_training_patients(window_with_gallery, monkeypatch):
    assert "trained" not in window_with_gallery.selection_panel.auc_label.text()
    monkeypatch.setattr(cross_validation, "find_model_training_cases", lambda *_: np.arange(2))
    window_with_gallery.session.library_evaluator.retry_evaluation()
    wait_until_idle(window_with_gallery)
    assert (
        "2 images of patients who trained the image model"
        in window_with_gallery.selection_panel.auc_label.text()
    )


def test_quality_warnings_appear_in_gallery_and_csv(window_with_gallery, answer_dialog, tmp_path):
    warnings = window_with_gallery.session.gallery.result.quality_warnings
    table = answer_dialog(tmp_path / "lookup.csv")
    trigger_commands(window_with_gallery, "csv")
    assert any("pixel size is not known" in warning for warning in warnings)
    for text in (window_with_gallery.gallery_panel.notes_label.text(), table.read_text(encoding="utf-8-sig")):
        assert all(warning in text for warning in warnings)


def test_stale_result_is_discarded_after_image_change(window_with_gallery, demo_images, search_gate):
    gallery_paths = []
    window_with_gallery.session.search.gallery_changed.connect(
        lambda: (
            window_with_gallery.session.gallery
            and gallery_paths.append(window_with_gallery.session.gallery.request.image.header.path)
        )
    )
    window_with_gallery.menus.actions["candidate 2"].trigger()
    wait_until(lambda: search_gate.entered)
    window_with_gallery.session.worklist.open_paths([demo_images[1]])
    wait_until(lambda: window_with_gallery.viewer.active_mammogram.header.path == demo_images[1])
    assert not window_with_gallery.gallery_panel.card_grid.cells
    search_gate.set()
    wait_until_idle(window_with_gallery)
    assert gallery_paths == [demo_images[1]]


def test_slow_search_can_be_cancelled_and_retried(window_with_gallery, search_gate):
    window_with_gallery.menus.actions["candidate 2"].trigger()
    wait_until(lambda: search_gate.entered and window_with_gallery.status_bar.cancel_button.isVisible())
    window_with_gallery.status_bar.cancel_button.click()
    search_gate.set()
    wait_until_idle(window_with_gallery)
    assert (
        window_with_gallery.session.gallery is None
        and "cancelled" in window_with_gallery.gallery_panel.status_label.text()
    )
    window_with_gallery.gallery_panel.retry_button.click()
    wait_for_gallery(window_with_gallery)


def test_method_change_restarts_fit_but_roi_change_does_not(window_with_gallery, monkeypatch):
    lookup, fitted, fits = Library.find_similar_cases, threading.Event(), []

    def search_after_fit(library, image, segmentation, options, progress):
        fits.append("begun")
        while not fitted.wait(0.002):
            progress("Fitting", 0, 1)
        fits.append("finished")
        return lookup(library, image, segmentation)

    monkeypatch.setattr(Library, "find_similar_cases", search_after_fit)
    window_with_gallery.session.search.set_options(k=5)
    wait_until(lambda: fits)
    window_with_gallery.session.search.set_options(method="none")
    wait_until(lambda: len(fits) == 2)
    window_with_gallery.menus.actions["candidate 2"].trigger()
    wait_until(lambda: window_with_gallery.session.active_image.is_up_to_date)
    fitted.set()
    wait_for_gallery(window_with_gallery)
    assert fits == ["begun", "begun", "finished", "begun", "finished"]
    assert (
        window_with_gallery.session.gallery.request.segmentation
        is window_with_gallery.session.active_image.segmentation
    )


def test_normal_matches_carry_a_warning(window_with_gallery, answer_dialog, tmp_path):
    table = answer_dialog(tmp_path / "lookup.csv")
    for pathology in ("malignant", "normal"):
        window_with_gallery.session.search.set_options(pathologies=frozenset([pathology]))
        wait_until_idle(window_with_gallery)
        trigger_commands(window_with_gallery, "far", "csv")
        assert ("not rule out" in window_with_gallery.gallery_panel.notes_label.text()) == (
            pathology == "normal"
        )
        assert ("not rule out" in table.read_text(encoding="utf-8")) == (pathology == "normal")
    trigger_commands(window_with_gallery, "hide diagnoses")
    assert "normal" not in window_with_gallery.gallery_panel.notes_label.text()


def test_filters_narrow_the_gallery(window_with_gallery):
    menu = window_with_gallery.gallery_panel.filter_menu
    menu.aboutToShow.emit()
    next(
        action for action in menu.submenus["pathologies"].actions() if action.text() == "Malignant"
    ).trigger()
    wait_until_idle(window_with_gallery)
    assert {match.pathology for match in window_with_gallery.session.gallery.result.matches} == {"malignant"}
    assert window_with_gallery.gallery_panel.filter_button.text() == "Filter (1)"
    assert (
        "filter leaves out every benign and normal case"
        in window_with_gallery.gallery_panel.notes_label.text()
    )
    menu.actions()[0].trigger()
    wait_until_idle(window_with_gallery)
    assert len({match.pathology for match in window_with_gallery.session.gallery.result.matches}) > 1


@pytest.mark.parametrize("mode", ["region", "whole"])
def test_hide_diagnoses_removes_them_from_gallery_and_csv(window_with_gallery, mode, answer_dialog, tmp_path):
    window_with_gallery.session.search.set_options(pathologies=frozenset(["malignant", "normal"]))
    table = answer_dialog(tmp_path / "lookup.csv")
    trigger_commands(window_with_gallery, mode, "far", "next match", "hide diagnoses", "next match", "csv")
    grid, match, gallery = (
        window_with_gallery.gallery_panel.card_grid,
        window_with_gallery.viewer.panes[1].view,
        window_with_gallery.session.gallery,
    )
    texts = (
        *get_card_texts(window_with_gallery),
        match.caption,
        window_with_gallery.gallery_panel.notes_label.text(),
        table.read_text(encoding="utf-8"),
    )
    visible_text = " ".join(texts).lower()
    assert not any(
        word in visible_text for word in ("benign", "malignant", "normal", "spiculated", "normal tissue")
    )
    assert tuple(cell.match for _, cell in sorted(grid.cells.items())) == gallery.result.matches
    assert (
        not grid.group_header.isVisible()
        and not window_with_gallery.menus.actions["by diagnosis"].isEnabled()
    )
    ((thumbnail_circle, _),) = {(cell.card.circle_color, cell.card.is_dashed) for cell in grid.cells.values()}
    assert (grid.thumbnails.width_mm is None) == (thumbnail_circle is None) == (mode == "whole")


def test_all_far_matches_show_message_and_one_card_per_diagnosis(window_with_gallery, monkeypatch):
    def set_far(matches):
        return tuple(replace(match, closeness="far") for match in matches)

    def set_all_far(result):
        groups = {pathology: set_far(matches) for pathology, matches in result.by_diagnosis.items()}
        return replace(
            result, matches=set_far(result.matches), by_diagnosis=groups, notes=("<b>Few</b> cases.",)
        )

    lookup = Library.find_similar_cases
    monkeypatch.setattr(
        Library,
        "find_similar_cases",
        lambda *arguments, **keywords: set_all_far(lookup(*arguments, **keywords)),
    )
    trigger_commands(window_with_gallery, "again")
    assert window_with_gallery.gallery_panel.notes_label.text().endswith(
        f"{formatting.NO_CLOSE_MATCH_MESSAGE}\n<b>Few</b> cases."
    )
    assert len(window_with_gallery.gallery_panel.card_grid.cells) == 3
    trigger_commands(window_with_gallery, "nearest first")
    assert not window_with_gallery.gallery_panel.card_grid.cells
    window_with_gallery.gallery_panel.far_matches_button.click()
    assert len(window_with_gallery.gallery_panel.card_grid.cells) == 15


def test_display_settings_do_not_change_matches(window_with_gallery):
    before = window_with_gallery.session.gallery.result
    trigger_commands(window_with_gallery, "invert", "brighter", "harder", "pixels", "again")
    assert window_with_gallery.session.gallery.result == before


def test_exports_include_patient_details_only_on_request(
    window_with_gallery, exams, answer_dialog, tmp_path, monkeypatch
):
    written_lines, write = [], pdf_export._PageLayout.write_paragraphs
    monkeypatch.setattr(
        pdf_export._PageLayout,
        "write_paragraphs",
        lambda page, lines, size: written_lines.extend(lines) or write(page, lines, size=size),
    )
    window_with_gallery.session.worklist.open_paths([exams / "302LMLO.dcm"])
    wait_until_idle(window_with_gallery)
    trigger_commands(window_with_gallery, "far")
    for include_details in (False, True):
        table = answer_dialog(tmp_path / "lookup.csv")
        trigger_commands(window_with_gallery, "csv")
        page = answer_dialog(tmp_path / f"{include_details}.pdf")
        trigger_commands(window_with_gallery, "pdf")
        wait_until(page.exists)
        trigger_commands(window_with_gallery, "export details")
        text = table.read_text(encoding="utf-8-sig")
        for export in (text, " ".join(written_lines)):
            assert all((detail in export) == include_details for detail in ("Berg", "2023-06-01", "302LMLO"))
            assert all(
                expected_text in export
                for expected_text in (formatting.RESEARCH_DISCLAIMER, "not real patients", "default preset")
            )
        rows = list(csv.DictReader(text.splitlines()))
        groups = window_with_gallery.session.match_browser.grouped_matches.groups
        assert [(row["group"], row["case"]) for row in rows] == [
            (group.title, match.case.caption) for group in groups for match in group.matches
        ]
        assert page.read_bytes().startswith(b"%PDF") and page.read_bytes().count(b"/Subtype /Image") > len(
            rows
        )


def test_failed_export_reports_file_name(window_with_gallery, answer_dialog, tmp_path):
    answer_dialog(tmp_path / "absent" / "lookup.pdf")
    trigger_commands(window_with_gallery, "pdf")
    wait_until(lambda: window_with_gallery.error_banner.text)
    assert "lookup.pdf" in window_with_gallery.error_banner.text


def test_click_in_whole_image_mode_switches_to_region_search(window_with_gallery):
    trigger_commands(window_with_gallery, "whole")
    click_image(window_with_gallery, find_tissue_point(window_with_gallery, 0.7))
    wait_until_idle(window_with_gallery)
    assert (
        window_with_gallery.session.gallery.result.region
        and window_with_gallery.menus.actions["region"].isChecked()
    )
