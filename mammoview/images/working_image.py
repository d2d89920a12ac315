"""Convert a `Mammogram` to the `WorkingImage` that analysis uses."""

import hashlib

import cv2
import numpy as np

from mammoview.images.grayscale import apply_default_window, is_decreasing_transform
from mammoview.images.pixel_spacing import (
    PixelSpacing,
    estimate_spacing,
    get_header_spacing,
    get_pixel_spacing,
    get_validated_header,
)
from mammoview.values import WORKING_SPACING_MM, Array
from mammoview.values.geometry import Grid
from mammoview.values.image import Mammogram, WorkingImage


def to_working_image(mammogram: Mammogram) -> WorkingImage:
    """Apply the default window, determine the pixel spacing, resample to the working grid and reorient."""
    header = get_validated_header(mammogram)
    windowed_pixels = apply_default_window(mammogram)
    spacing = get_header_spacing(header) or estimate_spacing(header, windowed_pixels)
    grid = _build_grid(mammogram, spacing)
    orient = grid.orientation.apply_to_array
    pixels = np.ascontiguousarray(orient(_resample_pixels(windowed_pixels, grid)))
    high_resolution_pixels = orient(windowed_pixels) if has_higher_resolution(grid) else None
    digest = mammogram.digest or compute_pixel_digest(mammogram)
    return WorkingImage(header, pixels, grid, digest, high_resolution_pixels)


def compute_working_grid(mammogram: Mammogram) -> Grid:
    """Return the grid of `to_working_image(mammogram)` without resampling the pixels."""
    return _build_grid(mammogram, get_pixel_spacing(mammogram))


def _build_grid(mammogram: Mammogram, spacing: PixelSpacing) -> Grid:
    rows, columns = mammogram.pixels.shape
    row_spacing_mm, column_spacing_mm = spacing
    shape = (
        max(1, round(rows * row_spacing_mm / WORKING_SPACING_MM)),
        max(1, round(columns * column_spacing_mm / WORKING_SPACING_MM)),
    )
    return Grid((rows, columns), mammogram.orientation.get_oriented_shape(shape), mammogram.orientation)


def _resample_pixels(pixels: Array, grid: Grid) -> Array:
    """Resize `pixels` to the working spacing, still in the stored orientation."""
    rows, columns = grid.orientation.get_oriented_shape(grid.shape)
    if (rows, columns) == pixels.shape:
        return pixels
    interpolation = cv2.INTER_AREA if rows * columns < pixels.size else cv2.INTER_LINEAR
    return cv2.resize(pixels, (columns, rows), interpolation=interpolation)


def has_higher_resolution(grid: Grid) -> bool:
    """Return whether the stored grid is sufficiently finer than the working grid to be worth analyzing."""
    return min(grid.scale_factors) < 0.9


def compute_pixel_digest(mammogram: Mammogram) -> str:
    """Return a SHA-256 hex digest of the shape and the brightness order of adjacent pixels.

    A change of bit depth, polarity or lossless format preserves that order; mirroring and resizing do not.
    About 1000 sampled rows suffice to identify an image. Libraries store the digest, so it must never change.
    """
    pixels = mammogram.pixels if mammogram.unshuttered_pixels is None else mammogram.unshuttered_pixels
    rows = pixels[:: max(1, len(pixels) // 1024)]
    is_brighter = np.less if is_decreasing_transform(mammogram.grayscale) else np.greater
    hasher = hashlib.sha256(b"(%d, %d)" % pixels.shape)
    for values, neighbors in ((rows[:, 1:], rows[:, :-1]), (rows[1:], rows[:-1])):
        hasher.update(np.packbits(is_brighter(values, neighbors)).tobytes())
        hasher.update(np.packbits(is_brighter(neighbors, values)).tobytes())
    return hasher.hexdigest()
