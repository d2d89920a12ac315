"""DIMSE tests against a minimal SCP with fault injection."""

import datetime
import logging
import socket
import threading
import time
from dataclasses import replace

import psutil
import pytest
from pydicom import uid
from pynetdicom.association import Association

from mammoview.errors import CancelledError
from mammoview.images.readers import read_header, read_mammogram
from mammoview.pacs.connection_test import check_connection
from mammoview.pacs.dimse.client import STUDY_ROOT_FIND_UID, STUDY_ROOT_MOVE_UID
from mammoview.pacs.dimse.presentation_contexts import (
    MAX_CONTEXT_COUNT,
    build_storage_contexts,
    select_storage_classes,
)
from mammoview.pacs.errors import PacsError
from mammoview.pacs.retrieval import retrieve_study
from mammoview.pacs.search import find_latest_prior, search_studies
from mammoview.pacs.send import prepare_send_batch, send_batch
from mammoview.pacs.servers import PacsServer, save_server
from mammoview.pacs.study_query import StudyQuery
from tests.images.dicom_files import create_dataset, generate_tissue, save_dataset
from tests.pacs.exams import create_exam
from tests.pacs.servers import LOOPBACK

parametrize_methods = pytest.mark.parametrize("method", ["get", "move"])


def retrieve_first_study(pacs, directory, method="auto", settings=(), **options):
    query = StudyQuery(study_uid=pacs.images[0].StudyInstanceUID)
    return retrieve_study(pacs.server(method, **dict(settings)), query, directory / "got", **options)


def get_listening_addresses(port):
    sockets = psutil.Process().net_connections()
    return [
        connection.laddr.ip
        for connection in sockets
        if connection.status == "LISTEN" and connection.laddr.port == port
    ]


@parametrize_methods
def test_retrieves_each_transfer_syntax_without_optional_keys(start_strict_pacs, method, tmp_path):
    syntaxes = (uid.JPEGExtended12Bit, uid.JPEG2000Lossless, uid.RLELossless, uid.ImplicitVRLittleEndian)
    retrieved = retrieve_first_study(
        start_strict_pacs(create_exam(stack=True, syntaxes=syntaxes)), tmp_path, method
    )
    assert retrieved.is_complete and len(retrieved.paths) == 5


@parametrize_methods
def test_retrieves_deflated_and_big_endian_images(start_strict_pacs, method, tmp_path):
    pacs = start_strict_pacs(
        create_exam(syntaxes=(uid.DeflatedExplicitVRLittleEndian, uid.ExplicitVRBigEndian))
    )
    pixels = [
        read_mammogram(path).pixels.tolist() for path in retrieve_first_study(pacs, tmp_path, method).paths
    ]
    assert pixels == [generate_tissue(seed=seed).tolist() for seed in range(2)]


def test_retrieves_views_before_slice_series(start_strict_pacs, tmp_path):
    views = create_exam()[:1]
    series_attributes = {"StudyInstanceUID": views[0].StudyInstanceUID, "SeriesInstanceUID": "1.2"}
    retrieved = retrieve_first_study(
        start_strict_pacs([*(create_dataset(**series_attributes) for _ in range(10)), *views]), tmp_path
    )
    assert retrieved.is_complete and read_header(retrieved.paths[0]).view_label == "RCC"


def test_every_sop_class_has_context_within_limit():
    classes = select_storage_classes({"", *(f"1.2.3.{index}" for index in range(40))})
    contexts = build_storage_contexts(classes, MAX_CONTEXT_COUNT - 1)
    assert len(contexts) == 127 and {context.abstract_syntax for context in contexts} == set(classes)


@pytest.mark.slow
def test_receive_port_listens_only_during_move_on_pacs_interface(start_strict_pacs, tmp_path):
    for services, expected in (
        ({}, []),
        ({"services": (STUDY_ROOT_FIND_UID, STUDY_ROOT_MOVE_UID)}, [LOOPBACK]),
    ):
        pacs, observed_addresses = start_strict_pacs(create_exam()[:1], **services), []
        pacs.intercept_images = lambda _, images, a=pacs, s=observed_addresses: (
            s.append(get_listening_addresses(a.receive_port)) or images
        )
        assert retrieve_first_study(pacs, tmp_path).is_complete
        assert observed_addresses == [expected] and not get_listening_addresses(pacs.receive_port)


@parametrize_methods
@pytest.mark.parametrize(
    ("attributes", "cause"),
    [
        ({"StudyInstanceUID": "1.2.3"}, "another study"),
        ({"PatientID": "P2"}, "another patient"),
        ({"PatientName": "Other^Woman"}, "another patient"),
    ],
)
def test_rejects_instance_of_another_patient_or_study(start_strict_pacs, method, attributes, cause, tmp_path):
    pacs = start_strict_pacs(images := create_exam()[:2])
    foreign_image = create_dataset(**{"StudyInstanceUID": images[0].StudyInstanceUID} | attributes)
    pacs.intercept_images = lambda _, requested_images: (
        [foreign_image] if requested_images == images[:1] else requested_images
    )
    retrieved = retrieve_first_study(pacs, tmp_path, method)
    assert f"refused: 1 of {cause}" in retrieved.errors
    assert [read_header(path).instance_uid for path in retrieved.directory.glob("*.dcm")] == [
        images[1].SOPInstanceUID
    ]


def test_move_accepts_only_pacs_or_configured_sender(start_strict_pacs, tmp_path):
    pacs = start_strict_pacs(create_exam()[:1])
    pacs.sender = "NODE2"
    with pytest.raises(PacsError, match=f"NODE2@{LOOPBACK} was refused"):
        retrieve_first_study(pacs, tmp_path, "move")
    assert retrieve_first_study(pacs, tmp_path, "move", {"senders": (f"NODE2@{LOOPBACK}",)}).is_complete


def test_move_closes_connection_from_other_address(start_strict_pacs, tmp_path):
    pacs, received_data = start_strict_pacs(create_exam()[:1]), []

    def connect_from_other_address(_, images):
        with socket.create_connection((LOOPBACK, pacs.receive_port), 20, ("127.0.0.2", 0)) as connection:
            received_data.append(connection.recv(1))
        return images

    pacs.intercept_images = connect_from_other_address
    assert retrieve_first_study(pacs, tmp_path, "move").is_complete and received_data == [b""]


def test_unknown_move_destination_error_names_ae_title_and_port(start_strict_pacs, tmp_path):
    pacs = start_strict_pacs(create_exam()[:1])
    with pytest.raises(PacsError, match=f"register the AE title NEW at {LOOPBACK} port {pacs.receive_port}"):
        retrieve_first_study(pacs, tmp_path, "move", {"calling_ae": "NEW"})


@parametrize_methods
def test_cancellation_interrupts_blocked_retrieval_and_closes_port(start_strict_pacs, method, tmp_path):
    pacs, is_blocked, release = start_strict_pacs(create_exam()[:1]), threading.Event(), threading.Event()
    pacs.intercept_images = lambda _, images: (is_blocked.set(), release.wait(), images)[-1]

    def progress(*_):
        if is_blocked.is_set():
            raise CancelledError

    with pytest.raises(CancelledError):
        retrieve_first_study(pacs, tmp_path, method, progress=progress)
    assert not get_listening_addresses(pacs.receive_port)
    release.set()


@parametrize_methods
def test_dropped_connection_returns_partial_result_with_error(start_strict_pacs, method, tmp_path):
    pacs = start_strict_pacs(images := create_exam()[:2])
    pacs.intercept_images = lambda event, requested_images: (
        requested_images if requested_images == images[:1] else event.assoc.abort() or []
    )
    retrieved = retrieve_first_study(pacs, tmp_path, method)
    assert retrieved.errors[0] == "1 of 2 objects arrived" and "dropped" in retrieved.errors[1]


def test_connection_test_reports_rejection_refusal_and_timeout(start_strict_pacs):
    misconfigured_server = PacsServer(start_strict_pacs().address.replace("STRICT", "WRONG"))
    assert "WRONG is not its AE title" in check_connection(misconfigured_server).messages[0]
    with socket.socket() as unresponsive_socket:
        unresponsive_socket.bind((LOOPBACK, 0))
        server = PacsServer(f"dicom://A@{LOOPBACK}:{unresponsive_socket.getsockname()[1]}", timeout=0.3)
        assert "was refused" in check_connection(server).messages[0]
        unresponsive_socket.listen()
        assert "silent for 0.3 s" in check_connection(server).messages[0]


def test_connection_test_reports_move_requirements(start_strict_pacs):
    pacs = start_strict_pacs(services=(STUDY_ROOT_FIND_UID, STUDY_ROOT_MOVE_UID))
    report = check_connection(pacs.server())
    assert report.is_reachable and "Not offered: retrieving by C-GET." in report.messages
    assert f"MAMMOVIEW at {LOOPBACK} port {pacs.receive_port}" in " ".join(report.messages)


def test_truncated_search_is_split_by_date_and_time_or_reported(start_strict_pacs):
    day = datetime.date(2024, 1, 31)
    images = [create_exam(StudyTime=f"{hour:02}1500")[0] for hour in range(7, 12)] + create_exam(
        StudyDate="20240129"
    )[:1]
    query = StudyQuery(start_date=day - datetime.timedelta(3), end_date=day)
    result = search_studies(start_strict_pacs(images, limit=2).server(), query)
    assert len(result.studies) == 6 and not result.truncation_reason and result.studies[0].time == "111500"
    same_minute_pacs = start_strict_pacs([create_exam()[0] for _ in range(3)], limit=2)
    assert "truncated its results" in search_studies(same_minute_pacs.server(), query).truncation_reason


def test_mammograms_and_priors_are_identified_by_series_modality(start_strict_pacs, tmp_path):
    today = datetime.date.today().strftime("%Y%m%d")
    current, prior = create_exam(StudyDate=today)[0], create_exam(StudyDate="20200101")[0]
    others = [create_exam(StudyDate=day, Modality="CT")[0] for day in (today, "20210101")]
    others.append(create_exam(StudyDate="20220101", PatientName="Other^Woman")[0])
    server = start_strict_pacs([current, prior, *others]).server()
    assert [study.uid for study in search_studies(server, StudyQuery.for_todays_mammograms()).studies] == [
        current.StudyInstanceUID
    ]
    image = read_header(save_dataset(tmp_path / "now.dcm", current))
    assert find_latest_prior(server, image).uid == prior.StudyInstanceUID
    assert find_latest_prior(server, replace(image, patient_id="ANON")) is None


def test_non_ascii_name_is_found_and_not_logged(start_strict_pacs, caplog):
    pacs = start_strict_pacs(create_exam(PatientName="ИВАНОВА^ЮЛИЯ", SpecificCharacterSet="ISO_IR 144"))
    with caplog.at_level(logging.DEBUG):
        (study,) = search_studies(pacs.server(), StudyQuery(patient_name="Юлия Иванова")).studies
    assert study.identity.patient_name == "ИВАНОВА ЮЛИЯ"
    assert "иванова" not in (caplog.text + repr(study)).lower()


def test_send_reports_error_for_each_rejected_file(start_strict_pacs, tmp_path):
    images = [*create_exam()[:2], create_dataset(SOPClassUID=uid.MRImageStorage)]
    files = [save_dataset(tmp_path / f"{index}.dcm", image) for index, image in enumerate(images)]
    result = send_batch(prepare_send_batch(start_strict_pacs(limit=1).server(), files))
    assert result.stored_paths == (files[0],)
    assert (
        "out of resources" in result.errors_by_path[files[1]]
        and "MR Image" in result.errors_by_path[files[2]]
    )


@parametrize_methods
def test_retrieves_over_tls_with_password(start_strict_pacs, certificates, method, tmp_path):
    pacs = start_strict_pacs(
        create_exam()[:1], tls=certificates.server_context, move_tls=certificates.client_context
    )
    settings = {"name": "main", "login": "password", "user": "reader", "ca_file": certificates.ca_file}
    settings["certificate_file"] = certificates.certificate_file
    save_server(pacs.server(**settings), "sesame")
    assert retrieve_first_study(pacs, tmp_path, method, settings).is_complete
    assert set(pacs.logins) == {(b"reader", b"sesame")}


def test_rejects_untrusted_or_wrong_host_certificate(start_strict_pacs, certificates):
    for server in (
        start_strict_pacs(tls=certificates.server_context).server(),
        start_strict_pacs(tls=certificates.wrong_host_context).server(ca_file=certificates.ca_file),
    ):
        assert "is not trusted" in check_connection(server).messages[0]


@pytest.mark.slow
def test_no_response_is_lost_when_reactor_thread_pauses_late(start_strict_pacs, monkeypatch):
    pacs = start_strict_pacs([create_exam(AccessionNumber=str(index))[0] for index in range(40)])
    original_init, original_send = Association.__init__, Association.send_c_find

    def init_without_pausing(self, *arguments):
        original_init(self, *arguments)
        if self.is_requestor:
            self._reactor_checkpoint.clear = lambda: None

    def send_with_delay(self, *arguments):
        for response in original_send(self, *arguments):
            yield response
            time.sleep(0.003)

    monkeypatch.setattr(Association, "__init__", init_without_pausing)
    monkeypatch.setattr(Association, "_is_paused", property(lambda _: True, lambda *_: None), raising=False)
    monkeypatch.setattr(Association, "send_c_find", send_with_delay)
    assert len(search_studies(pacs.server(timeout=5), StudyQuery("P1")).studies) == 40
