"""Test editing a case in the window after another process has changed it."""

import pytest

from mammoview.cli import main
from mammoview.gui.dialogs.case_editor import CaseDialog
from mammoview.gui.dialogs.edit_conflict import EditConflictDialog
from mammoview.store import LibrarySnapshot
from tests.gui.driver import find_dialog, select_combo_value, wait_until_idle
from tests.gui.test_personal_cases import release_0_1_0_library  # noqa: F401


@pytest.fixture
def stale_form(window, release_0_1_0_library):  # noqa: F811
    """Return the open form of a benign case that a CLI command has since made malignant."""
    case = window.session.library.cases[0]
    assert (
        main(
            [
                "library",
                "edit",
                case.digest,
                "--library",
                str(release_0_1_0_library),
                "--pathology",
                "malignant",
            ]
        )
        == 0
    )
    window.case_controller.edit_case(case)
    form = find_dialog(window, CaseDialog)
    assert form.lesion_forms[0].lesion.pathology == "benign"
    form.density_combo.setEditText("D")
    return form


def read_diagnosis(window):
    wait_until_idle(window)
    return LibrarySnapshot.open(window.session.library_manager.paths[0]).cases[0].diagnosis


def test_density_edit_merges_with_concurrent_pathology_edit(window, stale_form):
    stale_form.accept_button.click()
    diagnosis = read_diagnosis(window)
    assert (diagnosis.pathology, diagnosis.density) == ("malignant", "D")


def test_conflict_dialog_returns_to_form_on_cancel_and_applies_remote_value(window, stale_form):
    select_combo_value(stale_form.lesion_forms[0].pathology_combo, "high-risk")
    stale_form.accept_button.click()
    assert read_diagnosis(window).density == "B"
    find_dialog(window, EditConflictDialog).reject()
    wait_until_idle(window)
    assert stale_form.isVisible()

    stale_form.accept_button.click()
    wait_until_idle(window)
    find_dialog(window, EditConflictDialog).remote_button.click()
    diagnosis = read_diagnosis(window)
    assert (diagnosis.pathology, diagnosis.density) == ("malignant", "D")


def test_conflict_dialog_applies_local_value(window, stale_form):
    select_combo_value(stale_form.lesion_forms[0].pathology_combo, "high-risk")
    stale_form.accept_button.click()
    wait_until_idle(window)
    find_dialog(window, EditConflictDialog).local_button.click()
    assert read_diagnosis(window).lesions[0].high_risk
