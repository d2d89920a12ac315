"""Rotation-invariant magnitudes of the Zernike moments of orders 0 to 30."""

import math
from functools import lru_cache

import cv2
import numpy as np

from mammoview.features.region import FeatureFamily, MaskedRegion
from mammoview.values import Array

MAX_ORDER = 30
DISK_DIAMETER = 128
"""Every region is resampled to a disk of this diameter in pixels, so one basis is reused."""
_REPETITIONS = [range(order % 2, order + 1, 2) for order in range(MAX_ORDER + 1)]
_P, _Q = np.array([(p, q) for p, repetitions in enumerate(_REPETITIONS) for q in repetitions]).T


@lru_cache(maxsize=1)
def _get_basis() -> tuple[Array, Array, Array, Array]:
    """Return the disk's pixel indices by ring, each ring's start, exp(-i q theta) by pixel and R_pq by
    ring.

    The two factors take 6 MB, where their product would take 26 MB. The Jacobi form of R_pq avoids the
    cancellation in its sum of factorials.
    """
    from scipy.special import eval_jacobi

    y, x = (np.indices((DISK_DIAMETER, DISK_DIAMETER)).reshape(2, -1) - (DISK_DIAMETER - 1) / 2) / (
        DISK_DIAMETER / 2
    )
    squared = x * x + y * y
    pixels = np.argsort(squared, kind="stable")[: np.count_nonzero(squared <= 1)]
    rings, starts = np.unique(squared[pixels], return_index=True)
    angular = np.exp(-1j * np.outer(np.arange(MAX_ORDER + 1), np.arctan2(y, x)[pixels]))
    p, q = _P[:, None], _Q[:, None]
    radial = (p + 1) / math.pi * rings ** (q / 2) * eval_jacobi((p - q) // 2, 0, q, 2 * rings - 1)
    return pixels, starts, angular.astype(np.complex64), radial.astype(np.float32)


def resample_to_unit_disk(region: MaskedRegion) -> Array:
    """Return the region on a black square of `DISK_DIAMETER` pixels, centered and scaled to fit the disk."""
    moments = cv2.moments(region.mask)
    center = np.array([moments["m10"], moments["m01"]]) / moments["m00"]
    radius = np.hypot(*(region.convex_hull - center).T).max() + 1
    # Sample at least once a pixel and average, so that fine texture does not alias.
    side = DISK_DIAMETER * math.ceil(2 * radius / DISK_DIAMETER)
    scale = side / (2 * radius)
    transform = np.column_stack([scale * np.eye(2), (side - 1) / 2 - scale * center])
    disk = cv2.warpAffine(region.pixels.astype(np.float32), transform, (side, side))
    return cv2.resize(disk, (DISK_DIAMETER, DISK_DIAMETER), interpolation=cv2.INTER_AREA)


def compute_zernike_magnitudes(disk: Array) -> Array:
    """Return the 256 dimensionless magnitudes of a square `disk`, by order p, then repetition q.

    |A_pq| = (p + 1) / pi |sum f R_pq(rho) exp(-i q theta)|, with f normalized to sum to 1 (Teague 1980). A
    black image gives zeros.
    """
    pixels, starts, angular, radial = _get_basis()
    gray = disk.ravel()[pixels]
    rings = np.add.reduceat(angular * (gray / (gray.sum() or 1)), starts, axis=1)
    values = np.abs((radial * rings[_Q]).sum(axis=1)).astype(float)
    # Rounding noise in the constant first moment would become a feature once it is standardised.
    values[0] = 1 / math.pi if values[0] else 0
    return values


ZERNIKE = FeatureFamily(
    "zernike",
    tuple(tuple(f"zernike_{p}_{q}" for q in repetitions) for p, repetitions in enumerate(_REPETITIONS)),
    lambda region: compute_zernike_magnitudes(resample_to_unit_disk(region)),
)
