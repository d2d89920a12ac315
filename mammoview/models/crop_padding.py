"""Extrapolation of a lesion crop beyond its border, for a model whose field of view is larger."""

import cv2
import numpy as np

from mammoview.values import WORKING_SPACING_MM
from mammoview.values.geometry import Point
from mammoview.values.segmentation import Anatomy

PADDING_PX = round(36 / WORKING_SPACING_MM)
_TEXTURE_SIGMA_PX = 2 / WORKING_SPACING_MM
_EDGE_SIGMA_PX = 1.6 / WORKING_SPACING_MM
_DECAY_LENGTH_PX = 8 / WORKING_SPACING_MM
_BORDER_WIDTH_PX = 3


def pad_crop(anatomy: Anatomy, point: Point) -> tuple[Anatomy, Point]:
    """Return a crop padded by `PADDING_PX` on each side, and `point` (x, y) on the padded grid.

    The low frequencies decay from the border's values to their mean, and the fine texture is reflected, so
    the padding has neither an edge nor copies of the lesion. The result has only working-grid pixels. A whole
    image is returned unchanged. docs/model.md compares other paddings.
    """
    if anatomy.extent != "crop":
        return anatomy, point
    pixels = anatomy.pixels.astype(np.float32)
    low_pass = cv2.GaussianBlur(pixels, (0, 0), _TEXTURE_SIGMA_PX, borderType=cv2.BORDER_REFLECT)
    width = _BORDER_WIDTH_PX
    border_strips = low_pass[:width], low_pass[-width:], low_pass[:, :width], low_pass[:, -width:]
    border_mean = np.concatenate(border_strips, axis=None).mean()
    is_padding = np.pad(np.zeros(pixels.shape, np.uint8), PADDING_PX, constant_values=1)
    weights = np.exp(-cv2.distanceTransform(is_padding, cv2.DIST_L2, 3) / _DECAY_LENGTH_PX)
    edge_values = cv2.GaussianBlur(np.pad(low_pass, PADDING_PX, mode="edge"), (0, 0), _EDGE_SIGMA_PX)
    texture = np.pad(pixels - low_pass, PADDING_PX, mode="symmetric")
    padded = np.clip(np.rint(border_mean + weights * (edge_values - border_mean) + texture), 0, 255)
    padded[PADDING_PX:-PADDING_PX, PADDING_PX:-PADDING_PX] = pixels
    mask = np.ones(padded.shape, bool)
    return (
        Anatomy(padded.astype(np.uint8), mask, ~mask, anatomy.chest_wall, extent="crop"),
        (point[0] + PADDING_PX, point[1] + PADDING_PX),
    )
