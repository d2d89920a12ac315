"""Detect and invert negatives, in which air is white and tissue is dark.

Air is a flat area that surrounds a convex body. A white margin or collimator is flat but encloses a
rectangle, and an implant or saturated gland is flat but lies inside the body.
"""

from dataclasses import replace

import cv2
import numpy as np

from mammoview.images.grayscale import sample_pixels
from mammoview.values import Array, Mask
from mammoview.values.image import ImageWarning, Mammogram

_THUMBNAIL_SIZE = 128
"""Pixels along the longer side, about 2 mm each."""
_MAX_FLAT_GRADIENT = 2
"""Gray levels by which adjacent pixels of air may differ."""
_MIN_CONTRAST = 25
"""Gray levels between air and tissue. A smooth pectoral muscle differs less from the adjacent fat."""
_MIN_BACKGROUND_SCORE = 0.01
_MIN_TISSUE_LEVEL = 50
"""In a negative, homogeneous tissue is brighter than this gray level."""


def is_negative_image(pixels: Array) -> bool:
    """Return whether `pixels`, a 2-D uint8 image of any size under its default window, is a negative.

    An image without air, such as a crop from inside the breast, is classified as a positive.
    """
    thumbnail = _downsample_image(pixels)
    gradient = cv2.morphologyEx(thumbnail, cv2.MORPH_GRADIENT, np.ones((3, 3)))
    x, y, width, height = cv2.boundingRect((gradient > _MAX_FLAT_GRADIENT).view(np.uint8))
    if min(width, height) < 8:
        return False
    content = np.s_[y : y + height, x : x + width]  # Padding may be black or white.
    thumbnail, gradient = thumbnail[content], gradient[content]
    white_score = _score_white_background(thumbnail, gradient)
    return (
        white_score > _MIN_BACKGROUND_SCORE
        and white_score > _score_white_background(255 - thumbnail, gradient)
        and not _is_overexposed(thumbnail, gradient)
    )


def invert_polarity(negative: Mammogram) -> Mammogram:
    """Return `negative` with its grayscale transform inverted and a warning. Stored values are unchanged."""
    grayscale = replace(negative.grayscale, is_inverted=not negative.grayscale.is_inverted)
    window = grayscale.windows[0]
    if grayscale.is_inverted and window.function in ("LINEAR", "LINEAR_EXACT"):
        # A negative of 8-bit values scaled to 12 bits has its white at 4080, not 4095. Air must map to black.
        headroom = (
            window.center
            + window.width / 2
            - (window.function == "LINEAR")
            - sample_pixels(negative.pixels, grayscale)[1].max()
        )
        if 0 < headroom < window.width / 255:
            grayscale = replace(
                grayscale,
                windows=(replace(window, center=window.center - float(headroom)), *grayscale.windows[1:]),
            )
    header = replace(negative.header, warnings=(*negative.header.warnings, ImageWarning.NEGATIVE))
    return replace(negative, header=header, grayscale=grayscale)


def _is_overexposed(pixels: Array, gradient: Array) -> bool:
    """Return whether most non-white pixels are flat and dark, so that the white area is the breast."""
    low, high = np.percentile(pixels, (5, 98))
    non_white = pixels < high - 0.1 * (high - low)
    flat_dark = (gradient <= _MAX_FLAT_GRADIENT) & (
        pixels < min(low + 0.15 * (high - low), _MIN_TISSUE_LEVEL)
    )
    return bool(np.count_nonzero(flat_dark) > 0.5 * np.count_nonzero(non_white))


def _downsample_image(pixels: Array) -> Array:
    step = max(max(pixels.shape) // (3 * _THUMBNAIL_SIZE), 1)
    sample = np.ascontiguousarray(pixels[::step, ::step])
    scale = min(_THUMBNAIL_SIZE / max(sample.shape), 1)
    rows, columns = (max(round(length * scale), 1) for length in sample.shape)
    return cv2.medianBlur(cv2.resize(sample, (columns, rows), interpolation=cv2.INTER_AREA), 3)


def _score_white_background(pixels: Array, gradient: Array) -> float:
    """Return the white area between the body's convex hull and bounding box, minus half that in the hull.

    The score is a fraction of the image area. It is 0 if the white area cannot be air.
    """
    is_flat = gradient <= _MAX_FLAT_GRADIENT
    tissue_level = float(np.median(pixels[~is_flat]))
    bright_values = pixels[is_flat & (pixels > tissue_level)]
    white_level = float(np.median(bright_values)) if len(bright_values) else tissue_level
    is_white = pixels >= white_level - max(0.1 * (white_level - tissue_level), _MAX_FLAT_GRADIENT)
    air = _remove_thin_objects(is_white).view(bool)
    if (
        white_level - tissue_level < _MIN_CONTRAST
        or _count_background_corners(air) < 2
        or (gradient[air] == 0).mean() < 0.1
    ):
        return 0
    contours = cv2.findContours(_remove_thin_objects(~is_white), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[
        0
    ]
    if not contours:
        return 0
    hull = cv2.convexHull(max(contours, key=cv2.contourArea))
    hull_mask = cv2.fillConvexPoly(np.zeros(air.shape, np.uint8), hull, 1).view(bool)
    x, y, width, height = cv2.boundingRect(hull)
    corner_area = np.count_nonzero((air & ~hull_mask)[y : y + height, x : x + width])
    return float((corner_area - 0.5 * np.count_nonzero(air & hull_mask)) / air.size)


def _remove_thin_objects(mask: Mask) -> Array:
    """Return `mask` as uint8 after an opening that removes lettering, tape and scanner borders."""
    return cv2.morphologyEx(np.pad(mask, 1).view(np.uint8), cv2.MORPH_OPEN, np.ones((7, 7)))[1:-1, 1:-1]


def _count_background_corners(air: Mask) -> int:
    """Return how many corners contain air. Air fills both anterior corners; a saturated muscle only one."""
    rows, columns = len(air) // 4, len(air.T) // 4
    return sum(
        air[::row_step, ::column_step][:rows, :columns].mean() > 0.1
        for row_step in (1, -1)
        for column_step in (1, -1)
    )
