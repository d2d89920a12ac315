"""Recover the outline of a digital breast whose fat a narrow window has clipped to the level of the air."""

import numpy as np

from mammoview.segmentation.masks import open_mask, orient_chest_wall_left, select_largest_component
from mammoview.values import Array, Mask
from mammoview.values.segmentation import ChestWall

_CLOSING_RADIUS_MM = 6.0
"""Gaps up to twice this wide, in the skin line or at the chest wall, are bridged."""
_MIN_UNCLIPPED_FRACTION = 0.5
"""Of the body. A sparser object, such as text or a drawing, is not a clipped breast."""
_MIN_BLACK_AIR_FRACTION = 0.9


def find_clipped_body(image: Array, air_level: int, pixel_mm: float) -> Mask | None:
    """Return the body, including black areas that tissue and the chest wall enclose.

    `image` is (rows, columns) float gray levels, cropped to its content, with the chest wall on the left or
    right. Returns None if the air is not black or the body is mostly black.
    """
    unclipped = image > air_level + 2
    # The body's height is measured from skin to skin, because the fat at the chest wall is the darkest.
    between_skin = np.logical_or.accumulate(unclipped) & np.logical_or.accumulate(unclipped[::-1])[::-1]
    band_width = max(image.shape[1] // 4, 1)
    is_wall_left = between_skin[:, :band_width].sum() >= between_skin[:, -band_width:].sum()
    chest_wall: ChestWall = "left" if is_wall_left else "right"
    radius = round(_CLOSING_RADIUS_MM / pixel_mm)
    margin = radius + 2
    padded = np.pad(orient_chest_wall_left(unclipped, chest_wall), margin)
    # A solid strip behind the chest wall turns the black areas that open onto it into holes.
    padded[:, :margin] = True
    filled = select_largest_component(~open_mask(~padded, radius))[margin:-margin, margin:-margin]
    body = select_largest_component(open_mask(orient_chest_wall_left(filled, chest_wall), 3))
    if not body.any() or body.all() or unclipped[body].mean() < _MIN_UNCLIPPED_FRACTION:
        return None
    return body if 1 - unclipped[~body].mean() >= _MIN_BLACK_AIR_FRACTION else None
