"""Grey-level co-occurrence matrices and their measures (Haralick et al. 1973, as the IBSI defines them)."""

import math
from collections.abc import Iterable, Sequence

import cv2
import numpy as np

from mammoview.features.region import FeatureFamily, MaskedRegion, to_singleton_groups
from mammoview.values import Array

LEVEL_COUNT = 32
OFFSETS_BY_ANGLE = {0: (0, 1), 45: (-1, 1), 90: (-1, 0), 135: (-1, -1)}
"""The (row, column) offset of the neighbor for each angle, in degrees counterclockwise."""

HARALICK_MEASURES = (
    "energy",
    "contrast",
    "correlation",
    "variance",
    "homogeneity",
    "sum_average",
    "sum_variance",
    "sum_entropy",
    "entropy",
    "difference_variance",
    "difference_entropy",
    "information_correlation_1",
    "information_correlation_2",
    "maximal_correlation",
)
"""In Haralick's order, which is mahotas' too."""
_REGION_MEASURES = (
    "homogeneity",
    "entropy",
    "maximum",
    "variance",
    "sum_average",
    "sum_variance",
    "normalised_homogeneity",
    "difference_entropy",
    "sum_entropy",
    "cluster_shade",
    "dissimilarity",
    "energy",
    "deviation_x",
    "contrast",
    "correlation",
    "information_correlation_1",
    "cluster_prominence",
    "information_correlation_2",
    "inverse_difference",
    "deviation_y",
    "autocorrelation",
)
_STATISTICAL_MEASURES = (
    "entropy",
    "energy",
    "inverse_variance",
    "mean",
    "maximum",
    "contrast",
    "homogeneity",
    "deviation_x",
    "deviation_y",
    "modified_entropy",
)


def compute_cooccurrence_matrices(
    quantized: Array, level_count: int, offsets: Iterable[tuple[int, int]]
) -> Array:
    """Return symmetric (offset, level, level) pair counts for each (row, column) offset.

    `quantized` is uint8 with levels from 1. Level 0 is outside the region and forms no pair.
    """
    from skimage.feature import graycomatrix

    matrices = [
        graycomatrix(quantized, [math.hypot(*offset)], [math.atan2(*offset)], level_count + 1, symmetric=True)
        for offset in offsets
    ]
    return np.array(matrices, dtype=float)[:, 1:, 1:, 0, 0]


def compute_axial_cooccurrence_matrix(quantized: Array, level_count: int, distance: int) -> Array:
    """Return the (level, level) sum of the matrices at 0 and 90 degrees, in one pass."""
    padded = cv2.copyMakeBorder(quantized, 0, distance, 0, distance, cv2.BORDER_CONSTANT)
    triple = [quantized, padded[:-distance, distance:], padded[distance:, :-distance]]
    triples = cv2.calcHist(
        triple, [0, 1, 2], quantized, [level_count + 1] * 3, [0, level_count + 1] * 3
    ).astype(float)
    counts = (triples.sum(axis=2) + triples.sum(axis=1))[1:, 1:]
    return counts + counts.T


def normalize_cooccurrence_matrices(counts: Array) -> Array:
    """Convert (matrix, level, level) counts to probabilities.

    A matrix with no pairs becomes that of a uniform region.
    """
    joint = counts.copy()
    joint[~joint.any(axis=(1, 2)), 0, 0] = 1
    return joint / joint.sum(axis=(1, 2), keepdims=True)


def _compute_maximal_correlation(joint: Array) -> Array:
    """Return the square root of the second eigenvalue of Haralick's Q, for each matrix.

    Q is similar to the square of the symmetrically scaled matrix. mahotas' fourteenth measure is a different
    quantity, an eigenvalue of the rows' correlation matrix.
    """
    marginal = joint.sum(axis=2)
    scale = np.where(marginal > 0, marginal, 1) ** -0.5
    return np.sort(abs(np.linalg.eigvalsh(joint * scale[:, :, None] * scale[:, None, :])))[:, -2]


def _compute_additional_measures(joint: Array, haralick: dict[str, Array]) -> dict[str, Array]:
    """Return the papers' non-Haralick measures of (matrix, level, level) probabilities."""
    level_count = joint.shape[-1]
    cells = joint.reshape(len(joint), -1)
    i, j = np.indices((level_count, level_count)).reshape(2, -1) + 1.0
    difference = abs(i - j)
    centered_sum = i + j - haralick["sum_average"][:, None]
    cubes = cells * centered_sum * centered_sum * centered_sum
    return {
        "autocorrelation": cells @ (i * j),
        "cluster_prominence": (cubes * centered_sum).sum(axis=1),
        "cluster_shade": cubes.sum(axis=1),
        "deviation_x": np.sqrt(haralick["variance"]),
        "deviation_y": np.sqrt(haralick["variance"]),
        "dissimilarity": cells @ difference,
        "inverse_difference": cells @ (1 / (1 + difference)),
        "inverse_variance": cells[:, difference > 0] @ difference[difference > 0] ** -2,
        "maximum": cells.max(axis=1),
        "mean": haralick["sum_average"] / 2,
        "modified_entropy": haralick["entropy"] / np.log2(np.maximum((cells > 0).sum(axis=1), 2)),
        "normalised_homogeneity": cells @ (1 / (1 + (difference / level_count) ** 2)),
    }


def compute_cooccurrence_measures(counts: Array, names: Sequence[str]) -> Array:
    """Return the (name, matrix) measures of symmetric (matrix, level, level) counts.

    Levels start at 1, and entropies are in bits. docs/features.md has the formulas.
    """
    from mahotas.features.texture import haralick_features

    joint = normalize_cooccurrence_matrices(counts)
    # mahotas numbers levels from 0, so an empty level is prepended. Adding 0 converts -0 to 0.
    first_thirteen = haralick_features(np.pad(joint, ((0, 0), (1, 0), (1, 0))), use_x_minus_y_variance=True)
    measures = dict(zip(HARALICK_MEASURES[:13], first_thirteen.T + 0.0, strict=True))
    if "maximal_correlation" in names:
        measures["maximal_correlation"] = _compute_maximal_correlation(joint)
    if not measures.keys() >= set(names):
        measures |= _compute_additional_measures(joint, measures)
    return np.array([measures[name] for name in names])


def _compute_measures_by_angle(region: MaskedRegion, names: Sequence[str], distance: int = 1) -> Array:
    offsets = [
        (row_offset * distance, column_offset * distance)
        for row_offset, column_offset in OFFSETS_BY_ANGLE.values()
    ]
    return compute_cooccurrence_measures(
        compute_cooccurrence_matrices(region.quantize_pixels(LEVEL_COUNT), LEVEL_COUNT, offsets), names
    )


def _build_angle_family(name: str, prefix: str, names: Sequence[str], *, distance: int = 1) -> FeatureFamily:
    groups = tuple(tuple(f"{prefix}_{measure}_{angle}deg" for angle in OFFSETS_BY_ANGLE) for measure in names)
    return FeatureFamily(
        name, groups, lambda region: _compute_measures_by_angle(region, names, distance).ravel()
    )


GLCM_ANGLE_MEANS = FeatureFamily(
    "co-occurrence",
    to_singleton_groups(*(f"glcm_{name}" for name in _REGION_MEASURES)),
    lambda region: _compute_measures_by_angle(region, _REGION_MEASURES).mean(axis=1),
)
HARALICK = _build_angle_family("haralick", "glcm", HARALICK_MEASURES)
HARALICK_DISTANCE_5 = _build_angle_family("haralick", "glcm5", HARALICK_MEASURES[:11], distance=5)
GLCM_STATISTICS = _build_angle_family("co-occurrence", "glcm", _STATISTICAL_MEASURES)
