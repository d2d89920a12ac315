"""Conversion between the pectoral muscle mask and the draggable control points on its edge."""

import cv2
import numpy as np

from mammoview.segmentation.masks import as_uint8, compute_bounding_box
from mammoview.values import Mask
from mammoview.values.geometry import Point
from mammoview.values.segmentation import BreastResult, ChestWall

CONTROL_POINT_COUNT = 7


def mask_to_control_points(pectoral: Mask, chest_wall: ChestWall) -> tuple[Point, ...]:
    """Return the muscle's (x, y) pixel farthest from the chest wall on evenly spaced rows, top first."""
    if not pectoral.any():
        return ()
    rows = compute_bounding_box(pectoral)[0]
    points = []
    for row in np.unique(np.linspace(rows.start, rows.stop - 1, CONTROL_POINT_COUNT).round().astype(int)):
        columns = np.flatnonzero(pectoral[row])
        if len(columns):
            points.append((float(columns[-1 if chest_wall == "left" else 0]), float(row)))
    return tuple(points)


def control_points_to_mask(edge: tuple[Point, ...], breast: BreastResult) -> Mask:
    """Return the breast between a spline through `edge` and the chest wall's top corner, minus any
    implant.
    """
    height, width = breast.mask.shape
    canvas = np.zeros((height, width), np.uint8)
    if edge:
        curve = _interpolate_spline(np.clip(edge, (-width, -height), (2 * width, 2 * height)))
        wall = -1 if breast.chest_wall == "left" else width
        corner = [(wall, curve[-1, 1]), (wall, -1), (curve[0, 0], -1)]
        cv2.fillPoly(canvas, [np.vstack([curve, corner]).round().astype(np.int32)], 1)
    pectoral = (canvas & as_uint8(breast.mask)).view(bool)
    return pectoral if breast.implant is None else pectoral & ~breast.implant


def _interpolate_spline(points: np.ndarray) -> np.ndarray:
    """Return samples of the Catmull-Rom spline through the (n, 2) points."""
    if len(points) < 3:
        return points
    slopes = np.gradient(points, axis=0)[:, None]
    t = np.linspace(0, 1, 12)[:, None]
    start, end = points[:-1, None], points[1:, None]
    bend = t * (1 - t) * ((1 - t) * (slopes[:-1] - (end - start)) - t * (slopes[1:] - (end - start)))
    return (start + t * (end - start) + bend).reshape(-1, 2)
