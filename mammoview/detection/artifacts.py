"""Recognition of candidates that show an artifact instead of breast tissue."""

from collections.abc import Sequence

import numpy as np

from mammoview.segmentation.masks import compute_distance_transform
from mammoview.values import WORKING_SPACING_MM, Array, Mask
from mammoview.values.geometry import Point
from mammoview.values.segmentation import Anatomy

ARTIFACT_REVISION = 1
"""Raise it whenever the rule changes, since libraries store its results."""
_MIN_EDGE_DISTANCE_MM = 5.0
"""Nearer to the edge of the breast mask, a detector responds to that edge and to the dust along it."""
_PERIPHERY_WIDTH_MM, _MIN_PERIPHERY_INTENSITY = 15.0, 0.6
"""Near the skin, an ROI below this fraction of the median intensity shows the nipple or almost nothing."""
_CORE_RADIUS_PX, _FIELD_RADIUS_PX = round(4 / WORKING_SPACING_MM), round(10 / WORKING_SPACING_MM)
_LINE_FLANK_PX = 2
_MIN_LINE_CONTRAST = 3.0
"""In multiples of the local texture. On mini-MIAS, tissue stays below 1.7 and scanner lines exceed 7."""


def detect_artifacts(anatomy: Anatomy, centers: Sequence[Point]) -> Mask:
    """Return, for each working-grid center, whether it is at an edge, on dark skin or beside a scanner line.

    A crop contains none: its source declares it to be tissue.
    """
    is_artifact = np.zeros(len(centers), bool)
    if anatomy.extent == "crop":
        return is_artifact
    padding = round(_PERIPHERY_WIDTH_MM / WORKING_SPACING_MM)
    pixels, breast = np.pad(anatomy.pixels, padding), np.pad(anatomy.breast, padding)
    dark_level = _MIN_PERIPHERY_INTENSITY * np.median(anatomy.pixels[anatomy.breast])
    for index, (x, y) in enumerate(np.rint(centers).astype(int) + padding):
        surroundings, core, field = (
            np.s_[y - radius : y + radius + 1, x - radius : x + radius + 1]
            for radius in (padding, _CORE_RADIUS_PX, _FIELD_RADIUS_PX)
        )
        depth_mm = compute_distance_transform(~breast[surroundings])[padding, padding] * WORKING_SPACING_MM
        is_artifact[index] = (
            depth_mm < _MIN_EDGE_DISTANCE_MM
            or (depth_mm < _PERIPHERY_WIDTH_MM and np.median(pixels[core]) < dark_level)
            or _has_column_line(pixels[field], breast[field])
            or _has_column_line(pixels[field].T, breast[field].T)
        )
    return is_artifact


def _has_column_line(pixels: Array, breast: Mask) -> bool:
    """Return whether one column is brighter or darker than both flanks along most of its length.

    No anatomy follows a pixel column that exactly. Scanner lines and dead detector lines do.
    """
    flank = _LINE_FLANK_PX
    slices = np.s_[:, : -2 * flank], np.s_[:, flank:-flank], np.s_[:, 2 * flank :]
    left, center, right = (pixels[columns].astype(np.float32) for columns in slices)
    is_valid = np.logical_and.reduce([breast[columns] for columns in slices])
    contrast = (center - np.clip(center, np.minimum(left, right), np.maximum(left, right))) * is_valid
    texture = np.abs(center - (left + right) / 2)[is_valid].mean()
    return bool(np.abs(np.median(contrast, axis=0)).max() > _MIN_LINE_CONTRAST * texture)
