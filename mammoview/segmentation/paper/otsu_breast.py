"""The paper's breast step: the largest connected component above Otsu's threshold."""

import numpy as np

from mammoview.errors import NoBreastError
from mammoview.segmentation.breast.survey import survey_image
from mammoview.segmentation.histograms import compute_histogram, compute_otsu_threshold
from mammoview.segmentation.masks import compute_bounding_box, select_largest_component
from mammoview.values import Array, Mask
from mammoview.values.image import ImageHeader
from mammoview.values.segmentation import BreastResult, ChestWall, Threshold


def segment_breast(
    pixels: Array,
    header: ImageHeader,
    *,
    threshold: float | None = None,
    previous: BreastResult | None = None,
) -> BreastResult:
    """Segment the largest component above `threshold`, a gray level, as the breast and the rest as labels.

    `previous` is a result for the same image. Raises NoBreastError.
    """
    if not previous:
        survey_image(pixels, header)  # only to reject images without a breast, which the paper omits
    counts = previous.threshold.histogram if previous else compute_histogram(pixels)
    automatic = previous.threshold.automatic_value if previous else compute_otsu_threshold(pixels)
    level = automatic if threshold is None else threshold
    objects = pixels > int(level)
    mask = select_largest_component(objects)
    if not mask.any():
        raise NoBreastError(f"no breast was found: no pixel exceeds the threshold of {level:g}")
    return BreastResult(
        mask, objects & ~mask, find_chest_wall(mask), Threshold(level, automatic, 0, 254, counts)
    )


def find_chest_wall(mask: Mask) -> ChestWall:
    """Return the half of its bounding box in which `mask` has the larger area."""
    heights = np.count_nonzero(mask[compute_bounding_box(mask)][::4], axis=0)
    half = len(heights) // 2
    return "left" if heights[:half].sum() >= heights[len(heights) - half :].sum() else "right"
