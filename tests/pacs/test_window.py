"""PACS workflows in the main window."""

import datetime
import subprocess
import sys
import tempfile
import threading
from dataclasses import replace

import pytest
from pydicom import uid
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QLabel

from mammoview.cli import main
from mammoview.gui.controllers.pacs import PacsController
from mammoview.gui.dialogs.pacs_servers import PacsServersDialog
from mammoview.gui.dialogs.prompts import ConfirmationDialog
from mammoview.gui.single_instance import InstanceServer, get_socket_name
from mammoview.pacs.cache import StudyCache
from mammoview.pacs.servers import get_servers_path, load_servers, save_server
from mammoview.session.pacs.study_request import StudyRequest
from mammoview.values.annotations import AnnotationKind, AnnotationOrigin
from tests.gui import conftest as gui
from tests.gui.driver import (
    find_dialog,
    select_combo_value,
    show_window,
    trigger_commands,
    wait_for_gallery,
    wait_until,
    wait_until_idle,
)
from tests.images.dicom_files import create_item, save_dataset
from tests.pacs.exams import create_exam
from tests.pacs.servers import LOOPBACK, find_free_port
from tests.pacs.test_results import create_referencing_dataset

window, offline = gui.window, gui.offline
TODAY = f"{datetime.date.today():%Y%m%d}"
OTHER_PATIENT = {"PatientID": "P2", "PatientName": "Other^Two", "AccessionNumber": "A2"}


def get_controller(window):
    return window.findChild(PacsController)


def request_study(window, server, accession="A1"):
    get_controller(window).retrieve_requested_study(StudyRequest(server, accession))


def get_hung_views(window):
    return sorted(pane.view.mammogram.header.view_label for pane in window.viewer.panes)


def get_item_texts(view):
    return [view.item(row).text() for row in range(view.count())]


def click_row(view, row):
    QTest.mouseClick(
        view.viewport(), Qt.MouseButton.LeftButton, pos=view.visualItemRect(view.item(row)).center()
    )


@pytest.fixture
def blocking_pacs(start_strict_pacs):
    """A PACS, saved as "main", that blocks after its first image until `release` is set."""
    pacs = start_strict_pacs([*create_exam(), *create_exam(**OTHER_PATIENT)])
    pacs.release, sent_images = threading.Event(), []

    def block_after_first_image(event, images):
        for image in images:
            if sent_images:
                pacs.release.wait(60)
            sent_images.append(image)
            yield image

    pacs.intercept_images = block_after_first_image
    save_server(replace(pacs.server("get"), name="main"))
    yield pacs
    pacs.release.set()


@pytest.mark.parametrize("method", ["get", "move", "web"])
def test_search_retrieve_prior_and_send_workflow(window, start_orthanc, demo_library, method, tmp_path):
    pixels = gui.synthetic.generate_image(300).mammogram.pixels.astype("u2") * 16
    orthanc = start_orthanc()
    orthanc.add(
        [
            *create_exam(StudyDate=TODAY, pixels=pixels),
            *create_exam(StudyDate="20200101", AccessionNumber="A0"),
        ]
    )
    orthanc.add(create_exam(StudyDate="20230101", **OTHER_PATIENT))
    save_server(replace(orthanc.server(method), name="main"))
    session, panel = window.session, get_controller(window).panel
    session.open_initial_inputs(library_path=demo_library)
    trigger_commands(window, "search pacs")
    assert len(get_item_texts(panel.result_list)) == 1 and panel.status_label.text() == "1 study today"
    click_row(panel.result_list, 0)
    wait_until_idle(window)
    wait_for_gallery(window)
    assert get_hung_views(window) == ["LCC", "LMLO", "RCC", "RMLO"] and not window.error_banner.text
    assert [str(study.date) for study in session.worklist.studies][1:] == ["2020-01-01"]
    assert session.worklist.has_prior and "INCOMPLETE" not in "".join(
        get_item_texts(window.studies_panel.study_list)
    )

    session.annotation_editor.add_annotation(AnnotationKind.RULER, ((10, 10), (10, 110)))
    trigger_commands(window, "send")
    question = find_dialog(window, ConfirmationDialog)
    question_text = question.findChild(QLabel).text()
    assert all(part in question_text for part in ("2 files", "Sample", "P1", "main"))
    panel.start_search()
    wait_until_idle(window)
    assert get_controller(window).search.results[0].instance_count == 4
    question.accept_button.click()
    wait_until_idle(window)
    panel.start_search()
    wait_until_idle(window)
    assert get_controller(window).search.results[0].instance_count == 6

    annotated_view = session.active_image.mammogram.header.view_label
    with show_window(tmp_path / "colleague") as second_window:
        request_study(second_window, "main")
        wait_until_idle(second_window)
        annotations_by_view = {
            pane.view.mammogram.header.view_label: pane.view.overlay.annotations
            for pane in second_window.viewer.panes
        }
        assert [
            (annotation.origin, annotation.length_mm)
            for annotation in annotations_by_view.pop(annotated_view)
        ] == [(AnnotationOrigin.REPORT, 10)]
        assert len(annotations_by_view) == 3 and not any(annotations_by_view.values())

    QTest.keyClicks(panel.name_edit, "oth\r")
    wait_until_idle(window)
    assert len(get_item_texts(panel.result_list)) == 1 and "P2" in get_item_texts(panel.result_list)[0]
    QTest.keyClicks(panel.date_edit, "soon\r")
    wait_until_idle(window)
    assert "give a date" in panel.warning_label.text() and not get_item_texts(panel.result_list)


def test_first_image_displays_immediately_and_others_wait_for_zoom_to_fit(window, blocking_pacs):
    request_study(window, "main")
    wait_until(lambda: window.viewer.active_mammogram, 30)
    first = window.session.active_image
    assert len(get_hung_views(window)) == 1 and get_item_texts(window.studies_panel.study_list)[0].startswith(
        "ARRIVING"
    )
    window.viewer.zoom_by(2)
    scale = window.viewer.panes[0].view.scale
    blocking_pacs.release.set()
    wait_until_idle(window)
    assert [pane.view.scale for pane in window.viewer.panes] == [scale]
    assert (
        window.studies_panel.image_list.count() == 4
        and "More views" in window.studies_panel.deferred_views_label.text()
    )
    window.viewer.zoom_to_fit()
    wait_until(lambda: len(get_hung_views(window)) == 4, 30)
    assert window.session.active_image is first and not window.studies_panel.deferred_views_label.text()


def test_late_images_never_hang_beside_another_patient(window, blocking_pacs, tmp_path):
    request_study(window, "main")
    wait_until(lambda: window.viewer.active_mammogram, 30)
    window.session.worklist.open_paths(
        [save_dataset(tmp_path / "other" / "image.dcm", create_exam(**OTHER_PATIENT)[1]).parent]
    )
    wait_until(lambda: window.viewer.active_mammogram.header.patient_id == "P2", 30)
    blocking_pacs.release.set()
    wait_until_idle(window)
    assert [mammogram.header.patient_id for mammogram in window.viewer.mammograms] == ["P2"]
    worklist = window.session.worklist
    assert {study.identity_header.patient_id: len(study.headers) for study in worklist.studies} == {
        "P1": 4,
        "P2": 1,
    }
    assert worklist.studies[worklist.study_index].identity_header.patient_id == "P2"


def test_late_study_joins_worklist_without_being_displayed(window, blocking_pacs, tmp_path):
    blocking_pacs.release.set()
    request_study(window, "main")
    window.session.worklist.open_paths(
        [save_dataset(tmp_path / "image.dcm", create_exam(**OTHER_PATIENT)[1])]
    )
    wait_until_idle(window)
    assert (
        window.viewer.active_mammogram.header.patient_id == "P2" and len(window.session.worklist.studies) == 2
    )


@pytest.mark.parametrize("ending", ["cancelled", "dropped"])
def test_interrupted_study_is_flagged_incomplete_until_retrieved_again(window, blocking_pacs, ending):
    request_study(window, "main")
    wait_until(lambda: window.viewer.active_mammogram, 30)
    if ending == "cancelled":
        window.session.jobs.abort_job("retrieve")
    else:
        for association in blocking_pacs.entity.active_associations:
            threading.Thread(target=association.abort, daemon=True).start()
    wait_until_idle(window)
    assert get_item_texts(window.studies_panel.study_list)[0].startswith("INCOMPLETE")
    assert ("was stopped" if ending == "cancelled" else "1 of 4") in window.error_banner.text
    blocking_pacs.release.set()
    request_study(window, "main")
    wait_until_idle(window)
    assert len(get_hung_views(window)) == 4 and get_item_texts(window.studies_panel.study_list)[0].startswith(
        "Sample"
    )
    assert not window.error_banner.text


@pytest.mark.slow
def test_restart_retrieves_last_study_again_after_cache_is_emptied(qtbot, blocking_pacs, tmp_path):
    blocking_pacs.release.set()
    with show_window(tmp_path / "home") as first:
        request_study(first, "main")
        wait_until_idle(first)
        path = first.viewer.active_mammogram.header.path
    assert not path.exists()
    with show_window(tmp_path / "home") as second:
        assert not second.session.worklist.last_study_paths
        trigger_commands(second, "last study")
        assert len(get_hung_views(second)) == 4


def test_cache_eviction_removes_other_patients_from_worklist(window, blocking_pacs, monkeypatch):
    blocking_pacs.release.set()
    blocking_pacs.images += create_exam(PatientID="P3", PatientName="Third^Three", AccessionNumber="A3")
    monkeypatch.setitem(StudyCache.__init__.__kwdefaults__, "limit_gb", 120e-6)
    for accession in ("A1", "A2", "A3"):
        request_study(window, "main", accession)
        wait_until_idle(window)
    assert {study.identity_header.patient_id for study in window.session.worklist.studies} == {"P2", "P3"}
    assert len(get_hung_views(window)) == 4 and not window.error_banner.text


def test_retrieval_errors_name_their_cause(window, blocking_pacs):
    for server, accession, cause in (
        ("main", "A9", "no such study"),
        ("absent", "A1", "no server is saved"),
        (f"dicom://NONE@{LOOPBACK}:{find_free_port()}", "A1", "refused"),
    ):
        request_study(window, server, accession)
        wait_until_idle(window)
        assert cause in window.error_banner.text


def test_pacs_panel_is_visible_only_while_server_is_saved(window, start_strict_pacs, certificates, secrets):
    pacs, panel = (
        start_strict_pacs(create_exam(StudyDate=TODAY), tls=certificates.server_context),
        get_controller(window).panel,
    )
    trigger_commands(window, "search pacs")
    form = find_dialog(window, PacsServersDialog)
    assert panel.isHidden()
    form.text_edits["name"].setText("main")
    form.text_edits["address"].setText("pacs")
    form.test_button.click()
    assert "address" in form.status_view.toPlainText() and not load_servers()
    form.text_edits["address"].setText(pacs.address)
    select_combo_value(form.login_combo, "token")
    form.secret_edit.setText("sesame")
    form.test_button.click()
    wait_until_idle(window)
    assert "certificate" in form.status_view.toPlainText() and not pacs.logins
    form.text_edits["ca_file"].setText(certificates.ca_file)
    form.test_button.click()
    wait_until_idle(window)
    assert "answers" in form.status_view.toPlainText() and pacs.logins
    assert list(secrets.values()) == ["sesame"] and "sesame" not in get_servers_path().read_text()
    assert not panel.isHidden() and panel.result_list.count() == 1
    form.remove_button.click()
    wait_until_idle(window)
    assert panel.isHidden() and not secrets
    form.close()


@pytest.mark.skipif(sys.platform != "linux", reason="uses XDG directories")
def test_second_process_forwards_study_request_to_running_window(
    window, blocking_pacs, tmp_path, monkeypatch
):
    blocking_pacs.release.set()
    with tempfile.TemporaryDirectory() as runtime:
        monkeypatch.setenv("XDG_RUNTIME_DIR", runtime)
        monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
        listener = InstanceServer(get_socket_name(tmp_path / "mammoview"), window)
        listener.study_requested.connect(get_controller(window).retrieve_requested_study)
        for arguments, patient in (
            (("--accession", "A2"), "P2"),
            (("--study", blocking_pacs.images[0].StudyInstanceUID), "P1"),
        ):
            with subprocess.Popen(
                [sys.executable, "-m", "mammoview", "--server", "main", *arguments]
            ) as process:
                try:
                    wait_until(lambda: process.poll() is not None, 30)
                finally:
                    process.kill()
            wait_until_idle(window)
            assert process.returncode == 0
            assert [mammogram.header.patient_id for mammogram in window.viewer.mammograms] == [patient] * 4
        listener.close()


@pytest.mark.parametrize("arguments", ["--accession A1", "--server main", "--server main --accession A*"])
def test_study_request_must_identify_one_study(arguments, capsys):
    assert main(arguments.split()) == 1 and "accession" in capsys.readouterr().err


def test_imported_annotations_display_read_only_on_referenced_image(window, tmp_path):
    directory, images = tmp_path / "study", create_exam()
    for index, image in enumerate(images):
        save_dataset(directory / f"{index}.dcm", image)
    circle = create_item(
        GraphicType="CIRCLE", GraphicData=[10.5, 20.5, 15.5, 20.5], GraphicAnnotationUnits="PIXEL"
    )
    state = create_referencing_dataset(
        images[1],
        uid.GrayscaleSoftcopyPresentationStateStorage,
        GraphicAnnotationSequence=[create_item(GraphicObjectSequence=[circle])],
        ReferencedSeriesSequence=[
            create_item(
                ReferencedImageSequence=[create_item(ReferencedSOPInstanceUID=images[1].SOPInstanceUID)]
            )
        ],
    )
    save_dataset(directory / "state.dcm", state)
    window.session.worklist.open_paths([directory])
    wait_until_idle(window)
    annotations = [
        (pane.view.mammogram.header.view_label, annotation.origin)
        for pane in window.viewer.panes
        for annotation in pane.view.overlay.annotations
    ]
    assert annotations == [("LCC", AnnotationOrigin.PRESENTATION_STATE)]
    assert not any(open_image.annotations for open_image in window.session.worklist.open_images)
