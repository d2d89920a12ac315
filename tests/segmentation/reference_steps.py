"""The paper preset as direct scikit-image and SciPy calls: its oracle and its speed baseline."""

import numpy as np
from scipy import ndimage
from skimage import feature, filters, measure, segmentation

from mammoview.segmentation.histograms import fit_adaptive_k_means


def find_reference_breast(pixels):
    objects = measure.label(pixels > filters.threshold_otsu(pixels), connectivity=2)
    return ndimage.binary_fill_holes(objects == np.bincount(objects.ravel())[1:].argmax() + 1)


def find_reference_pectoral(pixels, breast):
    """Return the muscle mask. The chest wall must be on the left."""
    # No library implements adaptive k-means, so the reference uses the package's.
    centers = fit_adaptive_k_means(np.bincount(pixels[breast], minlength=256))
    nearest = centers[np.abs(np.arange(256)[:, None] - centers).argmin(axis=1)].round()
    rows = np.flatnonzero(breast.any(axis=1))
    row = rows[0] + int(0.1 * len(rows))
    columns = np.flatnonzero(breast[row])
    seed = row, columns[min(10, len(columns) // 2)]
    return segmentation.flood(nearest[pixels] * breast, seed, connectivity=1, tolerance=5) & breast


def apply_reference_adaptive_median(pixels):
    result, undecided = pixels.copy(), np.ones(pixels.shape, bool)
    for size in (3, 5, 7):
        low, median, high = (
            rank(pixels, size, mode="nearest")
            for rank in (ndimage.minimum_filter, ndimage.median_filter, ndimage.maximum_filter)
        )
        decided = undecided & (low < median) & (median < high)
        result[decided] = np.where((low < pixels) & (pixels < high), pixels, median)[decided]
        undecided &= ~decided
    result[undecided] = median[undecided]
    return result


def compute_reference_contrast(pixels):
    matrices = feature.graycomatrix(pixels // 8, [1, 5], np.radians([0, 45, 90, 135]), levels=32)
    return feature.graycoprops(matrices, "contrast").mean()


def segment_by_reference(pixels):
    """Return the smoothed image and the ROI mask, on the grid of `pixels`."""
    breast = find_reference_breast(pixels)
    box = ndimage.find_objects(breast.view(np.uint8))[0]
    heights = breast[box].sum(axis=0)
    half = len(heights) // 2
    flip = np.s_[:, :: 1 if heights[:half].sum() >= heights[-half:].sum() else -1]
    tissue = breast & ~find_reference_pectoral(pixels[flip], breast[flip])[flip]
    # Like the package, the reference does not filter the blank part of the image.
    box = tuple(slice(max(side.start - 3, 0), side.stop + 3) for side in box)
    smoothed = np.zeros_like(pixels)
    smoothed[box] = apply_reference_adaptive_median((pixels * tissue)[box])
    tolerance = 0.13 if compute_reference_contrast(smoothed) > 1.8 else 0.20
    values = (smoothed * tissue) / 255
    seed = np.unravel_index(values.argmax(), values.shape)
    return smoothed, segmentation.flood(values, seed, connectivity=1, tolerance=tolerance - 1e-9) & tissue
