"""The paper's ROI region growing, and its three comparison methods."""

import math

import cv2
import numpy as np

from mammoview.segmentation.histograms import compute_histogram, compute_otsu_threshold, fit_fuzzy_c_means
from mammoview.segmentation.masks import (
    PIXEL_AREA_MM2,
    apply_mask,
    compute_bounding_box,
    compute_equivalent_circle,
    flood_fill,
    paste_into_zeros,
)
from mammoview.values import Array, Mask
from mammoview.values.geometry import Point
from mammoview.values.segmentation import RegionMethod, RegionResult, Threshold

DENSE_CONTRAST_THRESHOLD = 1.8
DENSE_TOLERANCE, FATTY_TOLERANCE = 0.13, 0.20
FIXED_TOLERANCE = 0.20
_CURVE_POINT_COUNT = 26
_COARSE_STRIDE = 4


def compute_haralick_contrast(pixels: Array) -> float:
    """Return Haralick's contrast at 32 levels, averaged over four angles at distances 1 and 5.

    The sum of (i - j)^2 C(i, j) is the mean squared difference of the pixel pairs, so no co-occurrence matrix
    is built.
    """
    levels = pixels >> 3
    rows, columns = levels.shape
    means = []
    for row_offset, column_offset in ((0, 1), (1, 1), (1, 0), (1, -1), (0, 5), (4, 4), (5, 0), (4, -4)):
        first = levels[: rows - row_offset, max(-column_offset, 0) : columns - max(column_offset, 0)]
        second = levels[row_offset:, max(column_offset, 0) : columns - max(-column_offset, 0)]
        means.append(cv2.norm(first, second, cv2.NORM_L2SQR) / first.size)
    return float(np.mean(means))


def find_brightest_pixel(smoothed: Array, tissue: Mask) -> Point:
    """Return the (x, y) position of the first maximum within `tissue`."""
    x, y = cv2.minMaxLoc(smoothed, tissue.view(np.uint8))[3]
    return float(x), float(y)


def grow_region(
    smoothed: Array,
    tissue: Mask,
    seed: Point,
    *,
    method: RegionMethod = "grow",
    threshold: float | None = None,
    previous: RegionResult | None = None,
) -> RegionResult:
    """Return the tissue connected to the (x, y) `seed` that passes the method's threshold.

    "grow" and "fixed" add pixels that differ from the seed by less than a tolerance, on a 0 to 1 scale.
    "otsu" and "fuzzy" add pixels of the brightest class, above a gray level. `previous` is the result for the
    same image, seed and method.
    """
    rows, columns = box = compute_bounding_box(tissue)
    inside = tissue[box]
    crop = apply_mask(smoothed[box], inside)
    seed_pixel = round(seed[0]) - columns.start, round(seed[1]) - rows.start
    seed_level = int(crop[seed_pixel[1], seed_pixel[0]])
    uses_tolerance = method in ("grow", "fixed")

    def grow_at_threshold(value: float, stride: int = 1) -> Mask:
        max_difference = (
            max(math.ceil(255 * value) - 1, 0) if uses_tolerance else max(seed_level - int(value) - 1, 0)
        )
        above = max_difference if uses_tolerance or seed_level <= value else 255
        sampled = np.ascontiguousarray(
            crop[seed_pixel[1] % stride :: stride, seed_pixel[0] % stride :: stride]
        )
        below = min(max_difference, max(seed_level - 1, 0))  # excludes the zeroed background
        return flood_fill(
            sampled, (seed_pixel[0] // stride, seed_pixel[1] // stride), below=below, above=above
        )

    if previous:
        counts, automatic = previous.threshold.histogram, previous.threshold.automatic_value
        values, areas = previous.curve_thresholds, previous.curve_areas_mm2
    else:
        counts = compute_histogram(crop, inside)
        automatic = _compute_automatic_threshold(method, smoothed, tissue, counts)
        values = (
            np.linspace(0, 0.5, _CURVE_POINT_COUNT)
            if uses_tolerance
            else np.linspace(255, 0, _CURVE_POINT_COUNT)
        )
        areas, stride = np.zeros(_CURVE_POINT_COUNT), 1
        for index, value in enumerate(values):
            areas[index] = np.count_nonzero(grow_at_threshold(value, stride)) * stride**2 * PIXEL_AREA_MM2
            # Above a few square centimeters, subsampling gives the same curve.
            stride = _COARSE_STRIDE if areas[index] > 200 else stride
        order = np.argsort(values)
        values, areas = values[order], np.maximum.accumulate(areas)[order]

    value = automatic if threshold is None else threshold
    mask = paste_into_zeros(grow_at_threshold(value) & inside, box, tissue.shape)
    if uses_tolerance:
        threshold_info = Threshold(
            value, automatic, 0, 0.5, counts, seed_level, -255, "Tolerance", "of full scale"
        )
    else:
        threshold_info = Threshold(value, automatic, 0, 255, counts)
    return RegionResult(mask, seed, compute_equivalent_circle(mask), threshold_info, values, areas)


def _compute_automatic_threshold(method: RegionMethod, smoothed: Array, tissue: Mask, counts: Array) -> float:
    if method == "otsu":
        return compute_otsu_threshold(smoothed[tissue])
    if method == "fuzzy":
        return float(fit_fuzzy_c_means(counts)[-2:].mean())
    if method == "fixed":
        return FIXED_TOLERANCE
    return (
        DENSE_TOLERANCE if compute_haralick_contrast(smoothed) > DENSE_CONTRAST_THRESHOLD else FATTY_TOLERANCE
    )
