"""Integration tests against Orthanc, with C-GET, C-MOVE and DICOMweb."""

import json
import os
import signal
from dataclasses import replace

import numpy as np
import pytest
from pydicom import uid

from mammoview.cli import main
from mammoview.images.readers import read_header, read_mammogram
from mammoview.images.studies import find_studies
from mammoview.pacs.connection_test import check_connection
from mammoview.pacs.retrieval import retrieve_study
from mammoview.pacs.search import find_latest_prior, search_studies
from mammoview.pacs.study_query import StudyQuery
from tests.images.dicom_files import generate_tissue, save_dataset
from tests.pacs.exams import create_exam

METHODS = ("get", "move", "web")
SYNTAXES = (uid.JPEGLosslessSV1, uid.JPEG2000Lossless, uid.JPEGLSLossless, uid.ImplicitVRLittleEndian)
PATIENT_ATTRIBUTES = {"PatientName": "Müller^Zoë", "SpecificCharacterSet": "ISO_IR 100"}
CURRENT = create_exam(
    stack=True, syntaxes=SYNTAXES, StudyDate="20240131", AccessionNumber="NOW", **PATIENT_ATTRIBUTES
)
PRIOR = create_exam(StudyDate="20220105", **PATIENT_ATTRIBUTES)[:1]
NOT_PRIORS = [
    *create_exam(StudyDate="20200105", **PATIENT_ATTRIBUTES)[:1],
    *create_exam(StudyDate="20230105", Modality="US", **PATIENT_ATTRIBUTES)[:1],
    *create_exam(StudyDate="20230601", PatientName="Other^Woman", PatientBirthDate="19710101")[:1],
    *create_exam(StudyDate="20250101", **PATIENT_ATTRIBUTES)[:1],
]


@pytest.fixture(scope="module")
def orthanc(start_orthanc):
    pacs = start_orthanc()
    pacs.add([*CURRENT, *PRIOR, *NOT_PRIORS])
    return pacs


@pytest.mark.parametrize("method", METHODS)
def test_retrieves_stored_syntaxes_with_views_before_stack(orthanc, method, tmp_path):
    server, received_paths = orthanc.server(method), []
    (study,) = search_studies(server, StudyQuery(accession_number="NOW")).studies
    assert study.identity.patient_name == "Müller Zoë"
    retrieved = retrieve_study(server, study, tmp_path, on_file_received=received_paths.append)
    assert retrieved.is_complete and tuple(received_paths) == retrieved.paths
    assert [read_header(path).frame_count for path in received_paths] == [1, 1, 1, 1, 3]
    for image in map(read_mammogram, received_paths[:4]):
        assert np.array_equal(image.pixels, generate_tissue(seed=image.header.instance_number - 1))
    assert all(
        any(syntax.encode() in path.read_bytes() for path in received_paths) for syntax in SYNTAXES[:3]
    )
    assert not find_studies([tmp_path]).errors


@pytest.mark.parametrize("method", ["get", "web"])
def test_prior_is_latest_earlier_mammography_of_same_patient(orthanc, method, tmp_path):
    image = read_header(save_dataset(tmp_path / "now.dcm", CURRENT[1]))
    assert find_latest_prior(orthanc.server(method), image).uid == PRIOR[0].StudyInstanceUID
    assert len(search_studies(orthanc.server(method), StudyQuery(patient_name="zoë müller")).studies) == 5


@pytest.mark.parametrize("method", ["get", "web"])
def test_echo_send_find_and_get_commands_round_trip(orthanc, method, tmp_path, capsys):
    server = ["--server", orthanc.server(method).address]
    images = create_exam(syntaxes=SYNTAXES[:2], PatientID=f"SENT{method}")
    files = [str(save_dataset(tmp_path / f"{index}.dcm", image)) for index, image in enumerate(images)]
    assert main(["pacs", "echo", *server]) == 0
    assert main(["pacs", "send", *server, *files]) == 0
    assert f"2 files of Sample One (SENT{method}) to {server[1]}" in capsys.readouterr().out
    assert (
        main(
            [
                "pacs",
                "find",
                *server,
                "--patient-id",
                f"SENT{method}",
                "--date",
                "20240101-20240201",
                "--json",
            ]
        )
        == 0
    )
    study = json.loads(capsys.readouterr().out)["study_uid"]
    assert main(["pacs", "get", *server, "--study", study, "-o", str(tmp_path / "got")]) == 0
    instance_uids = {read_header(path).instance_uid for path in (tmp_path / "got").iterdir()}
    assert instance_uids == {image.SOPInstanceUID for image in images}


@pytest.mark.parametrize("method", ["get", "web"])
def test_patient_id_with_reserved_characters_matches_exactly(orthanc, method):
    ids = [f"{method}/1 2", f"{method}/1+2", f"{method}/132"]
    orthanc.add(create_exam(PatientID=patient_id)[0] for patient_id in ids)
    for patient_id in ids:
        assert [
            study.identity.patient_id
            for study in search_studies(orthanc.server(method), StudyQuery(patient_id)).studies
        ] == [patient_id]


def test_connection_test_names_unregistered_ae_title(orthanc):
    report = check_connection(replace(orthanc.server("get"), calling_ae="STRANGER"))
    assert not report.is_reachable and "as STRANGER" in report.messages[-1]


def test_falls_back_to_move_when_get_is_refused(start_orthanc, tmp_path):
    pacs = start_orthanc(allow_get=False)
    pacs.add(PRIOR)
    assert retrieve_study(pacs.server("auto"), StudyQuery("P1"), tmp_path).is_complete


def test_search_lists_all_studies_despite_result_limit(start_orthanc):
    pacs = start_orthanc(LimitFindResults=2)
    pacs.add(create_exam(StudyDate=f"202401{day:02}")[0] for day in range(1, 8))
    for method in ("get", "web"):
        result = search_studies(pacs.server(method), StudyQuery("P1"))
        assert len(result.studies) == 7 and not result.truncation_reason


@pytest.mark.parametrize("method", METHODS)
def test_server_crash_leaves_study_flagged_incomplete(start_orthanc, method, tmp_path):
    pacs, images = start_orthanc(), create_exam(pixels=generate_tissue(2048, 2048))
    pacs.add(images)
    query = StudyQuery(study_uid=images[0].StudyInstanceUID)
    retrieved = retrieve_study(
        pacs.server(method),
        query,
        tmp_path,
        on_file_received=lambda _: os.kill(pacs.process.pid, signal.SIGKILL),
    )
    assert not retrieved.is_complete and 0 < len(retrieved.paths) < 4
    assert "of 4 objects" in retrieved.errors[0] and "connection" in retrieved.errors[1]
    assert all(read_mammogram(path).pixels.shape == (2048, 2048) for path in retrieved.paths)
    assert "incomplete" in find_studies([tmp_path]).errors[0][1]
