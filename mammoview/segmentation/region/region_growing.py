"""Region growing from a seed point to the gray level of the lesion's margin, with a distance penalty."""

from dataclasses import dataclass

import cv2
import numpy as np

from mammoview.segmentation.histograms import compute_histogram, compute_intensity_range
from mammoview.segmentation.masks import (
    PIXEL_AREA_MM2,
    BoundingBox,
    as_uint8,
    compute_area_mm2,
    compute_equivalent_circle,
    flood_fill,
    get_box_around_point,
    open_mask,
    paste_into_zeros,
    select_largest_component,
)
from mammoview.segmentation.quality_checks import MAX_REGION_MM2
from mammoview.segmentation.region.margin import MAX_RADIUS_PX, find_margin
from mammoview.values import Array, Mask
from mammoview.values.geometry import Point
from mammoview.values.segmentation import RegionResult, Threshold

_CURVE_POINT_COUNT = 41
_BISECTION_STEP_COUNT = 8
_MAX_GROWTH_RADIUS_PX = MAX_RADIUS_PX + 40
"""The region's maximum distance from the seed, at any tolerance."""
_SMOOTHING_SIGMA = 1.5
"""The sigma of the denoising blur, in pixels."""

# Zones of normalized distance: distance from the lesion's center over the margin's radius in that direction.
_CORE_ZONE, _INTERIOR_ZONE, _MARGIN_ZONE = (0, 0.3), (0, 0.8), (0.88, 1.12)
_BACKGROUND_ZONE = 1.1, 1.5
_PENALTY_KNEE, _MAX_NORMALIZED_DISTANCE = 1.8, 3

# In units of the lesion's contrast with its background.
_DISTANCE_PENALTY, _FAR_DISTANCE_PENALTY = 1.7, 0.2
"""The cost per unit of normalized distance, below and above `_PENALTY_KNEE`."""
_MIN_TOLERANCE_FRACTION = 0.5
_TOLERANCE_RANGE_FACTOR = 3
"""The slider's range above the automatic tolerance."""

_MIN_CONTRAST = 0.03
"""The lower bound on a lesion's contrast, as a fraction of the breast's intensity range."""
_PLANE_SLOPE_WEIGHT = 0.7
"""The fraction of the fitted slope that is attributed to breast thickness rather than noise."""
_OPENING_RADIUS, _SEED_PATH_WIDTH = 2, 7
"""In pixels: the opening that cuts thin bridges, and the path that connects the seed to the center."""
_FORCED_INCLUSION_COST = -1
"""The cost of pixels that belong to the region at any tolerance."""


@dataclass(frozen=True, eq=False)
class GrowthCosts:
    """The intermediate results that do not depend on the user's tolerance."""

    box: BoundingBox
    seed_pixel: tuple[int, int]
    cost: Array
    """The tolerance, in gray levels, at which each pixel of `box` may be added. Infinite outside the
    tissue.
    """
    interior_level: float
    """The mean gray level of the lesion's interior."""
    automatic_tolerance: float
    histogram: Array
    tolerances: Array
    areas_mm2: Array


def grow_region(
    pixels: Array,
    tissue: Mask,
    seed: Point,
    *,
    threshold: float | None = None,
    previous: RegionResult | None = None,
) -> RegionResult:
    """Grow the ROI from the (x, y) `seed`.

    `pixels` and `tissue` are (rows, columns) on the working grid. `threshold` is how many gray levels darker
    than the lesion's interior a pixel on its margin may be. `previous` is a result for the same image and
    seed.
    """
    costs: GrowthCosts = previous.cache if previous else _compute_growth_costs(pixels, tissue, seed)
    tolerance = costs.automatic_tolerance if threshold is None else threshold
    mask = paste_into_zeros(
        _grow_at_tolerance(costs.cost, costs.seed_pixel, tolerance), costs.box, pixels.shape
    )
    threshold_info = Threshold(
        tolerance,
        costs.automatic_tolerance,
        0,
        float(costs.tolerances[-1]),
        costs.histogram,
        costs.interior_level,
        -1,
        "Tolerance",
    )
    return RegionResult(
        mask,
        seed,
        compute_equivalent_circle(mask),
        threshold_info,
        costs.tolerances,
        costs.areas_mm2,
        cache=costs,
    )


def _compute_growth_costs(pixels: Array, tissue: Mask, seed: Point) -> GrowthCosts:
    scale = compute_intensity_range(pixels, tissue)
    search_box = get_box_around_point(seed, _MAX_GROWTH_RADIUS_PX, pixels.shape)
    smoothed = cv2.GaussianBlur(pixels[search_box].astype(np.float32), (0, 0), _SMOOTHING_SIGMA)
    search_seed = round(seed[0]) - search_box[1].start, round(seed[1]) - search_box[0].start
    margin = find_margin(smoothed / np.float32(scale), tissue[search_box], search_seed)

    max_radius = min(round(_MAX_NORMALIZED_DISTANCE * margin.radii.max()), _MAX_GROWTH_RADIUS_PX)
    local_box = get_box_around_point(search_seed, max_radius, smoothed.shape)
    box = get_box_around_point(seed, max_radius, pixels.shape)
    image, inside = smoothed[local_box], tissue[box]
    y, x = (axis.astype(np.float32) for axis in np.ogrid[local_box])
    distance = margin.compute_normalized_distance(x, y)
    seed_pixel = round(seed[0]) - box[1].start, round(seed[1]) - box[0].start

    def select_zone(bounds: tuple[float, float]) -> Mask:
        return inside & (distance >= bounds[0]) & (distance < bounds[1])

    detrended = image - _fit_margin_plane(image, select_zone(_MARGIN_ZONE))
    interior = as_uint8(select_zone(_INTERIOR_ZONE))
    interior_mean = cv2.mean(detrended, interior)[0]
    contrast = max(
        interior_mean - cv2.mean(detrended, as_uint8(select_zone(_BACKGROUND_ZONE)))[0], _MIN_CONTRAST * scale
    )
    # The penalty flattens outside the margin, so a higher tolerance shows where the region would leak.
    penalty = _DISTANCE_PENALTY * (
        np.minimum(distance, _PENALTY_KNEE) - 1
    ) + _FAR_DISTANCE_PENALTY * np.maximum(distance - _PENALTY_KNEE, 0)
    automatic = max(interior_mean, _MIN_TOLERANCE_FRACTION * contrast)
    cost = automatic + contrast * penalty - np.minimum(detrended, contrast)
    cost[select_zone(_CORE_ZONE)] = _FORCED_INCLUSION_COST
    center = round(margin.center[0]) - local_box[1].start, round(margin.center[1]) - local_box[0].start
    cv2.line(cost, seed_pixel, center, _FORCED_INCLUSION_COST, _SEED_PATH_WIDTH)
    cost[~inside | ((x - search_seed[0]) ** 2 + (y - search_seed[1]) ** 2 > max_radius**2)] = np.inf

    tolerances = np.linspace(0, np.ceil(automatic + _TOLERANCE_RANGE_FACTOR * contrast), _CURVE_POINT_COUNT)
    level = cv2.mean(image, interior)[0]
    counts = compute_histogram(pixels[box], inside)
    areas = _compute_area_curve(cost, seed_pixel, tolerances)
    return GrowthCosts(
        box, seed_pixel, cost, level, _limit_tolerance(cost, seed_pixel, automatic), counts, tolerances, areas
    )


def _limit_tolerance(cost: Array, seed_pixel: tuple[int, int], tolerance: float) -> float:
    """Return `tolerance`, lowered by bisection if the region then stays below `MAX_REGION_MM2`.

    Where no lesion has a margin, the likeliest margin can be that of the whole fibroglandular disc. A mass
    whose own sharp margin encloses more than the limit does so at any tolerance, and is left whole.
    """

    def is_within_limit(value: float) -> bool:
        return compute_area_mm2(_grow_at_tolerance(cost, seed_pixel, value)) < MAX_REGION_MM2

    if is_within_limit(tolerance) or not is_within_limit(0):
        return tolerance
    low, high = 0.0, tolerance
    for _ in range(_BISECTION_STEP_COUNT):
        middle = (low + high) / 2
        low, high = (middle, high) if is_within_limit(middle) else (low, middle)
    return low


def _fit_margin_plane(image: Array, ring: Mask) -> Array:
    """Return a plane fitted to the gray levels in `ring`, to model the thickness gradient."""
    y, x = np.nonzero(ring)
    if len(x) < 10:
        return np.full_like(image, image.mean())
    offsets = np.stack([x - x.mean(), y - y.mean()])
    values = image[y, x]
    slope = _PLANE_SLOPE_WEIGHT * np.linalg.solve(
        offsets @ offsets.T + np.eye(2), offsets @ (values - values.mean())
    )
    rows, columns = np.ogrid[: image.shape[0], : image.shape[1]]
    return (values.mean() + slope[0] * (columns - x.mean())).astype(np.float32) + (
        slope[1] * (rows - y.mean())
    ).astype(np.float32)


def _grow_at_tolerance(cost: Array, seed_pixel: tuple[int, int], tolerance: float) -> Mask:
    passable = open_mask(cost <= tolerance, _OPENING_RADIUS) | (cost == _FORCED_INCLUSION_COST)
    return select_largest_component(
        flood_fill(passable.view(np.uint8), seed_pixel, below=0, above=0)
    ) & np.isfinite(cost)


def _compute_area_curve(cost: Array, seed_pixel: tuple[int, int], tolerances: Array) -> Array:
    """Return the region's area in mm² at each tolerance. Large cost maps are subsampled."""
    stride = 1 + max(cost.shape) // 100
    sample = np.ascontiguousarray(cost[seed_pixel[1] % stride :: stride, seed_pixel[0] % stride :: stride])
    seed = seed_pixel[0] // stride, seed_pixel[1] // stride
    grown = (
        flood_fill((sample <= value).view(np.uint8), seed, below=0, above=0) for value in tolerances.tolist()
    )
    return np.array([np.count_nonzero(mask) for mask in grown]) * stride**2 * PIXEL_AREA_MM2
