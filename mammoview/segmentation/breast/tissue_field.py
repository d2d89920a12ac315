"""Detect images without a skin line: collimated magnification views and tiles of a large breast."""

import cv2
import numpy as np

from mammoview.segmentation.masks import (
    BoundingBox,
    compute_bounding_box,
    open_mask,
    select_largest_component,
)
from mammoview.values import Array, Mask

_COLLIMATOR_WHITE_LEVEL = 250
"""The collimator shadow is black on most images, and at least this bright on some."""
MIN_AIR_FRACTION = 0.012
"""A fraction of the body's bounding box. Even the largest breast leaves more air in the corners."""


def find_tissue_field(image: Array) -> BoundingBox | None:
    """Return the rectangle that tissue fills, or None if there is air beside the body.

    `image` is (rows, columns) float gray levels at about 0.8 mm per pixel.
    """
    rows, columns = unshadowed = compute_bounding_box(image < _COLLIMATOR_WHITE_LEVEL)
    crop = image[unshadowed]
    if min(crop.shape) < 12:
        return None
    air = _segment_air(crop)
    body = select_largest_component(open_mask(~air, 4))
    if body.mean() < 0.15 or air[box := compute_bounding_box(body)].mean() > MIN_AIR_FRACTION:
        return None
    body_rows, body_columns = box
    return (
        _inset_range(rows.start + body_rows.start, rows.start + body_rows.stop, len(image)),
        _inset_range(columns.start + body_columns.start, columns.start + body_columns.stop, len(image.T)),
    )


def _segment_air(image: Array) -> Mask:
    """Return a mask of dark pixels without texture. Fat may be as dark, but strands and vessels cross it."""
    smoothed = cv2.GaussianBlur(image, (0, 0), 1.2)
    texture = cv2.blur(np.abs(smoothed - cv2.GaussianBlur(image, (0, 0), 3)), (7, 7))
    low, high = np.percentile(smoothed[::2, ::2], (1, 95))
    tissue_texture = np.median(texture[smoothed >= (low + high) / 2])
    flat_air = (smoothed < min(low + 0.25 * (high - low), 0.45 * high)) & (texture < 0.2 * tissue_texture)
    # Air beside a sharp edge appears textured, so it is identified by intensity alone.
    air_level = float(np.median(smoothed[flat_air])) if flat_air.mean() > MIN_AIR_FRACTION else 0.0
    return flat_air | (image <= air_level + 0.03 * (high - air_level))


def _inset_range(start: int, stop: int, length: int) -> slice:
    """Return the range without the pixel at each end that a collimator edge partly covers."""
    return slice(start + (start > 0), stop - (stop < length))
