"""DICOMweb tests against scripted HTTP servers."""

import logging
import threading

import pytest

from mammoview.errors import CancelledError
from mammoview.pacs.connection_test import check_connection
from mammoview.pacs.errors import PacsError
from mammoview.pacs.retrieval import retrieve_study
from mammoview.pacs.search import search_studies
from mammoview.pacs.send import prepare_send_batch, send_batch
from mammoview.pacs.servers import PacsServer, save_server
from mammoview.pacs.study_query import StudyQuery
from tests.images.dicom_files import create_item, save_dataset
from tests.pacs.exams import create_exam
from tests.pacs.servers import encode_dataset, to_json_response, to_multipart_response

MORE_RESULTS_HEADERS = {"Warning": "299 pacs: There are 3 additional results that can be requested"}
NO_CONTENT_RESPONSE = 204, {}, b""


def save_token_server(address, **settings):
    server = PacsServer(address, "main", login="token", **settings)
    save_server(server, "sesame")
    return server


@pytest.mark.parametrize("headers", [MORE_RESULTS_HEADERS, {}])
def test_paging_continues_after_short_page_with_or_without_warning(start_web_server, headers):
    images = [create_exam()[0] for _ in range(5)]
    pacs = start_web_server(
        lambda _, parameters: to_json_response(images[int(parameters.get("offset", 0)) :][:2], **headers)
    )
    result = search_studies(PacsServer(pacs.address), StudyQuery())
    assert len(result.studies) == 5 and not result.truncation_reason


def test_repeated_first_page_is_reported_as_truncation(start_web_server):
    page = to_json_response(create_exam()[:1], **MORE_RESULTS_HEADERS)
    result = search_studies(PacsServer(start_web_server(lambda *_: page).address), StudyQuery(study_uid=""))
    assert len(result.studies) == 1 and "further pages" in result.truncation_reason


def test_study_level_retrieval_rejects_foreign_and_truncated_instances(start_web_server, tmp_path):
    images = create_exam()
    parts = [encode_dataset(images[0]), encode_dataset(create_exam()[0]), encode_dataset(images[1])[:-100]]
    study = images[0].StudyInstanceUID
    responses = {
        "/web/studies": to_json_response(images[:1]),
        f"/web/studies/{study}": to_multipart_response(*parts),
    }
    pacs = start_web_server(lambda path, _: responses.get(path, (501, {}, b"")))
    retrieved = retrieve_study(PacsServer(pacs.address), StudyQuery(study_uid=study), tmp_path)
    assert len(retrieved.paths) == 1 and not retrieved.is_complete
    assert "only the beginning" in retrieved.errors[0] and "another study" in retrieved.errors[1]


@pytest.mark.parametrize("status", [302, 307])
def test_cross_origin_redirect_is_not_followed(start_web_server, status, tmp_path):
    other = start_web_server(lambda *_: NO_CONTENT_RESPONSE)
    pacs = start_web_server(lambda *_: (status, {"Location": f"{other.address}/studies"}, b""))
    server = save_token_server(pacs.address)
    with pytest.raises(PacsError, match="redirects"):
        search_studies(server, StudyQuery(patient_name="Sample"))
    with pytest.raises(PacsError, match="redirects"):
        send_batch(prepare_send_batch(server, [save_dataset(tmp_path / "image.dcm", create_exam()[0])]))
    assert pacs.requests[0]["Authorization"] == "Bearer sesame" and not other.requests


def test_same_origin_redirect_outside_service_omits_secret(start_web_server):
    pacs = start_web_server(
        lambda path, _: NO_CONTENT_RESPONSE if path == "/other" else (302, {"Location": "/other"}, b"")
    )
    assert not search_studies(save_token_server(pacs.address), StudyQuery()).studies
    assert [headers["Authorization"] for headers in pacs.requests] == ["Bearer sesame", None]


def test_secret_is_sent_only_with_trusted_matching_certificate(start_web_server, certificates):
    pacs, wrong_host_pacs = (
        start_web_server(lambda *_: NO_CONTENT_RESPONSE, tls)
        for tls in (certificates.server_context, certificates.wrong_host_context)
    )
    for server in (
        save_token_server(pacs.address),
        PacsServer(wrong_host_pacs.address, ca_file=certificates.ca_file),
    ):
        assert "is not trusted" in check_connection(server).messages[0]
    assert not pacs.requests
    assert check_connection(save_token_server(pacs.address, ca_file=certificates.ca_file)).is_reachable


@pytest.mark.parametrize(
    ("response", "cause"),
    [((401, {}, b""), "refused the login"), ((404, {}, b""), "404"), ((200, {}, b"<html>"), "not DICOMweb")],
)
def test_error_names_cause_without_patient_or_secret(start_web_server, response, cause, caplog):
    with caplog.at_level(logging.DEBUG), pytest.raises(PacsError, match=cause) as raised:
        search_studies(
            save_token_server(start_web_server(lambda *_: response).address),
            StudyQuery(patient_name="Sample"),
        )
    assert not any(word in f"{raised.value}{caplog.text}" for word in ("Sample", "sesame"))


def test_unresponsive_server_times_out_and_is_cancellable(start_web_server):
    release = threading.Event()
    pacs = start_web_server(lambda *_: release.wait() and NO_CONTENT_RESPONSE)

    def progress(*_):
        if pacs.requests:
            raise CancelledError

    with pytest.raises(CancelledError):
        search_studies(PacsServer(pacs.address), StudyQuery(), progress)
    with pytest.raises(PacsError, match="timed out"):
        search_studies(PacsServer(pacs.address, timeout=0.2), StudyQuery())
    release.set()


def test_instance_in_failed_sop_sequence_is_reported_as_not_stored(start_web_server, tmp_path):
    response_body = create_item(FailedSOPSequence=[create_item(FailureReason=0x0110)]).to_json().encode()
    pacs = start_web_server(
        lambda *_: (202, {"Content-Type": "application/dicom+json; charset=utf-8"}, response_body)
    )
    result = send_batch(
        prepare_send_batch(PacsServer(pacs.address), [save_dataset(tmp_path / "image.dcm", create_exam()[0])])
    )
    assert not result.stored_paths and "not stored" in result.errors_by_path[tmp_path / "image.dcm"]
