"""Conversion between an ROI mask and its outline. A connected mask without holes is restored exactly."""

import cv2
import numpy as np

from mammoview.segmentation.masks import fill_contours, find_outer_contours
from mammoview.values import Mask
from mammoview.values.geometry import Point
from mammoview.values.segmentation import Segmentation


def trace_polygon(mask: Mask) -> tuple[Point, ...] | None:
    """Return the (x, y) centres of the largest object's boundary pixels, or None if they enclose no area."""
    contour = max(find_outer_contours(mask), key=cv2.contourArea, default=None)
    if contour is None or not cv2.contourArea(contour):
        return None
    return tuple((float(x), float(y)) for x, y in contour[:, 0])


def trace_roi_outline(segmentation: Segmentation) -> tuple[Point, ...] | None:
    """Return the outline of the ROI on the working grid, or None if the ROI is a circle."""
    return None if segmentation.settings.is_circular_roi else trace_polygon(segmentation.region.mask)


def rasterize_polygon(vertices: tuple[Point, ...], shape: tuple[int, ...]) -> Mask:
    """Return the (rows, columns) mask of the pixels inside or on the polygon with these (x, y) vertices."""
    return fill_contours([np.rint(vertices).astype(np.int32)], shape)
