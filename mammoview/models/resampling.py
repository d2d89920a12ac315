"""A breast's pixels at the spacing that a model asks for."""

import cv2
import numpy as np

from mammoview.values import WORKING_SPACING_MM, Array
from mammoview.values.segmentation import Anatomy


def resample_breast(anatomy: Anatomy, spacing_mm: float) -> Array:
    """Return the field of `anatomy.pixels` as 8-bit pixels at `spacing_mm`, with 0 outside the breast.

    Below the working spacing they come from the source's own resolution, or are interpolated where that is no
    finer.
    """
    if spacing_mm == WORKING_SPACING_MM:
        return anatomy.pixels
    source = anatomy.high_resolution_pixels
    if source is None or spacing_mm > WORKING_SPACING_MM:
        source = anatomy.pixels
    size = [max(round(length * WORKING_SPACING_MM / spacing_mm), 1) for length in anatomy.pixels.shape[::-1]]
    interpolation = cv2.INTER_AREA if size[0] < source.shape[1] else cv2.INTER_LINEAR
    pixels = cv2.resize(source, size, interpolation=interpolation)
    return pixels * cv2.resize(anatomy.breast.astype(np.uint8), size, interpolation=cv2.INTER_NEAREST_EXACT)
