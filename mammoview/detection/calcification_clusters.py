"""Group calcifications into clusters, at a seed point or over the whole breast."""

import cv2
import numpy as np

from mammoview.detection.calcifications import MIN_STRENGTH, detect_calcifications
from mammoview.segmentation.histograms import compute_intensity_range
from mammoview.segmentation.masks import as_uint8, compute_bounding_box, dilate_mask
from mammoview.values import WORKING_SPACING_MM, Array, Mask
from mammoview.values.calcifications import Calcifications
from mammoview.values.geometry import Point
from mammoview.values.segmentation import Anatomy, Threshold

DEFAULT_STRENGTH_THRESHOLD = 4.5
MIN_CLUSTER_SIZE = 5
"""BI-RADS defines grouped calcifications as at least five within 1 cm."""
MIN_DETECTION_SPACING_MM = 0.05

_MAX_STRENGTH_THRESHOLD = 12.0
_LINKAGE_DISTANCE_PX = 5 / WORKING_SPACING_MM
"""The single-linkage distance between calcifications, and from the seed point."""
_OUTLINE_PADDING_PX = round(1 / WORKING_SPACING_MM)
"""The margin between a cluster's outline and its calcifications."""
_DENSITY_SIGMA_PX = 4 / WORKING_SPACING_MM
_WEIGHT_RAMP_STRENGTHS = 3.5, 5.0
"""The strengths between which a calcification's weight rises from 0 to 1."""
_MAX_DENSITY_POINTS = 1500
_MIN_MASS_CONTRAST = 0.3
"""A mass's contrast with the surrounding 3 mm, as a fraction of the tissue's intensity range."""
_MASS_BACKGROUND_WIDTH_PX = round(3 / WORKING_SPACING_MM)


def detect_breast_calcifications(
    anatomy: Anatomy, high_resolution_pixels: Array | None = None
) -> Calcifications:
    """Return all calcifications of at least `MIN_STRENGTH` in the breast, on the working grid.

    `high_resolution_pixels` covers the same field at a finer spacing, and is used when passed.
    """
    rows, columns = box = compute_bounding_box(anatomy.breast)
    pixels, zoom = anatomy.pixels[box], 1.0
    if high_resolution_pixels is not None:
        zoom_y, zoom_x = np.divide(high_resolution_pixels.shape, anatomy.pixels.shape).tolist()
        crop = high_resolution_pixels[
            round(rows.start * zoom_y) : round(rows.stop * zoom_y),
            round(columns.start * zoom_x) : round(columns.stop * zoom_x),
        ]
        zoom = min(max(zoom_y, zoom_x), WORKING_SPACING_MM / MIN_DETECTION_SPACING_MM)
        size = round(pixels.shape[1] * zoom), round(pixels.shape[0] * zoom)
        pixels = np.ascontiguousarray(crop)
        # Resampling by a pixel or two in thousands would only blur.
        if not np.allclose(pixels.shape[::-1], size, atol=2.5, rtol=0):
            pixels = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
    inside = anatomy.breast if anatomy.implant is None else anatomy.breast & ~anatomy.implant
    calcifications = detect_calcifications(pixels, inside[box], WORKING_SPACING_MM / zoom)
    return Calcifications(
        calcifications.points + np.array([columns.start, rows.start]),
        calcifications.radii,
        calcifications.strengths,
    )


def find_cluster_at(calcifications: Calcifications, point: Point) -> Calcifications:
    """Return the calcifications connected to `point` by single linkage."""
    in_cluster, frontier = np.zeros(len(calcifications), bool), np.array([point])
    while len(frontier):
        low, high = frontier.min(axis=0) - _LINKAGE_DISTANCE_PX, frontier.max(axis=0) + _LINKAGE_DISTANCE_PX
        neighbor_indices = np.flatnonzero(
            ~in_cluster & ((calcifications.points >= low) & (calcifications.points <= high)).all(axis=1)
        )
        neighbor_indices = neighbor_indices[
            (
                _compute_squared_distances(calcifications.points[neighbor_indices], frontier)
                <= _LINKAGE_DISTANCE_PX**2
            ).any(axis=1)
        ]
        in_cluster[neighbor_indices], frontier = True, calcifications.points[neighbor_indices]
    return calcifications.select_subset(in_cluster)


def select_calcifications_in_mask(calcifications: Calcifications, mask: Mask) -> Calcifications:
    """Return the calcifications whose centers lie in `mask`, on the working grid."""
    x, y = np.rint(calcifications.points).astype(int).clip(0, np.array(mask.shape[::-1]) - 1).T
    return calcifications.select_subset(mask[y, x])


def compute_cluster_mask(cluster: Calcifications, seed: Point, breast: Mask) -> Mask:
    """Return the padded convex hull of `cluster` and `seed`, clipped to `breast`."""
    hull = cv2.convexHull(np.rint(np.vstack([cluster.points, seed])).astype(np.int32))
    canvas = np.zeros(breast.shape, np.uint8)
    cv2.fillConvexPoly(canvas, hull, 1)
    cv2.polylines(canvas, [hull], True, 1, 2 * _OUTLINE_PADDING_PX)
    return canvas.view(bool) & breast


def is_mass(anatomy: Anatomy, region_mask: Mask) -> bool:
    """Return whether a grown region has the contrast of a mass, whose calcifications are not a separate
    finding.
    """
    box = compute_bounding_box(region_mask, margin=_MASS_BACKGROUND_WIDTH_PX)
    inside = np.ascontiguousarray(region_mask[box])
    surround = dilate_mask(inside, _MASS_BACKGROUND_WIDTH_PX) & ~inside & anatomy.breast[box]
    region_mean, surround_mean = (
        cv2.mean(anatomy.pixels[box], as_uint8(mask))[0] for mask in (inside, surround)
    )
    return region_mean - surround_mean > _MIN_MASS_CONTRAST * compute_intensity_range(
        anatomy.pixels, anatomy.tissue
    )


def build_calcification_threshold(calcifications: Calcifications, value: float | None) -> Threshold:
    """Return the strength threshold (the default if `value` is None) with a 256-bin strength histogram."""
    scale = 255 / (1.25 * _MAX_STRENGTH_THRESHOLD)
    counts = np.bincount(np.minimum(calcifications.strengths * scale, 255).astype(int), minlength=256)
    effective_value = DEFAULT_STRENGTH_THRESHOLD if value is None else value
    limits = MIN_STRENGTH, _MAX_STRENGTH_THRESHOLD
    return Threshold(
        effective_value,
        DEFAULT_STRENGTH_THRESHOLD,
        *limits,
        counts,
        0,
        scale,
        "Minimum strength",
        "times the noise",
    )


def compute_cluster_densities(calcifications: Calcifications) -> Array:
    """Return (calcifications, 3) rows of local centroid x, y and Gaussian-weighted neighbor count.

    Calcifications of zero weight are omitted, and at most the `_MAX_DENSITY_POINTS` strongest are used.
    """
    low, high = _WEIGHT_RAMP_STRENGTHS
    strongest = calcifications.select_subset(
        np.argsort(-calcifications.strengths)[
            : min((calcifications.strengths > low).sum(), _MAX_DENSITY_POINTS)
        ]
    )
    weights = np.minimum((strongest.strengths - low) / (high - low), 1)
    pair_weights = (
        np.exp(-_compute_squared_distances(strongest.points, strongest.points) / (2 * _DENSITY_SIGMA_PX**2))
        * weights
    )
    counts = pair_weights.sum(axis=1)
    return np.column_stack([np.einsum("ij,jk->ik", pair_weights, strongest.points) / counts[:, None], counts])


def _compute_squared_distances(first: Array, second: Array) -> Array:
    return (first[:, :1] - second[:, 0]) ** 2 + (first[:, 1:] - second[:, 1]) ** 2
