"""Interpret the response to a STOW-RS request for one instance (PS3.18 10.5.3 and annex I)."""

import json
from http import HTTPStatus
from typing import Any
from xml.etree import ElementTree

from mammoview.pacs.dimse.statuses import format_status

_REFERENCED_INSTANCE_UID, _FAILURE_REASON = "00081155", "00081197"
_FAILED_SOP_SEQUENCE, _REFERENCED_SOP_SEQUENCE, _OTHER_FAILURES_SEQUENCE = "00081198", "00081199", "0008119A"

type JsonDataset = dict[str, Any]
"""The DICOM JSON model: an object with a `Value` array for each hexadecimal tag."""


def find_store_error(status_code: int, content_type: str, body: bytes, instance_uid: str) -> str | None:
    """Return why a 2xx response does not show that `instance_uid` was stored, or None if it does.

    Raises ValueError or ElementTree.ParseError for a malformed JSON or XML `body`.
    """
    datasets = _parse_body(content_type.lower(), body)
    if failures := _get_values(datasets, _FAILED_SOP_SEQUENCE, _OTHER_FAILURES_SEQUENCE):
        reasons = (f": {format_status(int(code))}" for code in _get_values(failures, _FAILURE_REASON))
        return "the server reports that it has not stored it" + next(reasons, "")
    # 202 means a failure or a warning. After a warning, the instance is listed as stored.
    stored_uids = _get_values(_get_values(datasets, _REFERENCED_SOP_SEQUENCE), _REFERENCED_INSTANCE_UID)
    if status_code == HTTPStatus.ACCEPTED and instance_uid not in stored_uids:
        return "the server answered HTTP 202, and does not confirm that it has stored it"
    return None


def _parse_body(content_type: str, body: bytes) -> list[JsonDataset]:
    if body.strip() and "json" in content_type:
        content = json.loads(body)
        return content if isinstance(content, list) else [content]
    if body.strip() and "xml" in content_type:
        return [_convert_xml_dataset(ElementTree.fromstring(body))]
    return []


def _convert_xml_dataset(element: ElementTree.Element) -> JsonDataset:
    """Convert a dataset of the Native DICOM Model (PS3.19 A.1), with or without its namespace."""
    return {
        attribute.get("tag", ""): {
            "Value": [
                *map(_convert_xml_dataset, attribute.iterfind("{*}Item")),
                *((value.text or "").strip() for value in attribute.iterfind("{*}Value")),
            ]
        }
        for attribute in element.iterfind("{*}DicomAttribute")
    }


def _get_values(datasets: list[JsonDataset], *tags: str) -> list[Any]:
    return [
        value
        for dataset in datasets
        for tag, attribute in dataset.items()
        if tag.upper() in tags
        for value in attribute.get("Value") or ()
    ]
