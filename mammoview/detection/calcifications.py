"""Hessian-based detection of microcalcifications, in an image of any pixel spacing."""

import cv2
import numpy as np

from mammoview.values import WORKING_SPACING_MM, Array, Mask
from mammoview.values.calcifications import Calcifications

MIN_STRENGTH = 3.0
"""The lowest strength that is reported. Noise alone produces many weaker peaks."""

_SIGMAS_MM = (0.12, 0.24)
"""The Gaussian scales for fine and for coarse calcifications."""
_MIN_SIGMA_PX = 0.8
_NOISE_CELL_MM, _NOISE_SIGMA_MM = 1.0, 5.0
_NOISE_FLOOR = 0.25
"""In gray levels. Prevents detection of quantization steps in saturated areas."""
_MIN_SEPARATION_MM = 0.35
_MIN_PROMINENCE = 0.3
"""A peak's height above its brighter neighbors, as a fraction of its height above their mean."""
_STD_PER_MEAN_ABSOLUTE = 1.25
"""The ratio of standard deviation to mean absolute value for Gaussian noise, sqrt(pi / 2)."""


def detect_calcifications(pixels: Array, inside: Mask, spacing_mm: float) -> Calcifications:
    """Return the calcifications in a (rows, columns) grayscale image.

    Points and radii are in working-grid pixels, with the top-left corners of the two grids aligned. `inside`
    is a mask of any size that covers the same field. Strength is the smaller principal curvature of the
    blurred image in standard deviations of the local noise, so lines score 0 and the measure is independent
    of the detector.
    """
    gray = pixels.astype(np.float32)
    cell_size = max(round(_NOISE_CELL_MM / spacing_mm), 1)
    coarse_size = max(gray.shape[1] // cell_size, 1), max(gray.shape[0] // cell_size, 1)
    tissue = cv2.resize(inside.view(np.uint8).astype(np.float32), coarse_size, interpolation=cv2.INTER_AREA)
    tissue = cv2.erode((tissue > 0.99).astype(np.float32), np.ones((3, 3), np.uint8))
    sigmas = [
        max(sigma / spacing_mm, _MIN_SIGMA_PX * (1.6**scale_index))
        for scale_index, sigma in enumerate(_SIGMAS_MM)
    ]
    blurs = [cv2.GaussianBlur(gray, (0, 0), sigma) for sigma in sigmas]
    fine_strength, coarse_strength = (
        _compute_hessian_strength(blurred, sigma, tissue)
        for blurred, sigma in zip(blurs, sigmas, strict=True)
    )
    strength = cv2.max(fine_strength, coarse_strength)
    window = 2 * max(round(_MIN_SEPARATION_MM / spacing_mm), 1) + 1
    peaks = (strength >= MIN_STRENGTH) & (
        strength == cv2.dilate(strength, np.ones((window, window), np.uint8))
    )
    rows, columns = np.divmod(np.flatnonzero(peaks), gray.shape[1])
    on_tissue = tissue[rows * coarse_size[1] // gray.shape[0], columns * coarse_size[0] // gray.shape[1]] > 0
    is_valid = on_tissue & _is_local_peak(blurs[0], rows, columns, 2 * sigmas[1])
    rows, columns = rows[is_valid], columns[is_valid]
    zoom = spacing_mm / WORKING_SPACING_MM
    radii = np.where(fine_strength[rows, columns] >= coarse_strength[rows, columns], *sigmas) * 2**0.5 * zoom
    return Calcifications(
        (np.column_stack([columns, rows]) + 0.5) * zoom - 0.5, radii, strength[rows, columns]
    )


def _is_local_peak(blurred: Array, rows: Array, columns: Array, ring_radius: float) -> Mask:
    """Return which points are brighter than a ring around them. This rejects the shoulders of curved
    edges.
    """
    angles = np.arange(8)[:, None] * np.pi / 4
    ring_indices = (
        np.rint(center + ring_radius * step).astype(int).clip(0, length - 1)
        for center, step, length in zip(
            (rows, columns), (np.sin(angles), np.cos(angles)), blurred.shape, strict=True
        )
    )
    ring, peak_values = blurred[tuple(ring_indices)], blurred[rows, columns]
    # The brightest ring sample is ignored: it may be an adjacent or linear calcification.
    return peak_values - np.sort(ring, axis=0)[-2] > _MIN_PROMINENCE * (peak_values - ring.mean(axis=0)).clip(
        0
    )


def _compute_hessian_strength(blurred: Array, sigma: float, tissue: Array) -> Array:
    """Return the smaller principal curvature divided by the local noise's standard deviation."""
    xx, yy = (cv2.Sobel(blurred, -1, *order, ksize=1, scale=0.5) for order in ((2, 0), (0, 2)))
    mean = xx + yy
    roundness = -mean - cv2.magnitude(xx - yy, cv2.Sobel(blurred, -1, 1, 1, scale=0.25))
    cells = cv2.resize(np.abs(mean), tissue.shape[::-1], interpolation=cv2.INTER_AREA)
    noise = _compute_local_mean(cells, tissue)
    # Calcifications raise their cells' noise estimate, which would suppress a cluster, so it is clipped.
    noise = _compute_local_mean(np.minimum(cells, 1.1 * noise), tissue)
    noise = np.minimum(noise, 1.4 * np.median(noise[tissue > 0])) if tissue.any() else noise
    deviation = _STD_PER_MEAN_ABSOLUTE * np.maximum(noise, _NOISE_FLOOR * 0.2 / sigma**3)
    return roundness * cv2.resize(1 / deviation, blurred.shape[::-1])


def _compute_local_mean(cells: Array, tissue: Array) -> Array:
    sigma = _NOISE_SIGMA_MM / _NOISE_CELL_MM
    total, weight = (cv2.GaussianBlur(array, (0, 0), sigma) for array in (cells * tissue, tissue))
    return total / np.maximum(weight, 1e-4)
