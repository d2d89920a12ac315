"""Parse the patient attributes of an image, a report or a PACS query response."""

import re
from dataclasses import replace

from pydicom.charset import python_encoding
from pydicom.dataset import Dataset

from mammoview.images.dicom.attributes import get_first_date, get_string, get_strings, get_values
from mammoview.values.image import ImageHeader, ImageWarning

# Signs of another character set decoded as Latin-1: control characters or symbols among the letters, or a run
# of accented letters.
_MOJIBAKE_PATTERN = re.compile(r"[\x80-\x9f\xa1-\xa9\xab-\xb3\xb5\xb6\xb8\xb9\xbb-\xbf\ufffd]|[\xc0-\xff]{4}")
_ASCII_CHARACTER_SETS = {"", "ISO_IR 6", "ISO 2022 IR 6"}


def add_patient_attributes(header: ImageHeader, dataset: Dataset) -> ImageHeader:
    """Return `header` with the patient's name, IDs, issuers and birth date from `dataset`."""
    # A person name has up to three component groups: alphabetic, ideographic and phonetic.
    name_groups = (
        " ".join(group.replace("^", " ").split()) for group in get_string(dataset, "PatientName").split("=")
    )
    name = next(filter(None, name_groups), None)
    other_ids = dict.fromkeys(
        (value, _get_issuer(dataset)) for value in get_strings(dataset, "OtherPatientIDs") if value
    )
    for item in get_values(dataset, "OtherPatientIDsSequence"):
        if value := get_string(item, "PatientID"):
            other_ids[value, _get_issuer(item)] = None
    # CBIS-DDSM's Patient ID identifies the image. The patient's ID is the component before the laterality.
    for value in re.findall(r"P_[0-9]{5}(?=_(?:LEFT|RIGHT)_)", get_string(dataset, "PatientID")):
        other_ids[value, None] = None
    return replace(
        header,
        patient_id=get_string(dataset, "PatientID") or None,
        issuer=_get_issuer(dataset),
        patient_name=name,
        other_patient_ids=tuple(value for value, _ in other_ids),
        other_issuers=tuple(issuer for _, issuer in other_ids),
        birth_date=get_first_date(dataset, "PatientBirthDate"),
        warnings=header.warnings
        + ((ImageWarning.INVALID_CHARACTER_SET,) if name and _has_suspect_encoding(name, dataset) else ()),
    )


def _get_issuer(scope: Dataset) -> str | None:
    qualifiers = get_values(scope, "IssuerOfPatientIDQualifiersSequence")
    universal_ids = (get_string(item, "UniversalEntityID") for item in qualifiers)
    return get_string(scope, "IssuerOfPatientID") or next(filter(None, universal_ids), None)


def _has_suspect_encoding(name: str, dataset: Dataset) -> bool:
    if name.isascii():
        return False
    declared = set(get_strings(dataset, "SpecificCharacterSet")) - _ASCII_CHARACTER_SETS
    return not declared or not declared <= python_encoding.keys() or bool(_MOJIBAKE_PATTERN.search(name))
