"""Test importing library packs in the window, and the first start with a bundled pack."""

import shutil

import pytest
from PySide6.QtWidgets import QMessageBox

from mammoview.store.packing import write_pack
from mammoview.values import packs
from tests.gui.driver import (
    find_dialog,
    show_window,
    trigger_commands,
    wait_for_gallery,
    wait_until,
    wait_until_idle,
)
from tests.store.test_packs import CLINIC_LIBRARY

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def public_pack(demo_library, tmp_path_factory):
    path = tmp_path_factory.mktemp("bundle") / "Reference.mvpack"
    write_pack(demo_library, path)
    return path


def get_library_names(window):
    return [path.name for path in window.session.library_manager.paths]


def test_bundled_pack_is_searched_at_first_start_and_unpacked_once(
    qtbot, public_pack, demo_images, tmp_path, monkeypatch
):
    monkeypatch.setattr(packs, "BUNDLED_PACKS_DIRECTORY", public_pack.parent)
    for is_first_start in (True, False):
        with show_window(tmp_path / "home") as window:
            window.session.open_initial_inputs([demo_images[0]] if is_first_start else [])
            wait_until(lambda: window.session.library)
            if is_first_start:
                wait_for_gallery(window)
            assert get_library_names(window) == ["Reference"] and not window.findChildren(QMessageBox)
            assert len(list(window.preferences.libraries_directory.iterdir())) == 1


def test_clinic_pack_joins_the_search_with_a_patient_data_warning(
    window, public_pack, answer_dialog, tmp_path
):
    library = shutil.copytree(CLINIC_LIBRARY, tmp_path / "source")
    write_pack(library, answer_dialog(tmp_path / "Clinic.mvpack"))
    window.session.open_initial_inputs([public_pack])
    wait_until(lambda: window.session.library)
    trigger_commands(window, "import pack")
    wait_until_idle(window)
    assert "Clinic.mvpack is patient data" in find_dialog(window, QMessageBox).text()
    assert get_library_names(window) == ["Reference", "Clinic"]


def test_truncated_pack_is_reported_and_leaves_no_library(window, public_pack, tmp_path):
    (path := tmp_path / "Reference.mvpack").write_bytes(public_pack.read_bytes()[:-1000])
    errors = []
    window.session.library_manager.error_reported.connect(errors.append)
    window.open_external_paths([path])
    assert window.session.library_manager.is_preparing
    wait_until_idle(window)
    assert len(errors) == 1 and "damaged or incomplete" in errors[0]
    assert not window.session.library_manager.is_preparing
    assert not list(window.preferences.libraries_directory.glob("*"))
