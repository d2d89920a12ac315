"""Compute the curves for threshold plots: a step's histogram, or region area against threshold."""

from dataclasses import dataclass

import numpy as np

from mammoview.values import WORKING_SPACING_MM, Array
from mammoview.values.segmentation import RegionResult, Threshold

_BACKGROUND_LEVELS = 5
_END_MARGIN = 0.03
"""Padding as a fraction of the x range, so that a line at either limit can still be dragged."""


@dataclass(frozen=True, eq=False)
class ThresholdCurve:
    """A curve to plot, and the linear map from threshold values to its x axis."""

    caption: str
    x_values: Array
    y_values: Array
    """Square roots of the counts or areas, so that small ones stay visible. Same length as `x_values`."""
    x_range: tuple[float, float]
    origin: float = 0.0
    scale: float = 1.0
    """A threshold value is plotted at x = `origin + scale * value`."""


def build_histogram_curve(threshold: Threshold) -> ThresholdCurve:
    """Return the histogram over the threshold's gray-level range, extended by a third on each side."""
    low, high = sorted(
        threshold.histogram_offset + threshold.histogram_scale * limit
        for limit in (threshold.min_value, threshold.max_value)
    )
    padding = (high - low) / 3
    x_range = _pad_range(max(low - padding, min(low, 0)), min(high + padding, max(high, 255)))
    # Clip the background peak, which would flatten the rest of the histogram.
    heights = np.sqrt(threshold.histogram)
    heights = np.minimum(heights, 1.3 * np.sort(heights)[-1 - _BACKGROUND_LEVELS])
    return ThresholdCurve(
        threshold.title,
        np.arange(len(heights)),
        heights,
        x_range,
        threshold.histogram_offset,
        threshold.histogram_scale,
    )


def build_area_curve(region: RegionResult) -> ThresholdCurve:
    """Return the region's area in mm² against its threshold. A steep rise indicates leakage."""
    area_mm2 = np.count_nonzero(region.mask) * WORKING_SPACING_MM**2
    x_range = _pad_range(region.threshold.min_value, region.threshold.max_value)
    return ThresholdCurve(
        f"Area {area_mm2:,.0f} mm²", region.curve_thresholds, np.sqrt(region.curve_areas_mm2), x_range
    )


def _pad_range(low: float, high: float) -> tuple[float, float]:
    margin = _END_MARGIN * (high - low)
    return low - margin, high + margin
