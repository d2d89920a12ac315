"""Prepare the network's inputs: a detail and a context crop of a point, and the whole breast.

Crops have fixed sizes, so an ROI's radius does not affect its features. Training uses the same functions.
"""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from mammoview.values import WORKING_SPACING_MM, Array, Mask
from mammoview.values.geometry import Point

PATCH_SIZE = 14
"""The side, in input pixels, of the patch that becomes a token."""
WHOLE_BREAST_SPACING_MM = 0.5
WHOLE_BREAST_PATCH_PX = round(PATCH_SIZE * WHOLE_BREAST_SPACING_MM / WORKING_SPACING_MM)
"""The side of a whole-breast patch, in working pixels."""

_WINDOW_PERCENTILES = (1, 99.8)
"""The percentiles of breast pixels that bound an input's intensity window."""
_MIN_WINDOW_FRACTION = 0.3
"""Of the whole breast's window width. It keeps noise in flat tissue from resembling calcifications."""
_HEADROOM = 1.12
"""Widens the window, since calcifications lie above its upper percentile and must not be clipped."""


@dataclass(frozen=True)
class CropSpec:
    """The geometry of a circular crop around a point."""

    spacing_mm: float
    patches_per_side: int
    """The disc's diameter in patches."""
    pooling_sigmas_mm: tuple[float, ...]
    """Tokens are averaged under a Gaussian of each of these sigmas."""

    @property
    def width(self) -> int:
        """The diameter in working pixels."""
        return round(self.patches_per_side * PATCH_SIZE * self.spacing_mm / WORKING_SPACING_MM)

    @cached_property
    def disc_mask(self) -> Mask:
        """(patches, patches): true for the patches that enter the network."""
        return self._distances_mm <= self.patches_per_side / 2 * PATCH_SIZE * self.spacing_mm

    @cached_property
    def pooling_weights(self) -> Array:
        """(sigmas, disc patches), not normalized."""
        sigmas = np.array(self.pooling_sigmas_mm)[:, None]
        return np.exp(-0.5 * (self._distances_mm[self.disc_mask] / sigmas) ** 2).astype(np.float32)

    @property
    def _distances_mm(self) -> Array:
        offsets = (
            (np.arange(self.patches_per_side) - (self.patches_per_side - 1) / 2)
            * PATCH_SIZE
            * self.spacing_mm
        )
        return np.hypot(offsets[:, None], offsets)


DETAIL_CROP = CropSpec(WORKING_SPACING_MM, 13, (4.5, 10.0))
CONTEXT_CROP = CropSpec(WHOLE_BREAST_SPACING_MM, 10, (12.0,))
CROP_SPECS = (DETAIL_CROP, CONTEXT_CROP)


def extract_crops(
    pixels: Array, breast: Mask, point: Point, breast_range: float, *, mirrored: bool = False
) -> tuple[Array, ...]:
    """Return a crop around the (x, y) `point` for each of `CROP_SPECS`, with values from 0 to 1.

    With `mirrored`, the crops are flipped vertically and shifted by half a patch.
    """
    crops = []
    for spec in CROP_SPECS:
        center = np.array(point) + mirrored * spec.width / spec.patches_per_side / 2
        neighborhood, inside = (
            extract_neighborhood(layer.view(np.uint8), center) for layer in (pixels, breast)
        )
        crop = extract_crop(neighborhood, inside > 0.5, spec, breast_range)
        crops.append(crop[::-1] if mirrored else crop)
    return tuple(crops)


def extract_neighborhood(image: Array, point: Array, transform: Array | None = None) -> Array:
    """Return the float32 square that contains both crops of an (x, y) point, 0 outside `image`.

    `transform` is a 2 x 2 matrix from offsets in the square to offsets in the image.
    """
    transform = np.eye(2) if transform is None else transform
    corner = point - transform @ np.full(2, (CONTEXT_CROP.width - 1) / 2)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    neighborhood = cv2.warpAffine(
        image, np.column_stack([transform, corner]), (CONTEXT_CROP.width, CONTEXT_CROP.width), flags=flags
    )
    return neighborhood.astype(np.float32)


def extract_crop(neighborhood: Array, inside: Mask, spec: CropSpec, breast_range: float) -> Array:
    """Return the center of `neighborhood`, resampled for `spec` and windowed from 0 to 1.

    `inside` is its breast mask, and `breast_range` is the whole breast's window width in gray levels.
    """
    margin = (len(neighborhood) - spec.width) // 2
    middle = np.s_[margin : margin + spec.width, margin : margin + spec.width]
    neighborhood, inside = neighborhood[middle], inside[middle]
    size = spec.patches_per_side * PATCH_SIZE
    crop = cv2.resize(neighborhood, (size, size), interpolation=cv2.INTER_AREA)
    step = spec.width // 80
    low, high = compute_window(neighborhood[::step, ::step], inside[::step, ::step])
    shortfall = max(_MIN_WINDOW_FRACTION * breast_range - (high - low), 0)
    return apply_window(crop, low - shortfall / 2, high + shortfall / 2)


def resample_whole_breast(image: Array, patch_size: int = PATCH_SIZE) -> Array:
    """Return `image` as float32 with `patch_size` pixels for each whole-breast patch.

    It is padded to whole patches first, so the scale does not depend on the breast's size.
    """
    side = WHOLE_BREAST_PATCH_PX
    rows, columns = (-(-length // side) for length in image.shape)
    margins = (0, rows * side - image.shape[0], 0, columns * side - image.shape[1])
    padded = cv2.copyMakeBorder(image, *margins, cv2.BORDER_CONSTANT).astype(np.float32)
    return cv2.resize(padded, (columns * patch_size, rows * patch_size), interpolation=cv2.INTER_AREA)


def to_patch_coordinates(points: Array) -> Array:
    """Convert (x, y) working pixels to fractional (column, row) indices of whole-breast patches."""
    return (points + 0.5) / WHOLE_BREAST_PATCH_PX - 0.5


def compute_breast_window(pixels: Array, tissue: Mask) -> tuple[float, float]:
    """Return `compute_window` of a whole breast, from a subsample of its pixels."""
    return compute_window(pixels[::4, ::4], tissue[::4, ::4])


def compute_window(image: Array, inside: Mask) -> tuple[float, float]:
    """Return the (low, high) `_WINDOW_PERCENTILES` on `inside`, or on all pixels if that is empty."""
    grayscale = image[inside]
    low, high = np.percentile(grayscale if grayscale.size else image, _WINDOW_PERCENTILES).tolist()
    return low, high


def apply_window(image: Array, low: float, high: float) -> Array:
    """Map `low` to 0 and `high` to 1 / `_HEADROOM`, and clip to the range from 0 to 1."""
    return np.clip((image - low) / max(_HEADROOM * (high - low), 4.0), 0, 1)


def split_patches(image: Array) -> Array:
    """Return the flattened patches of `image` in row-major order, as (patches, PATCH_SIZE ** 2)."""
    rows, columns = image.shape[0] // PATCH_SIZE, image.shape[1] // PATCH_SIZE
    return (
        image.reshape(rows, PATCH_SIZE, columns, PATCH_SIZE)
        .swapaxes(1, 2)
        .reshape(-1, PATCH_SIZE * PATCH_SIZE)
    )
