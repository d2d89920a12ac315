"""Test opening library cases and practice rounds in the real window."""

import json
import os
from random import Random

import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractButton, QLabel, QListWidget, QWidget

from mammoview.gui.dialogs.prompts import ConfirmationDialog, NameDialog
from mammoview.gui.dialogs.teaching import QuizResultsDialog, QuizSetupDialog
from mammoview.gui.viewer.text_overlay import format_upper_corner
from mammoview.session.teaching.case_sampling import CaseCriteria
from mammoview.values.annotations import AnnotationKind
from tests.gui.driver import (
    click_image,
    find_dialog,
    find_tissue_center,
    get_active_pane,
    select_combo_value,
    trigger_commands,
    wait_until_idle,
)


def click_row(view, row):
    QTest.mouseClick(view.viewport(), Qt.LeftButton, pos=view.visualRect(view.model().index(row, 0)).center())


def press_key(window, key):
    QTest.keyClick(get_active_pane(window), key)
    wait_until_idle(window)


def get_visible_text(window):
    texts = [window.windowTitle()]
    for widget in window.findChildren(QWidget):
        if widget.isVisible():
            texts += [widget.toolTip(), widget.accessibleName()]
            if isinstance(widget, QLabel | QAbstractButton):
                texts.append(widget.text())
            elif isinstance(widget, QListWidget):
                texts += [widget.item(row).text() for row in range(widget.count())]
    texts += [
        line for pane in window.viewer.panes for line in format_upper_corner(pane.view, window.viewer.options)
    ]
    return "\n".join(texts)


def activate_image(window, image):
    window.session.worklist.activate_image(image.mammogram)
    wait_until_idle(window)


def assert_query_region_matches(window, lesion):
    region, circle = window.session.gallery.result.region, lesion.circle
    assert (region.x, region.y, region.radius) == pytest.approx((circle.x, circle.y, circle.radius), abs=0.01)


def test_case_opens_with_diagnosis_and_paging_follows_browser_filter(window_with_gallery):
    session = window_with_gallery.session
    assert window_with_gallery.docks.panels["case panel"].isHidden()
    trigger_commands(window_with_gallery, "browse")
    browser = window_with_gallery.case_controller.browser_dialog
    browser.search_edit.setText("malignant")
    wait_until_idle(window_with_gallery)
    listed_cases = [image.case for image in browser.model.cases]
    click_row(browser.view, 0)
    wait_until_idle(window_with_gallery)
    window_with_gallery.activateWindow()
    wait_until_idle(window_with_gallery)
    for case in list({case.exam: case for case in reversed(listed_cases)}.values())[::-1][:2]:
        assert (
            session.active_image.mammogram.digest == case.digest
            and len(window_with_gallery.viewer.panes) == 2
        )
        assert_query_region_matches(window_with_gallery, case.diagnosis.index_lesion)
        assert len(get_active_pane(window_with_gallery).view.overlay.known_lesions) == len(
            case.diagnosis.lesions
        )
        lesions = window_with_gallery.case_panel.lesion_list
        assert lesions.viewport().rect().contains(lesions.visualItemRect(lesions.item(0)))
        assert (
            window_with_gallery.docks.is_panel_raised("case panel")
            and "Malignant" in window_with_gallery.case_panel.diagnosis_label.text()
        )
        assert (
            case.diagnosis.note in window_with_gallery.case_panel.note_label.text()
            and not session.active_image.candidates
        )
        assert all(match.case.patient != case.patient for match in session.gallery.result.matches)
        press_key(window_with_gallery, Qt.Key_PageDown)
    trigger_commands(window_with_gallery, "hide diagnoses")
    assert (
        not get_active_pane(window_with_gallery).view.overlay.known_lesions
        and not window_with_gallery.case_panel.note_label.text()
    )
    trigger_commands(window_with_gallery, "close")
    assert window_with_gallery.docks.panels["case panel"].isHidden()


def test_undo_restores_stored_segmentation(window_with_gallery):
    session = window_with_gallery.session
    window_with_gallery.case_controller.open_case(session.library.cases[0])
    wait_until_idle(window_with_gallery)
    stored = session.active_image.segmentation
    for change in ({"pectoral_edge": ()}, {"breast_threshold": stored.breast.threshold.value + 5}):
        session.search.update_settings(**change)
        wait_until_idle(window_with_gallery)
        assert session.active_image.segmentation.anatomy is not stored.anatomy
        trigger_commands(window_with_gallery, "undo")
        assert session.active_image.segmentation.anatomy is stored.anatomy


@pytest.mark.parametrize("size", [(1366, 768), (1024, 1280)])
def test_round_is_blinded_graded_saved_and_followed_by_similar_cases(window_with_gallery, size):
    session, teaching, panel = (
        window_with_gallery.session,
        window_with_gallery.session.teaching,
        window_with_gallery.case_panel,
    )
    window_with_gallery.resize(*size)
    trigger_commands(window_with_gallery, "layout", "practise")
    teaching.rng = Random(0)
    setup_dialog = find_dialog(window_with_gallery, QuizSetupDialog)
    select_combo_value(setup_dialog.pathology_combo, "malignant")
    setup_dialog.count_spin_box.setValue(3)
    wait_until_idle(window_with_gallery)
    setup_dialog.accept_button.click()
    wait_until_idle(window_with_gallery)
    first_round, abnormal_count = teaching.current_round, 0
    for _ in range(3):
        images = session.worklist.library_exam.images
        assert session.active_image.mammogram is images[0].mammogram and session.gallery is None
        assert not any(image.case.caption in get_visible_text(window_with_gallery) for image in images)
        assert not (panel.diagnosis_label.text() or panel.note_label.text() or panel.lesion_list.count())
        for name in ("commit", "browse", "masks", "csv", "edit case", "add case", "next step", "candidate 1"):
            assert not window_with_gallery.menus.actions[name].isEnabled(), name
        QTest.keyClick(get_active_pane(window_with_gallery), Qt.Key_Return, Qt.ControlModifier)
        assert not teaching.learner_annotations
        abnormal_image = next((image for image in images if image.initial_roi), None)
        abnormal_count += bool(abnormal_image)
        if abnormal_image and abnormal_count == 1:
            activate_image(window_with_gallery, abnormal_image)
            click_image(window_with_gallery, (abnormal_image.initial_roi.x, abnormal_image.initial_roi.y))
            select_combo_value(panel.answer_form.category_combo, "5")
        elif abnormal_image:
            panel.answer_form.normal_checkbox.click()
        else:
            panel.answer_form.normal_checkbox.click()
            click_image(window_with_gallery, find_tissue_center(images[0].segmentation.anatomy, 0.5))
            assert not (panel.answer_form.normal_checkbox.isChecked() or teaching.can_commit)
            select_combo_value(panel.answer_form.finding_combo, "calcification")
            select_combo_value(panel.answer_form.category_combo, "0")
        wait_until_idle(window_with_gallery)
        for overlay in (pane.view.overlay for pane in window_with_gallery.viewer.panes):
            assert not (overlay.segmentation or overlay.candidates or overlay.known_lesions)
        assert session.gallery is None and window_with_gallery.docks.is_panel_raised("case panel")
        trigger_commands(window_with_gallery, "commit")
        assert session.gallery and images[0].case.caption in get_visible_text(window_with_gallery)
        assert not panel.lesion_list.verticalScrollBar().maximum()
        assert bool(get_active_pane(window_with_gallery).view.overlay.known_lesions) == bool(abnormal_image)
        trigger_commands(window_with_gallery, "next study")

    assert abnormal_count == 2 and first_round.is_finished and window_with_gallery.size().toTuple() == size
    for expected_text in ("Found 1 of", "1 false positive.", "1 of 2 malignant", "1 of 1 normal"):
        assert expected_text in panel.results_panel.score_label.text()
    click_row(panel.results_panel.miss_list, 0)
    wait_until_idle(window_with_gallery)
    assert_query_region_matches(window_with_gallery, first_round.missed_lesions[0][1].lesion)
    assert not list(window_with_gallery.preferences.annotations_directory.glob("*"))

    panel.results_panel.similar_cases_button.click()
    wait_until_idle(window_with_gallery)
    previous_exams, new_exams = (
        {question.case.exam_key for question in quiz_round.questions}
        for quiz_round in (first_round, teaching.current_round)
    )
    assert len(new_exams) >= 2 and not previous_exams & new_exams and session.worklist.is_blinded

    file = window_with_gallery.preferences.teaching_results_path
    assert json.loads(file.read_text())["version"] == 2
    assert os.name != "posix" or file.stat().st_mode & 0o077 == 0
    trigger_commands(window_with_gallery, "practice results")
    results = find_dialog(window_with_gallery, QuizResultsDialog)
    assert "3 cases. Found 1 of" in results.item_list.item(0).text()
    results.item_list.selectAll()
    results.delete_button.click()
    find_dialog(window_with_gallery, ConfirmationDialog).accept_button.click()
    assert not file.exists()


def test_round_from_named_list_hides_and_preserves_saved_annotations(window_with_gallery):
    session = window_with_gallery.session
    case = next(case for case in session.library.cases if case.diagnosis.lesions)
    window_with_gallery.case_controller.open_case(case)
    wait_until_idle(window_with_gallery)
    session.annotation_editor.add_annotation(AnnotationKind.TEXT, ((100, 100),), "the cancer is here")
    (saved,) = window_with_gallery.preferences.annotations_directory.glob("*.json")
    before = saved.read_bytes()
    trigger_commands(window_with_gallery, "browse")
    window_with_gallery.case_controller.browser_dialog.search_edit.setText(case.caption)
    assert not window_with_gallery.case_controller.browser_dialog.save_list_button.isEnabled()
    wait_until_idle(window_with_gallery)
    window_with_gallery.case_controller.browser_dialog.save_list_button.click()
    name_dialog = find_dialog(window_with_gallery, NameDialog)
    name_dialog.name_edit.setText("Monday")
    name_dialog.accept_button.click()
    trigger_commands(window_with_gallery, "practise")
    setup_dialog = find_dialog(window_with_gallery, QuizSetupDialog)
    select_combo_value(setup_dialog.list_combo, "Monday")
    select_combo_value(setup_dialog.normal_fraction_combo, 0.0)
    wait_until_idle(window_with_gallery)
    setup_dialog.accept_button.click()
    wait_until_idle(window_with_gallery)
    assert [question.case.case for question in session.teaching.current_round.questions] == [case]
    assert not window_with_gallery.case_controller.browser_dialog.isVisible()
    assert not any(pane.view.overlay.annotations for pane in window_with_gallery.viewer.panes)
    activate_image(
        window_with_gallery,
        next(image for image in session.worklist.library_exam.images if image.case == case),
    )
    click_image(
        window_with_gallery, (case.diagnosis.index_lesion.circle.x, case.diagnosis.index_lesion.circle.y)
    )
    session.teaching.set_category("4")
    trigger_commands(window_with_gallery, "commit")
    assert [
        file.read_bytes() for file in window_with_gallery.preferences.annotations_directory.glob("*.json")
    ] == [before]
    window_with_gallery.case_controller.open_case(case)
    wait_until_idle(window_with_gallery)
    assert [annotation.text for annotation in session.active_image.annotations] == ["the cancer is here"]


def test_round_pauses_while_another_image_is_open(window_with_gallery, demo_images):
    session = window_with_gallery.session
    session.teaching.start_round(CaseCriteria(case_count=2))
    wait_until_idle(window_with_gallery)
    session.worklist.open_paths([demo_images[1]])
    wait_until_idle(window_with_gallery)
    assert session.gallery and window_with_gallery.case_panel.resume_button.isVisible()
    window_with_gallery.case_panel.resume_button.click()
    wait_until_idle(window_with_gallery)
    assert session.worklist.is_blinded and session.gallery is None
    trigger_commands(window_with_gallery, "finish round")
    assert (
        session.teaching.current_round is None
        and not window_with_gallery.preferences.teaching_results_path.exists()
    )
