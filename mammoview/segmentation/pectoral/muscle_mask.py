"""Segment the pectoral muscle: the bright wedge behind a smooth edge from the top to the chest wall."""

from dataclasses import dataclass

import cv2
import numpy as np

from mammoview.segmentation.breast.skin_line import get_automatic_breast_mask
from mammoview.segmentation.breast.survey import COARSE_SPACING_MM, DOWNSAMPLE_FACTOR
from mammoview.segmentation.histograms import compute_histogram
from mammoview.segmentation.masks import (
    BoundingBox,
    compute_bounding_box,
    dilate_mask,
    downsample_image,
    orient_chest_wall_left,
    paste_into_zeros,
)
from mammoview.segmentation.pectoral.control_points import mask_to_control_points
from mammoview.segmentation.pectoral.edge_tracing import EdgePath, blur_within_mask, trace_edge_path
from mammoview.values import Array, Mask
from mammoview.values.segmentation import BreastResult, PectoralResult, Threshold

TOLERANCE_RANGE = 50.0
_EDGE_OFFSETS = np.arange(1, 41)
"""The distances, in coarse pixels, by which the tolerance may move the edge."""
_MIN_EDGE_LENGTH = 0.7
"""In path segments of perfect edge evidence."""
_MIN_EDGE_CONTRAST = 0.08
"""The contrast across the edge, as a fraction of the tissue's intensity range."""
_MIN_PECTORAL_WIDTH_MM, _MIN_AXILLA_WIDTH_MM = 6, 24
"""The minimum widths, at the top of the image, of the muscle and of the breast in an oblique view."""


@dataclass(frozen=True, eq=False)
class PectoralCandidate:
    """The best edge, plausible or not. Arrays cover `box` on the coarse grid, chest wall on the left."""

    box: BoundingBox
    edge: Array
    """The edge's column on each row. Negative below the muscle."""
    smoothed_image: Array
    edge_level: float
    histogram: Array
    is_plausible: bool


def segment_pectoral(
    pixels: Array,
    breast: BreastResult,
    *,
    view: str | None = None,
    threshold: float | None = None,
    previous: PectoralResult | None = None,
) -> PectoralResult:
    """Segment the pectoral muscle in 8-bit `pixels` on the working grid.

    `threshold` moves the edge to where the image is that many gray levels darker than on the traced edge. Its
    minimum gives an empty mask, and is the automatic value if the edge is implausible. `previous` is a result
    for the same image.
    """
    candidate: PectoralCandidate = previous.cache if previous else _find_candidate(pixels, breast, view)
    automatic = 0.0 if candidate.is_plausible else -TOLERANCE_RANGE
    tolerance = automatic if threshold is None else threshold
    mask = np.zeros(pixels.shape, bool)
    if tolerance > -TOLERANCE_RANGE:
        height, width = pixels[candidate.box].shape
        edge = (
            cv2.resize(_shift_edge(candidate, tolerance)[:, None], (1, height))
            * width
            / candidate.smoothed_image.shape[1]
        )
        behind_edge = np.arange(width, dtype=np.int16) < edge.round().astype(np.int16)
        mask = (
            paste_into_zeros(
                orient_chest_wall_left(behind_edge, breast.chest_wall), candidate.box, pixels.shape
            )
            & breast.mask
        )
        if breast.implant is not None:
            mask &= ~breast.implant
    threshold_info = Threshold(
        tolerance,
        automatic,
        -TOLERANCE_RANGE,
        TOLERANCE_RANGE,
        candidate.histogram,
        candidate.edge_level,
        -1,
        "Tolerance",
    )
    return PectoralResult(
        mask, mask_to_control_points(mask, breast.chest_wall), threshold_info, cache=candidate
    )


def _find_candidate(pixels: Array, breast: BreastResult, view: str | None) -> PectoralCandidate:
    automatic = get_automatic_breast_mask(breast)
    outline, implant = automatic.mask, automatic.implant
    box = compute_bounding_box(outline)
    image, coverage = (
        downsample_image(orient_chest_wall_left(array[box], breast.chest_wall), DOWNSAMPLE_FACTOR)
        for array in (pixels, outline)
    )
    inside = coverage > 0.99
    if implant is not None:  # its edge is far stronger than a muscle's
        without_implant = inside & ~dilate_mask(
            downsample_image(orient_chest_wall_left(implant[box], breast.chest_wall), DOWNSAMPLE_FACTOR) > 0,
            3,
        )
        inside = without_implant if without_implant.any() else inside
    low, high = np.percentile(image[inside], (1, 95)).tolist()
    scaled = (image - low) / max(high - low, 1)
    path = trace_edge_path(scaled, inside, COARSE_SPACING_MM)
    rows = np.arange(len(image))
    edge = np.interp(rows + 0.5, path.y, path.x + 0.25, right=-1)
    smoothed = blur_within_mask(image, inside, 1.5)
    on_edge = smoothed[rows, np.clip(edge, 0, image.shape[1] - 1).astype(int)][rows < path.y[-1]]
    upper = np.s_[: round(path.y[-1] * DOWNSAMPLE_FACTOR)]
    counts = compute_histogram(pixels[box][upper], outline[box][upper])
    survey = automatic.foreground.survey
    is_plausible = not survey.is_all_tissue and _is_plausible_pectoral(
        path, edge, scaled, inside, view, is_digital=survey.is_background_masked
    )
    return PectoralCandidate(box, edge, smoothed, float(np.median(on_edge)), counts, is_plausible)


def _is_plausible_pectoral(
    path: EdgePath, edge: Array, scaled: Array, inside: Mask, view: str | None, *, is_digital: bool
) -> bool:
    """Return whether the edge is long enough, has brighter tissue behind it, and suits the view."""
    if view in ("CC", "FB"):
        return False
    edge_offsets = np.arange(scaled.shape[1]) - edge[:, None]
    near = inside & (edge > 0)[:, None] & (np.abs(edge_offsets) < 10 / COARSE_SPACING_MM)
    posterior, anterior = scaled[near & (edge_offsets < 0)], scaled[near & (edge_offsets > 1)]
    contrast = np.median(posterior) - np.median(anterior) if len(posterior) and len(anterior) else 0
    length, top_width_mm = (path.evidence - 0.2).sum(), path.x[0] * COARSE_SPACING_MM
    is_plausible = bool(
        length > _MIN_EDGE_LENGTH and contrast > _MIN_EDGE_CONTRAST and top_width_mm >= _MIN_PECTORAL_WIDTH_MM
    )
    widths = inside.sum(axis=1) * COARSE_SPACING_MM
    breast_top_width_mm = widths[2:8].mean()
    if is_digital:
        # Edge enhancement makes the shoulder's skin folds as strong as a muscle, but they lie flatter.
        is_plausible &= bool(path.x[0] < 0.95 * path.y[-1])
        # On scanned film a bright strip along the chest wall is an artifact. On a digital image it is
        # anatomy.
        if (
            top_width_mm < 2 * _MIN_PECTORAL_WIDTH_MM
            and length > 3
            and contrast > 0.3
            and breast_top_width_mm > _MIN_AXILLA_WIDTH_MM
        ):
            return True
    if view in ("MLO", "ML", "LM", "LMO"):
        return is_plausible
    # On an oblique view the axilla extends past the top of the image. On a CC view the breast tapers there,
    # unless the image truncates it; a stronger edge is then required.
    is_wedge = (
        top_width_mm >= _MIN_PECTORAL_WIDTH_MM + 1
        and path.x[0] > 0.09 * path.y[-1]
        and breast_top_width_mm > _MIN_AXILLA_WIDTH_MM
    )
    return bool(
        is_plausible
        and is_wedge
        and (_has_oblique_profile(widths) or (length > 1.5 and contrast * length > 0.35))
    )


def _has_oblique_profile(widths: Array) -> bool:
    """Return whether the breast is widest below its center with a nearly straight upper skin line."""
    widest = int(np.argmax(np.convolve(widths, np.ones(15), "same")))
    upper = widths[3 : max(widest, 5)]
    bulge_mm = np.mean(upper - np.linspace(upper[0], upper[-1], len(upper)))
    return bool(widest > 0.52 * len(widths) and bulge_mm < 3.3)


def _shift_edge(candidate: PectoralCandidate, tolerance: float) -> Array:
    """Return the edge moved along each row until the gray level has changed by `tolerance`."""
    if tolerance == 0:
        return candidate.edge
    direction = 1 if tolerance > 0 else -1
    rows, last_column = np.arange(len(candidate.edge))[:, None], candidate.smoothed_image.shape[1] - 1
    start = np.clip(candidate.edge, 0, last_column).astype(int)[:, None]
    profile = candidate.smoothed_image[rows, np.clip(start + direction * _EDGE_OFFSETS, 0, last_column)]
    # The distance term stops the edge from jumping across flat areas.
    change = (
        np.maximum.accumulate(direction * (candidate.smoothed_image[rows, start] - profile), axis=1).clip(0)
        + 0.7 * _EDGE_OFFSETS
    )
    steps = (change <= abs(tolerance)).sum(axis=1) * (candidate.edge > 0)
    return (
        candidate.edge
        + direction * cv2.GaussianBlur(steps.astype(float)[:, None], (1, 0), 0, sigmaY=6).ravel()
    )
