"""Detect an implant: a bright, convex object on the chest wall with a continuous sharp edge.

Detection uses the edge rather than the intensity, because a saline implant is translucent.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from mammoview.segmentation.masks import compute_bounding_box, compute_distance_transform
from mammoview.values import Array, Mask

_HALF_HEIGHTS_MM = np.geomspace(20, 130, 72, dtype=np.float32)
_AXIS_RATIOS = np.array([1, 0.45, 0.15], np.float32)
"""Depth over half-height of the half ellipses searched, from a whole implant to a displaced rim."""
_RAY_ANGLES = np.radians(np.linspace(-86, 86, 40, dtype=np.float32))
_CENTER_STEP_MM = 16
_JUMP_PENALTIES = (0.0, 0.04, 0.14, 0.3)
"""The penalty for moving 0 to 3 radius steps between adjacent rays; a perfect edge scores 1 per ray."""
_SKIN_MARGIN_MM = 3.0
"""Gradients this close to the air are ignored."""
_HALF_SATURATION_GRADIENT = 0.06
"""The gradient that scores 0.5, as a fraction of the breast's intensity range per mm."""
_MIN_SILICONE_EDGE_STEP = 0.52
"""The intensity step at the edge of silicone, as a fraction of the breast's intensity range."""
_MIN_SALINE_EDGE_STEP = 0.13
"""The smaller step of saline, which is required along nearly the whole edge."""
_MIN_FULL_DEPTH_MM = 25
"""A shallower arc is a displaced implant's rim or the muscle on a CC view, and must be opaque."""
_MIN_DISPLACED_DEPTH_MM = 5
"""A shallower arc is indistinguishable from a skin fold at the detector's edge."""
_OUTLINE_PADDING_MM = 0.8
"""The outline is expanded by this distance to exclude the bright edge from the tissue."""


@dataclass(frozen=True, eq=False)
class _Arc:
    points: Array
    """(n, 2) of x and y in pixels, from the top to the bottom."""
    normals: Array
    """(n, 2) unit vectors that point outwards."""


def find_implant_outline(
    image: Array, breast: Mask, pixel_mm: float, *, is_declared: bool = False
) -> Array | None:
    """Return the implant as a convex (n, 2) polygon of x and y in pixels, or None.

    `image` and `breast` are (rows, columns), with the chest wall on the left. If `is_declared`, the header
    reports an implant and a fainter edge is accepted.
    """
    rows, columns = box = compute_bounding_box(breast)
    inside = (compute_distance_transform(~breast[box]) * pixel_mm > _SKIN_MARGIN_MM).astype(np.float32)
    if not inside.any():
        return None
    low, high = np.percentile(image[box][inside > 0], (1, 99.5)).tolist()
    scaled = (image[box] - np.float32(low)) / np.float32(max(high - low, 1))
    best_score, outline = 0.0, None
    for traced in _trace_best_arcs(scaled, inside, pixel_mm):
        arc = _snap_to_edge(_resample_convex_hull(traced), scaled, pixel_mm)
        score = _score_arc(arc, scaled, inside, pixel_mm, is_declared)
        if score > best_score:
            best_score, outline = score, arc.points + arc.normals * _OUTLINE_PADDING_MM / pixel_mm
    if outline is None:
        return None
    behind_wall = outline[[0, -1]] * (0, 1) - (4, 0)
    return cv2.convexHull(np.vstack([outline, behind_wall]).astype(np.float32))[:, 0] + (
        columns.start,
        rows.start,
    )


def _trace_best_arcs(scaled: Array, inside: Array, pixel_mm: float) -> list[Array]:
    """Return, for each axis ratio, the (rays, 2) arc with the most consistent outward intensity drop.

    Uses dynamic programming over the radius on each ray, for all centers on the chest wall at once.
    """
    smoothed = cv2.GaussianBlur(scaled, (0, 0), 0.7 / pixel_mm)
    gradients = [
        cv2.Sobel(smoothed, -1, *axis, scale=-1 / (8 * pixel_mm)) * inside for axis in ((1, 0), (0, 1))
    ]
    centers = np.arange(0.15 * len(scaled), 0.9 * len(scaled), _CENTER_STEP_MM / pixel_mm, dtype=np.float32)
    # The axes are ray, axis ratio, center and radius.
    cos, sin = np.cos(_RAY_ANGLES)[:, None, None, None], np.sin(_RAY_ANGLES)[:, None, None, None]
    axis_ratios, radii = _AXIS_RATIOS[:, None, None], _HALF_HEIGHTS_MM / np.float32(pixel_mm)
    x, y = np.broadcast_arrays(axis_ratios * radii * cos, centers[:, None] + radii * sin)
    flat_x, flat_y = (axis.reshape(len(_RAY_ANGLES), -1) for axis in (x, y))
    gradient_x, gradient_y = (
        cv2.remap(gradient, flat_x, flat_y, cv2.INTER_LINEAR).reshape(x.shape) for gradient in gradients
    )
    outward = np.maximum(
        (gradient_x * cos + gradient_y * (sin * axis_ratios)) / np.hypot(cos, sin * axis_ratios), 0
    )
    totals = outward / (outward + np.float32(_HALF_SATURATION_GRADIENT))
    for ray in range(1, len(_RAY_ANGLES)):
        previous_totals, best_totals = totals[ray - 1], totals[ray - 1].copy()
        for jump, penalty in enumerate(_JUMP_PENALTIES[1:], 1):
            np.maximum(
                best_totals[..., jump:], previous_totals[..., :-jump] - penalty, out=best_totals[..., jump:]
            )
            np.maximum(
                best_totals[..., :-jump], previous_totals[..., jump:] - penalty, out=best_totals[..., :-jump]
            )
        totals[ray] += best_totals

    jumps = np.abs(np.subtract.outer(np.arange(len(radii)), np.arange(len(radii))))
    penalties = np.append(_JUMP_PENALTIES, np.inf).take(jumps, mode="clip")
    arcs = []
    for ratio_index, final_totals in enumerate(totals[-1]):
        center, radius = np.unravel_index(final_totals.argmax(), final_totals.shape)
        if final_totals[center, radius] < 0.25 * len(_RAY_ANGLES):
            continue
        path = [radius]
        for total in totals[-2::-1, ratio_index, center]:
            path.append(np.argmax(total - penalties[path[-1]]))
        on_path = np.arange(len(_RAY_ANGLES)), ratio_index, center, path[::-1]
        arcs.append(np.stack([x[on_path], y[on_path]], axis=1))
    return arcs


def _resample_convex_hull(points: Array, count: int = 60) -> _Arc:
    """Return `count` evenly spaced points on the convex hull, excluding its chest wall side."""
    hull = points[np.sort(cv2.convexHull(points, returnPoints=False).ravel())]
    arc_lengths = np.concatenate([[0.0], np.cumsum(np.hypot(*np.diff(hull, axis=0).T))])
    resampled = np.stack(
        [np.interp(np.linspace(0, arc_lengths[-1], count), arc_lengths, axis) for axis in hull.T], axis=1
    )
    tangents = cv2.GaussianBlur(np.gradient(resampled, axis=0), (1, 0), 0, sigmaY=2)
    return _Arc(resampled, tangents[:, ::-1] * (1, -1) / np.hypot(*tangents.T)[:, None])


def _sample_normal_profiles(arc: _Arc, image: Array, offsets: Array) -> Array:
    """Return (points, offsets) samples of `image` at `offsets` pixels along each outward normal."""
    points = (arc.points[:, None] + offsets[:, None] * arc.normals[:, None]).astype(np.float32)
    return cv2.remap(image, points, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def _snap_to_edge(arc: _Arc, scaled: Array, pixel_mm: float) -> _Arc:
    """Move each point by up to 4 mm to the steepest intensity drop, smoothing the displacements."""
    offsets = np.linspace(-4, 4, 21) / pixel_mm
    drops = -np.gradient(_sample_normal_profiles(arc, scaled, offsets), axis=1)
    displacements = offsets[cv2.GaussianBlur(drops, (0, 0), 1).argmax(axis=1)].astype(np.float32)
    displacements = cv2.GaussianBlur(cv2.medianBlur(displacements[:, None], 5), (1, 0), 0, sigmaY=1)
    return _Arc(arc.points + displacements * arc.normals, arc.normals)


def _score_arc(arc: _Arc, scaled: Array, inside: Array, pixel_mm: float, is_declared: bool) -> float:
    """Return the lower quartile of the intensity step along the arc, or 0 if it encloses no implant."""
    offsets = np.array([-5, -1.6, 1.6, 5]) / pixel_mm
    is_visible = _sample_normal_profiles(arc, inside, offsets)[:, 2] > 0.5
    if is_visible.mean() < 0.6:
        return 0
    far_inside, near_inside, near_outside, far_outside = _sample_normal_profiles(arc, scaled, offsets)[
        is_visible
    ].T
    step, median_step = np.percentile(near_inside - near_outside, (25, 50)).tolist()
    x, y = arc.points.T * pixel_mm
    depth, height, relative_center = x.max(), np.ptp(y), y.mean() / (len(scaled) * pixel_mm)
    # The muscle and the abdomen are also bright objects on the chest wall, but at its two ends.
    is_central = 0.25 < relative_center < 0.8
    is_opaque = np.median(far_inside) > 0.85 and median_step > _MIN_SILICONE_EDGE_STEP
    threshold_factor = 0.6 if is_declared else 1
    if depth < _MIN_FULL_DEPTH_MM:
        is_rim = (
            is_opaque
            and step > _MIN_SILICONE_EDGE_STEP * threshold_factor
            and depth > _MIN_DISPLACED_DEPTH_MM * threshold_factor
        )
        return step if is_rim and is_central and height > 45 else 0
    # A glandular edge is only locally sharp, is often a thin strand, and continues to fade outward.
    sharpness = np.percentile(near_inside - near_outside - np.maximum(near_outside - far_outside, 0), 15)
    has_shell = (
        min(sharpness, np.percentile(far_inside - near_outside, 10))
        > _MIN_SALINE_EDGE_STEP * threshold_factor
    )
    is_translucent = has_shell and step > 0.75 * median_step and y.min() > 20 and height > 60
    return step if is_central and (is_opaque or is_translucent) else 0
