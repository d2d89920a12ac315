"""Check that a DICOM image is a mammogram, and classify its acquisition type."""

import re
from contextlib import suppress

from pydicom.dataset import Dataset

from mammoview.errors import ImageError
from mammoview.images.dicom import view_codes
from mammoview.images.dicom.annotations.concepts import MANUFACTURER_MODEL_NAME
from mammoview.images.dicom.attributes import get_code_string, get_sop_class, get_string, get_strings
from mammoview.images.validation import NotAnImageError
from mammoview.values.image import ImageKind

# Scanned films and computed radiography use general modality codes.
PROJECTION_MODALITIES = {"", "CR", "DX", "RG", "OT", "SC"}
# Standard (PS3.3 C.8.11.7.1.4) and vendor terms of Image Type. The first match wins, because a synthetic view
# or a projection also has a tomosynthesis term.
_IMAGE_TYPE_TERMS = {
    ImageKind.SUBTRACTION: {"SUBTRACTION", "SUBTRACTED", "RECOMBINED"},
    ImageKind.HIGH_ENERGY: {"HIGH_ENERGY"},
    ImageKind.SYNTHETIC_2D: {"GENERATED_2D", "TOMO_2D", "INSIGHT_2D", "SYNTHETIC_2D"},
    ImageKind.PROJECTION: {"TOMO_PROJ"},
    ImageKind.TOMOSYNTHESIS: {"TOMO", "TOMOSYNTHESIS", "VOLUME"},
    ImageKind.LOW_ENERGY: {"LOW_ENERGY"},
    ImageKind.CAPTURE: {"SCREEN_SAVE"},
}
# Some synthetic 2D views are identified only by the product name in Series Description.
_SYNTHETIC_2D_PATTERN = re.compile(
    r"\b(?:[CS]-VIEW|V-PREVIEW|INTELLIGENT 2D|INSIGHT 2D|SYNTHE(?:TIC|SI[SZ]ED))\b"
)
_DIGITIZED_FILM_CONVERSION = "DF"
_HOLOGIC_GROUP, _HOLOGIC_SLICE_ELEMENTS = 0x7E01, (0x10, 0x11)


def validate_mammogram(dataset: Dataset) -> None:
    """Raise `ImageError` if the modality or body part shows that `dataset` is not a mammogram."""
    modality, body_part = get_code_string(dataset, "Modality"), get_code_string(dataset, "BodyPartExamined")
    if modality == "MG":
        return
    if (
        get_string(dataset, "ManufacturerModelName") == MANUFACTURER_MODEL_NAME
        and get_string(dataset, "PhotometricInterpretation") == "RGB"
    ):
        raise NotAnImageError("not a mammogram: it is a page of similar cases that mammoview wrote")
    is_breast = bool(re.search("BREAST|MAMM", body_part))
    if modality not in PROJECTION_MODALITIES and not (
        modality == "CT" and is_breast and _is_tomosynthesis(dataset)
    ):
        raise ImageError(f"not a mammogram: its modality is {modality[:16]}")
    if body_part and not is_breast:
        raise ImageError(f"not a mammogram: the body part examined is {body_part[:16]}")


def _is_tomosynthesis(dataset: Dataset) -> bool:
    """Return whether a breast CT object is tomosynthesis, which older PACS accept only as CT.

    A real CT, as for radiotherapy planning, is axial.
    """
    terms = get_image_type(dataset)
    if (
        terms & _IMAGE_TYPE_TERMS[ImageKind.TOMOSYNTHESIS]
        or view_codes.read_view_position(dataset) in view_codes.VIEW_CODES
    ):
        return True
    return not terms & {"AXIAL", "LOCALIZER"}


def get_image_type(dataset: Dataset) -> set[str]:
    """Return the values of Image Type in upper case, with underscores for spaces."""
    return {value.upper().replace(" ", "_") for value in get_strings(dataset, "ImageType")}


def classify_image_kind(dataset: Dataset) -> ImageKind:
    """Return the acquisition type from the SOP class, Image Type and Series Description."""
    sop_class_name, terms = get_sop_class(dataset).name, get_image_type(dataset)
    is_capture = "Secondary Capture" in sop_class_name
    if is_capture and _has_private_slices(dataset):
        return ImageKind.PREVIEW
    stated_kind = next((kind for kind, kind_terms in _IMAGE_TYPE_TERMS.items() if terms & kind_terms), None)
    if "Breast Projection" in sop_class_name:
        return ImageKind.PROJECTION
    if stated_kind:
        return stated_kind
    if _SYNTHETIC_2D_PATTERN.search(get_code_string(dataset, "SeriesDescription")):
        return ImageKind.SYNTHETIC_2D
    if "Tomosynthesis" in sop_class_name or get_code_string(dataset, "Modality") == "CT":
        return ImageKind.TOMOSYNTHESIS
    if is_capture and get_code_string(dataset, "ConversionType") != _DIGITIZED_FILM_CONVERSION:
        return ImageKind.CAPTURE
    return ImageKind.ACQUIRED


def is_for_processing(dataset: Dataset) -> bool:
    """Return whether the presentation intent or SOP class is FOR PROCESSING (raw)."""
    intent = get_code_string(dataset, "PresentationIntentType")
    return intent == "FOR PROCESSING" or "For Processing" in get_sop_class(dataset).name


def _has_private_slices(dataset: Dataset) -> bool:
    with suppress(KeyError):
        block = dataset.private_block(_HOLOGIC_GROUP, "HOLOGIC, Inc.")
        return any(element in block for element in _HOLOGIC_SLICE_ELEMENTS)
    return False
