"""Thresholding and clustering of gray levels. Clustering uses the histogram, so its cost is constant."""

import mahotas
import numpy as np

from mammoview.values import Array, Mask

GRAY_LEVELS = np.arange(256.0)


def compute_histogram(pixels: Array, mask: Mask | None = None) -> Array:
    """Return the (256,) counts of 8-bit `pixels`, within `mask` if given."""
    pixel_values = pixels.ravel() if mask is None else pixels[mask]
    counts = mahotas.fullhistogram(pixel_values) if len(pixel_values) else pixel_values
    return np.pad(counts, (0, len(GRAY_LEVELS) - len(counts))).astype(np.int64)


def compute_quantile(counts: Array, fraction: float) -> int:
    """Return the lowest gray level whose cumulative count reaches `fraction`, or 0 for an empty histogram."""
    return (
        int(np.quantile(GRAY_LEVELS, fraction, weights=counts, method="inverted_cdf")) if counts.any() else 0
    )


def compute_intensity_range(pixels: Array, mask: Mask) -> int:
    """Return the range from the 1st to the 95th percentile within `mask`, and at least 1."""
    counts = compute_histogram(pixels[::4, ::4], mask[::4, ::4])
    return max(compute_quantile(counts, 0.95) - compute_quantile(counts, 0.01), 1)


def compute_otsu_threshold(levels: Array) -> int:
    """Return the highest gray level of the dark class (Otsu 1979), for 8-bit values of any shape.

    Uses mahotas, because importing `skimage.filters` takes several times as long as segmenting an image.
    """
    return int(mahotas.otsu(levels))


def fit_adaptive_k_means(counts: Array, *, max_unexplained_variance: float = 0.1) -> Array:
    """Return ascending k-means centers of a (256,) histogram.

    k increases from 2, to at most 10, until the unexplained fraction of variance is within
    `max_unexplained_variance`.
    """
    low, high = compute_quantile(counts, 0.01), compute_quantile(counts, 0.99)
    variance = counts @ (GRAY_LEVELS - counts @ GRAY_LEVELS / counts.sum()) ** 2
    for k in range(2, 11):
        centers = np.linspace(low, high, 2 * k + 1)[1::2]
        for _ in range(50):
            assignments = np.searchsorted((centers[1:] + centers[:-1]) / 2, GRAY_LEVELS)
            sizes, sums = (
                np.bincount(assignments, counts, k),
                np.bincount(assignments, counts * GRAY_LEVELS, k),
            )
            centers, previous_centers = np.divide(sums, sizes, out=centers.copy(), where=sizes > 0), centers
            if np.array_equal(centers, previous_centers):
                break
        if counts @ (GRAY_LEVELS - centers[assignments]) ** 2 <= max_unexplained_variance * variance:
            break
    return centers


def fit_fuzzy_c_means(counts: Array, *, cluster_count: int = 3) -> Array:
    """Return ascending fuzzy c-means centers of a (256,) histogram, with fuzzifier 2 (Bezdek 1981)."""
    centers = np.linspace(compute_quantile(counts, 0.01), compute_quantile(counts, 0.99) + 1, cluster_count)
    for _ in range(200):
        closeness = 1 / np.maximum((GRAY_LEVELS - centers[:, None]) ** 2, 1e-9)
        weights = (closeness / closeness.sum(axis=0)) ** 2 * counts
        centers, previous_centers = weights @ GRAY_LEVELS / weights.sum(axis=1), centers
        if np.abs(centers - previous_centers).max() < 0.01:
            break
    return np.sort(centers)
