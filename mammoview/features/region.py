"""The masked region that features are computed on, and the `FeatureFamily` type."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from mammoview.errors import RegionError
from mammoview.values import Array, Mask


class MaskedRegion:
    """An image cropped to a mask and zeroed outside it, so that no feature depends on outside pixels.

    Results that several families need are cached on first use.
    """

    def __init__(self, pixels: Array, mask: Mask) -> None:
        if pixels.dtype != np.uint8 or pixels.ndim != 2 or pixels.shape != mask.shape:
            raise ValueError(
                f"pixels must be a 2-D 8-bit array with the mask's shape {mask.shape}, "
                f"got {pixels.dtype} with shape {pixels.shape}"
            )
        flags = np.ascontiguousarray(mask, dtype=bool).view(np.uint8)
        left, top, width, height = cv2.boundingRect(flags)
        if not width:
            raise RegionError("The region is empty, so it has no features.")
        box = np.s_[top : top + height, left : left + width]
        self.origin = (top, left)
        """The crop's first (row, column) in the image."""
        self.mask: Array = np.ascontiguousarray(flags[box])
        """1 inside and 0 outside, as uint8 for OpenCV."""
        self.pixels: Array = pixels[box] * self.mask

    @cached_property
    def histogram(self) -> Array:
        """The number of pixels at each of the 256 grey values."""
        return cv2.calcHist([self.pixels], [0], self.mask, [256], [0, 256]).ravel().astype(float)

    @cached_property
    def mean(self) -> float:
        return float(self.histogram @ np.arange(256) / self.histogram.sum())

    @cached_property
    def zero_mean_pixels(self) -> Array:
        """The pixels minus the region's mean, and 0 outside; equivalent to padding with the mean."""
        centered = np.subtract(self.pixels, self.mean, dtype=np.float32)
        centered *= self.mask
        return centered

    @cached_property
    def convex_hull(self) -> Array:
        """The (n, 2) x and y vertices of the mask's convex hull."""
        outlines, _ = cv2.findContours(self.mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        return cv2.convexHull(np.concatenate(outlines)).reshape(-1, 2)

    def quantize_pixels(self, level_count: int) -> Array:
        """Return the region's intensity range quantized to levels 1 to `level_count`, and 0 outside."""
        low, high = np.flatnonzero(self.histogram)[[0, -1]]
        table = np.clip((np.arange(256) - low) * level_count // max(high - low, 1), 0, level_count - 1) + 1
        quantized = cv2.LUT(self.pixels, table.astype(np.uint8))
        quantized *= self.mask
        return quantized


@dataclass(frozen=True)
class FeatureFamily:
    """Features that are computed together."""

    name: str
    groups: tuple[tuple[str, ...], ...]
    """The feature names in order, in groups that the genetic algorithm selects as a unit."""
    compute: Callable[[MaskedRegion], Array]


def to_singleton_groups(*names: str) -> tuple[tuple[str, ...], ...]:
    """Return one group per name."""
    return tuple((name,) for name in names)
