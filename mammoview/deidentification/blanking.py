"""Blanking of the background around the breast, where names, ids and film labels are burned in."""

from dataclasses import replace

import cv2
import numpy as np

from mammoview.images.grayscale import is_decreasing_transform
from mammoview.values import WORKING_SPACING_MM, Mask
from mammoview.values.image import Mammogram
from mammoview.values.segmentation import BreastResult

_SKIN_MARGIN_MM = 1.5
"""The margin retained around the outline, which may run just inside a faint skin line."""
_LABEL_GAP_MM = 10
"""Letters closer together than this merge into one block."""
_MIN_BLOCK_COVERAGE = 0.2
"""The fraction of its bounding box that a label fills. A scanner border fills less, and keeps its shape."""


def compute_retained_mask(breast: BreastResult) -> Mask:
    """Return the working-grid mask of pixels to retain: the breast, and a skin margin without labels."""
    side = 2 * round(_SKIN_MARGIN_MM / WORKING_SPACING_MM) + 1
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side))
    return (cv2.dilate(breast.mask.astype(np.uint8), disc).view(bool) & ~breast.label_mask) | breast.mask


def redact_outside_mask(mammogram: Mammogram, retained_mask: Mask) -> Mammogram:
    """Return `mammogram` with the air value outside `retained_mask`, which has the pixels' shape.

    Overlay planes and unshuttered pixels are dropped, since they may also show a name.
    """
    pixels = mammogram.pixels
    air = pixels.max() if is_decreasing_transform(mammogram.grayscale) else pixels.min()
    return replace(
        mammogram, pixels=np.where(retained_mask, pixels, air), overlay_planes=(), unshuttered_pixels=None
    )


def obscure_labels(labels: Mask) -> Mask:
    """Return the working-grid mask `labels` as solid blocks, since its exact shape reveals the text."""
    side = 2 * round(_LABEL_GAP_MM / WORKING_SPACING_MM / 2) + 1
    padded = np.pad(labels, side).astype(np.uint8)
    closed = cv2.morphologyEx(padded, cv2.MORPH_CLOSE, np.ones((side, side), np.uint8))
    for contour in cv2.findContours(closed, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        left, top, width, height = cv2.boundingRect(contour)
        block = closed[top : top + height, left : left + width]
        if block.mean() >= _MIN_BLOCK_COVERAGE:
            block[:] = 1
    return closed[side:-side, side:-side].astype(bool)
