"""Locate the nipple from the breast outline."""

import cv2
import numpy as np

from mammoview.values import WORKING_SPACING_MM, Mask
from mammoview.values.geometry import Point
from mammoview.values.segmentation import ChestWall

_TIP_TOLERANCE_PX = 1.5 / WORKING_SPACING_MM
_MAX_NIPPLE_WIDTH_PX = round(20 / WORKING_SPACING_MM) | 1
_MIN_PROTRUSION_PX = 2 / WORKING_SPACING_MM
_SEARCH_RADIUS_PX = 30 / WORKING_SPACING_MM


def find_nipple(breast: Mask, pectoral_edge: tuple[Point, ...], chest_wall: ChestWall) -> Point:
    """Return the nipple's (x, y) position on the working grid.

    This is the skin point farthest from a line halfway in slope between the chest wall and the pectoral edge,
    or a nearby protrusion if the nipple is in profile.
    """
    rows = np.flatnonzero(breast.any(axis=1))
    outward = 1 if chest_wall == "left" else -1
    last_column = breast.shape[1] - 1
    skin_columns = (
        last_column - breast[rows, ::-1].argmax(axis=1)
        if chest_wall == "left"
        else breast[rows].argmax(axis=1)
    )
    slope = 0.0
    if len(pectoral_edge) > 1:
        (x0, y0), (x1, y1) = pectoral_edge[0], pectoral_edge[-1]
        # The slope is halved: with ptosis, the skin farthest from the muscle lies below the nipple.
        slope = float(np.clip(outward * (x0 - x1) / max(y1 - y0, 1), 0, 1)) / 2
    depth = ((outward * skin_columns + slope * rows) / np.hypot(1, slope)).astype(np.float32)
    # The inframammary fold at the bottom of an oblique view may extend as far as the breast.
    is_central = np.abs(np.linspace(-1, 1, len(rows))) <= 0.8 if len(rows) > 4 else np.ones(len(rows), bool)
    farthest_indices = np.flatnonzero(is_central & (depth >= depth[is_central].max() - _TIP_TOLERANCE_PX))
    tip_index = farthest_indices[len(farthest_indices) // 2]
    protrusion = cv2.morphologyEx(
        depth[:, None], cv2.MORPH_TOPHAT, np.ones((_MAX_NIPPLE_WIDTH_PX, 1), np.uint8)
    )[:, 0]
    protrusion[
        np.hypot(rows - rows[tip_index], skin_columns - skin_columns[tip_index]) > _SEARCH_RADIUS_PX
    ] = 0
    if protrusion.max() >= _MIN_PROTRUSION_PX:
        peak_indices = np.flatnonzero(protrusion >= protrusion.max() - 1)
        tip_index = peak_indices[len(peak_indices) // 2]
    return float(skin_columns[tip_index]), float(rows[tip_index])
