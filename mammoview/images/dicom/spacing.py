"""Determine the pixel spacing in the breast (DICOM PS3.3 10.7) and describe its calibration."""

import math
from dataclasses import replace

from pydicom.dataset import Dataset

from mammoview.images.dicom.attributes import (
    get_code_string,
    get_frame_numbers,
    get_number,
    get_numbers,
    iter_frame_scopes,
)
from mammoview.images.pixel_spacing import PixelSpacing, discard_invalid_spacing
from mammoview.values.image import ImageHeader, ImageWarning

# The breast lies between tube and detector, so the magnification is at least 1, apart from rounding.
MIN_MAGNIFICATION, MAX_MAGNIFICATION = 0.995, 4.0


def add_pixel_spacing(header: ImageHeader, dataset: Dataset, frame: int) -> ImageHeader:
    """Return `header` with the pixel spacing of `frame` and the pixel aspect ratio, where stated."""
    detector_spacing = _get_spacing_pair(
        dataset, "FramePixelDataPropertiesSequence", "ImagerPixelSpacing", frame
    )
    stated_spacing = _get_spacing_pair(dataset, "PixelMeasuresSequence", "PixelSpacing", frame)
    factor = _get_stated_factor(dataset, frame)
    is_invalid_factor = factor and not _is_valid_factor(factor)
    if (
        detector_spacing
        and stated_spacing
        and (
            stated_spacing == detector_spacing
            or (is_invalid_factor and _is_derived_from_factor(stated_spacing, detector_spacing, factor))
        )
    ):
        stated_spacing = None
    method = get_code_string(dataset, "PixelSpacingCalibrationType")
    # A measured spacing, or that of a reconstructed slice, takes precedence over a magnification estimate.
    is_measured = method == "FIDUCIAL" or any(
        get_numbers(scope, "PixelSpacing")
        for scope in iter_frame_scopes(dataset, "PixelMeasuresSequence", frame)
        if scope is not dataset
    )
    magnification = get_magnification_factor(dataset, frame) or 1

    spacing: PixelSpacing | None
    if detector_spacing and magnification > 1 and not (stated_spacing and (is_measured or not factor)):
        spacing = detector_spacing[0] / magnification, detector_spacing[1] / magnification
        calibration = f"corrected for magnification {magnification:.3g}"
    elif stated_spacing:
        spacing = stated_spacing
        calibration = (
            f"calibrated by {method.lower()}" if method in ("GEOMETRY", "FIDUCIAL") else "pixel spacing"
        )
    elif detector_spacing:
        spacing, calibration = detector_spacing, "at the detector"
        if is_invalid_factor:
            calibration += f"; impossible magnification {factor:.2g} not applied"
            header = replace(header, warnings=(*header.warnings, ImageWarning.INVALID_MAGNIFICATION))
    else:
        spacing = _get_spacing_pair(dataset, "PixelMeasuresSequence", "NominalScannedPixelSpacing", frame)
        calibration = "on the scanned film"
    ratio = get_numbers(dataset, "PixelAspectRatio")
    if len(ratio) == 2 and ratio[1] > 0 and 0.1 <= ratio[0] / ratio[1] <= 10:
        header = replace(header, pixel_aspect=ratio[0] / ratio[1])
    if spacing is None:
        return header
    row_spacing, column_spacing = spacing
    return discard_invalid_spacing(
        replace(
            header,
            spacing_mm=column_spacing,
            row_spacing_mm=None if row_spacing == column_spacing else row_spacing,
            spacing_calibration=calibration,
        )
    )


def get_magnification_factor(dataset: Dataset, frame: int) -> float | None:
    """Return the stated factor, or else the ratio of the source distances. None if unknown or invalid."""
    factor = _get_stated_factor(dataset, frame)
    for scope in iter_frame_scopes(dataset, "XRayGeometrySequence", frame):
        if not factor and (patient_distance := get_number(scope, "DistanceSourceToPatient")):
            factor = get_number(scope, "DistanceSourceToDetector") / patient_distance
    return factor if _is_valid_factor(factor) else None


def _get_stated_factor(dataset: Dataset, frame: int) -> float:
    factors = get_frame_numbers(
        dataset, "XRayGeometrySequence", "EstimatedRadiographicMagnificationFactor", frame
    )
    return factors[0] if factors else 0


def _is_valid_factor(factor: float) -> bool:
    return MIN_MAGNIFICATION <= factor <= MAX_MAGNIFICATION


def _is_derived_from_factor(stated: PixelSpacing, detector: PixelSpacing, factor: float) -> bool:
    """Return whether Pixel Spacing equals Imager Pixel Spacing divided by `factor`, within 3%."""
    return math.isclose(stated[1] * factor, detector[1], rel_tol=0.03)


def _get_spacing_pair(dataset: Dataset, macro: str, keyword: str, frame: int) -> PixelSpacing | None:
    spacings = (get_numbers(scope, keyword) for scope in iter_frame_scopes(dataset, macro, frame))
    return next(((spacing[0], spacing[-1]) for spacing in spacings if spacing and min(spacing) > 0), None)
