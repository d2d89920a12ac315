"""Test downloading, building, selecting and browsing libraries in the window."""

import hashlib
import shutil
import tarfile
import threading
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
from PIL import Image
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from mammoview import parallel
from mammoview.gui.dialogs.build_report import BuildReportDialog
from mammoview.gui.dialogs.case_editor import CaseDialog
from mammoview.gui.dialogs.libraries import CbisDownloadDialog, LibrarySelectionDialog
from mammoview.gui.dialogs.prompts import LicenseDialog
from mammoview.gui.dialogs.table_import import TableImportDialog
from mammoview.library.build import build_from_entries
from mammoview.library.ingestion import ingester
from mammoview.sources import synthetic
from mammoview.sources.cbis import download as cbis_download
from mammoview.sources.entries import SourceEntries
from mammoview.sources.mias import download
from tests.gui.driver import (
    find_dialog,
    select_combo_value,
    show_window,
    trigger_commands,
    wait_for_gallery,
    wait_until_idle,
)
from tests.sources.cbis_copy import Collection, serve_collection


@pytest.fixture
def archive(demo_images, tmp_path):
    """Return the path of an archive of three generated images in the mini-MIAS layout."""
    directory = tmp_path / "served" / "all-mias"
    directory.mkdir(parents=True)
    for number, image in zip((1, 2, 3), demo_images[1:], strict=False):
        Image.open(image).resize((1024, 1024)).save(directory / f"mdb00{number}.pgm")
    (directory / "Info.txt").write_text("mdb001 G NORM\nmdb002 F NORM\nmdb003 D NORM\n")
    with tarfile.open(directory.with_suffix(".tar.gz"), "w:gz", compresslevel=1) as tar_file:
        tar_file.add(directory, directory.name)
    return directory.with_suffix(".tar.gz")


def get_case_names(window):
    return sorted(case.name for case in window.session.library.cases)


def get_library_names(window):
    return [path.name for path in window.session.library_manager.paths]


def test_mias_download_starts_only_after_licence_acceptance(window_with_image, archive, monkeypatch):
    requests = []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            requests.append(self.path)

    content = b"".join(path.read_bytes() for path in sorted(archive.parent.glob("*/*.pgm")))
    monkeypatch.setattr(download, "IMAGES_SHA256", hashlib.sha256(content).hexdigest())
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=archive.parent)) as server:
        monkeypatch.setattr(download, "DOWNLOAD_URL", f"http://127.0.0.1:{server.server_port}/{archive.name}")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        assert window_with_image.gallery_panel.library_prompt.isVisible()
        trigger_commands(window_with_image, "download")
        licence = find_dialog(window_with_image, LicenseDialog)
        licence.accept_button.click()
        wait_until_idle(window_with_image)
        assert "research only" in licence.terms_view.toPlainText() and not requests
        licence.license_checkbox.click()
        licence.accept_button.click()
        wait_until_idle(window_with_image)
        server.shutdown()
    assert get_case_names(window_with_image) == ["mdb001", "mdb002", "mdb003"] and len(requests) == 1
    assert (
        window_with_image.session.gallery and not window_with_image.gallery_panel.library_prompt.isVisible()
    )


@pytest.mark.slow
def test_local_mias_copy_is_built_and_reopened(qtbot, archive, answer_dialog, tmp_path):
    answer_dialog(archive.parent / "all-mias" / "Info.txt")
    with show_window(tmp_path / "home") as first_window:
        trigger_commands(first_window, "mias archive")
    with show_window(tmp_path / "home") as second_window:
        second_window.session.open_initial_inputs()
        wait_until_idle(second_window)
        assert len(get_case_names(second_window)) == 3


def test_demo_launch_builds_library_without_changing_preference(window, demo_images, monkeypatch):
    entries = synthetic.build_demo_entries()[:3]
    monkeypatch.setattr(synthetic, "build_demo_entries", lambda: entries)
    window.preferences.set_value("library", "elsewhere")
    window.session.open_initial_inputs(demo=True)
    assert not window.gallery_panel.library_prompt.isVisible()
    wait_for_gallery(window)
    assert (
        window.viewer.active_mammogram.header.synthetic
        and "Synthetic" in window.gallery_panel.query_preview.card.description
    )
    assert window.preferences.get_value("library") == "elsewhere"
    trigger_commands(window, "demo")
    assert window.preferences.get_value("library") == "demo"

    window.session.worklist.open_paths([demo_images[0]])
    wait_until_idle(window)
    trigger_commands(window, "add case")
    case_dialog = find_dialog(window, CaseDialog)
    assert case_dialog.library_combo.currentText() == "My cases" and case_dialog.library_combo.count() == 1


def test_open_failure_is_reported_and_current_library_stays(window_with_gallery, answer_dialog, tmp_path):
    library = window_with_gallery.session.library
    answer_dialog(tmp_path / "nowhere")
    trigger_commands(window_with_gallery, "open library")
    assert (
        "nowhere" in window_with_gallery.error_banner.text and window_with_gallery.session.library is library
    )


def test_table_is_previewed_reloaded_and_built(window_with_gallery, demo_images, answer_dialog, tmp_path):
    table = answer_dialog(tmp_path / "cases.csv")
    rows = f"File;Pathology\n{demo_images[1]};normal\n{demo_images[2]};%s\n{tmp_path / 'lost.png'};benign\n"
    table.write_text(rows % "bening")
    trigger_commands(window_with_gallery, "table")
    preview = find_dialog(window_with_gallery, TableImportDialog)
    assert preview.preview_view.model().rowCount() == 3 and not preview.accept_button.isEnabled()
    assert "Row 3" in preview.message_view.toPlainText()
    table.write_text(rows % "benign")
    preview.reload_button.click()
    wait_until_idle(window_with_gallery)
    preview.accept_button.click()
    wait_until_idle(window_with_gallery)
    assert get_library_names(window_with_gallery) == ["demo", "My cases"]
    assert (
        "lost"
        in find_dialog(window_with_gallery, BuildReportDialog)
        .message_view.toPlainText()
        .partition("Images left out")[2]
    )

    libraries_menu = window_with_gallery.menus.dynamic_menus["libraries"]
    libraries_menu.aboutToShow.emit()
    next(action for action in libraries_menu.actions() if action.text().startswith("My")).trigger()
    wait_until_idle(window_with_gallery)
    assert len(get_case_names(window_with_gallery)) == 2 and window_with_gallery.session.gallery


def test_case_browser_lists_flagged_cases_first_and_opens_on_click(window_with_gallery, monkeypatch):
    library = window_with_gallery.session.library
    flagged_case = library.cases[17]
    provenance = library.store.get_provenance
    monkeypatch.setattr(
        library.store,
        "get_provenance",
        lambda digest: replace(
            provenance(digest), quality_warnings=("Odd.",) * (digest == flagged_case.digest)
        ),
    )
    trigger_commands(window_with_gallery, "browse")
    browser = window_with_gallery.case_controller.browser_dialog
    first_index = browser.model.index(0)
    assert browser.model.rowCount() == len(library.cases) and "Check" in first_index.data()
    QTest.mouseClick(
        browser.view.viewport(), Qt.LeftButton, pos=browser.view.visualRect(first_index).center()
    )
    wait_until_idle(window_with_gallery)
    assert (
        window_with_gallery.session.active_image.working_image.digest == flagged_case.digest
        and "Odd." in window_with_gallery.gallery_panel.notes_label.text()
    )
    assert flagged_case.patient not in {
        match.case.patient for match in window_with_gallery.session.gallery.result.matches
    }
    browser.search_edit.setText("MALIGNANT")
    wait_until_idle(window_with_gallery)
    assert {image.case.diagnosis.pathology for image in browser.model.cases} == {"malignant"}


def test_open_match_is_edited_and_saved(window, demo_images, writable_library):
    window.session.open_initial_inputs([demo_images[0]], library_path=writable_library)
    wait_for_gallery(window)
    trigger_commands(window, "next match")
    digest = window.viewer.match_mammogram.digest
    QTest.keyClick(window, Qt.Key_F2)
    case_dialog = find_dialog(window, CaseDialog)
    case_dialog.note_edit.setPlainText("Seen again")
    case_dialog.accept_button.click()
    wait_until_idle(window)
    assert [case.digest for case in window.session.library.cases if case.diagnosis.note == "Seen again"] == [
        digest
    ]
    assert (
        window.session.gallery
        and window.viewer.match_mammogram is None
        and window.session.current_case is None
    )


@pytest.mark.parametrize("close_method", ["reopen", "hang pair", "escape", "hide diagnoses"])
def test_closed_match_disables_edit_and_remove(window_with_gallery, close_method):
    edit_actions = [window_with_gallery.menus.actions[name] for name in ("edit case", "remove case")]
    trigger_commands(window_with_gallery, "next match")
    assert all(action.isEnabled() for action in edit_actions)
    if close_method == "reopen":
        window_with_gallery.session.worklist.open_study(0)
    elif close_method == "escape":
        QTest.keyClick(window_with_gallery.viewer.panes[0], Qt.Key_Escape)
    else:
        trigger_commands(window_with_gallery, close_method)
    wait_until_idle(window_with_gallery)
    assert (
        window_with_gallery.viewer.match_mammogram is None
        and not window_with_gallery.gallery_panel.card_grid.selectedIndexes()
    )
    assert window_with_gallery.session.current_case is None and not any(
        action.isEnabled() for action in edit_actions
    )


@pytest.fixture
def single_process(monkeypatch):
    monkeypatch.setattr(parallel, "_get_cpu_count", lambda: 1)


def test_table_mapping_editor_maps_columns_values_and_box_origin(
    window_with_image, demo_images, model, answer_dialog, tmp_path
):
    table = answer_dialog(tmp_path / "cases.csv")
    table.write_text(
        "Bild,Befund,x,y,width,height,Machine,Acc No 2\n"
        f"{demo_images[1]},boese,200,400,80,60,Senograph,A123456\n{demo_images[2]},normal,,,,,Selenia,A654321\n"
    )
    trigger_commands(window_with_image, "table")
    preview = find_dialog(window_with_image, TableImportDialog)
    mapping_editor = preview.mapping_editor
    for get_combo, meaning in (
        (lambda: mapping_editor.column_combos["Bild"], "file"),
        (lambda: mapping_editor.column_combos["Befund"], "pathology"),
        (lambda: mapping_editor.column_combos["Machine"], "keep"),
        (lambda: mapping_editor.value_combos["pathology", "boese"], "benign"),
        (lambda: mapping_editor.value_combos["pathology", "boese"], "malignant"),
        (lambda: mapping_editor.xy_origin_combo, "corner"),
    ):
        assert not preview.accept_button.isEnabled()
        select_combo_value(get_combo(), meaning)
        wait_until_idle(window_with_image)
    preview.accept_button.click()
    wait_until_idle(window_with_image)
    case = next(case for case in window_with_image.session.library.cases if case.diagnosis.lesions)
    (lesion,) = case.diagnosis.lesions
    assert lesion.pathology == "malignant"
    assert (lesion.circle.x, lesion.circle.y) == pytest.approx((240, 430), abs=1)
    assert {**case.diagnosis.details, **lesion.details} == {"Machine": "Senograph"}
    report = find_dialog(window_with_image, BuildReportDialog).message_view.toPlainText()
    assert "clinical: Acc No 2" in report and "pixel size is not known" in report.partition("Warnings")[2]


def test_multiple_libraries_are_searched_and_restored(
    qtbot, demo_images, demo_library, answer_dialog, tmp_path
):
    build_from_entries(answer_dialog(tmp_path / "Clinic"), synthetic.build_demo_entries()[:3])
    with show_window(tmp_path / "home") as first_window:
        first_window.preferences.set_value("library", str(demo_library))  # All that release 0.1.0 kept.
        first_window.session.open_initial_inputs([demo_images[0]])
        wait_for_gallery(first_window)
        trigger_commands(first_window, "searched")
        dialog = find_dialog(first_window, LibrarySelectionDialog)
        dialog.add_button.click()
        dialog.checkboxes[demo_library].click()
        build_from_entries(second_path := tmp_path / "Teaching", synthetic.build_demo_entries()[10:13])
        answer_dialog(second_path)
        dialog.add_button.click()
        dialog.accept_button.click()
        wait_until_idle(first_window)
    with show_window(tmp_path / "home") as second_window:
        second_window.session.open_initial_inputs([demo_images[0]])
        wait_for_gallery(second_window)
        trigger_commands(second_window, "far")
        assert (
            get_library_names(second_window) == ["Clinic", "Teaching"]
            and "6 images" in second_window.status_bar.library_label.text()
        )
        cells = second_window.gallery_panel.card_grid.cells.values()
        assert {cell.match.library.name for cell in cells} == {"Clinic", "Teaching"}
        assert all(cell.card.lines[-1].text.endswith(cell.match.library.name) for cell in cells)
    shutil.rmtree(tmp_path / "Clinic")
    with show_window(tmp_path / "home") as third_window:
        third_window.session.open_initial_inputs()
        wait_until_idle(third_window)
        assert get_library_names(third_window) == ["Teaching"] and "Clinic" in third_window.error_banner.text


def test_library_is_searchable_during_build(window_with_image, model, single_process, monkeypatch, tmp_path):
    monkeypatch.setattr(ingester, "_MAX_BATCH_IMAGES", 1)
    entries, gate = synthetic.build_demo_entries()[:6], threading.Event()
    blocked_entry = replace(entries[-1], read_image=lambda: gate.wait(60) and entries[-1].read_image())
    window_with_image.session.library_manager.build_library(
        tmp_path / "New", lambda progress: SourceEntries((*entries[:-1], blocked_entry))
    )
    try:
        wait_for_gallery(window_with_image)
        count = len(window_with_image.session.library.cases)
        assert f"{count} of 6 cases are in so far" in window_with_image.gallery_panel.notes_label.text()
        assert (
            window_with_image.menus.actions["add case"].isEnabled()
            and not window_with_image.menus.actions["table"].isEnabled()
        )
    finally:
        gate.set()
    wait_until_idle(window_with_image)
    assert (
        len(get_case_names(window_with_image)) == 6
        and "so far"
        not in window_with_image.gallery_panel.notes_label.text()
        + window_with_image.status_bar.library_label.text()
    )


def test_cbis_download_shows_size_first_and_replaces_crops(window, model, single_process, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with serve_collection(Collection()) as server:
        monkeypatch.setattr(cbis_download, "DEFAULT_URLS", server.urls)
        for is_full_download, count, summary in (
            (False, 7, "Crops of 7 lesions"),
            (True, 6, "6 whole images"),
        ):
            before = list(server.fetched)
            trigger_commands(window, "download cbis")
            dialog = find_dialog(window, CbisDownloadDialog)
            assert (
                summary in dialog.size_labels[is_full_download].text()
                and "MB" in dialog.size_labels[0].text()
            )
            assert server.fetched == before and not dialog.accept_button.isEnabled()
            (dialog.whole_images_radio if is_full_download else dialog.crops_radio).click()
            dialog.license_checkbox.click()
            dialog.accept_button.click()
            wait_until_idle(window)
            assert get_library_names(window) == ["CBIS-DDSM"] and len(get_case_names(window)) == count
        assert len(server.fetched) == len(set(server.fetched))


def test_downloaded_cbis_directory_is_recognized(window, model, answer_dialog, tmp_path):
    collection, directory = Collection(), answer_dialog(tmp_path / "download")
    directory.mkdir()
    for name, content in collection.tables.items():
        (directory / name).write_bytes(content)
    for number, content in enumerate(
        file for files in list(collection.series.values())[:2] for file in files
    ):
        (directory / f"{number}.dcm").write_bytes(content)
    trigger_commands(window, "downloaded directory")
    assert get_library_names(window) == ["CBIS-DDSM"] and get_case_names(window) == ["P_00001_LEFT_CC"]
