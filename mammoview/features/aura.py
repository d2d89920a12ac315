"""The gray-level aura matrix: the distribution of levels in each level's neighborhood."""

import numpy as np

from mammoview.features.cooccurrence import compute_cooccurrence_matrices
from mammoview.features.region import FeatureFamily, MaskedRegion
from mammoview.values import Array

LEVEL_COUNT = 8
_HALF_NEIGHBORHOOD_OFFSETS = [
    (down, right) for down in range(3) for right in range(-2, 3) if (down, right) > (0, 0)
]


def _compute_aura_matrix(region: MaskedRegion) -> Array:
    """Return the flattened matrix whose row i is the level distribution among level i's 5 x 5 neighbors.

    The row of a level without neighbors is zero.
    """
    counts = compute_cooccurrence_matrices(
        region.quantize_pixels(LEVEL_COUNT), LEVEL_COUNT, _HALF_NEIGHBORHOOD_OFFSETS
    ).sum(axis=0)
    return (counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)).ravel()


AURA = FeatureFamily(
    "aura",
    tuple(tuple(f"aura_{i + 1}_{j + 1}" for j in range(LEVEL_COUNT)) for i in range(LEVEL_COUNT)),
    _compute_aura_matrix,
)
