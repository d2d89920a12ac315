"""The field of view of gallery thumbnails. All widths are in working pixels."""

import numpy as np

from mammoview.values import WORKING_SPACING_MM, Mask
from mammoview.values.geometry import Circle, Shape
from mammoview.values.search import SearchResult

MIN_CROP_WIDTH_MM = 12
_MARGIN_MM, _MARGIN_FRACTION = 2, 0.15
"""The tissue that is displayed on each side of a lesion: a constant plus a fraction of its diameter."""
_FITTED_MATCHES_PER_GROUP = 3
_MIN_FILL_FRACTION = 0.6
"""A crop case that spans less of the common width is magnified, since it has no surrounding tissue."""


def compute_fitted_width(radius: float) -> int:
    """Return the width that contains a lesion of `radius` with its margin."""
    return round(2 * radius * (1 + 2 * _MARGIN_FRACTION) + 2 * _MARGIN_MM / WORKING_SPACING_MM)


def compute_common_width(result: SearchResult, region_mask: Mask) -> int:
    """Return a width that fits the query's `region_mask` and most of the nearest matches.

    It is 1.5 to 3 times the query ROI's diameter, unless the mask or `MIN_CROP_WIDTH_MM` needs more. It is 0
    for a whole-image search.
    """
    if result.options.whole or (region := result.region) is None:
        return 0
    nearest_matches = [
        match for group in result.by_diagnosis.values() for match in group[:_FITTED_MATCHES_PER_GROUP]
    ]
    radii = [match.circle.radius for match in nearest_matches if match.circle] or [0.0]
    width = np.clip(
        compute_fitted_width(float(np.percentile(radii, 75))), 3 * region.radius, 6 * region.radius
    )
    # An elongated region extends beyond its equivalent circle.
    offsets = np.abs(np.argwhere(region_mask) - (region.y, region.x))
    query_width = compute_fitted_width(offsets.max(initial=region.radius))
    return round(max(MIN_CROP_WIDTH_MM / WORKING_SPACING_MM, query_width, float(width)))


def compute_thumbnail_width(common_width: int, circle: Circle, crop_shape: Shape | None) -> int:
    """Return `common_width` if the lesion in `circle` fits it, and otherwise the lesion's own width.

    `crop_shape` is the working shape of a crop case, or None for an image of a breast.
    """
    fitted_width = compute_fitted_width(circle.radius)
    if crop_shape is None:
        return max(common_width, fitted_width)
    covering_width = compute_covering_width(circle, crop_shape)
    width = max(common_width, min(fitted_width, covering_width))
    return covering_width if covering_width < _MIN_FILL_FRACTION * width else width


def compute_covering_width(circle: Circle, shape: Shape) -> int:
    """Return the smallest width, centered on `circle`, that contains every pixel of an image of `shape`."""
    rows, columns = shape
    return round(2 * max(circle.x, circle.y, columns - 1 - circle.x, rows - 1 - circle.y) + 1)
