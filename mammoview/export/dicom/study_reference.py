"""The patient and study attributes that a new DICOM instance copies from its source image."""

import re
from copy import deepcopy
from datetime import datetime
from importlib.metadata import version

from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import UID, ExplicitVRLittleEndian, generate_uid

from mammoview.errors import ImageError
from mammoview.images.dicom.annotations.concepts import MANUFACTURER_MODEL_NAME
from mammoview.images.dicom.attributes import (
    get_code_string,
    get_first_date,
    get_string,
    get_values,
    read_dataset,
)
from mammoview.images.readers import open_file, translate_decoder_errors
from mammoview.values.image import ImageHeader

_UID_KEYWORDS = ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "SOPClassUID")
_REQUIRED_KEYWORDS = ("PatientID", "PatientName", "AccessionNumber", "StudyID", "ReferringPhysicianName")
_OPTIONAL_KEYWORDS = ("IssuerOfPatientID", "StudyDescription")
_ISSUER_KEYWORDS = ("IssuerOfPatientIDQualifiersSequence", "IssuerOfAccessionNumberSequence")


def require_dicom_study(header: ImageHeader) -> None:
    """Raise `ImageError` unless `header` is of a DICOM file with study, series and instance UIDs."""
    if not (header.path and header.study_uid and header.series_uid and header.instance_uid):
        raise ImageError(
            "results in DICOM go into the image's own study, and this image belongs to no DICOM study"
        )


def build_reference_dataset(header: ImageHeader, frame: int = 0) -> Dataset:
    """Read the image's UIDs and its patient and study attributes, decoded to Unicode.

    Malformed dates, times and sex are left empty. `frame` selects the file of a stack that has one file for
    each slice.
    """
    require_dicom_study(header)
    with (
        translate_decoder_errors(),
        open_file(header.file_paths[frame if header.slice_headers else 0]) as stream,
    ):
        image = read_dataset(stream)
    reference = Dataset()
    for keyword in (*_UID_KEYWORDS, *_REQUIRED_KEYWORDS, *_OPTIONAL_KEYWORDS):
        if (value := get_string(image, keyword)) or keyword not in _OPTIONAL_KEYWORDS:
            setattr(reference, keyword, value)
    for keyword in _ISSUER_KEYWORDS:
        if items := get_values(image, keyword):
            setattr(reference, keyword, items)
    for keyword in ("StudyDate", "PatientBirthDate"):
        date = get_first_date(image, keyword)
        setattr(reference, keyword, date and date.isoformat().replace("-", ""))
    time = get_string(image, "StudyTime").replace(":", "")
    is_valid_time = re.fullmatch(r"([01]\d|2[0-3])([0-5]\d([0-5]\d(\.\d{1,6})?)?)?", time)
    reference.StudyTime = time if is_valid_time else None
    reference.PatientSex = sex if (sex := get_code_string(image, "PatientSex")) in ("F", "M", "O") else None
    return reference


def create_instance(reference: Dataset, sop_class_uid: UID, series_number: int, description: str) -> Dataset:
    """Return the first instance of a new series, with the patient and study of `reference`."""
    instance, now = deepcopy(reference), datetime.now()
    instance.file_meta = FileMetaDataset()
    instance.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    instance.SOPClassUID = sop_class_uid
    instance.SOPInstanceUID, instance.SeriesInstanceUID = generate_uid(None), generate_uid(None)
    instance.SeriesNumber, instance.InstanceNumber = series_number, 1
    instance.SeriesDescription = f"{description}. Research, not for diagnosis"
    instance.Manufacturer = instance.ManufacturerModelName = MANUFACTURER_MODEL_NAME
    instance.SoftwareVersions = version("mammoview")
    instance.InstanceCreationDate = instance.ContentDate = f"{now:%Y%m%d}"
    instance.InstanceCreationTime = instance.ContentTime = f"{now:%H%M%S.%f}"
    return instance
