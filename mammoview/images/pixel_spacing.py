"""Validate, estimate and calibrate an image's pixel spacing."""

import math
from collections.abc import Sequence
from dataclasses import replace

import cv2

from mammoview.errors import ImageError
from mammoview.images.grayscale import apply_default_window
from mammoview.values import WORKING_SPACING_MM, Array
from mammoview.values.geometry import Point
from mammoview.values.image import ImageHeader, ImageWarning, Mammogram

# Without a stated spacing, an image about 1000 pixels long is assumed to be a scan at the working spacing,
# and any other to have the typical physical length.
MIN_SCAN_LENGTH, MAX_SCAN_LENGTH = 900, 1500
TYPICAL_LENGTH_MM = 230
# No detector or film is longer or has finer pixels. A spacing beyond these limits is a placeholder.
MAX_IMAGE_LENGTH_MM, MIN_SPACING_MM = 600, 0.005
# The pixel lengths of one exam's images differ by less than this ratio, unless one was downsampled.
_MAX_SAME_SOURCE_RATIO = 1.7

PixelSpacing = tuple[float, float]
"""The distance in mm between stored rows, then between stored columns."""


def discard_invalid_spacing(header: ImageHeader) -> ImageHeader:
    """Return `header` with a physically impossible spacing replaced by the `INVALID_SPACING` warning."""
    if header.spacing_mm is None or _is_valid_spacing(header, header.spacing_mm):
        return header
    warnings = [warning for warning in header.warnings if warning is not ImageWarning.INVALID_MAGNIFICATION]
    return replace(
        header,
        spacing_mm=None,
        row_spacing_mm=None,
        spacing_calibration=None,
        warnings=(*warnings, ImageWarning.INVALID_SPACING),
    )


def get_validated_header(mammogram: Mammogram) -> ImageHeader:
    """Return the header with the shape of `mammogram.pixels`, and no spacing that is invalid for it."""
    return discard_invalid_spacing(replace(mammogram.header, shape=mammogram.pixels.shape))


def get_header_spacing(header: ImageHeader) -> PixelSpacing | None:
    """Return the stated, manually set or previously assumed spacing, or None if `header` has none."""
    column_spacing_mm = header.spacing_mm or header.assumed_spacing_mm
    return _add_row_spacing(header, column_spacing_mm) if column_spacing_mm else None


def estimate_spacing(header: ImageHeader, windowed_pixels: Array) -> PixelSpacing:
    """Return a spacing estimated from the extent of the non-black pixels of the 8-bit `windowed_pixels`."""
    # Lengths are in square pixels whose size is the finer of the two spacings.
    row_scale, column_scale = max(header.aspect_ratio, 1), max(1 / header.aspect_ratio, 1)
    image_length = max(windowed_pixels.shape[0] * row_scale, windowed_pixels.shape[1] * column_scale)
    width, height = cv2.boundingRect(windowed_pixels)[2:]
    content_length = max(height * row_scale, width * column_scale) or image_length
    if image_length >= MIN_SCAN_LENGTH and content_length <= MAX_SCAN_LENGTH:
        spacing_mm = WORKING_SPACING_MM
    else:
        max_spacing_mm = max(WORKING_SPACING_MM, MAX_IMAGE_LENGTH_MM / image_length)
        spacing_mm = min(TYPICAL_LENGTH_MM / content_length, max_spacing_mm)
    return _add_row_spacing(header, spacing_mm * column_scale)


def get_pixel_spacing(mammogram: Mammogram) -> PixelSpacing:
    """Return the spacing that `to_working_image` uses. The image is rendered only if the header has none."""
    header = get_validated_header(mammogram)
    return get_header_spacing(header) or estimate_spacing(header, apply_default_window(mammogram))


def harmonize_spacing(exam: Sequence[Mammogram]) -> tuple[Mammogram, ...]:
    """Return the images of `exam` with a shared assumed spacing for those that state none.

    Among images from the same source, this is the spacing already assumed for one, or stated by one of the
    same shape, or else estimated for the largest breast.
    """
    mammograms = list(exam)
    for index, mammogram in enumerate(mammograms):
        header = mammogram.header
        if header.spacing_mm or header.assumed_spacing_mm:
            continue
        same_source = [other for other in mammograms if _is_same_source(mammogram, other)]
        same_size = [other for other in same_source if other.pixels.shape == mammogram.pixels.shape]
        known_spacings = [other.header.assumed_spacing_mm for other in same_source]
        known_spacings += [other.header.spacing_mm for other in same_size]
        spacing = next(filter(None, known_spacings), None) or min(
            get_pixel_spacing(other)[1] for other in same_source if other.header.spacing_mm is None
        )
        mammograms[index] = replace(mammogram, header=replace(header, assumed_spacing_mm=spacing))
    return tuple(mammograms)


def calibrate_by_line(mammogram: Mammogram, start: Point, end: Point, length_mm: float) -> Mammogram:
    """Return `mammogram` with the spacing at which a line on the stored grid is `length_mm` long."""
    length_px = math.hypot(end[0] - start[0], (end[1] - start[1]) * mammogram.header.aspect_ratio)
    if length_px < 1:
        raise ImageError(
            f"the line is too short to calibrate by: {length_px:.2g} pixels, where the minimum is 1"
        )
    return set_manual_spacing(mammogram, length_mm / length_px)


def set_manual_spacing(mammogram: Mammogram, spacing_mm: float) -> Mammogram:
    """Return `mammogram` with `spacing_mm` between stored columns, at the same pixel aspect ratio.

    Raises `ImageError` if the spacing is physically impossible.
    """
    header = replace(mammogram.header, shape=mammogram.pixels.shape)
    if not _is_valid_spacing(header, spacing_mm):
        raise ImageError(
            f"a pixel size of {spacing_mm:.3g} mm is impossible: it must be at least {MIN_SPACING_MM} mm, "
            f"and leave the image no longer than {MAX_IMAGE_LENGTH_MM} mm"
        )
    obsolete_warnings = (ImageWarning.INVALID_MAGNIFICATION, ImageWarning.INVALID_SPACING)
    header = replace(
        header,
        spacing_mm=spacing_mm,
        row_spacing_mm=None if header.aspect_ratio == 1 else spacing_mm * header.aspect_ratio,
        spacing_calibration="calibrated by hand",
        is_manually_calibrated=True,
        warnings=tuple(warning for warning in header.warnings if warning not in obsolete_warnings),
    )
    return replace(mammogram, header=header)


def _is_valid_spacing(header: ImageHeader, spacing_mm: float) -> bool:
    rows, columns = header.shape or (1, 1)
    return (
        spacing_mm >= MIN_SPACING_MM
        and spacing_mm * max(rows * header.aspect_ratio, columns) <= MAX_IMAGE_LENGTH_MM
    )


def _is_same_source(first: Mammogram, second: Mammogram) -> bool:
    """Return whether two images plausibly have the same pixel spacing."""
    a, b = first.header, second.header
    shorter, longer = sorted((max(first.pixels.shape), max(second.pixels.shape)))
    magnification_differs = ("magnification" in a.view_modifiers) != ("magnification" in b.view_modifiers)
    return (
        a.aspect_ratio == b.aspect_ratio
        and not magnification_differs
        and longer < _MAX_SAME_SOURCE_RATIO * shorter
    )


def _add_row_spacing(header: ImageHeader, column_spacing_mm: float) -> PixelSpacing:
    return header.row_spacing_mm or column_spacing_mm * header.aspect_ratio, column_spacing_mm
