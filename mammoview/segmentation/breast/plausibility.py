"""Reject images that are not mammograms: noise, text, photographs, cross sections and other radiographs.

A mammogram is a projection of soft tissue without occlusion, so it has texture everywhere and few strong
edges, and its strands are brighter than the surrounding fat. A photograph or a cross section has flat patches
between sharp edges, and as many dark lines as bright ones. Images are (rows, columns) float gray levels at
about 0.8 mm per pixel, and masks have the same shape.
"""

from itertools import pairwise

import cv2
import numpy as np

from mammoview.errors import NoBreastError
from mammoview.segmentation.masks import (
    as_uint8,
    compute_bounding_box,
    dilate_mask,
    find_outer_contours,
    open_mask,
)
from mammoview.values import Array, Mask

_NOT_A_MAMMOGRAM_MESSAGE = "the image does not look like a mammogram"
_MODALITY_TOLERANCE_FACTOR = 2.5
"""Multiplies the anomaly score limit when the header comes from a mammography unit."""
_MIN_DETAIL, _MAX_NOISE = 0.0048, 0.1
"""Fractions of the tissue brightness."""
_OCTAVE_RATIO_LIMITS = 2.0, 3.0
"""The typical maximum and the rejection limit of the first octave's amplitude over the third's."""
_GRADIENT_FLOOR = 0.012
"""The lower bound on the median gradient that edges are compared with, in brightness per pixel."""


def require_breast_condition(condition: object, reason: str) -> None:
    """Raise NoBreastError with `reason` unless `condition` is true."""
    if not condition:
        raise NoBreastError(f"no breast was found: {reason}")


def is_rectangle(mask: Mask) -> bool:
    """Return whether the single object in `mask` fills its minimum-area rectangle."""
    width, height = cv2.minAreaRect(find_outer_contours(mask)[0])[1]
    return bool(np.count_nonzero(mask) > 0.96 * (width + 1) * (height + 1))


def validate_tissue_texture(pixels: Array, image: Array, core: Mask, brightness: float) -> None:
    """Raise NoBreastError if `core` is as smooth as a gradient or as noisy as random pixels.

    `pixels` is the same field as `image`, on the working grid.
    """
    sampled_rows = np.ascontiguousarray(pixels[::8])
    noise = cv2.resize(cv2.absdiff(sampled_rows, cv2.blur(sampled_rows, (7, 1))), image.shape[::-1])[
        core
    ].mean()
    unclipped = core & (image < image.max() - 0.5)
    detail = np.abs(image - _apply_gaussian_blur(image, 3))[unclipped]
    # The upper quartile is used because a uniform implant may cover half of the breast.
    is_textured = len(detail) and np.percentile(detail, 75) >= _MIN_DETAIL * brightness
    require_breast_condition(
        is_textured and noise <= _MAX_NOISE * brightness,
        "the image does not have the texture of breast tissue",
    )


def validate_breast(
    foreground: Array, core: Mask, extent: Mask, inside: Mask, *, is_from_modality: bool
) -> None:
    """Raise NoBreastError unless an object adjacent to air has the texture and shape of a breast.

    `core` is the object's bright part and `extent` the whole object. `foreground` is the image minus the
    background, with dense tissue at 1. `inside` is False on borders and labels.
    """
    interior = _select_interior_tissue(foreground, extent)
    octaves = _compute_octave_amplitudes(foreground, interior, 3)
    anomaly_score = (
        _score_edge_anomaly(foreground, interior, 5.5, 10.5)
        + _compute_anomaly_score(_compute_dark_line_ratio(foreground, interior), 1.9, 3)
        + _compute_anomaly_score(octaves[0] / octaves[2], *_OCTAVE_RATIO_LIMITS)
        + _compute_anomaly_score(_compute_basin_depth(foreground, interior), 0.6, 1.2)
    )
    if not is_from_modality:  # a mammography unit's partial views have any shape, and show paddles
        require_breast_condition(
            _is_breast_shaped(core) or _is_breast_shaped(extent),
            "no object has a straight side that could be the chest wall",
        )
        clutter = np.count_nonzero(inside & (foreground > 0.2) & ~dilate_mask(extent, 7)) / np.count_nonzero(
            extent
        )
        # Tape may deform the extent, and a narrow window the core.
        anomaly_score += _compute_anomaly_score(clutter, 0.12, 0.5) + min(
            _score_shape_anomaly(body, inside) for body in (core, extent)
        )
    require_breast_condition(
        anomaly_score < (_MODALITY_TOLERANCE_FACTOR if is_from_modality else 1), _NOT_A_MAMMOGRAM_MESSAGE
    )


def validate_tissue_field(image: Array, *, is_from_modality: bool) -> None:
    """Raise NoBreastError unless an image without air has the texture of breast tissue.

    The limits are stricter, because texture is the only evidence. `image` is scaled so that dense tissue is
    about 1.
    """
    interior = _select_interior_tissue(image, np.ones(image.shape, bool))
    octaves = _compute_octave_amplitudes(image, interior, 4)
    anomaly_score = (
        _score_edge_anomaly(image, interior, 3.5, 4.8)
        + _compute_anomaly_score(_compute_dark_line_ratio(image, interior), 1.0, 1.15)
        # Tissue has similar amplitude in adjacent octaves (Burgess et al. 2001).
        + _compute_anomaly_score(octaves[0] / octaves[2], 0.6, 0.42)
        + _compute_anomaly_score(octaves[0] / octaves[2], *_OCTAVE_RATIO_LIMITS)
        + _compute_anomaly_score(octaves[3] / octaves[1], 0.85, 0.6)
    )
    require_breast_condition(
        anomaly_score < (_MODALITY_TOLERANCE_FACTOR**2 if is_from_modality else 1), _NOT_A_MAMMOGRAM_MESSAGE
    )


def _compute_anomaly_score(value: float, typical_limit: float, rejection_limit: float) -> float:
    """Return 0 up to `typical_limit`, rising linearly to 1 at `rejection_limit`. Callers sum scores."""
    return max((value - typical_limit) / (rejection_limit - typical_limit), 0)


def _score_shape_anomaly(body: Mask, inside: Mask) -> float:
    """Score the perimeter, solidity and chest wall contact of `body`.

    A straight side counts as contact, because dust in the padding moves the image boundary off the chest
    wall.
    """
    return (
        _compute_anomaly_score(_compute_perimeter_ratio(body), 1.12, 1.45)
        + _compute_anomaly_score(_compute_solidity(body), 0.8, 0.55)
        + _compute_anomaly_score(
            max(_compute_edge_contact_fraction(body, inside), _compute_max_side_straightness(body)), 0.85, 0.6
        )
    )


def _score_edge_anomaly(image: Array, mask: Mask, typical_limit: float, rejection_limit: float) -> float:
    """Score the ratio of the 97th percentile gradient to the median, and a median near zero."""
    slope = cv2.magnitude(cv2.Sobel(image, -1, 1, 0), cv2.Sobel(image, -1, 0, 1)) / 8
    median, steepest = np.percentile(slope[mask], (50, 97)).tolist()
    return _compute_anomaly_score(
        steepest / max(median, _GRADIENT_FLOOR), typical_limit, rejection_limit
    ) + _compute_anomaly_score(median, 0.002, 0.001)


def _compute_dark_line_ratio(image: Array, mask: Mask) -> float:
    """Return the contrast of the darkest narrow details divided by that of the brightest."""
    smoothed, window = _apply_gaussian_blur(image, 0.8), np.ones((7, 7))
    dark, bright = (
        np.percentile(cv2.morphologyEx(smoothed, operation, window)[mask], 98)
        for operation in (cv2.MORPH_BLACKHAT, cv2.MORPH_TOPHAT)
    )
    return float(dark / (bright + 0.002))


def _compute_octave_amplitudes(image: Array, mask: Mask, count: int) -> list[float]:
    """Return the mean absolute band-pass amplitude at scales of 0-1, 1-2, 2-4 ... pixels."""
    blurs = [image, *(_apply_gaussian_blur(image, 2**octave) for octave in range(count))]
    return [cv2.mean(cv2.absdiff(*pair), as_uint8(mask))[0] + 1e-6 for pair in pairwise(blurs)]


def _compute_basin_depth(image: Array, mask: Mask) -> float:
    """Return the depth of dark basins up to 3 cm wide."""
    basins = cv2.morphologyEx(_apply_gaussian_blur(image, 2.5), cv2.MORPH_BLACKHAT, np.ones((41, 41)))
    return float(np.percentile(basins[mask], 97))


def _select_interior_tissue(image: Array, mask: Mask) -> Mask:
    """Return `mask` without the skin line and without opaque implants and metal."""
    inner = cv2.erode(as_uint8(mask), np.ones((9, 9)), borderValue=(0,)).view(bool)
    flat = cv2.morphologyEx(image, cv2.MORPH_GRADIENT, np.ones((3, 3))) < 0.025
    opaque = open_mask(flat & (image > 0.9 * np.percentile(image[mask], 99.5)), 1)
    return next(
        (
            candidate
            for candidate in (inner & ~dilate_mask(opaque, 8), inner)
            if np.count_nonzero(candidate) > 200
        ),
        mask,
    )


def _apply_gaussian_blur(image: Array, sigma: float) -> Array:
    return cv2.GaussianBlur(image, (0, 0), sigma)


def _compute_edge_contact_fraction(extent: Mask, inside: Mask) -> float:
    """Return the largest fraction of the object's length that touches one image side."""
    fractions = []
    for quarter_turns in range(4):
        body, border = np.rot90(extent, quarter_turns), np.rot90(~inside, quarter_turns)
        touches_side = (body | border)[:, :6].any(axis=1) & body[:, :24].any(axis=1)
        fractions.append(np.count_nonzero(touches_side) / np.count_nonzero(body.any(axis=1)))
    return float(max(fractions))


def _compute_perimeter_ratio(mask: Mask) -> float:
    """Return the total boundary length, holes included, divided by the convex hull's perimeter."""
    boundaries = cv2.findContours(as_uint8(mask), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
    length = sum(cv2.arcLength(cv2.approxPolyDP(boundary, 2, True), True) for boundary in boundaries)
    return length / cv2.arcLength(cv2.convexHull(np.vstack(boundaries)), True)


def _compute_solidity(mask: Mask) -> float:
    return float(
        np.count_nonzero(mask) / cv2.contourArea(cv2.convexHull(np.vstack(find_outer_contours(mask))))
    )


def _is_breast_shaped(mask: Mask) -> bool:
    """Return whether `mask` is compact with a straight side. Any side counts: the image may be rotated."""
    return _compute_max_side_straightness(mask) >= 0.5 and _compute_solidity(mask) >= 0.68


def _compute_max_side_straightness(mask: Mask) -> float:
    crop = mask[compute_bounding_box(mask)]
    return max(_compute_straightness(np.rot90(crop, quarter_turns)) for quarter_turns in range(4))


def _compute_straightness(mask: Mask) -> float:
    """Return the largest fraction of rows whose first pixels lie within five columns."""
    return float(np.convolve(np.bincount(mask.argmax(axis=1)), np.ones(5)).max() / len(mask))
