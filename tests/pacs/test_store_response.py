"""A STOW-RS response counts as success only if it shows that the instance was stored."""

import json
from xml.etree import ElementTree

import pytest

from mammoview.pacs.send import prepare_send_batch, send_batch
from mammoview.pacs.servers import PacsServer
from tests.images.dicom_files import create_item, save_dataset
from tests.pacs.exams import create_exam

INSTANCE_UID = "1.2.3"
FAILED = {"FailedSOPSequence": [create_item(ReferencedSOPInstanceUID=INSTANCE_UID, FailureReason=0xA700)]}
STORED = {"ReferencedSOPSequence": [create_item(ReferencedSOPInstanceUID=INSTANCE_UID, WarningReason=0xB000)]}


def append_xml_attributes(parent, dataset):
    for element in dataset:
        attributes = {"tag": f"{element.tag:08X}", "vr": element.VR, "keyword": element.keyword}
        node = ElementTree.SubElement(parent, "DicomAttribute", attributes)
        if element.VR == "SQ":
            for number, item in enumerate(element.value, start=1):
                append_xml_attributes(ElementTree.SubElement(node, "Item", number=str(number)), item)
        else:
            ElementTree.SubElement(node, "Value", number="1").text = str(element.value)


def encode_body(content_type, dataset):
    if "json" in content_type.lower():
        return dataset.to_json().encode()
    root = ElementTree.Element("NativeDicomModel", xmlns="http://dicom.nema.org/PS3.19/models/NativeDICOM")
    append_xml_attributes(root, dataset)
    return ElementTree.tostring(root)


@pytest.fixture
def send_instance(start_web_server, tmp_path):
    """Return a function that sends an instance to a scripted server, and returns its error or None."""

    def send_to_server(status, content_type, body):
        pacs = start_web_server(lambda *_: (status, {"Content-Type": content_type}, body))
        path = save_dataset(tmp_path / "image.dcm", create_exam(SOPInstanceUID=INSTANCE_UID)[0])
        result = send_batch(prepare_send_batch(PacsServer(pacs.address), [path]))
        assert pacs.requests[0]["Accept"] == "application/dicom+json"
        assert (path in result.stored_paths) != (path in result.errors_by_path)
        return result.errors_by_path.get(path)

    return send_to_server


@pytest.mark.parametrize(
    "content_type", ["application/dicom+json", "application/dicom+xml; charset=UTF-8", "Text/XML"]
)
@pytest.mark.parametrize(
    ("status", "attributes", "expected_message"),
    [
        (202, FAILED, "not stored it: it is out of resources (status A700)"),
        (200, FAILED, "not stored"),
        (202, {"OtherFailuresSequence": [create_item(FailureReason=0xC000)]}, "status C000"),
        (202, {}, "does not confirm"),
        (202, {"ReferencedSOPSequence": [create_item(ReferencedSOPInstanceUID="1.9")]}, "does not confirm"),
        (202, STORED, None),
        (200, STORED | {"FailedSOPSequence": []}, None),
    ],
)
def test_response_body_decides_the_outcome(send_instance, content_type, status, attributes, expected_message):
    message = send_instance(status, content_type, encode_body(content_type, create_item(**attributes)))
    assert message is None if expected_message is None else expected_message in message


@pytest.mark.parametrize(
    ("status", "body", "is_stored"),
    [
        (200, b"", True),
        (202, b"", False),
        (202, b"queued", False),
        (200, b'{"00081198": {"vr": "SQ", "Value": [{"00081197"', False),
        (200, json.dumps([{"00081198": {"vr": "SQ", "Value": [{"00081197": {}}]}}]).encode(), False),
    ],
)
def test_empty_and_malformed_bodies(send_instance, status, body, is_stored):
    assert (send_instance(status, "application/json; charset=utf-8", body) is None) == is_stored
