"""Energy and co-occurrence features of Gabor filter responses."""

import math

import cv2
import numpy as np

from mammoview.features.cooccurrence import compute_axial_cooccurrence_matrix, normalize_cooccurrence_matrices
from mammoview.features.gabor_bank import GaborBank, iter_gabor_responses
from mammoview.features.region import FeatureFamily, MaskedRegion
from mammoview.values import Array

REGION_BANK = GaborBank((1 / 8, 1 / 16, 1 / 32), 8)
FUSED_BANK = GaborBank((0.4, 0.2, 0.1, 0.05), 6)
RESPONSE_LEVEL_COUNT = 16
_MIN_RESPONSE_RANGE = 1e-4
"""In gray levels. A response with a smaller range is rounding noise, not texture."""
_STATISTIC_NAMES = ("contrast", "energy", "homogeneity", "entropy", "variance", "correlation")


def _compute_energies(region: MaskedRegion) -> Array:
    """Return the mean square and the mean of each filter's response magnitude, in gray levels."""
    values = []
    for response, inside, _ in iter_gabor_responses(region, REGION_BANK):
        mean, deviation = (moment.item() for moment in cv2.meanStdDev(np.abs(response), mask=inside))
        values += [mean**2 + deviation**2, mean]
    return np.array(values)


def _compute_statistics(region: MaskedRegion) -> Array:
    """Return six co-occurrence measures of each filter's real response. Entropy is in bits."""
    from skimage.feature import graycoprops

    counts = []
    for response, inside, neighbor_distance in iter_gabor_responses(region, FUSED_BANK, real=True):
        low, high, _, _ = cv2.minMaxLoc(response, inside)
        scale = (RESPONSE_LEVEL_COUNT - 0.002) / (high - low) if high - low > _MIN_RESPONSE_RANGE else 0
        # convertScaleAbs rounds to nearest, so the range is mapped to just inside 0.5 to 16.5.
        quantized = cv2.convertScaleAbs(response, alpha=scale, beta=0.501 - scale * low)
        quantized *= inside
        counts.append(compute_axial_cooccurrence_matrix(quantized, RESPONSE_LEVEL_COUNT, neighbor_distance))
    # Unlike mahotas, scikit-image measures all matrices at once. Its "energy" is the square root of ASM.
    matrices = normalize_cooccurrence_matrices(np.array(counts)).T[:, :, None]
    measures = {
        name: graycoprops(matrices, "ASM" if name == "energy" else name)[0] for name in _STATISTIC_NAMES
    }
    measures["entropy"] /= math.log(2)
    return np.column_stack(list(measures.values())).ravel()


def _build_name_groups(bank: GaborBank, statistics: tuple[str, ...]) -> tuple[tuple[str, ...], ...]:
    return tuple(
        tuple(f"gabor_{1 / frequency:g}px_{math.degrees(angle):g}deg_{name}" for name in statistics)
        for frequency in bank.frequencies
        for angle in bank.angles
    )


GABOR_ENERGIES = FeatureFamily(
    "gabor", _build_name_groups(REGION_BANK, ("energy", "amplitude")), _compute_energies
)
GABOR_STATISTICS = FeatureFamily(
    "gabor", _build_name_groups(FUSED_BANK, _STATISTIC_NAMES), _compute_statistics
)
