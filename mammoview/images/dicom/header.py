"""Parse a DICOM dataset into an `ImageHeader`: patient, study, laterality, view and pixel spacing."""

import datetime
from contextlib import suppress
from dataclasses import replace

import numpy as np
from pydicom.dataset import Dataset

from mammoview.images.dicom import image_kinds, view_codes
from mammoview.images.dicom.attributes import (
    get_code_string,
    get_first_date,
    get_frame_numbers,
    get_number,
    get_numbers,
    get_string,
    get_values,
)
from mammoview.images.dicom.overlays import find_overlay_groups
from mammoview.images.dicom.patient import add_patient_attributes
from mammoview.images.dicom.spacing import add_pixel_spacing, get_magnification_factor
from mammoview.values.geometry import Orientation
from mammoview.values.image import ImageHeader

# Contact views reach about 1.1, and magnification stands begin at 1.5.
MAGNIFICATION_VIEW_MIN_FACTOR = 1.3
_TECHNIQUE_FORMATS = {
    "KVP": "{:g} kV",
    "Exposure": "{:g} mAs",
    "BodyPartThickness": "{:g} mm",
    "CompressionForce": "{:.0f} N",
    "PositionerPrimaryAngle": "{:.0f}°",
}
_ELEMENT_SYMBOLS = {"MOLYBDENUM": "Mo", "RHODIUM": "Rh", "TUNGSTEN": "W", "SILVER": "Ag", "COPPER": "Cu"}
_ELEMENT_SYMBOLS |= {"ALUMINUM": "Al", "ALUMINIUM": "Al", "TITANIUM": "Ti"}


def parse_header(dataset: Dataset, header: ImageHeader, frame: int) -> tuple[ImageHeader, Orientation]:
    """Return `header` with the attributes of `frame` added, and the mapping to the standard orientation."""
    side, view = view_codes.read_laterality(dataset, frame), view_codes.read_view_position(dataset)
    orientation = view_codes.read_orientation(dataset, side, view, frame)
    magnification_modifiers = (
        {"magnification"}
        if (get_magnification_factor(dataset, frame) or 1) >= MAGNIFICATION_VIEW_MIN_FACTOR
        else set()
    )
    header = replace(
        add_patient_attributes(add_pixel_spacing(header, dataset, frame), dataset),
        side=side,
        view=view,
        view_modifiers=tuple(sorted(view_codes.read_view_modifiers(dataset) | magnification_modifiers)),
        has_orientation=orientation is not None and side is not None,
        study_date=get_first_date(dataset, "StudyDate", "SeriesDate", "AcquisitionDate", "ContentDate"),
        study_uid=get_string(dataset, "StudyInstanceUID") or None,
        series_uid=get_string(dataset, "SeriesInstanceUID") or None,
        instance_uid=get_string(dataset, "SOPInstanceUID") or None,
        accession_number=get_string(dataset, "AccessionNumber") or None,
        institution=get_string(dataset, "InstitutionName") or None,
        technique=_format_technique(dataset),
        is_dicom=True,
        frame_count=max(1, int(get_number(dataset, "NumberOfFrames", 1))),
        kind=image_kinds.classify_image_kind(dataset),
        is_for_processing=image_kinds.is_for_processing(dataset),
        is_secondary="SECONDARY" in image_kinds.get_image_type(dataset),
        is_lossy=header.is_lossy or get_code_string(dataset, "LossyImageCompression") in ("01", "1"),
        has_implant=get_code_string(dataset, "BreastImplantPresent") == "YES",
        is_partial_view=get_code_string(dataset, "PartialView") == "YES"
        or bool(get_values(dataset, "PartialViewCodeSequence")),
        declares_burned_in_text=get_code_string(dataset, "BurnedInAnnotation") == "YES",
        has_overlay=bool(find_overlay_groups(dataset)),
        acquisition_time_s=_parse_time_seconds(
            get_string(dataset, "AcquisitionTime") or get_string(dataset, "ContentTime")
        ),
        instance_number=int(get_number(dataset, "InstanceNumber")),
        slice_position_mm=_compute_slice_position(dataset, frame),
    )
    return header, orientation or Orientation()


def _format_technique(dataset: Dataset) -> str | None:
    """Return the exposure parameters, such as "W/Rh, 29 kV, 120 mAs, 52 mm, 98 N, 45°"."""
    materials = (get_code_string(dataset, keyword) for keyword in ("AnodeTargetMaterial", "FilterMaterial"))
    parts = ["/".join(_ELEMENT_SYMBOLS.get(material, material.title()) for material in materials if material)]
    parts += [
        template.format(value)
        for keyword, template in _TECHNIQUE_FORMATS.items()
        if (value := get_number(dataset, keyword))
    ]
    return ", ".join(filter(None, parts)) or None


def _compute_slice_position(dataset: Dataset, frame: int) -> float | None:
    """Return the position in mm along the slice normal, or None."""
    cosines = get_frame_numbers(dataset, "PlaneOrientationSequence", "ImageOrientationPatient", frame)
    position = get_frame_numbers(dataset, "PlanePositionSequence", "ImagePositionPatient", frame)
    if len(cosines) == 6 and len(position) == 3:
        return float(np.cross(cosines[:3], cosines[3:]) @ position)
    return next(iter(get_numbers(dataset, "SliceLocation")), None)


def _parse_time_seconds(time: str) -> float:
    """Return a DICOM time as seconds since midnight, or 0 if it is missing or invalid."""
    with suppress(ValueError):
        parsed = datetime.time.fromisoformat(time)
        return 3600 * parsed.hour + 60 * parsed.minute + parsed.second
    return 0
