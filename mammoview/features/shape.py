"""The size, position and shape of a region, in pixels."""

import math

import cv2
import numpy as np

from mammoview.features.region import FeatureFamily, MaskedRegion, to_singleton_groups
from mammoview.values import Array

_MIN_ECCENTRICITY = 1e-4
"""A smaller eccentricity is rounding noise."""


def compute_convex_area(hull: Array) -> float:
    """Return the number of pixel centers inside the hull of the edge midpoints of (x, y) pixels `hull`.

    Equals scikit-image's `area_convex`, but is computed per row rather than per pixel.
    """
    sides = 2 * hull[:, None] + np.array([[1, 0], [-1, 0], [0, 1], [0, -1]], np.int32)
    x, y = cv2.convexHull(sides.reshape(-1, 2)).reshape(-1, 2).T / 2
    run, rise = np.roll(x, -1) - x, np.roll(y, -1) - y
    rows = np.arange(hull[:, 1].min(), hull[:, 1].max() + 1)[:, None]
    # Within a convex outline, each row lies between the tightest of the rising and of the falling sides.
    right_bounds, left_bounds = (
        x[side] + (rows - y[side]) * run[side] / rise[side] for side in (rise > 0, rise < 0)
    )
    right, left = right_bounds.min(axis=1), left_bounds.max(axis=1)
    return float((np.floor(right + 1e-9) - np.ceil(left - 1e-9) + 1).sum())


def _compute_filled_area(mask: Array) -> int:
    """Return the number of pixels that are not 4-connected to the outside background."""
    padded = np.pad(mask, 1)
    return int(padded.size - cv2.floodFill(padded, None, (0, 0), (1,))[0])


def _compute_shape_features(region: MaskedRegion) -> Array:
    """Return areas and lengths in pixels, and orientation in degrees counterclockwise from horizontal."""
    from skimage.measure import regionprops

    (properties,) = regionprops(region.mask)
    is_elongated = properties.eccentricity > _MIN_ECCENTRICITY
    # scikit-image measures from the vertical. Rounding noise must not flip a vertical region to -90.
    from_vertical = round(math.degrees(properties.orientation), 6)
    return np.array(
        [
            properties.area,
            properties.euler_number,
            math.hypot(*(properties.centroid_local + region.origin)),
            properties.eccentricity if is_elongated else 0,
            properties.perimeter,
            _compute_filled_area(region.mask),
            compute_convex_area(region.convex_hull),
            90 - -from_vertical % 180 if is_elongated else 0,
        ]
    )


SHAPE = FeatureFamily(
    "shape",
    to_singleton_groups(
        "area",
        "euler_number",
        "centroid",
        "eccentricity",
        "perimeter",
        "filled_area",
        "convex_area",
        "orientation",
    ),
    _compute_shape_features,
)
