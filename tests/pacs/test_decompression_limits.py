"""A deflated instance from a PACS is subject to the same decompression limit as a file."""

import numpy as np
import pytest
from pydicom import uid

from mammoview.images import validation
from mammoview.images.readers import read_mammogram
from mammoview.pacs.errors import PacsError
from mammoview.pacs.retrieval import retrieve_study
from mammoview.pacs.servers import PacsServer
from mammoview.pacs.study_query import StudyQuery
from tests.images.dicom_files import generate_tissue
from tests.pacs.exams import create_exam
from tests.pacs.servers import encode_dataset, to_json_response, to_multipart_response

LIMIT_MESSAGE = "decompress to more than the limit of 1 MB"


@pytest.fixture
def deflated_images(monkeypatch):
    """Two deflated images of one study. The second inflates to 2 MB, and the limit is lowered to 1 MB."""
    monkeypatch.setattr(validation, "MAX_DECOMPRESSED_BYTES", 10**6)
    syntaxes = (uid.DeflatedExplicitVRLittleEndian,)
    (small_image,) = create_exam(syntaxes=syntaxes)
    (oversized_image,) = create_exam(
        syntaxes=syntaxes,
        pixels=np.zeros((1000, 1000), np.uint16),
        StudyInstanceUID=small_image.StudyInstanceUID,
    )
    return small_image, oversized_image


def retrieve_web_response(start_web_server, image, response, directory):
    """Retrieve the study of `image` from a server whose WADO-RS response is `response`."""
    responses = {
        "/web/studies": to_json_response([image]),
        f"/web/studies/{image.StudyInstanceUID}": response,
    }
    server = start_web_server(lambda path, _: responses.get(path, (501, {}, b"")))
    return retrieve_study(PacsServer(server.address), StudyQuery(study_uid=image.StudyInstanceUID), directory)


def assert_only_small_image_arrived(result):
    (path,) = result.directory.glob("*.dcm")
    assert np.array_equal(read_mammogram(path).pixels, generate_tissue(seed=0))
    assert any(LIMIT_MESSAGE in error for error in result.errors), result.errors


@pytest.mark.parametrize("method", ["get", "move"])
def test_dimse_rejects_oversized_deflated_instance(start_strict_pacs, deflated_images, method, tmp_path):
    server = start_strict_pacs(deflated_images).server(method)
    query = StudyQuery(study_uid=deflated_images[0].StudyInstanceUID)
    assert_only_small_image_arrived(retrieve_study(server, query, tmp_path / "study"))


def test_dicomweb_rejects_oversized_deflated_part(start_web_server, deflated_images, tmp_path):
    response = to_multipart_response(*map(encode_dataset, deflated_images))
    result = retrieve_web_response(start_web_server, deflated_images[0], response, tmp_path / "study")
    assert_only_small_image_arrived(result)


def test_dicomweb_rejects_oversized_deflated_single_part_response(
    start_web_server, deflated_images, tmp_path
):
    response = 200, {"Content-Type": "application/dicom"}, encode_dataset(deflated_images[1])
    with pytest.raises(PacsError, match=LIMIT_MESSAGE):
        retrieve_web_response(start_web_server, deflated_images[1], response, tmp_path / "study")
    assert not list(tmp_path.rglob("*.dcm"))
