"""Trace a smooth bright-to-dark edge from the top of the image to the chest wall on the left."""

from dataclasses import dataclass

import cv2
import numpy as np

from mammoview.values import Array, Mask

_SEGMENT_ROW_COUNT = 8
"""The height of each straight segment of the path."""
_SHIFTS = np.arange(27)
"""The half pixels that a segment may move toward the chest wall: from vertical to 58 degrees."""
_ANGLES = np.arctan(_SHIFTS / (2 * _SEGMENT_ROW_COUNT))
_CURVATURE_PENALTY = 0.05
"""The penalty for changing direction by one shift. A perfect edge scores 1 per segment."""
_CONCAVITY_PENALTY_FACTOR = 1.5
"""Multiplies the penalty when the path turns away from the chest wall."""
_HALF_SATURATION_GRADIENT = 0.007
"""In intensity ranges per mm. Evidence saturates, so a long faint edge outscores a short strong one."""


@dataclass(frozen=True, eq=False)
class EdgePath:
    """A polyline from top to bottom, in the pixels of the traced image."""

    x: Array
    y: Array
    evidence: Array
    """Per segment, from 0 (no edge) to 1 (a strong parallel edge)."""


def trace_edge_path(image: Array, inside: Mask, pixel_mm: float) -> EdgePath:
    """Return the best path by dynamic programming over position and direction.

    Curvature is penalized and slope is not, so the path continues straight where the edge fades. `image` is
    scaled so that tissue spans about 0 to 1.
    """
    evidence = _compute_edge_evidence(image, inside, pixel_mm)
    segment_count, _, columns = evidence.shape
    gain = evidence - _compute_position_penalty(segment_count, columns, pixel_mm)
    ramp = _CURVATURE_PENALTY * _SHIFTS[:, None].astype(np.float32)
    end_columns = np.arange(columns) - _SHIFTS[:, None]
    flat_end_indices = np.maximum(end_columns, 0) + columns * np.arange(len(_SHIFTS))[:, None]
    scores = np.full((segment_count + 1, len(_SHIFTS), columns), -1e3, np.float32)
    for segment in reversed(range(segment_count)):
        next_scores = scores[segment + 1]
        outward = (
            np.maximum.accumulate(next_scores + _CONCAVITY_PENALTY_FACTOR * ramp)
            - _CONCAVITY_PENALTY_FACTOR * ramp
        )
        inward = np.maximum.accumulate((next_scores - ramp)[::-1])[::-1] + ramp
        best_next = np.maximum(outward, inward)
        best_next[:, 0] = 0
        scores[segment] = gain[segment] + best_next.take(flat_end_indices)

    min_start_column = min(10, columns - 1)
    shift, x = np.unravel_index(
        scores[0, :, min_start_column:].argmax(), scores[0, :, min_start_column:].shape
    )
    xs, path_evidence = [int(x) + min_start_column], []
    for segment in range(segment_count):
        path_evidence.append(evidence[segment, shift, xs[-1]])
        xs.append(xs[-1] - int(shift))
        if xs[-1] <= 0:
            break
        change = ramp[:, 0] - ramp[shift, 0]
        shift = np.argmax(
            scores[segment + 1, :, xs[-1]] - np.maximum(change, -_CONCAVITY_PENALTY_FACTOR * change)
        )
    return EdgePath(np.array(xs) / 2, np.arange(len(xs)) * float(_SEGMENT_ROW_COUNT), np.array(path_evidence))


def blur_within_mask(image: Array, inside: Mask, sigma: float) -> Array:
    """Return a Gaussian blur (`sigma` in pixels) that uses only the pixels of `inside`."""
    weight = inside.astype(np.float32)
    return cv2.GaussianBlur(image * weight, (0, 0), sigma) / np.maximum(
        cv2.GaussianBlur(weight, (0, 0), sigma), 1e-3
    )


def _compute_position_penalty(segment_count: int, columns: int, pixel_mm: float) -> Array:
    """Return a penalty that grows with depth, for vertical segments and near the chest wall.

    Without it, the path follows the flare at the image border below the end of the muscle.
    """
    depth = (np.arange(segment_count) * _SEGMENT_ROW_COUNT * pixel_mm / 150)[:, None, None]
    wall_proximity = np.exp(-np.arange(columns) * pixel_mm / 2 / 6)
    verticality = np.maximum(1 - _SHIFTS / 7, 0)[:, None]
    return (0.13 + depth * (0.1 + 0.4 * verticality)).astype(np.float32) + (
        wall_proximity * (0.2 + verticality)
    ).astype(np.float32)


def _compute_edge_evidence(image: Array, inside: Mask, pixel_mm: float) -> Array:
    """Return the edge evidence for each (segment, direction, starting half pixel)."""
    # Subtracting a wide blur preserves the muscle's sharp edge and suppresses the thickness gradient.
    detail = blur_within_mask(image, inside, 0.8 / pixel_mm) - 0.7 * blur_within_mask(
        image, inside, 5 / pixel_mm
    )
    segment_count, width = (
        max(int(0.85 * len(image)) // _SEGMENT_ROW_COUNT, 1),
        min(image.shape[1], round(130 / pixel_mm)),
    )
    window = np.s_[: segment_count * _SEGMENT_ROW_COUNT, :width]
    gradient_x, gradient_y = (
        cv2.Sobel(detail, -1, *axis, scale=-1 / (8 * pixel_mm))[window] for axis in ((1, 0), (0, 1))
    )
    magnitude = cv2.magnitude(gradient_x, gradient_y) + 1e-9
    skin = (image.shape[1] - inside[:, ::-1].argmax(axis=1))[:, None].astype(np.float32)
    # Ignore the gradient at the skin. The muscle approaches the skin only at the top of the image.
    depth = np.arange(len(image), dtype=np.float32)[:, None] * pixel_mm
    max_columns = np.minimum(skin - 6 / pixel_mm, skin * (1 - depth / 220))
    columns = np.arange(image.shape[1])
    strength = (
        magnitude / (magnitude + _HALF_SATURATION_GRADIENT) * (inside & (columns < max_columns))[window]
    )
    gradient_x, gradient_y, outside = (
        gradient_x / magnitude,
        gradient_y / magnitude,
        (columns >= skin)[window],
    )

    evidence = np.zeros((segment_count, len(_SHIFTS), 2 * width), np.float32)
    for shift, angle in zip(_SHIFTS, _ANGLES.tolist(), strict=True):
        agreement = np.maximum(cv2.addWeighted(gradient_x, np.cos(angle), gradient_y, np.sin(angle), 0), 0.1)
        aligned_strength = cv2.resize(strength * cv2.pow(agreement, 12) - outside, None, fx=2, fy=1)
        aligned_strength = aligned_strength.reshape(segment_count, _SEGMENT_ROW_COUNT, -1)
        for row in range(_SEGMENT_ROW_COUNT):
            offset = round(shift * (row + 0.5) / _SEGMENT_ROW_COUNT)
            evidence[:, shift, offset:] += aligned_strength[:, row, : max(2 * width - offset, 0)]
    return evidence / (_SEGMENT_ROW_COUNT * np.cos(_ANGLES).astype(np.float32)[:, None] ** 0.5)
