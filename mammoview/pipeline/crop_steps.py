"""The steps that differ for a crop: all of its pixels are tissue, and its lesion is centered."""

import numpy as np

from mammoview.segmentation.histograms import compute_histogram
from mammoview.values import Array
from mammoview.values.geometry import Circle, Shape
from mammoview.values.segmentation import BreastResult, PectoralResult, Threshold


def get_crop_circle(shape: Shape) -> Circle:
    """Return the lesion of a crop of `shape`: a centered circle whose diameter is the longer side."""
    rows, columns = shape
    return Circle((columns - 1) / 2, (rows - 1) / 2, max(rows, columns) / 2)


def build_crop_breast(pixels: Array) -> BreastResult:
    """Return a breast mask that covers all of `pixels`."""
    mask = np.ones(pixels.shape, bool)
    return BreastResult(mask, ~mask, "left", _build_unused_threshold(pixels))


def build_crop_pectoral(pixels: Array) -> PectoralResult:
    """Return an empty pectoral muscle mask with the shape of `pixels`."""
    return PectoralResult(np.zeros(pixels.shape, bool), (), _build_unused_threshold(pixels))


def _build_unused_threshold(pixels: Array) -> Threshold:
    return Threshold(0, 0, 0, 255, compute_histogram(pixels))
