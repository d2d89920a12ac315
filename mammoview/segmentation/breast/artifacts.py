"""Detect non-anatomical objects: white scanner borders, opaque plates and lettering."""

import cv2
import numpy as np

from mammoview.segmentation.masks import (
    as_uint8,
    compute_distance_transform,
    dilate_mask,
    fill_contours,
    find_outer_contours,
    select_marked_components,
)
from mammoview.values import Array, Mask

_MAX_BORDER_WIDTH_MM = 14.0
_BORDER_ANGLES = np.radians(np.linspace(-1.5, 1.5, 9))
_MAX_LABEL_HALF_WIDTH = 25
"""The distance from a label's center to its edge, in coarse pixels (2 cm)."""
# Fractions of the brightness of dense tissue.
_MIN_LABEL_BRIGHTNESS, _MAX_PLATE_STD = 0.2, 0.05
_MIN_PLATE_GRADIENT, _MIN_LETTER_GRADIENT = 0.25, 0.4
_MIN_BORDER_GRADIENT, _MIN_BORDER_CONTRAST = 0.1, 0.12


def compute_border_interior_mask(image: Array, pixel_mm: float, brightness: float) -> Mask:
    """Return a mask that is False on the scanner borders of a (rows, columns) float image.

    `brightness` is the gray-level difference between dense tissue and the background.
    """
    inside = np.ones(image.shape, bool)
    for quarter_turns in range(4):
        rotated_image, rotated_inside = np.rot90(image, quarter_turns), np.rot90(inside, quarter_turns)
        widths = _measure_border_widths(rotated_image, round(_MAX_BORDER_WIDTH_MM / pixel_mm), brightness)
        rotated_inside[:, : widths.max()] &= np.arange(widths.max()) >= widths[:, None]
    return inside


def detect_opaque_plates(foreground: Array, brightness: float, air: Mask) -> Mask:
    """Return a mask of labels and bars, including those that overlap the breast.

    `foreground` is the image minus its background. A plate is uniformly bright, has a sharp edge on all sides
    and is adjacent to the air.
    """
    edges = _threshold_gradient(foreground, _MIN_PLATE_GRADIENT * brightness)
    count, labels, stats, _ = cv2.connectedComponentsWithStats(
        as_uint8((foreground > _MIN_LABEL_BRIGHTNESS * brightness) & ~edges), connectivity=4
    )
    plates = np.zeros(foreground.shape, bool)
    areas = stats[1:count, cv2.CC_STAT_AREA]
    # The largest component is the breast, which digital processing may also make uniform and sharp-edged.
    for label in np.flatnonzero((areas > 100) & (areas < areas.max(initial=0))) + 1:
        component = labels == label
        if (
            foreground[component].std() < _MAX_PLATE_STD * brightness
            and edges[dilate_mask(component, 1) & ~component].mean() > 0.7
        ):
            plate = dilate_mask(fill_contours(find_outer_contours(component), foreground.shape), 2)
            surrounding_air = air[dilate_mask(plate, 2) & ~plate]
            # An implant may come close to the skin, but most of its edge lies on tissue.
            is_wide = compute_distance_transform(~component).max() > _MAX_LABEL_HALF_WIDTH
            if np.count_nonzero(surrounding_air) > (0.6 if is_wide else 0.15) * len(surrounding_air):
                plates |= plate
    return plates


def detect_lettering(foreground: Array, brightness: float, tissue: Mask) -> Mask:
    """Return a mask of the bright, sharp-edged components that are not connected to `tissue`."""
    bright = foreground > _MIN_LABEL_BRIGHTNESS * brightness
    return select_marked_components(
        bright & ~select_marked_components(bright, tissue),
        _threshold_gradient(foreground, _MIN_LETTER_GRADIENT * brightness),
    )


def _threshold_gradient(image: Array, threshold: float) -> Mask:
    return cv2.morphologyEx(image, cv2.MORPH_GRADIENT, np.ones((3, 3))) > threshold


def _measure_border_widths(image: Array, max_width: int, brightness: float) -> Array:
    """Return the width of the left border on each row, in pixels.

    A border is bright up to a straight line, nearly parallel to the side, across which intensity drops
    sharply on most rows. Tissue has no such line: the pectoral edge is shorter and more oblique.
    """
    row_count, zero_widths = len(image), np.zeros(len(image), int)
    if image.shape[1] < 2 * max_width:
        return zero_widths
    shifts = np.outer(np.tan(_BORDER_ANGLES), np.arange(row_count) - row_count / 2).round().astype(int)
    sampled_rows = np.arange(0, row_count, 4)
    columns = shifts[:, None, sampled_rows] + np.arange(max_width + 6)[:, None]
    lines = image[sampled_rows, columns.clip(0, image.shape[1] - 1)]
    drops = np.sort(lines[:, :max_width] - lines[:, 2 : max_width + 2], axis=2)[:, :, len(sampled_rows) // 2]
    angle_index, depth = np.unravel_index(drops.argmax(), drops.shape)
    max_drop = drops[angle_index, depth]
    contrast = np.median(np.median(lines[angle_index, : depth + 1], axis=0) - lines[angle_index, depth + 3])
    if max_drop < _MIN_BORDER_GRADIENT * brightness or contrast < _MIN_BORDER_CONTRAST * brightness:
        return zero_widths
    fading = drops[angle_index, depth + 1 : depth + 4] > max(0.15 * max_drop, 0.04 * brightness)
    return np.maximum(depth + 1 + np.cumprod(fading).sum() + shifts[angle_index], 0)
