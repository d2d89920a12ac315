"""First-order statistics of a region's grey values, as the IBSI defines them."""

import math

import numpy as np

from mammoview.features.region import FeatureFamily, MaskedRegion, to_singleton_groups
from mammoview.values import Array


def compute_entropy(probabilities: Array) -> Array:
    """Return -sum(p log2 p) along the last axis, in bits."""
    from scipy.special import entr

    return entr(probabilities).sum(axis=-1) / math.log(2) + 0.0


def _compute_statistics(region: MaskedRegion, names: tuple[str, ...]) -> Array:
    """Return the named statistics: the entropy in bits, and the others in grey values or without a unit.

    Moments divide by the number of pixels, and kurtosis is the excess over a normal distribution's 3.
    A flat region has skewness and kurtosis 0, a black one a coefficient of variation of 0.
    """
    from skimage.measure import moments_central

    probabilities = region.histogram / region.histogram.sum()
    variance, third_moment, fourth_moment = moments_central(probabilities, (region.mean,), order=4)[2:]
    deviation = math.sqrt(variance)
    statistics = {
        "mean": region.mean,
        "maximum": region.pixels.max(),
        "deviation": deviation,
        "variation": deviation / region.mean if region.mean else 0.0,
        "skewness": third_moment / deviation**3 if variance else 0.0,
        "kurtosis": fourth_moment / variance**2 - 3 if variance else 0.0,
        "entropy": compute_entropy(probabilities),
    }
    if "median" in names:
        statistics["median"] = np.median(region.pixels[region.mask.view(bool)])
    return np.array([statistics[name] for name in names], float)


def _build_family(*names: str) -> FeatureFamily:
    groups = to_singleton_groups(*(f"grey_{name}" for name in names))
    return FeatureFamily("histogram", groups, lambda region: _compute_statistics(region, names))


HISTOGRAM = _build_family("mean", "deviation", "skewness", "kurtosis", "entropy")
INTENSITY = _build_family("mean", "maximum", "median", "deviation", "variation", "skewness", "kurtosis")
