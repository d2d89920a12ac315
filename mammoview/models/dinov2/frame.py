"""A breast cropped to its bounding box and oriented, so that laterality and padding affect no feature."""

from dataclasses import dataclass

import cv2
import numpy as np

from mammoview.models.resampling import resample_breast
from mammoview.values import WORKING_SPACING_MM, Array, Mask
from mammoview.values.segmentation import Anatomy

SPACING_MM = WORKING_SPACING_MM
"""The pixel spacing of a frame. The adapter was tuned on images no finer than this."""


@dataclass(frozen=True, eq=False)
class Frame:
    """The breast's bounding box, with the chest wall on the left."""

    pixels: Array
    breast: Mask
    tissue: Mask
    """The breast mask without pectoral muscle and implant."""
    origin: tuple[int, int]
    """The (x, y) of the frame's first pixel on the working grid."""
    direction: int
    """1, or -1 if the frame mirrors the working image."""
    box: tuple[slice, slice]

    @classmethod
    def from_anatomy(cls, anatomy: Anatomy) -> Frame:
        """Return the frame of the breast in `anatomy`."""
        x, y, width, height = cv2.boundingRect(np.ascontiguousarray(anatomy.breast).view(np.uint8))
        box, direction = np.s_[y : y + height, x : x + width], 1 if anatomy.chest_wall == "left" else -1
        pixels = resample_breast(anatomy, SPACING_MM)
        layers = (_crop_layer(layer, box, direction) for layer in (pixels, anatomy.breast, anatomy.tissue))
        pixels, breast, tissue = layers
        return cls(pixels, breast, tissue, (x if direction == 1 else x + width - 1, y), direction, box)

    def crop_layer(self, layer: Array) -> Array:
        """Crop and orient `layer`, an array on the working grid, like the frame."""
        return _crop_layer(layer, self.box, self.direction)

    def points_from_working(self, points: Array) -> Array:
        """Convert (..., 2) points from the working grid to the frame."""
        return (points - self.origin) * (self.direction, 1)

    def points_to_working(self, points: Array) -> Array:
        """Convert (..., 2) points from the frame to the working grid."""
        return points * (self.direction, 1) + self.origin


def _crop_layer(layer: Array, box: tuple[slice, slice], direction: int) -> Array:
    return np.ascontiguousarray(layer[box][:, ::direction])
