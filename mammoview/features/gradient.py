"""Gradient texture: local extremes, differences from the eight neighbours, and moments weighted by them."""

import cv2
import numpy as np

from mammoview.features.region import FeatureFamily, MaskedRegion
from mammoview.values import Array

_NEIGHBOR_OFFSETS = ((0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1), (1, 0), (1, 1))
_RANGE_BIN_EDGES = (0, 1, 2, 4, 8, 16, 32, 64)
_HU_DEGREES = np.array([1, 2, 2, 2, 4, 3, 4])


def _compute_gradient_texture(region: MaskedRegion) -> Array:
    """Return pixel fractions, mean positive neighbor differences in gray levels, and Hu's (1962)
    invariants.

    Only pixels with all eight neighbors in the region are used. A region with none gives zeros.
    """
    from skimage.measure import moments_central, moments_hu, moments_normalized

    square = np.ones((3, 3), np.uint8)
    inner = cv2.erode(region.mask, square, borderType=cv2.BORDER_CONSTANT, borderValue=(0,))
    count = max(cv2.countNonZero(inner), 1)
    pixels = region.pixels
    local_max, local_min = cv2.dilate(pixels, square), cv2.erode(pixels, square)
    local_range = (local_max - local_min) * inner
    extremes = [
        np.count_nonzero((pixels == extreme) & (local_range > 0)) for extreme in (local_max, local_min)
    ]
    ranges = np.add.reduceat(np.bincount(local_range[inner > 0], minlength=256), _RANGE_BIN_EDGES)
    rises = [
        (
            (np.maximum(np.roll(pixels, (-row_offset, -column_offset), axis=(0, 1)), pixels) - pixels) * inner
        ).sum()
        for row_offset, column_offset in _NEIGHBOR_OFFSETS
    ]
    # Each invariant is a polynomial in the moments; its root puts all seven on one scale.
    weights = local_range.astype(float)
    hu = moments_hu(moments_normalized(moments_central(weights))) if weights.any() else np.zeros(7)
    return np.concatenate([np.array([*extremes, *ranges, *rises]) / count, np.abs(hu) ** (1 / _HU_DEGREES)])


GRADIENT_TEXTURE = FeatureFamily(
    "gradient",
    (
        ("local_maxima", "local_minima"),
        tuple(f"local_range_from_{start}" for start in _RANGE_BIN_EDGES),
        tuple(f"rise_{45 * turn}deg" for turn in range(len(_NEIGHBOR_OFFSETS))),
        tuple(f"weighted_moment_{number}" for number in range(1, 8)),
    ),
    _compute_gradient_texture,
)
