"""The paper's pectoral muscle step: region growing on an image quantized by adaptive k-means."""

import cv2
import numpy as np

from mammoview.segmentation.histograms import GRAY_LEVELS, compute_histogram, fit_adaptive_k_means
from mammoview.segmentation.masks import (
    apply_mask,
    compute_bounding_box,
    flood_fill,
    orient_chest_wall_left,
    paste_into_zeros,
)
from mammoview.segmentation.pectoral.control_points import mask_to_control_points
from mammoview.values import Array
from mammoview.values.segmentation import BreastResult, PectoralResult, Threshold

DEFAULT_TOLERANCE = 0.02
"""The paper's "very low threshold", on a 0 to 1 scale. It is less than the usual gap between clusters."""
SEED_HEIGHT_FRACTION = 0.1
"""The seed's distance from the top of the breast, as a fraction of its height."""
SEED_INSET_PX = 10
"""The seed's distance from the chest wall, which clears the blurred image border."""


def segment_pectoral(
    pixels: Array, breast: BreastResult, *, threshold: float | None = None
) -> PectoralResult:
    """Grow the muscle from a seed at the chest wall, on the working grid.

    It includes the connected clusters whose centers are within `threshold` (0 to 1) of the seed's cluster.
    """
    box = compute_bounding_box(breast.mask)
    inside = orient_chest_wall_left(breast.mask[box], breast.chest_wall)
    crop = apply_mask(orient_chest_wall_left(pixels[box], breast.chest_wall), inside)
    counts = compute_histogram(crop, inside)
    centers = fit_adaptive_k_means(counts)
    nearest = centers[np.abs(GRAY_LEVELS[:, None] - centers).argmin(axis=1)]
    clustered = apply_mask(cv2.LUT(crop, nearest.round().astype(np.uint8)), inside)

    row = int(SEED_HEIGHT_FRACTION * len(inside))
    columns = np.flatnonzero(inside[row])
    column = int(columns[min(SEED_INSET_PX, len(columns) // 2)])
    # A slider may still hold a value of the other preset, whose range goes below 0.
    tolerance = DEFAULT_TOLERANCE if threshold is None else max(threshold, 0)
    grown = (
        flood_fill(clustered, (column, row), below=int(255 * tolerance), above=int(255 * tolerance)) & inside
    )
    mask = paste_into_zeros(orient_chest_wall_left(grown, breast.chest_wall), box, pixels.shape)
    threshold_info = Threshold(
        tolerance,
        DEFAULT_TOLERANCE,
        0,
        0.5,
        counts,
        float(clustered[row, column]),
        -255,
        "Tolerance",
        "of full scale",
    )
    return PectoralResult(mask, mask_to_control_points(mask, breast.chest_wall), threshold_info)
