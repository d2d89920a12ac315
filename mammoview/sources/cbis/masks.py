"""Lesion circles from CBIS-DDSM masks, which must be distinguished from crops by their content."""

from collections.abc import Iterable

import cv2
import numpy as np

from mammoview.values import Array
from mammoview.values.geometry import Circle, Shape

# Some masks are downsampled relative to their image, by the same factor on both axes.
_ASPECT_TOLERANCE = 0.03
_MIN_MASK_SCALE = 0.5
# The fraction of a mask's pixels that may be neither black nor white, allowing for JPEG artifacts.
_MAX_GRAY_FRACTION = 0.01
# A component with less than this fraction of the largest one's area is a drawing artifact.
_MIN_COMPONENT_FRACTION = 0.05


def find_lesion_circle(pixel_arrays: Iterable[Array], image_shape: Shape) -> Circle | None:
    """Return the lesion's circle, in image pixels, from the first array that is a mask of the image.

    The arrays and `image_shape` are (rows, columns). The circle is centered on the mask's bounding box, with
    half its longer side as the radius. Returns None if no array is such a mask.
    """
    for pixels in pixel_arrays:
        scale_y, scale_x = image_shape[0] / pixels.shape[0], image_shape[1] / pixels.shape[1]
        has_matching_shape = (
            abs(scale_y / scale_x - 1) <= _ASPECT_TOLERANCE and scale_y <= 1 / _MIN_MASK_SCALE
        )
        if has_matching_shape and (box := _compute_mask_bounding_box(pixels)):
            left, top, width, height = box
            x, y = (left + width / 2) * scale_x - 0.5, (top + height / 2) * scale_y - 0.5
            return Circle(x, y, max(width * scale_x, height * scale_y) / 2)
    return None


def is_binary_mask(pixels: Array) -> bool:
    """Return whether `pixels` is black apart from a white foreground that covers less than half of it."""
    max_value, sample = float(pixels.max()), pixels[::4, ::4]
    is_gray = (sample > 0.1 * max_value) & (sample < 0.9 * max_value)
    return bool(max_value > 0 and is_gray.mean() <= _MAX_GRAY_FRACTION and np.median(sample) <= max_value / 2)


def _compute_mask_bounding_box(pixels: Array) -> tuple[int, ...] | None:
    """Return (left, top, width, height) of the foreground, or None if `pixels` is not a binary mask."""
    if not is_binary_mask(pixels):
        return None
    contours, _ = cv2.findContours(
        (pixels > pixels.max() / 2).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
    )
    areas = [cv2.contourArea(contour) for contour in contours]
    min_area = _MIN_COMPONENT_FRACTION * max(areas)
    large_contours = [contour for contour, area in zip(contours, areas, strict=True) if area >= min_area]
    return tuple(cv2.boundingRect(np.concatenate(large_contours)))
